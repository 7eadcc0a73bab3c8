//! Fills in everything in a report that depends on which new images it has, from their [`Outcomes`]. No model runs.
//!
//! A run and a review both end here, so a review changes exactly what its images affect.

mod post;
mod pre;

use super::outcomes::Outcomes;
use super::stored::Expectations;
use crate::report::{Family, Report, Role, Verdict};
use crate::score::{KillTest, mean, share};
use crate::{Error, Result};

/// The outcomes of the images that a report has.
struct Selection<'a> {
    outcomes: &'a Outcomes,
    /// For each image of the report, its position in the outcomes.
    images: Vec<usize>,
}

/// Returns the notes that hold for these images.
pub fn rescore(
    report: &mut Report,
    expected: &mut Expectations,
    outcomes: &Outcomes,
    test: KillTest,
) -> Result<Vec<String>> {
    let images = outcomes.positions(report.images.iter().map(|image| &image.file));
    let images =
        images.ok_or_else(|| Error::Internal("an image is scored that was never judged".into()))?;
    let selection = Selection { outcomes, images };
    report
        .images
        .iter_mut()
        .for_each(|image| image.kills.clear());
    post::rescore(report, &selection);
    let notes = pre::rescore(report, &selection, test);
    rescore_healthy(report, expected, &selection);
    rescore_classes(report);
    Ok(notes)
}

/// Enters the mutant at `position` among the kills of its `killers`, if it is a former survivor.
fn credit(report: &mut Report, position: usize, killers: &[usize]) {
    let mutant = &report.mutants[position];
    if mutant.before == Verdict::Survived && mutant.role != Role::Placebo {
        killers
            .iter()
            .for_each(|&image| report.images[image].kills.push(position));
    }
}

fn rescore_healthy(report: &mut Report, expected: &mut Expectations, selection: &Selection) {
    let judges = &selection.outcomes.healthy_judges;
    for (image, &position) in report.images.iter_mut().zip(&selection.images) {
        image.healthy_pass_rate = share(judges.iter().map(|judge| !judge.fails(position)));
    }
    let pass_rate = mean(
        report
            .images
            .iter()
            .filter_map(|image| image.healthy_pass_rate),
    );
    for scores in [
        &mut report.scores.post_training,
        &mut report.scores.pre_training,
    ]
    .into_iter()
    .flatten()
    {
        scores.healthy_pass_rate = pass_rate;
    }
    let original = report.tests.original;
    for (failed, judge) in expected.healthy.iter_mut().zip(judges) {
        failed.retain(|&test| test < original);
        let new = (original..)
            .zip(&selection.images)
            .filter(|&(_, &image)| judge.fails(image));
        failed.extend(new.map(|(test, _)| test));
    }
}

fn rescore_classes(report: &mut Report) {
    let mut classes = std::mem::take(&mut report.classes);
    for class in &mut classes {
        let counted = report
            .of(Family::PostTraining)
            .filter(|mutant| mutant.before.counts());
        class.after =
            share(counted.map(|mutant| mutant.classes_after.binary_search(&class.index).is_ok()));
        class.generated = report
            .images
            .iter()
            .filter(|image| image.label == class.index as f64)
            .count();
    }
    report.classes = classes;
}
