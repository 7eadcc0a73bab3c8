//! The groups of tests, and how many failures each may have.

use super::answers::Answers;
use crate::family::GateGroup;
use crate::report::{Report, TestGroup};
use crate::stats::mean;
use crate::store::Expectations;

/// What the new model is held to.
#[derive(Clone, Copy)]
pub enum Standard<'a> {
    /// The old model's answers, but for moves within its rounding noise.
    OldModel { noise: f32 },
    /// The spread of healthy models, each given by the tests that it fails.
    Healthy(&'a [Vec<usize>]),
}

pub fn judge(
    report: &Report,
    expected: &Expectations,
    answers: &Answers,
    standard: Standard,
) -> Vec<TestGroup> {
    let operators = match standard {
        Standard::Healthy(_) => report.operators_of_images(),
        Standard::OldModel { .. } => vec![None; report.images.len()],
    };
    let mut verdicts = Vec::new();
    for group in GateGroup::all(report.tests.original, &operators) {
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

fn against_old_model(
    group: &GateGroup,
    answers: &Answers,
    expected: &Expectations,
    noise: f32,
) -> TestGroup {
    let mut verdict = strict_verdict(group, answers);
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

fn against_healthy(group: &GateGroup, answers: &Answers, healthy: &[Vec<usize>]) -> TestGroup {
    let counts: Vec<usize> = healthy
        .iter()
        .map(|failed| group.count(|test| failed.binary_search(&test).is_ok()))
        .collect();
    let allowed = group.allowed(&counts);
    TestGroup {
        allowed,
        untested: allowed == group.tests.len(),
        healthy_mean: mean(counts.iter().map(|&count| count as f64)),
        ..strict_verdict(group, answers)
    }
}

/// The verdict if no failure is allowed or excused.
fn strict_verdict(group: &GateGroup, answers: &Answers) -> TestGroup {
    TestGroup {
        name: group.name.clone(),
        tests: group.tests.len(),
        failed: group.count(|test| !answers.right[test]),
        allowed: 0,
        healthy_mean: None,
        non_finite: group.count(|test| !answers.is_finite(test)),
        untested: false,
    }
}
