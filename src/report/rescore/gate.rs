//! How often `verify` would fail a single instance of each pre-training mutant.

use super::Selection;
use crate::family::{CaughtFrom, Family, GatedSet, Grid, MildestCaught, MutantReport};
use crate::report::Report;

pub(super) fn rescore(report: &mut Report, selection: &Selection) {
    let outcomes = selection.outcomes;
    let original = report.tests.original;
    let operators = report.operators_of_images();
    let set = GatedSet {
        original,
        model_failures: ((1.0 - report.model.accuracy) * original as f64).round() as usize,
        images: &selection.images,
        operators: &operators,
    };
    let mut shares = Vec::new();
    for mutant in &report.mutants {
        let judges = outcomes.mutant_judges.get(&mutant.id);
        shares.push([set.without_images(), set].map(|set| {
            let judges = judges.filter(|_| mutant.family == Family::PreTraining)?;
            set.share_failed(&outcomes.healthy_judges, judges)
        }));
    }
    for (mutant, [before, after]) in report.mutants.iter_mut().zip(shares) {
        mutant.gate_before = before;
        mutant.gate_after = after;
    }
    for operator in &mut report.operators {
        let grid = outcomes.grids.get(&operator.operator);
        operator.mildest_caught = grid.and_then(|grid| mildest_caught(grid, &report.mutants));
    }
}

fn mildest_caught(grid: &Grid, mutants: &[MutantReport]) -> Option<MildestCaught> {
    let find = |share_of: fn(&MutantReport) -> Option<f64>| {
        let shares = grid.mutants.iter().map(|point| {
            let mutant = mutants.iter().find(|mutant| mutant.id == point.id);
            mutant.and_then(share_of)
        });
        match CaughtFrom::of(&Vec::from_iter(shares)) {
            CaughtFrom::Known(position) => Some(position.map(|at| grid.mutants[at].id.clone())),
            CaughtFrom::Needs(_) => None,
        }
    };
    Some(MildestCaught {
        before: find(|mutant| mutant.gate_before)?,
        after: find(|mutant| mutant.gate_after)?,
    })
}
