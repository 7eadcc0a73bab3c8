//! Whether a set is the one that a run left, when the run recorded no digest of it.

use std::path::Path;

use mutaug_datasets::Dataset;
use serde::Deserialize;

use super::digests::run_digest;
use crate::config::{Reading, Settings};
use crate::family::first_images;
use crate::open;
use crate::report::{LabelValue, Report};
use crate::store::images::is_named_after;
use crate::store::names::RANKING;
use crate::store::run::StoredRun;

/// A row of ranking.csv.
#[derive(Deserialize)]
pub struct RankedTest {
    pub test: usize,
    label: f32,
    pub margin: f32,
}

/// Only runs with post-training mutants have a ranking.
pub fn read_ranking(folder: &Path) -> Option<Vec<RankedTest>> {
    let mut table = csv::Reader::from_path(folder.join(RANKING)).ok()?;
    table.deserialize().collect::<Result<_, _>>().ok()
}

/// Whether `set` is the final set of the `run`, or nothing if what is at hand cannot
/// tell.
pub fn is_final_set(set: &Dataset, run: &StoredRun) -> Option<bool> {
    let StoredRun {
        folder,
        settings,
        report,
    } = run;
    let expected_len = report.tests.original + report.images.len();
    if set.len() != expected_len || !holds_new_images(set, report) {
        return Some(false);
    }
    let copies = first_images(set, report.tests.original);
    if !has_ranked_labels(&copies, folder) {
        return Some(false);
    }
    if gives_recorded_identity(&copies, run) {
        return Some(true);
    }
    let originals = open_originals(report, settings);
    if let Some(originals) = &originals
        && originals.digest().ok() == copies.digest().ok()
    {
        return Some(true);
    }
    // The identity may also differ because another input has changed. That is ruled out if there is
    // none, or if the original tests still give the identity.
    let has_other_inputs = settings.train.is_some() || settings.healthy.is_some();
    let is_set_to_blame = !has_other_inputs
        || originals.is_some_and(|originals| gives_recorded_identity(&originals, run));
    is_set_to_blame.then_some(false)
}

fn has_ranked_labels(tests: &Dataset, folder: &Path) -> bool {
    let ranking = read_ranking(folder).unwrap_or_default();
    ranking.iter().all(|row| {
        let label = tests.labels().get(row.test);
        label.is_some_and(|label| label.number() == row.label)
    })
}

/// Whether these `tests`, with the other inputs as they are now, give the identity in the report.
fn gives_recorded_identity(tests: &Dataset, run: &StoredRun) -> bool {
    let train = open::training_images(&Reading::new(&run.settings), None);
    let digest = train.and_then(|train| run_digest(run, tests, train.as_ref()));
    digest.is_ok_and(|digest| digest == run.report.identity)
}

/// Nothing after `score`, whose final set is the original one. Comparing the two would show
/// nothing.
fn open_originals(report: &Report, settings: &Settings) -> Option<Dataset> {
    report.search.as_ref()?;
    let path = settings.tests.as_deref()?;
    open::tests(&Reading::new(settings), path, None).ok()
}

/// Whether the generated images follow the original tests in `set`, with their labels.
pub fn holds_new_images(set: &Dataset, report: &Report) -> bool {
    let mut images = (report.tests.original..).zip(&report.images);
    images.all(|(test, image)| {
        let label = set.labels().get(test);
        label.is_some_and(|label| LabelValue::from(label) == image.label)
            && set
                .image(test)
                .is_ok_and(|found| is_named_after(&image.file, &found))
    })
}

/// The enlarged set of the `run`, if it has one that opens.
pub fn open_enlarged(reading: &Reading, run: &StoredRun) -> Option<Dataset> {
    run.report.search.as_ref()?;
    let path = run.folder.join(&run.report.tests.path);
    Dataset::open(&path, &reading.common).ok()
}
