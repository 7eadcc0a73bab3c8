//! The search's side of the family. Only targeted mutants have a say in it.

use super::{DEFAULT_MAX_IMAGES, PostTraining, ScoredMutant};
use crate::Result;
use crate::family::{Family, Request, Searcher};
use crate::mutate::Role;
use crate::mutate::post::HELD_OUT_PER_TARGETED;
use crate::observer::{Observer, stage};
use crate::search::{GeneratedTest, Goal, against_targets};
use crate::stats::Verdict;

/// However short the time, a run should have something to show.
const MIN_IMAGES: usize = 8;
/// The images for post-training mutants kill most release faults, so those get one attempt for
/// this many.
const ATTEMPTS_PER_RELEASE_ATTEMPT: usize = 6;
/// Making an image of each baseline takes about as long as running this many mutants on it.
const BASELINE_OVERHEAD: usize = 40;

/// Images that kill the targets which the tests and the kept images miss.
pub fn against_survivors(
    family: &PostTraining,
    searcher: Searcher,
    request: &Request,
) -> Result<Vec<GeneratedTest>> {
    let mut max_new = request.max_images.saturating_sub(request.kept.len());
    if let Some(seconds) = request.evaluation_seconds {
        max_new = max_new.min(affordable_images(family, seconds));
    }

    let by_class = family.goal == Goal::Classes;
    let stage = match family.kind {
        Family::Release => stage::SEARCHING_RELEASE,
        _ => stage::SEARCHING,
    };
    family.context.log.stage(stage, 0);
    let survivors = family.named(request.targets);
    let killed_in = killing_classes(family, &survivors, request.kept)?;
    let mut targets = Vec::new();
    let mut targets_killed_in = Vec::new();
    for (scored, classes) in survivors.into_iter().zip(killed_in) {
        if let Some(target) = scored.mutant.as_target()
            && (by_class || classes.is_empty())
        {
            targets.push(target);
            targets_killed_in.push(classes);
        }
    }
    let killed_in = by_class.then_some(&targets_killed_in[..]);
    let Searcher {
        mut search,
        strategy,
    } = searcher;
    // The attempts are sized for the usual number of images.
    search.size.attempts *= (max_new / DEFAULT_MAX_IMAGES).clamp(1, targets.len().max(1));
    if family.kind == Family::Release && !request.kept.is_empty() {
        search.size.attempts = search
            .size
            .attempts
            .div_ceil(ATTEMPTS_PER_RELEASE_ATTEMPT)
            .next_multiple_of(2);
    }
    // A seed has one limit for images that kill, and another for graded ones.
    let earlier = Vec::from_iter(request.kept.iter().filter(|own| !own.is_graded()).cloned());
    family.context.log.stage(stage, targets.len() as u64);
    against_targets(&search, strategy, &targets, killed_in, max_new, &earlier)
}

/// For each of the `mutants`, the classes in which a test or a `kept` image kills it. A regression
/// image counts as class 0.
fn killing_classes(
    family: &PostTraining,
    mutants: &[&ScoredMutant],
    kept: &[GeneratedTest],
) -> Result<Vec<Vec<usize>>> {
    let labels = family.context.tests().labels();
    let rows = if family.is_exact_on(kept.len()) {
        family.rows_on(mutants, kept)?
    } else {
        let survivors = Vec::from_iter(mutants.iter().map(|scored| scored.with_row()));
        family
            .first_kills(kept)
            .of_survivors(&survivors, &family.context.log)?
    };
    let mut killed_in = Vec::new();
    for (scored, on_kept) in mutants.iter().zip(rows) {
        let mut classes = scored.row.killed_classes(labels);
        for image in on_kept.killers() {
            classes.push(kept[image].label.class().unwrap_or(0));
        }
        killed_in.push(classes);
    }
    Ok(killed_in)
}

/// The most new images that can be evaluated, with their baselines, in `seconds`.
///
/// The baselines run on held-out mutants. But how many of those there are, or survive, must not
/// decide which images are made. Targeted mutants are drawn alike, so they stand in for them.
pub fn affordable_images(family: &PostTraining, seconds: f64) -> usize {
    let survivors = family
        .with_role(Role::Targeted)
        .filter(|scored| scored.verdict == Verdict::Survived)
        .count();
    let placebos = family.with_role(Role::Placebo).count();

    // About half of the survivors meet a typical new image, and as many a baseline's.
    let runs = (1 + HELD_OUT_PER_TARGETED) * survivors + placebos + BASELINE_OVERHEAD;
    let seconds_per_image = family.seconds_per_pair * runs as f64;
    ((seconds / seconds_per_image) as usize).max(MIN_IMAGES)
}
