//! The original tests that the model gets wrong, with their pictures.

use askama::Template;

use super::pictures::thumbnail_url;
use crate::report::markup::filters;
use crate::report::{Report, Shown};

#[derive(Template)]
#[template(path = "page/wrong_tests.html")]
pub struct WrongTests<'a> {
    report: &'a Report,
    shown: &'a Shown<'a>,
}

impl<'a> WrongTests<'a> {
    pub fn of(report: &'a Report, shown: &'a Shown) -> Self {
        Self { report, shown }
    }

    fn count(&self) -> usize {
        let report = self.report;
        ((1.0 - report.model.accuracy) * report.tests.original as f64).round() as usize
    }
}
