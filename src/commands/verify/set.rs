//! Makes sure that a run's final set is as the run left it.

use std::path::Path;

use mutaug_datasets::{Dataset, Purpose};

use crate::config::{Options, Reading};
use crate::observer::Observer;
use crate::store::{Expectations, StoredRun};
use crate::{Error, Result};

/// The tests as the `run`'s own settings read them. The `options` of the new model may give its
/// classes another order, or undo another normalisation, which is no change of the set.
pub fn as_stored(
    tests: &Dataset,
    classes: Option<usize>,
    options: &Options,
    run: &StoredRun,
) -> Result<Dataset> {
    let own = &run.settings_for_tests()?;
    let given = &options.reading.common;
    let mut stored = Reading::new(own).of_main_set(Purpose::Tests, classes);
    stored.labels.clone_from(&options.reading.labels);
    stored
        .model_class_names
        .clone_from(&run.report.model.class_names);
    let reads_alike = stored.classes == given.classes
        && stored.model_class_names == given.model_class_names
        && stored.normalisation == given.normalisation
        && stored.ignore_exif == given.ignore_exif;
    // If the run's own classes file is gone, the one that was given has to give the same labels.
    if !reads_alike
        && let Some(path) = &options.reading.tests
        && let Ok(set) = Dataset::open(path, &stored)
        && set.len() == tests.len()
    {
        return Ok(set);
    }
    Ok(tests.clone())
}

/// Fails unless `set`, which was read from `path`, has the images and labels that the run recorded.
pub fn check(
    set: &Dataset,
    run: &StoredRun,
    expected: &Expectations,
    path: &Path,
    observer: &dyn Observer,
) -> Result<()> {
    match run.is_final_set(set, expected)? {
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
