//! Whether a model is that of a run whose digest does not cover it whole. The margins that the run
//! recorded have to tell.

use std::path::Path;

use super::set::{holds_new_images, open_enlarged, read_ranking};
use crate::config::Reading;
use crate::family::Inputs;
use crate::stats::mean;
use crate::store::expectations::Expectations;
use crate::store::run::StoredRun;
use crate::subject::OriginalPredictions;
use crate::{Result, Silent};

/// Margins that differ by less than this share of the outputs' size are taken as equal. Devices
/// differ by up to 2e-5.
const MARGIN_TOLERANCE: f64 = 2e-4;
/// In a quantised model, a last bit can round an activation the other way, so a few margins may
/// differ by more.
const MAX_SHARE_DIFFERING: f64 = 0.05;

pub fn has_recorded_margins(run: &StoredRun, inputs: &Inputs) -> Result<bool> {
    let predictions = OriginalPredictions::measure(&inputs.subject, &inputs.tests, &Silent)?;
    let tolerance = margin_tolerance(&predictions.margins, inputs);
    Ok(has_them_on_tests(&predictions, tolerance, &run.folder)?
        && has_them_on_new(run, inputs, tolerance)?)
}

/// The difference between two margins of the model that rounding can explain.
fn margin_tolerance(margins: &[f32], inputs: &Inputs) -> f32 {
    let finite = margins.iter().filter(|margin| margin.is_finite());
    let margin_size = mean(finite.map(|margin| f64::from(margin.abs())));
    // A regression model's outputs are as large as its targets, however small its margins are.
    let labels = inputs.tests.labels();
    let targets = labels.iter().filter(|label| label.class().is_none());
    let target_size = mean(targets.map(|target| f64::from(target.number().abs())));
    (MARGIN_TOLERANCE * (margin_size.unwrap_or(0.0) + target_size.unwrap_or(0.0))) as f32
}

/// Whether the model does on the original tests what the run recorded.
fn has_them_on_tests(
    predictions: &OriginalPredictions,
    tolerance: f32,
    folder: &Path,
) -> Result<bool> {
    let OriginalPredictions { right, margins, .. } = predictions;
    let mut differing = 0;
    if let Some(ranking) = read_ranking(folder) {
        for row in ranking {
            let present = margins.get(row.test);
            if present.is_none_or(|margin| (margin - row.margin).abs() > tolerance) {
                differing += 1;
            }
        }
    } else {
        let failed = Expectations::read(folder)?.failed;
        for (test, &is_right) in right.iter().enumerate() {
            let was_right = failed.binary_search(&test).is_err();
            if is_right != was_right {
                differing += 1;
            }
        }
    }
    Ok(f64::from(differing) <= MAX_SHARE_DIFFERING * right.len() as f64)
}

/// Whether the model is as clearly right on the new images as the run recorded. They are
/// borderline, so they show a change that the original tests hide.
fn has_them_on_new(run: &StoredRun, inputs: &Inputs, tolerance: f32) -> Result<bool> {
    let report = &run.report;
    let Some(set) = open_enlarged(&Reading::new(&run.settings), run) else {
        return Ok(true);
    };
    let new = set.subset(&Vec::from_iter(report.tests.original..set.len()));
    if new.len() != report.images.len() || !holds_new_images(&set, report) {
        return Ok(true);
    }
    let margins = OriginalPredictions::measure(&inputs.subject, &new, &Silent)?.margins;
    let lower = report
        .images
        .iter()
        .zip(margins)
        .filter(|(image, margin)| *margin < image.margin - tolerance)
        .count();
    let are_few = lower as f64 <= (MAX_SHARE_DIFFERING * new.len() as f64).ceil();
    let are_all = lower > 0 && lower == new.len();
    Ok(are_few && !are_all)
}
