//! The search's side of the family. Only targeted mutants have a say in it.

use super::{PostTraining, ScoredMutant};
use crate::Result;
use crate::family::baselines::Baselines;
use crate::family::{Request, Searcher};
use crate::mutate::Role;
use crate::observer::Observer;
use crate::search::{GeneratedTest, Goal, against_targets};
use crate::stats::Verdict;

/// However short the time, a run should have something to show.
const MIN_IMAGES: usize = 8;
/// Besides its mutants, each baseline loads and runs the model, which costs about this many more.
const BASELINE_OVERHEAD: usize = 2;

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
    family.context.log.stage("Searching", targets.len() as u64);
    let killed_in = by_class.then_some(&targets_killed_in[..]);
    let Searcher { search, strategy } = searcher;
    against_targets(&search, strategy, &targets, killed_in, max_new)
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
pub fn affordable_images(family: &PostTraining, seconds: f64) -> usize {
    let targeted = family.with_role(Role::Targeted).count();
    let survivors = family
        .with_role(Role::Targeted)
        .filter(|scored| scored.verdict == Verdict::Survived)
        .count();
    let placebos = family.with_role(Role::Placebo).count();

    let baselines = Baselines::RANDOM_DRAWS + 1;
    let baseline_runs = baselines * (survivors + BASELINE_OVERHEAD);
    let own_runs = 2 * targeted + placebos;
    let seconds_per_image = family.seconds_per_pair * (baseline_runs + own_runs) as f64;
    ((seconds / seconds_per_image) as usize).max(MIN_IMAGES)
}
