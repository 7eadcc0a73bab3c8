//! The score of the pass marks.

use super::Selection;
use crate::report::{ImagePurpose, Report};

pub(super) fn rescore(report: &mut Report, selection: &Selection) {
    let (Some(gate), Some(all)) = (&mut report.scores.gate, &selection.outcomes.marks) else {
        return;
    };
    let trial = all.with_images(&selection.images);
    gate.harmful = trial.harmful.len();
    gate.harmless = trial.harmless.len();
    gate.before = all.with_images(&[]).caught();
    gate.after = trial.caught();
    gate.false_alarms = trial.false_alarms();

    let mut graded = Vec::from_iter(0..report.images.len());
    graded.retain(|&image| report.images[image].purpose == ImagePurpose::Graded);
    gate.graded_after = trial.with_images(&graded).caught();
}
