//! Finds a run's final set, and makes sure that it is as the run left it.

use std::path::Path;

use mutaug_datasets::Dataset;

use crate::config::{Options, Reading, Settings};
use crate::family::Inputs;
use crate::observer::Observer;
use crate::report::Report;
use crate::store::{Expectations, read_settings, set_digest, version1};
use crate::{Error, Result};

/// The settings that read the run's final set, and no others, since the next model may be tested on
/// another machine.
pub fn settings_of(run: &Path, report: &Report) -> Result<Settings> {
    let own = Settings::of_run(run)?;
    Ok(Settings {
        tests: Some(run.join(&report.tests.path)),
        labels: own.labels.clone().filter(|_| report.search.is_none()),
        recipe: None,
        train: None,
        train_command: None,
        healthy: None,
        mutants: None,
        seeds: None,
        device: None,
        threads: None,
        ..own
    })
}

/// The tests as the run's `own` settings read them. The `options` of the new model may give its
/// classes another order, or undo another normalisation, which is no change of the set.
pub fn as_stored(inputs: &Inputs, options: &Options, own: &Settings) -> Dataset {
    let given = &options.reading.common;
    let mut stored = Reading::new(own).options(inputs.subject.classes());
    stored.labels.clone_from(&options.given.labels);
    let reads_alike = stored.classes == given.classes
        && stored.normalisation == given.normalisation
        && stored.ignore_exif == given.ignore_exif;
    // If the run's own classes file is gone, the one that was given has to give the same labels.
    if !reads_alike
        && let Some(path) = &options.given.tests
        && let Ok(set) = Dataset::open(path, &stored)
        && set.len() == inputs.tests.len()
    {
        return set;
    }
    inputs.tests.clone()
}

/// Fails unless `set`, which was read from `path`, has the images and labels that the run recorded.
pub fn check(
    set: &Dataset,
    report: &Report,
    expected: &Expectations,
    run: &Path,
    path: &Path,
    observer: &dyn Observer,
) -> Result<()> {
    let has_length = set.len() == report.tests.original + report.images.len();
    let is_same = match &expected.set {
        Some(digest) => Some(set_digest(set)? == *digest && has_length),
        None => version1::is_final_set(set, report, &read_settings(run)?, run),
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
