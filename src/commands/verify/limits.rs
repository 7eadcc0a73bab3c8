//! The groups of tests, and how many failures each may have.

use super::answers::Answers;
use super::baseline::Baseline;
use super::next_version::NextVersion;
use crate::Result;
use crate::config::Options;
use crate::family::{GateGroup, first_images};
use crate::model::BFLOAT16_BITS;
use crate::mutate::post::Rounding;
use crate::observer::Observer;
use crate::report::TestGroup;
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

/// The verdict on each group, with the group's tests.
pub fn judge(
    baseline: &Baseline,
    answers: &Answers,
    standard: Standard,
) -> Vec<(TestGroup, Vec<usize>)> {
    let operators = match (standard, baseline.report()) {
        (Standard::Healthy(_), Some(report)) => report.operators_of_images(),
        _ => vec![None; baseline.images().count()],
    };
    let mut verdicts = Vec::new();
    for group in GateGroup::all(baseline.original, &operators) {
        let mut verdict = match standard {
            Standard::OldModel { noise } => {
                against_old_model(&group, answers, &baseline.expected, noise)
            }
            Standard::Healthy(healthy) => against_healthy(&group, answers, healthy),
        };
        // A group that has failed, by a non-finite answer, was evidently tested.
        verdict.untested &= verdict.passed();
        verdicts.push((verdict, group.tests));
    }
    verdicts
}

/// The old model's rounding noise. If a run did not store it, the new model's own stands in for it,
/// up to what the run's margin and tolerance show that it cannot have exceeded.
pub fn old_model_noise(
    baseline: &Baseline,
    next: &NextVersion,
    options: &Options,
    observer: &dyn Observer,
) -> Result<f32> {
    if let Some(noise) = baseline.expected.noise {
        return Ok(noise);
    }
    // Only borderline tests are excused by it.
    if baseline.expected.borderline.is_empty() {
        return Ok(0.0);
    }
    let search = baseline.report().and_then(|report| report.search.as_ref());
    let least_margin = search.map(|search| search.least_margin);
    let Some(model) = &next.model else {
        return Ok(least_margin.unwrap_or(0.0));
    };
    let originals = first_images(&next.tests, baseline.original);
    let subject = &model.inputs.subject;
    let own = Rounding::measure(
        BFLOAT16_BITS,
        subject,
        &originals,
        options.running.random_seed,
        observer,
    )?;
    let tolerance = subject.task.band().map(|band| band as f32);
    Ok(least_margin
        .into_iter()
        .chain(tolerance)
        .fold(own.noise, f32::min))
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
