//! Fills in everything in a report that depends on which new images it has. It looks their
//! [`Outcomes`] up, and runs no model.
//!
//! A run and a review both end here, so a review changes exactly what its images affect.

mod gate;
mod harm;
mod marks;
mod post_training;
mod pre_training;

use super::Report;
use crate::Result;
use crate::family::{Family, MutantReport, Outcomes};
use crate::mutate::Role;
use crate::stats::{KillTest, Verdict, mean, share};

/// The outcomes of the images that a report has.
struct Selection<'a> {
    outcomes: &'a Outcomes,
    /// For each image of the report, its position in the outcomes.
    images: Vec<usize>,
    /// The same, followed by those of the pool's checks.
    marked: Vec<usize>,
}

/// Returns the notes that hold for these images.
pub fn rescore(report: &mut Report, outcomes: &Outcomes, test: KillTest) -> Result<Vec<String>> {
    let selection = Selection {
        outcomes,
        images: report.positions_in(outcomes)?,
        marked: report.marked_positions_in(outcomes)?,
    };
    for image in &mut report.images {
        image.kills.clear();
    }
    post_training::rescore(report, Family::PostTraining, &selection);
    let notes = pre_training::rescore(report, &selection, test);
    gate::rescore(report, &selection);
    post_training::rescore(report, Family::Release, &selection);
    share_placebos(report);
    harm::rescore(report, &selection);
    marks::rescore(report, &selection);
    rescore_healthy(report, &selection);
    rescore_classes(report);
    rescore_pool(report, &selection);
    report.judge();
    Ok(notes)
}

/// Enters the mutant at `position` among the kills of its `killers`, if it is a former survivor.
fn credit_killers(report: &mut Report, position: usize, killers: &[usize]) {
    let mutant = &report.mutants[position];
    if mutant.before == Verdict::Survived && mutant.role != Role::Placebo {
        for &image in killers {
            report.images[image].kills.push(position);
        }
    }
}

/// One set of placebos serves both families, and it is listed with the post-training mutants.
fn share_placebos(report: &mut Report) {
    let scores = &mut report.scores;
    if let (Some(post_training), Some(release)) = (&scores.post_training, &mut scores.release) {
        release.placebos = post_training.placebos;
        release.placebos_killed = post_training.placebos_killed;
        release.placebos_killed_before = post_training.placebos_killed_before;
    }
}

fn rescore_healthy(report: &mut Report, selection: &Selection) {
    let judges = &selection.outcomes.healthy_judges;
    for (image, &position) in report.images.iter_mut().zip(&selection.images) {
        image.healthy_pass_rate = share(judges.iter().map(|judge| !judge.fails(position)));
    }
    let images = report.images.iter();
    let pass_rate = mean(images.filter_map(|image| image.healthy_pass_rate));
    for scores in report.scores.iter_mut() {
        scores.healthy_pass_rate = pass_rate;
    }
}

fn rescore_classes(report: &mut Report) {
    let mut classes = std::mem::take(&mut report.classes);
    for class in &mut classes {
        let mutants = report.counted(Family::PostTraining);
        class.after = share(mutants.map(|mutant| mutant.classes_after.contains(&class.index)));
        class.generated = report
            .images
            .iter()
            .filter(|image| image.label.classes().contains(&class.index))
            .count();
    }
    report.classes = classes;
}

fn rescore_pool(report: &mut Report, selection: &Selection) {
    let is_exposed = |mutant: &MutantReport| {
        let mut killers = selection
            .outcomes
            .killers
            .get(&mutant.id)
            .into_iter()
            .flatten();
        mutant.after == Verdict::Killed || killers.any(|image| selection.marked.contains(image))
    };
    let counted = report.counted(Family::PostTraining);
    let score = share(
        counted
            .filter(|own| own.role == Role::HeldOut)
            .map(is_exposed),
    );
    if let Some(pool) = &mut report.pool {
        pool.held_out_after = score;
    }
}
