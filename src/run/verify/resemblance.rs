//! The kinds of mutant that fail like the new model.

use std::collections::BTreeSet;

use crate::mutate;
use crate::report::{Family, Report, Resemblance};

const MAX_NAMED: usize = 3;

/// For the operators whose mutants fail most like the new model, the closest mutant of each. `failed` is in rising order.
pub fn closest(report: &Report, failed: &[usize]) -> Vec<Resemblance> {
    let original = report.tests.original;
    let mut own = vec![0usize; report.mutants.len()];
    let mut shared = vec![0usize; report.mutants.len()];
    for (test, image) in (original..).zip(&report.images) {
        for &mutant in image
            .kills
            .iter()
            .filter(|&&mutant| mutant < report.mutants.len())
        {
            own[mutant] += 1;
            shared[mutant] += usize::from(failed.binary_search(&test).is_ok());
        }
    }
    let failed_images = failed.iter().filter(|&&test| test >= original).count();
    let resemblance = |at: usize| {
        let mutant = &report.mutants[at];
        let summary = if mutant.family == Family::PostTraining {
            mutate::post::summary
        } else {
            mutate::pre::summary
        };
        Resemblance {
            operator: mutant.operator.clone(),
            fault: summary(&mutant.operator).into(),
            mutant: mutant.id.clone(),
            overlap: shared[at] as f64 / (own[at] + failed_images - shared[at]) as f64,
        }
    };
    let mut all: Vec<Resemblance> = (0..own.len())
        .filter(|&at| shared[at] > 0)
        .map(resemblance)
        .collect();
    all.sort_by(|a, b| b.overlap.total_cmp(&a.overlap));
    let mut seen = BTreeSet::new();
    all.into_iter()
        .filter(|found| seen.insert(found.operator.clone()))
        .take(MAX_NAMED)
        .collect()
}
