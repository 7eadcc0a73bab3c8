//! Whether the inputs of a stored run have changed. Where its digest does not cover the whole
//! model, the margins that it recorded have to tell.

use std::path::Path;

use super::digests::{run_digest, weights_digest};
use super::final_set::{holds_new_images, open_enlarged, read_ranking};
use crate::config::Options;
use crate::family::Context;
use crate::report::Report;
use crate::stats::mean;
use crate::store::expectations::Expectations;
use crate::store::identity::{Change, Identity};
use crate::store::results::read_report;
use crate::subject::OriginalPredictions;
use crate::{Result, Silent};

/// Margins that differ by less than this share of the outputs' size are taken as equal. Devices
/// differ by up to 2e-5.
const MARGIN_TOLERANCE: f64 = 2e-4;
/// In a quantised model, a last bit can round an activation the other way, so a few margins may
/// differ by more.
const MAX_SHARE_DIFFERING: f64 = 0.05;

/// The present identity of the run in `folder`. It is an error if anything has changed since.
pub fn require_unchanged(options: &Options, context: &Context, folder: &Path) -> Result<Identity> {
    let identity = Identity::of(options, &context.inputs)?;
    match change_since(options, context, &identity, folder)? {
        Some(change) => Err(change.refusal(&options.given, folder)),
        None => Ok(identity),
    }
}

/// What has changed since the run in `folder`, which may be stored with or without an identity.
pub fn change_since(
    options: &Options,
    context: &Context,
    present: &Identity,
    folder: &Path,
) -> Result<Option<Change>> {
    if let Some(stored) = Identity::read(folder)? {
        return Ok(present.change_from(&stored));
    }
    let report = read_report(folder)?;
    if report.identity == present.run {
        return Ok(None);
    }
    let weights = weights_digest(&context.subject().model.graph);
    if weights != report.model.digest {
        return Ok(Some(Change::Model));
    }
    let train = context.inputs.train.as_ref();
    if run_digest(&options.given, &weights, context.tests(), train)? != report.identity {
        return Ok(Some(Change::Other));
    }
    let is_same = has_recorded_margins(context, folder)?
        && has_recorded_margins_on_new(options, context, &report, folder)?;
    Ok((!is_same).then_some(Change::Model))
}

/// The difference between two margins of the model that rounding can explain.
fn margin_tolerance(context: &Context) -> f32 {
    let margins = &context.predictions.margins;
    let finite = margins.iter().filter(|margin| margin.is_finite());
    let margin_size = mean(finite.map(|margin| f64::from(margin.abs())));
    // A regression model's outputs are as large as its targets, however small its margins are.
    let labels = context.tests().labels();
    let targets = labels.iter().filter(|label| label.class().is_none());
    let target_size = mean(targets.map(|target| f64::from(target.number().abs())));
    (MARGIN_TOLERANCE * (margin_size.unwrap_or(0.0) + target_size.unwrap_or(0.0))) as f32
}

/// Whether the model does on the original tests what the run recorded.
fn has_recorded_margins(context: &Context, folder: &Path) -> Result<bool> {
    let OriginalPredictions { right, margins, .. } = &context.predictions;
    let tolerance = margin_tolerance(context);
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
fn has_recorded_margins_on_new(
    options: &Options,
    context: &Context,
    report: &Report,
    folder: &Path,
) -> Result<bool> {
    let Some(set) = open_enlarged(&options.reading, report, folder) else {
        return Ok(true);
    };
    let new = set.subset(&Vec::from_iter(report.tests.original..set.len()));
    if new.len() != report.images.len() || !holds_new_images(&set, report) {
        return Ok(true);
    }
    let margins = OriginalPredictions::measure(context.subject(), &new, &Silent)?.margins;
    let tolerance = margin_tolerance(context);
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
