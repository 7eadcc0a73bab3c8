//! The search's side of the family. Only targeted mutants have a say in it.

use super::waves::HELD_OUT_PER_TARGETED;
use super::{PostTraining, ScoredMutant};
use crate::Result;
use crate::family::{Family, Request, Searcher};
use crate::mutate::Role;
use crate::observer::{Observer, stage};
use crate::search::{GeneratedTest, Goal, SearchSize, against_targets};
use crate::stats::Verdict;

/// However short the time, a run should have something to show.
const MIN_IMAGES: usize = 8;
/// Besides its mutants, each baseline loads and runs the model, which costs about this many more.
const BASELINE_OVERHEAD: usize = 2;
/// Where attempts are costly. The images for post-training mutants kill most release faults.
const MAX_RELEASE_ATTEMPTS: usize = 4;

/// Images that kill the targets which the tests and the kept images miss.
pub fn against_survivors(
    family: &PostTraining,
    searcher: Searcher,
    request: &Request,
) -> Result<Vec<GeneratedTest>> {
    let mut max_new = request.max_images.saturating_sub(request.kept.len());
    if let Some(seconds) = request.evaluation_seconds {
        max_new = max_new.min(affordable_images(family, searcher.search.size, seconds));
    }

    let by_class = family.goal == Goal::Classes;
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
    let mut stage = stage::SEARCHING;
    if family.kind == Family::Release {
        stage = stage::SEARCHING_RELEASE;
        search.size = search.size.with_at_most(MAX_RELEASE_ATTEMPTS);
    }
    family.context.log.stage(stage, targets.len() as u64);
    against_targets(
        &search,
        strategy,
        &targets,
        killed_in,
        max_new,
        request.kept,
    )
}

/// For each of the `mutants`, the classes in which a test or a `kept` image kills it. A regression
/// image counts as class 0.
fn killing_classes(
    family: &PostTraining,
    mutants: &[&ScoredMutant],
    kept: &[GeneratedTest],
) -> Result<Vec<Vec<usize>>> {
    let labels = family.context.tests().labels();
    let mut killed_in = Vec::new();
    for (scored, on_kept) in mutants.iter().zip(family.rows_on(mutants, kept)?) {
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
pub fn affordable_images(family: &PostTraining, size: SearchSize, seconds: f64) -> usize {
    let targeted = family.with_role(Role::Targeted).count();
    let survivors = family
        .with_role(Role::Targeted)
        .filter(|scored| scored.verdict == Verdict::Survived)
        .count();
    let placebos = family.with_role(Role::Placebo).count();

    let held_out_per_targeted = if family.is_sample {
        HELD_OUT_PER_TARGETED
    } else {
        1
    };
    let held_out_survivors = held_out_per_targeted * survivors;

    let baselines = size.random_draws + 1;
    let mut baseline_runs = baselines * (held_out_survivors + BASELINE_OVERHEAD);
    if family.is_adaptive {
        // The random images are mostly out of reach, and together cost about as much as one draw.
        baseline_runs = 2 * held_out_survivors + baselines * BASELINE_OVERHEAD;
    }
    let meeting = if family.runs_all_on_new_images {
        targeted
    } else {
        survivors
    };
    let own_runs = (1 + held_out_per_targeted) * meeting + placebos;
    let seconds_per_image = family.seconds_per_pair * (baseline_runs + own_runs) as f64;
    ((seconds / seconds_per_image) as usize).max(MIN_IMAGES)
}
