//! The score among harmful mutants, and the images that harmless ones pass.

use std::collections::BTreeSet;

use super::Selection;
use crate::report::{ImagePurpose, Report};
use crate::stats::mutant_score;

pub(super) fn rescore(report: &mut Report, selection: &Selection) {
    let Some(mut harm) = report.harm.take() else {
        return;
    };
    let harmful = report.harmful(harm.allowed_drop);
    harm.harmful = harmful.clone().count();
    harm.before = mutant_score(harmful.clone().map(|mutant| mutant.before));
    harm.after = mutant_score(harmful.map(|mutant| mutant.after));

    let mut failed_by_harmless: BTreeSet<usize> = BTreeSet::new();
    for mutant in &report.mutants {
        if mutant
            .estimated_drop
            .is_some_and(|drop| drop <= harm.allowed_drop)
        {
            let killers = selection.outcomes.killers.get(&mutant.id);
            failed_by_harmless.extend(killers.into_iter().flatten());
        }
    }
    for (image, position) in report.images.iter_mut().zip(&selection.images) {
        image.must_pass = image.purpose == ImagePurpose::Graded
            && image.margin >= harm.safe_margin
            && !failed_by_harmless.contains(position);
    }
    report.harm = Some(harm);
}
