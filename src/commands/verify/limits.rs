//! The groups of tests, and how many failures each may have.

use std::collections::BTreeMap;

use super::answers::Answers;
use crate::report::{Family, Report, TestGroup};
use crate::stats::{max_failures, mean};
use crate::store::Expectations;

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
    let mut verdicts = Vec::new();
    for group in groups(report, standard) {
        let mut verdict = match standard {
            Standard::OldModel { noise } => against_old_model(&group, answers, expected, noise),
            Standard::Healthy(healthy) => against_healthy(&group, answers, healthy),
        };
        // A group that has failed, by a non-finite answer, was evidently tested.
        verdict.untested &= verdict.passed();
        verdicts.push(verdict);
    }
    verdicts
}

fn groups(report: &Report, standard: Standard) -> Vec<Group> {
    let original = report.tests.original;
    let mut wholes = vec![("original", 0..original)];
    if !report.images.is_empty() {
        wholes.push(("generated", original..original + report.images.len()));
    }
    // A fault that shows on one operator's images would be lost in the spread over all of them.
    let parts = match standard {
        Standard::Healthy(_) => images_by_operator(report),
        Standard::OldModel { .. } => BTreeMap::new(),
    };

    // The whole groups get a share of the risk each, and the parts one between them.
    let risk = RISK / (wholes.len() + parts.len().min(1)) as f64;
    let part_risk = risk / parts.len().max(1) as f64;
    let mut groups = Vec::new();
    for (name, tests) in wholes {
        groups.push(Group {
            name: name.into(),
            tests: tests.collect(),
            risk,
        });
    }
    for (operator, tests) in parts {
        groups.push(Group {
            name: format!("generated for {operator}"),
            tests,
            risk: part_risk,
        });
    }
    groups
}

/// The tests that were generated for each pre-training operator, unless they are all of them.
fn images_by_operator(report: &Report) -> BTreeMap<&str, Vec<usize>> {
    let mut parts: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (test, image) in (report.tests.original..).zip(&report.images) {
        let mut mutants = report.of(Family::PreTraining);
        if let Some(target) = mutants.find(|mutant| Some(&mutant.id) == image.target.as_ref()) {
            parts.entry(&target.operator).or_default().push(test);
        }
    }
    parts.retain(|_, tests| tests.len() < report.images.len());
    parts
}

fn against_old_model(
    group: &Group,
    answers: &Answers,
    expected: &Expectations,
    noise: f32,
) -> TestGroup {
    let mut verdict = group.strict_verdict(answers);
    verdict.failed = 0;
    verdict.untested = true;
    for &test in &group.tests {
        let had_failed = expected.failed.binary_search(&test).is_ok();
        let was_borderline = expected.borderline.binary_search(&test).is_ok();
        let moved_by_noise = was_borderline && answers.margins[test] > -noise;
        let is_excused = answers.is_finite(test) && (had_failed || moved_by_noise);
        if !answers.right[test] && !is_excused {
            verdict.failed += 1;
        }
        if !had_failed && !was_borderline {
            verdict.untested = false;
        }
    }
    verdict
}

fn against_healthy(group: &Group, answers: &Answers, healthy: &[Vec<usize>]) -> TestGroup {
    let counts: Vec<usize> = healthy
        .iter()
        .map(|failed| group.count(|test| failed.binary_search(&test).is_ok()))
        .collect();
    let allowed = max_failures(&counts, group.risk)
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
