//! A verdict as JUnit XML, which CI services show.

use askama::Template;

use super::{ReleaseRule, TestGroup, Verification};
use crate::report::markup::filters;

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite<'a> {
    model: &'a str,
    seconds: f64,
    cases: Vec<Case<'a>>,
    failures: usize,
    skipped: usize,
    details: String,
}

struct Case<'a> {
    name: &'a str,
    seconds: f64,
    message: String,
    has_failed: bool,
    is_skipped: bool,
}

impl Verification {
    /// JUnit XML with a test case for each group, and one for the estimated loss if that decides.
    /// Single images are not cases, since healthy models fail some.
    pub fn to_junit(&self) -> String {
        let mut cases: Vec<Case> = self
            .groups
            .iter()
            .map(|group| self.case_of(group))
            .collect();
        if let (ReleaseRule::Harm, Some(drop), Some(basis)) =
            (self.rule, self.estimated_drop, &self.estimate_basis)
        {
            cases.push(Case {
                name: "estimated loss of accuracy",
                seconds: 0.0,
                message: self.findings().join(" "),
                has_failed: drop.value > basis.allowed_drop,
                is_skipped: false,
            });
        }
        let details = [
            self.findings(),
            self.remarks(),
            self.failure_lines(usize::MAX),
        ];
        let suite = Suite {
            model: &self.model,
            seconds: self.provenance.seconds,
            failures: cases.iter().filter(|case| case.has_failed).count(),
            skipped: cases.iter().filter(|case| case.is_skipped).count(),
            cases,
            details: details.concat().join("\n"),
        };
        format!("{suite}\n")
    }

    fn case_of<'a>(&self, group: &'a TestGroup) -> Case<'a> {
        let all_tests: usize = self.groups.iter().map(|group| group.tests).sum();
        let mut message = format!("{} of {} failed", group.failed, group.tests);
        let has_failed = if self.rule == ReleaseRule::Harm {
            group.non_finite > 0
        } else {
            message += &format!(", and {} may", group.allowed);
            !group.passed()
        };
        Case {
            name: &group.name,
            // The groups run together, so they share the time by their sizes.
            seconds: self.provenance.seconds * group.tests as f64 / all_tests as f64,
            message,
            has_failed,
            is_skipped: group.untested,
        }
    }
}
