//! The verdicts and scores of post-training mutants with the new images.

use std::collections::BTreeSet;

use super::{Selection, credit};
use crate::report::{Family, MutantReport, Report, Role, Verdict};
use crate::score::{mean, mutant_score, share};

pub(super) fn rescore(report: &mut Report, selection: &Selection) {
    let Some(mut scores) = report.scores.post_training.take() else {
        return;
    };
    scores.placebos_killed = 0;
    for position in 0..report.mutants.len() {
        if report.mutants[position].family == Family::PostTraining {
            let is_hit = rescore_mutant(report, position, selection);
            scores.placebos_killed +=
                usize::from(is_hit && report.mutants[position].role == Role::Placebo);
        }
    }

    let counted: Vec<&MutantReport> = report
        .of(Family::PostTraining)
        .filter(|mutant| mutant.before.counts())
        .collect();
    let with_role = |role: Role| counted.iter().filter(move |mutant| mutant.role == role);
    scores.after = mutant_score(with_role(Role::Targeted).map(|mutant| mutant.after));
    scores.held_out_after = mutant_score(with_role(Role::HeldOut).map(|mutant| mutant.after));
    if !report.classes.is_empty() {
        let classes = report.classes.len() as f64;
        scores.class_wise_after = mean(
            counted
                .iter()
                .map(|mutant| mutant.classes_after.len() as f64 / classes),
        );
    }
    let score_up_to = |last: usize| {
        share(with_role(Role::HeldOut).map(|mutant| {
            mutant.before == Verdict::Killed
                || mutant.first_killer.is_some_and(|image| image <= last)
        }))
    };
    let curve = (0..report.images.len()).filter_map(score_up_to).collect();
    if let Some(search) = &mut report.search {
        search.curve = curve;
    }
    report.scores.post_training = Some(scores);
}

/// Returns whether a generated image kills it.
fn rescore_mutant(report: &mut Report, position: usize, selection: &Selection) -> bool {
    let Selection { outcomes, images } = selection;
    let mutant = &mut report.mutants[position];
    let all_killers = outcomes
        .killers
        .get(&mutant.id)
        .map_or(&[][..], Vec::as_slice);
    let killers: Vec<usize> = (0..images.len())
        .filter(|&nth| all_killers.binary_search(&images[nth]).is_ok())
        .collect();
    let is_hit = !killers.is_empty() || outcomes.placebos_killed_by_search.contains(&mutant.id);

    mutant.after = if mutant.before == Verdict::Survived && is_hit {
        Verdict::Killed
    } else {
        mutant.before
    };
    mutant.first_killer = killers.first().copied();
    let mut classes: BTreeSet<usize> = mutant.classes_before.iter().copied().collect();
    if !report.classes.is_empty() {
        classes.extend(
            killers
                .iter()
                .map(|&image| report.images[image].label as usize),
        );
    }
    mutant.classes_after = classes.into_iter().collect();
    credit(report, position, &killers);
    is_hit
}
