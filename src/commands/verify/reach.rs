//! How small a loss the limits of healthy models would catch.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::baseline::Baseline;
use crate::Result;
use crate::family::Judge;
use crate::harm::{ROUND_DROPS, RealMargins, failures_of_worse_model};
use crate::report::TestGroup;
use crate::stats::mean;
use crate::store::read_outcomes;

/// A fault is at the edge of the limits if they catch about half of its instances.
const CAUGHT_AT_EDGE: RangeInclusive<f64> = 0.25..=0.75;
/// The loss of one mutant on a small test set is too noisy to go by.
const MIN_MUTANTS_AT_EDGE: usize = 3;
/// The healthy models are surely worse than the old one beyond this many standard errors.
const STANDARD_ERRORS: f64 = 2.0;

/// The smallest round drop for which a retraining that loses twice as much is expected to exceed a
/// limit. Each of the `groups` comes with its tests.
pub fn smallest_drop(
    groups: &[(TestGroup, Vec<usize>)],
    baseline: &Baseline,
    real: Option<&RealMargins>,
    are_own_judges: bool,
) -> Result<Option<f64>> {
    let probes = baseline.probes().into_iter();
    let margins = BTreeMap::from_iter(probes.map(|(test, _, probe)| (test, probe.leads.margin)));
    let is_caught_as_noise = |loss: f64, (group, tests): &(TestGroup, Vec<usize>)| {
        let healthy = group.healthy_mean.unwrap_or(0.0);
        let known: Option<Vec<f32>> = tests
            .iter()
            .map(|test| margins.get(test).copied())
            .collect();
        let failures = match real.zip(known) {
            Some((real, margins)) => failures_of_worse_model(&margins, healthy, loss, real),
            None => healthy + loss * tests.len() as f64,
        };
        !group.untested && failures.round() > group.allowed as f64
    };
    let at_edge = match are_own_judges && real.is_some_and(RealMargins::has_real_tests) {
        true => loss_at_edge(baseline)?,
        false => None,
    };
    let spent = groups.first().map_or(0.0, |(originals, _)| {
        loss_of_healthy(originals, baseline.expected.errors(baseline.original))
    });
    Ok(ROUND_DROPS.into_iter().find(|drop| {
        let loss = 2.0 * drop - spent;
        at_edge.is_some_and(|edge| edge <= loss)
            || groups.iter().any(|group| is_caught_as_noise(loss, group))
    }))
}

/// What the run's faulty trainings lose on the original tests, where the limits catch half of them.
/// The new images were aimed at such faults, and catch them sooner than they would noise.
fn loss_at_edge(baseline: &Baseline) -> Result<Option<f64>> {
    let Some(run) = baseline.run() else {
        return Ok(None);
    };
    let outcomes = read_outcomes(&run.folder)?.unwrap_or_default();
    let passed = |judges: &[Judge]| mean(judges.iter().map(|judge| judge.passed_tests as f64));
    let mutants = run.report.mutants.iter();
    let at_edge = mutants.filter(|mutant| {
        mutant
            .gate_after
            .is_some_and(|share| CAUGHT_AT_EDGE.contains(&share))
    });
    let losses = Vec::from_iter(at_edge.filter_map(|mutant| {
        let lost =
            passed(&outcomes.healthy_judges)? - passed(outcomes.mutant_judges.get(&mutant.id)?)?;
        Some(lost / baseline.original as f64)
    }));
    let has_enough = losses.len() >= MIN_MUTANTS_AT_EDGE;
    Ok(mean(losses).filter(|&loss| has_enough && loss > 0.0))
}

/// What the healthy models surely lose themselves, against an old model with these `errors`.
fn loss_of_healthy(originals: &TestGroup, errors: usize) -> f64 {
    let (healthy, errors) = (originals.healthy_mean.unwrap_or(0.0), errors as f64);
    let by_chance = STANDARD_ERRORS * (healthy + errors).sqrt();
    (healthy - errors - by_chance).max(0.0) / originals.tests as f64
}
