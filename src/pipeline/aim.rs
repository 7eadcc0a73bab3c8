//! The search against what gets through: harmful targeted mutants that still meet the pass marks.
//!
//! Only targeted mutants have a say in it.

use super::pool::PoolLosses;
use super::prepare::PreparedRun;
use crate::Result;
use crate::config::Phase;
use crate::family::post_training::ScoredMutant;
use crate::family::{Family, MarkPanel};
use crate::harm::{Estimator, Evidence, Observation, Response};
use crate::mutate::Role;
use crate::observer::{Observer, stage};
use crate::search::{GeneratedTest, Search, against_targets};

/// Each round makes images for the mutants that those before it have left.
const MAX_ROUNDS: usize = 2;
const MAX_IMAGES_PER_ROUND: usize = 15;
/// A round gets one attempt for this many of the main search.
const ATTEMPTS_PER_AIMED_ONE: usize = 4;

/// Up to `room` images that such mutants lose, and harmless ones do not, beside the run's `earlier`
/// ones. They have the safe margin, so that they join the group in which one loss fails a version.
pub fn against_what_gets_through(
    run: &PreparedRun,
    on_pool: &PoolLosses,
    earlier: &[GeneratedTest],
    room: usize,
) -> Result<Vec<GeneratedTest>> {
    let strategy = run.options.strategy()?;
    if room == 0 || run.harm.is_none() || !strategy.looks_at_mutants() {
        return Ok(Vec::new());
    }
    run.context.log.stage(stage::AIMING, 0);
    let basis = run.mark_basis();
    let panel = MarkPanel::new(run.context, &drops(run, on_pool), basis, Role::Targeted)?;
    let mut images = earlier.to_vec();
    let (mut trial, mut tried) = (panel.without_images(), 0);
    for round in 0..MAX_ROUNDS {
        let usual = run.search(Phase::Search(Family::Release))?;
        let mut search = Search {
            least_margin: usual.least_margin.max(basis.safe_margin),
            memo: &usual.memo.within(&format!("pass marks {round}")),
            ..usual
        };
        search.size.attempts = search.size.attempts.div_ceil(ATTEMPTS_PER_AIMED_ONE);
        let getting_through = panel.getting_through(&mut trial, tried, &images[tried..])?;
        tried = images.len();
        let targets = getting_through.iter().map(|own| own.mutant.as_target());
        let targets = Vec::from_iter(targets.flatten());
        if targets.is_empty() {
            break;
        }
        let most = MAX_IMAGES_PER_ROUND.min(room - (images.len() - earlier.len()));
        let found = against_targets(&search, &strategy, &targets, None, most, &images)?;
        search.extend_distinct(&mut images, panel.passed_by_setters(found)?, usize::MAX);
        if images.len() == tried || search.is_out_of_time() {
            break;
        }
    }
    Ok(images.split_off(earlier.len()))
}

/// The losses of the targeted mutants, from the pool or else from the original tests.
fn drops<'a>(run: &'a PreparedRun, on_pool: &PoolLosses) -> Vec<(&'a ScoredMutant, f64)> {
    let Some(harm) = &run.harm else {
        return Vec::new();
    };
    let estimator = Estimator::new(harm.real_margins, run.mark_basis().allowed_drop);
    let reference = run.context.reference(run.probes());
    let real = run.context.tests().real();
    let estimated = |scored: &ScoredMutant| {
        let response = Response {
            on_tests: scored.row.leads.clone(),
            on_images: Vec::new(),
        };
        let observation = Observation {
            pairs: reference.pairs(&response),
            evidence: Evidence::Logits,
            count: scored.count(&real),
            outputs: None,
        };
        estimator.estimate(&observation).value
    };
    let all = run.edited_families().flat_map(|family| &family.mutants);
    let targeted = all.filter(|scored| scored.mutant.role == Role::Targeted);
    let with_drop = targeted.map(|scored| {
        let measured = on_pool.drop_of(run, &scored.mutant.id);
        (scored, measured.unwrap_or_else(|| estimated(scored)))
    });
    with_drop.collect()
}
