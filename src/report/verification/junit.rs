//! A verdict as JUnit XML, which CI services show.

use askama::Template;

use super::{TestGroup, Verification};
use crate::report::markup::filters;

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite<'a> {
    model: &'a str,
    seconds: f64,
    cases: Vec<Case<'a>>,
    failures: usize,
    skipped: usize,
    remarks: String,
}

struct Case<'a> {
    group: &'a TestGroup,
    seconds: f64,
}

impl Case<'_> {
    fn message(&self) -> String {
        let group = self.group;
        format!(
            "{} of {} failed, and {} may",
            group.failed, group.tests, group.allowed
        )
    }
}

impl Verification {
    /// JUnit XML with a test case for each group. Single images are not cases, since healthy
    /// models fail some.
    pub fn to_junit(&self) -> String {
        let seconds = self.provenance.seconds;
        let all_tests: usize = self.groups.iter().map(|group| group.tests).sum();
        // The groups run together, so they share the time by their sizes.
        let cases = self.groups.iter().map(|group| Case {
            group,
            seconds: seconds * group.tests as f64 / all_tests as f64,
        });
        let suite = Suite {
            model: &self.model,
            seconds,
            cases: cases.collect(),
            failures: self.groups.iter().filter(|group| !group.passed()).count(),
            skipped: self.groups.iter().filter(|group| group.untested).count(),
            remarks: self.remarks().join("\n"),
        };
        format!("{suite}\n")
    }
}
