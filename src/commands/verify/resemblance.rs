//! The kinds of mutant that fail like the new model.

use std::collections::BTreeSet;

use crate::report::{Family, Report, Resemblance};

/// A longer list would name faults that have little in common with the new model.
const MAX_NAMED: usize = 3;

/// Among the generated images, those that kill one mutant.
#[derive(Clone, Copy, Default)]
struct Killers {
    all: usize,
    /// Those that the new model fails too.
    shared: usize,
}

/// For the operators whose mutants fail most like the new model, the closest mutant of each.
/// `failed` holds the tests that the new model fails, in rising order. A retrained model fails
/// images near the old one's boundary whatever they were made for, so only faults of training are
/// named for it.
pub fn closest(report: &Report, failed: &[usize], is_retrained: bool) -> Vec<Resemblance> {
    let original = report.tests.original;
    let mut killers = vec![Killers::default(); report.mutants.len()];
    for (test, image) in (original..).zip(&report.images) {
        let is_failed = failed.binary_search(&test).is_ok();
        for &mutant in &image.kills {
            if let Some(killers) = killers.get_mut(mutant) {
                killers.all += 1;
                killers.shared += usize::from(is_failed);
            }
        }
    }

    let failed_images = failed.iter().filter(|&&test| test >= original).count();
    let mut resemblances = Vec::new();
    for (mutant, Killers { all, shared }) in report.mutants.iter().zip(killers) {
        if shared > 0 && (mutant.family == Family::PreTraining || !is_retrained) {
            let failed_by_either = all + failed_images - shared;
            resemblances.push(Resemblance {
                operator: mutant.operator.clone(),
                fault: report.fault_of(mutant.family, &mutant.operator).into(),
                mutant: mutant.id.clone(),
                overlap: shared as f64 / failed_by_either as f64,
            });
        }
    }
    resemblances.sort_by(|a, b| b.overlap.total_cmp(&a.overlap));
    let mut operators = BTreeSet::new();
    resemblances.retain(|found| operators.insert(found.operator.clone()));
    resemblances.truncate(MAX_NAMED);
    resemblances
}
