//! Searches that look at no mutant. They show how much of a gain is owed to the mutants.

use rand::seq::IndexedRandom;
use rayon::prelude::*;

use super::attempt::{Attempt, Effort};
use super::context::Search;
use super::driver::run_attempt;
use super::generated::GeneratedTest;
use super::guides::MutantGuides;
use super::size::ROUND;
use super::strategies::{Boundary, Strategy, StrategyChoice};
use super::strategy::SearchStrategy;
use crate::Result;
use crate::observer::keep_going;

/// These two end a search on seeds from which few valid images can be made.
const MAX_ATTEMPTS_PER_IMAGE: usize = 3;
const MAX_RANDOM_BATCHES: usize = 40;
/// Random images are drawn in multiples of this, so that the last few missing get several tries.
const RANDOM_BATCH_MULTIPLE: usize = 8;

/// `count` images near the decision boundary, from the same search, margin and gate.
pub fn boundary_baseline(search: &Search, count: usize) -> Result<Vec<GeneratedTest>> {
    gather(&search.as_control(), &Boundary, "boundary", count)
}

/// `count` images from a strategy that does not look at mutants.
pub fn without_mutants(
    search: &Search,
    strategy: &StrategyChoice,
    count: usize,
) -> Result<Vec<GeneratedTest>> {
    match strategy.kind() {
        Strategy::Boundary if search.size.shrinking.is_none() => boundary_baseline(search, count),
        // Under the baseline's names, these attempts would be remembered as the baseline's.
        _ => gather(search, strategy.implementation(), "without mutants", count),
    }
}

/// Runs attempts, whose names start with `prefix`, until they have given `count` distinct images.
fn gather(
    search: &Search,
    strategy: &dyn SearchStrategy,
    prefix: &str,
    count: usize,
) -> Result<Vec<GeneratedTest>> {
    let effort = Effort::usual(search);
    let mut kept = Vec::new();
    let mut attempts = 0;
    while attempts < MAX_ATTEMPTS_PER_IMAGE * count
        && kept.len() < count
        && !search.is_out_of_time()
    {
        let round = ROUND.min((count - kept.len()).div_ceil(effort.starts));
        let found = search.side_by_side(&Vec::from_iter(attempts..attempts + round), |nth| {
            let name = format!("{prefix} {nth}");
            run_attempt(search, strategy, &name, MutantGuides::NONE, effort.clone())
        })?;
        attempts += round;
        let before = kept.len();
        search.extend_distinct(&mut kept, search.screened(found.concat())?, count);
        search.observer.advance((kept.len() - before) as u64);
    }
    Ok(kept)
}

/// `count` random transformations that pass the gate, or as many as a bounded number of tries
/// gives. `name` seeds the random numbers.
pub fn random_baseline(search: &Search, name: &str, count: usize) -> Result<Vec<GeneratedTest>> {
    let mut attempt = Attempt::new(search, name, MutantGuides::NONE, Effort::usual(search))?;
    let mut kept = Vec::new();
    for _ in 0..MAX_RANDOM_BATCHES {
        if kept.len() == count || search.seeds.is_empty() {
            break;
        }
        let mut missing = (count - kept.len()).next_multiple_of(RANDOM_BATCH_MULTIPLE);
        let mut valid = Vec::new();
        while missing > 0 {
            let batch = missing.min(attempt.guides.batch_size());
            valid.extend(valid_random_images(&mut attempt, batch)?);
            missing -= batch;
        }
        search.extend_distinct(&mut kept, search.screened(valid)?, count);
    }
    Ok(kept)
}

/// Those of `count` random transformations that pass the gate.
fn valid_random_images(attempt: &mut Attempt, count: usize) -> Result<Vec<GeneratedTest>> {
    let search = attempt.search;
    keep_going(search.observer)?;
    let mut draws = Vec::new();
    for _ in 0..count {
        let Some(seed) = search.seeds.choose(&mut attempt.random) else {
            break;
        };
        let start = attempt.start_without_rival(seed);
        let recipe = start.renderer.random(&mut attempt.random);
        draws.push(start.with_recipe(recipe));
    }
    let images = attempt.render(&draws)?;
    let outputs = attempt.guides.outputs(&images)?;
    let valid = images.par_iter().enumerate().filter_map(|(nth, image)| {
        Some(GeneratedTest {
            origin: attempt.admit(image, outputs.image(nth))?,
            label: image.seed.label_after(
                &image.recipe,
                &attempt.search.bounds,
                attempt.search.subject,
            )?,
            image: image.image.clone(),
            framed: image.framed.clone(),
        })
    });
    Ok(valid.collect())
}
