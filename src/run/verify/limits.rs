//! The groups of tests, and how many failures each may have.

use std::collections::BTreeMap;

use super::answers::Answers;
use crate::report::{Family, Report, TestGroup};
use crate::run::stored::Expectations;
use crate::score::intervals::most_failures;
use crate::score::mean;

/// The chance that a healthy retraining fails the gate, which the groups of tests share.
const RISK: f64 = 0.05;

/// What the new model is held to.
#[derive(Clone, Copy)]
pub enum Standard<'a> {
    /// The old model's answers, but for moves within its rounding noise.
    OldModel { noise: f32 },
    /// The spread of healthy models, each given by the tests that it fails.
    Healthy(&'a [Vec<usize>]),
}

struct Group {
    name: String,
    /// In rising order.
    tests: Vec<usize>,
    risk: f64,
}

pub fn judge(
    report: &Report,
    expected: &Expectations,
    answers: &Answers,
    standard: Standard,
) -> Vec<TestGroup> {
    let judge_group = |group: Group| {
        let mut verdict = match standard {
            Standard::OldModel { noise } => against_old_model(&group, answers, expected, noise),
            Standard::Healthy(healthy) => against_healthy(&group, answers, healthy),
        };
        verdict.untested &= verdict.passed();
        verdict
    };
    groups(report, matches!(standard, Standard::Healthy(_)))
        .into_iter()
        .map(judge_group)
        .collect()
}

fn groups(report: &Report, with_parts: bool) -> Vec<Group> {
    let original = report.tests.original;
    let mut wholes = vec![("original", 0..original)];
    if !report.images.is_empty() {
        wholes.push(("generated", original..original + report.images.len()));
    }
    // A fault that shows on one operator's images would be lost in the spread over all of them.
    let mut parts: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (test, image) in (original..).zip(&report.images).filter(|_| with_parts) {
        if let Some(target) = report
            .of(Family::PreTraining)
            .find(|mutant| Some(&mutant.id) == image.target.as_ref())
        {
            parts.entry(&target.operator).or_default().push(test);
        }
    }
    parts.retain(|_, tests| tests.len() < report.images.len());

    // The whole groups get a share of the risk each, and the parts one between them.
    let risk = RISK / (wholes.len() + parts.len().min(1)) as f64;
    let part_risk = risk / parts.len().max(1) as f64;
    let wholes = wholes.into_iter().map(|(name, tests)| Group {
        name: name.into(),
        tests: tests.collect(),
        risk,
    });
    let parts = parts.into_iter().map(|(operator, tests)| Group {
        name: format!("generated for {operator}"),
        tests,
        risk: part_risk,
    });
    wholes.chain(parts).collect()
}

fn against_old_model(
    group: &Group,
    answers: &Answers,
    expected: &Expectations,
    noise: f32,
) -> TestGroup {
    let had_failed = |test: usize| expected.failed.binary_search(&test).is_ok();
    let was_borderline = |test: usize| expected.borderline.binary_search(&test).is_ok();
    let is_excused = |test: usize| {
        answers.is_finite(test)
            && (had_failed(test) || (was_borderline(test) && answers.margins[test] > -noise))
    };
    TestGroup {
        failed: group.count(|test| !answers.right[test] && !is_excused(test)),
        untested: group
            .tests
            .iter()
            .all(|&test| had_failed(test) || was_borderline(test)),
        ..group.strict_verdict(answers)
    }
}

fn against_healthy(group: &Group, answers: &Answers, healthy: &[Vec<usize>]) -> TestGroup {
    let counts: Vec<usize> = healthy
        .iter()
        .map(|failed| group.count(|test| failed.binary_search(&test).is_ok()))
        .collect();
    let allowed = most_failures(&counts, group.risk)
        .unwrap_or(0)
        .min(group.tests.len());
    TestGroup {
        allowed,
        untested: allowed == group.tests.len(),
        healthy_mean: mean(counts.iter().map(|&count| count as f64)),
        ..group.strict_verdict(answers)
    }
}

impl Group {
    fn count(&self, holds: impl Fn(usize) -> bool) -> usize {
        self.tests.iter().filter(|&&test| holds(test)).count()
    }

    /// The verdict if no failure is allowed or excused.
    fn strict_verdict(&self, answers: &Answers) -> TestGroup {
        TestGroup {
            name: self.name.clone(),
            tests: self.tests.len(),
            failed: self.count(|test| !answers.right[test]),
            allowed: 0,
            healthy_mean: None,
            non_finite: self.count(|test| !answers.is_finite(test)),
            untested: false,
        }
    }
}
