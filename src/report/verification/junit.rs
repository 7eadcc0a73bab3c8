//! A verdict as JUnit XML, which CI services show.

use askama::Template;

use super::{Decision, ReleaseRule, TestGroup, Verification};
use crate::report::markup::filters;

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite<'a> {
    verdict: &'a Verification,
    skipped: Vec<&'a TestGroup>,
    cases: usize,
    /// An undecided check is one too, so that no service shows it as passed.
    failures: usize,
    details: String,
}

impl Verification {
    /// JUnit XML with a test case for each check. Single images are not cases, since healthy models
    /// fail some.
    pub fn to_junit(&self) -> String {
        let mut skipped = Vec::from_iter(&self.groups);
        skipped.retain(|group| group.untested && self.rule != ReleaseRule::Harm);
        let details = [
            self.findings(),
            self.remarks(),
            self.steps_to_decide(),
            self.failure_lines(usize::MAX),
        ];
        let suite = Suite {
            verdict: self,
            cases: self.checks.len() + skipped.len(),
            failures: self
                .checks
                .iter()
                .filter(|check| check.verdict != Decision::Pass)
                .count(),
            skipped,
            details: details.concat().join("\n"),
        };
        format!("{suite}\n")
    }
}
