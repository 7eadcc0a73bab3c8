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

#[derive(Template)]
#[template(path = "page/classes.html")]
pub struct Classes<'a> {
    report: &'a Report,
    has_search: bool,
    /// The weakest first, by their real tests. New images cannot make up for those.
    classes: Vec<&'a ClassReport>,
    mean_score: Option<f64>,
}

impl<'a> Classes<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut classes: Vec<&ClassReport> = report.classes.iter().collect();
        classes.sort_by(|a, b| {
            let by_score = real_score(a).total_cmp(&real_score(b));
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
        if let Some(names) = listed(self.report.untested_class_names.iter()) {
            sentences.push(format!("Any tests at all for {names}: there are none."));
        }
        let too_small = classes().filter(|class| self.is_too_small(class));
        if let Some(names) = listed(too_small.map(|class| &class.name)) {
            sentences.push(format!(
                "More tests of any kind for {names}: there are too few."
            ));
        }
        let others = classes().filter(|class| !self.is_too_small(class));
        let failing = others.clone().filter(|class| class.accuracy < MIN_ACCURACY);
        if let Some(names) = listed(failing.map(|class| &class.name)) {
            sentences.push(format!(
                "More training images for {names}, once you have checked their labels: the model \
                 fails most of those tests."
            ));
        }
        let weakest = others.filter(|class| class.accuracy >= MIN_ACCURACY);
        let weakest = Vec::from_iter(weakest.filter(|class| class.before.is_some()));
        // A class that ties with the last of them is as weak.
        let limit = weakest
            .iter()
            .take(WEAKEST)
            .next_back()
            .and_then(|class| class.before);
        let (first, tied) = weakest.split_at(weakest.len().min(WEAKEST));
        for class in first {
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
        let tied = tied.iter().filter(|class| class.before == limit);
        if let Some(names) = listed(tied.map(|class| &class.name)) {
            sentences.push(format!("Harder tests of {names} too: these are as weak."));
        }
        sentences
    }

    fn is_too_small(&self, class: &ClassReport) -> bool {
        let mean_tests = mean(self.classes.iter().map(|own| own.tests as f64)).unwrap_or(0.0);
        class.tests < MIN_TESTS || (class.tests as f64) < MIN_SHARE_OF_MEAN_TESTS * mean_tests
    }
}

/// Without post-training mutants, a class's accuracy stands in for its score.
fn real_score(class: &ClassReport) -> f64 {
    class.before.unwrap_or(class.accuracy)
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> Option<String> {
    let names = Vec::from_iter(names.map(|name| format!("“{name}”")));
    (!names.is_empty()).then(|| names.join(", "))
}
