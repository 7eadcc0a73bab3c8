//! The table of classes, and advice on which real tests to collect.

use askama::Template;

use crate::report::markup::filters;
use crate::report::{ClassReport, LabelValue, Report};
use crate::stats::mean;

// Rules of thumb for the advice. They affect no score.
/// A class is too small with fewer tests than this, or than this share of the mean.
const MIN_TESTS: usize = 5;
const MIN_SHARE_OF_MEAN_TESTS: f64 = 0.5;
/// Below this, the model fails most tests of the class.
const MIN_ACCURACY: f64 = 0.5;
/// Harder tests are asked for in this many of the weakest classes.
const WEAKEST: usize = 3;
/// Further classes in one sentence are only counted.
const MAX_NAMED: usize = 8;

#[derive(Template)]
#[template(path = "page/classes.html")]
pub struct Classes<'a> {
    report: &'a Report,
    has_search: bool,
    /// The weakest first, with the new images.
    classes: Vec<&'a ClassReport>,
    mean_score: Option<f64>,
}

impl<'a> Classes<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut classes: Vec<&ClassReport> = report.classes.iter().collect();
        classes.sort_by(|a, b| {
            let by_score = present_score(a).total_cmp(&present_score(b));
            by_score.then(a.tests.cmp(&b.tests))
        });
        Self {
            report,
            has_search: report.search.is_some(),
            mean_score: mean(classes.iter().filter_map(|class| class.before)),
            classes,
        }
    }

    fn to_collect(&self) -> Vec<String> {
        let classes = || self.classes.iter().copied();
        let mut sentences = Vec::new();
        if let Some(names) = listed(classes().filter(|class| self.is_too_small(class))) {
            sentences.push(format!(
                "More tests of any kind for {names}: there are too few."
            ));
        }
        let others = classes().filter(|class| !self.is_too_small(class));
        if let Some(names) = listed(others.clone().filter(|class| class.accuracy < MIN_ACCURACY)) {
            sentences.push(format!(
                "More training images for {names}, once you have checked their labels: the model \
                 fails most of those tests."
            ));
        }
        let weakest = others.filter(|class| class.accuracy >= MIN_ACCURACY);
        for class in weakest.filter(|class| class.before.is_some()).take(WEAKEST) {
            let rival = self
                .report
                .label_name(&LabelValue::Number(class.nearest as f64));
            sentences.push(match class.nearest == class.index {
                true => format!("Harder tests of “{}”.", class.name),
                false => format!(
                    "Harder tests of “{}”, above all ones that look like “{rival}”.",
                    class.name
                ),
            });
        }
        sentences
    }

    fn is_too_small(&self, class: &ClassReport) -> bool {
        let mean_tests = self.report.tests.original as f64 / self.classes.len() as f64;
        class.tests < MIN_TESTS || (class.tests as f64) < MIN_SHARE_OF_MEAN_TESTS * mean_tests
    }
}

/// Without post-training mutants, a class's accuracy stands in for its score.
fn present_score(class: &ClassReport) -> f64 {
    class.after.or(class.before).unwrap_or(class.accuracy)
}

fn listed<'a>(classes: impl Iterator<Item = &'a ClassReport>) -> Option<String> {
    let mut names = Vec::from_iter(classes.map(|class| format!("“{}”", class.name)));
    let further = names.split_off(names.len().min(MAX_NAMED)).len();
    let mut list = names.join(", ");
    if further > 0 {
        list += &format!(" and {further} more");
    }
    (!names.is_empty()).then_some(list)
}
