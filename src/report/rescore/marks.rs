//! The score of the pass marks.

use super::Selection;
use crate::report::{ImagePurpose, ImageReport, Report};

pub(super) fn rescore(report: &mut Report, selection: &Selection) {
    let is_unaimed =
        |image: &ImageReport| image.purpose == ImagePurpose::Graded || image.loss > Some(0.0);
    let unaimed = report
        .marked_images()
        .enumerate()
        .filter(|(_, image)| is_unaimed(image));
    let unaimed = Vec::from_iter(unaimed.map(|(at, _)| at));
    let (Some(gate), Some(all)) = (&mut report.scores.gate, &selection.outcomes.marks) else {
        return;
    };
    let trial = all.with_images(&selection.marked);
    gate.harmful = trial.harmful.len();
    gate.harmless = trial.harmless.len();
    gate.before = all.with_images(&[]).caught();
    gate.after = trial.caught();
    gate.false_alarms = trial.false_alarms();
    gate.graded_after = trial.with_images(&unaimed).caught();
}
