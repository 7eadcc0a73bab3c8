//! The verdicts and scores of post-training or release mutants with the new images.

use std::collections::BTreeSet;

use super::{Selection, credit_killers};
use crate::family::{Family, MutantReport, OtherImage};
use crate::mutate::Role;
use crate::report::Report;
use crate::stats::{Verdict, mean, mutant_score, share};

pub(super) fn rescore(report: &mut Report, family: Family, selection: &Selection) {
    let Some(mut scores) = report.scores.of_mut(family).take() else {
        return;
    };
    scores.placebos_killed = 0;
    for position in 0..report.mutants.len() {
        if report.mutants[position].family != family {
            continue;
        }
        let is_killed = rescore_mutant(report, position, selection);
        if is_killed && report.mutants[position].role == Role::Placebo {
            scores.placebos_killed += 1;
        }
    }

    let (held_out, targeted): (Vec<&MutantReport>, Vec<&MutantReport>) = report
        .counted(family)
        .partition(|mutant| mutant.role == Role::HeldOut);
    scores.after = mutant_score(targeted.iter().map(|mutant| mutant.after));
    scores.held_out_after = mutant_score(held_out.iter().map(|mutant| mutant.after));
    if !report.classes.is_empty() {
        let classes = report.classes.len();
        let counted = report.counted(family);
        let shares = counted.map(|mutant| mutant.share_of_classes(&mutant.classes_after, classes));
        scores.class_wise_after = mean(shares);
    }
    let curve = (0..report.images.len())
        .filter_map(|last| share(held_out.iter().map(|mutant| is_killed_up_to(mutant, last))))
        .collect();
    if let Some(search) = &mut report.search {
        match family {
            Family::Release => search.release_curve = curve,
            _ => search.curve = curve,
        }
    }
    report.scores.set(family, scores);
}

/// Whether the original tests kill the `mutant`, or a new image up to the one at `last` does.
fn is_killed_up_to(mutant: &MutantReport, last: usize) -> bool {
    mutant.before == Verdict::Killed || mutant.first_killer.is_some_and(|image| image <= last)
}

/// Returns whether a generated image kills the mutant at `position`.
fn rescore_mutant(report: &mut Report, position: usize, selection: &Selection) -> bool {
    let Selection {
        outcomes, images, ..
    } = selection;
    let mutant = &mut report.mutants[position];
    let mut killers = Vec::new();
    if let Some(all_killers) = outcomes.killers.get(&mutant.id) {
        killers.extend((0..images.len()).filter(|&image| all_killers.contains(&images[image])));
    }
    let is_killed = !killers.is_empty() || outcomes.placebos_killed_by_search.contains(&mutant.id);

    mutant.after = match mutant.before {
        Verdict::Survived if is_killed => Verdict::Killed,
        unchanged => unchanged,
    };
    let others = outcomes
        .killers
        .get(&mutant.id)
        .filter(|own| !own.is_empty());
    let others = others.filter(|_| mutant.after == Verdict::Survived);
    mutant.exposed_by =
        others.map(
            |own| match own.iter().any(|at| selection.marked.contains(at)) {
                true => OtherImage::Check,
                false => OtherImage::Rejected,
            },
        );
    mutant.first_killer = killers.first().copied();
    let mut classes: BTreeSet<usize> = mutant.classes_before.iter().copied().collect();
    // The class-wise score is a share of the classes that the original tests have.
    let is_tested = |class: &usize| report.classes.iter().any(|own| own.index == *class);
    for &image in &killers {
        let own = report.images[image].label.classes();
        classes.extend(own.into_iter().filter(is_tested));
    }
    mutant.classes_after = classes.into_iter().collect();
    credit_killers(report, position, &killers);
    is_killed
}
