//! Makes sure that a run's final set is as the run left it.

use std::path::Path;

use mutaug_datasets::Dataset;

use super::stored_run::StoredRun;
use crate::config::{Options, Reading, Settings};
use crate::observer::Observer;
use crate::store::{Expectations, read_settings, set_digest, version1};
use crate::{Error, Result};

/// The tests as the run's `own` settings read them. The `options` of the new model may give its
/// classes another order, or undo another normalisation, which is no change of the set.
pub fn as_stored(
    tests: &Dataset,
    classes: Option<usize>,
    options: &Options,
    own: &Settings,
) -> Dataset {
    let given = &options.reading.common;
    let mut stored = Reading::new(own).main_options(classes);
    stored.labels.clone_from(&options.given.labels);
    let reads_alike = stored.classes == given.classes
        && given.model_class_names.is_empty()
        && stored.normalisation == given.normalisation
        && stored.ignore_exif == given.ignore_exif;
    // If the run's own classes file is gone, the one that was given has to give the same labels.
    if !reads_alike
        && let Some(path) = &options.given.tests
        && let Ok(set) = Dataset::open(path, &stored)
        && set.len() == tests.len()
    {
        return set;
    }
    tests.clone()
}

/// Fails unless `set`, which was read from `path`, has the images and labels that the run recorded.
pub fn check(
    set: &Dataset,
    run: &StoredRun,
    expected: &Expectations,
    path: &Path,
    observer: &dyn Observer,
) -> Result<()> {
    let StoredRun { folder, report, .. } = run;
    let has_length = set.len() == report.tests.original + report.images.len();
    let is_same = match &expected.set {
        Some(digest) => Some(set_digest(set)? == *digest && has_length),
        None => version1::is_final_set(set, report, &read_settings(folder)?, folder),
    };
    match is_same {
        Some(true) => {}
        Some(false) => {
            let cause = "this set has changed since the run: its images, its labels or the order \
                         of its classes differ; put it back as it was, or make the run again";
            return Err(Error::file(path, cause));
        }
        None => observer.note(
            "This run recorded no digest of its set, and its inputs are not at hand, so a change \
             of the original tests' pixels would go unnoticed.",
        ),
    }
    Ok(())
}
