//! The table of classes, with advice on which tests to collect for each.

use askama::Template;

use crate::report::markup::filters;
use crate::report::{ClassReport, Report};
use crate::stats::mean;

// Rules of thumb for the advice. They affect no score.
/// A class is too small with fewer tests than this, or than this share of the mean.
const MIN_TESTS: usize = 5;
const MIN_SHARE_OF_MEAN_TESTS: f64 = 0.5;
/// Below this, the model fails most tests of the class.
const MIN_ACCURACY: f64 = 0.5;
/// A class's tests are too easy with a score below this, or below this share of the mean.
const MIN_SCORE: f64 = 0.1;
const MIN_SHARE_OF_MEAN_SCORE: f64 = 0.6;

#[derive(Template)]
#[template(path = "page/classes.html")]
pub struct Classes<'a> {
    /// The weakest first.
    classes: Vec<&'a ClassReport>,
    mean_tests: f64,
    mean_score: Option<f64>,
}

impl<'a> Classes<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut classes: Vec<&ClassReport> = report.classes.iter().collect();
        classes.sort_by(|a, b| {
            let by_score = a.before.unwrap_or(0.0).total_cmp(&b.before.unwrap_or(0.0));
            by_score.then(a.tests.cmp(&b.tests))
        });
        Self {
            mean_tests: report.tests.original as f64 / classes.len() as f64,
            mean_score: mean(classes.iter().filter_map(|class| class.before)),
            classes,
        }
    }

    fn advice(&self, class: &ClassReport) -> String {
        if self.is_too_small(class) {
            "More of any kind: there are too few".into()
        } else if class.accuracy < MIN_ACCURACY {
            "Check the labels: the model fails most".into()
        } else if self.is_too_easy(class) {
            format!("Harder ones, that look like {}", self.name(class.nearest))
        } else {
            String::new()
        }
    }

    fn is_too_small(&self, class: &ClassReport) -> bool {
        class.tests < MIN_TESTS || (class.tests as f64) < MIN_SHARE_OF_MEAN_TESTS * self.mean_tests
    }

    fn is_too_easy(&self, class: &ClassReport) -> bool {
        let (Some(score), Some(mean)) = (class.before, self.mean_score) else {
            return false;
        };
        score < MIN_SCORE || score < MIN_SHARE_OF_MEAN_SCORE * mean
    }

    fn name(&self, index: usize) -> String {
        match self.classes.iter().find(|class| class.index == index) {
            Some(class) => class.name.clone(),
            None => index.to_string(),
        }
    }
}
