//! Estimates what a mutant would have done on the tests that it has not met.

use std::collections::BTreeMap;

use super::Progress;
use super::order::TestOrder;
use crate::subject::matrix::{Matrix, Recorder};
use crate::subject::row::{Estimate, MAX_ERROR_RATE, Row};
use crate::subject::test_set::Tests;

/// The most losses of margin that are kept for a mutant.
pub const MAX_LOSSES: usize = 64;

/// The recorded matrix, with an estimate for each mutant that has not met every test.
pub(super) fn completed(
    mut recorder: Recorder,
    tests: Tests,
    order: &TestOrder,
    progress: &[Progress],
) -> Matrix {
    for (mutant, progress) in progress.iter().enumerate() {
        if recorder.rows[mutant].tests_met == tests.len() {
            continue;
        }
        let row = &recorder.rows[mutant];
        let sample = &order.sample[..progress.sampled.min(order.sample.len())];
        let mut unmet = order.hardest_first[..order.most_errors(row)].to_vec();
        unmet.retain(|&test| !recorder.has_met(mutant, test));
        let chances = error_chances(row, order, progress, sample, &unmet);

        let mut chance_to_miss: BTreeMap<usize, f32> = BTreeMap::new();
        for (&test, &chance) in unmet.iter().zip(&chances) {
            if let Some(class) = tests.label(test).class().filter(|_| row.is_killed()) {
                *chance_to_miss.entry(class).or_insert(1.0) *= 1.0 - chance;
            }
        }
        for class in row.killers().filter_map(|test| tests.label(test).class()) {
            chance_to_miss.remove(&class);
        }
        let mut real = sample.to_vec();
        real.retain(|&test| !tests.is_generated(test));
        let estimate = Estimate {
            further_errors: chances.iter().copied().map(f64::from).sum(),
            further_classes: chance_to_miss
                .values()
                .map(|&miss| f64::from(1.0 - miss))
                .sum(),
            sampled: real.len(),
            sampled_errors: row.errors_among(&real),
        };
        for (test, chance) in unmet.into_iter().zip(chances) {
            recorder.disagreements[test] += chance;
        }
        recorder.rows[mutant].estimate = Some(estimate);
    }
    recorder.finish()
}

/// For each of the `unmet` tests within the mutant's reach, the chance that it loses it.
fn error_chances(
    row: &Row,
    order: &TestOrder,
    progress: &Progress,
    sample: &[usize],
    unmet: &[usize],
) -> Vec<f32> {
    // A test is lost if the mutant takes more than its margin.
    let losses = &progress.losses;
    let chances = unmet.iter().map(|&test| {
        let is_enough = |loss: &&f32| loss.is_nan() || **loss >= order.margin(test);
        losses.iter().filter(is_enough).count() as f32 / losses.len().max(1) as f32
    });
    let chances = Vec::from_iter(chances);
    let passed = order.sample.len() as f32;
    if sample.is_empty() || order.most_errors(row) as f32 <= MAX_ERROR_RATE as f32 * passed {
        return chances;
    }
    // The verdict rests on the sample, so the chances are made to add up to what that says.
    let by_sample = row.errors_among(sample) as f32 / sample.len() as f32 * passed;
    let wanted = (by_sample - row.error_count() as f32).clamp(0.0, unmet.len() as f32);
    let total: f32 = chances.iter().sum();
    let scaled = chances.iter().map(|&chance| match total >= wanted {
        true => chance * wanted / total.max(f32::MIN_POSITIVE),
        false => {
            1.0 - (1.0 - chance) * (unmet.len() as f32 - wanted) / (unmet.len() as f32 - total)
        }
    });
    scaled.collect()
}
