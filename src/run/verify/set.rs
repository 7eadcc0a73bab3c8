//! Finds a run's final set, and makes sure that it is as the run left it.

use std::path::Path;

use mutaug_datasets::Dataset;

use crate::observer::Observer;
use crate::report::Report;
use crate::run::identity::set_digest;
use crate::run::stored::Expectations;
use crate::run::{Settings, version1};
use crate::score::Subject;
use crate::{Error, Result};

/// The settings that read the run's final set, and no others: the next model may be tested on another machine.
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

/// The `tests` as the run's `own` settings read them. Those of the new model may give its classes another order, or undo
/// another normalisation, which is no change of the set.
pub fn as_stored(
    tests: &Dataset,
    subject: &Subject,
    settings: &Settings,
    own: &Settings,
) -> Dataset {
    let mut options = own.read_options(subject.classes());
    let given = settings.read_options(subject.classes());
    let reads_alike = options.classes == given.classes
        && options.normalisation == given.normalisation
        && options.ignore_exif == given.ignore_exif;
    options.labels.clone_from(&settings.labels);
    // If the run's own classes file is gone, the one that was given has to give the same labels.
    let reread = settings
        .tests
        .as_deref()
        .filter(|_| !reads_alike)
        .and_then(|path| Dataset::open(path, &options).ok());
    reread
        .filter(|set| set.len() == tests.len())
        .unwrap_or_else(|| tests.clone())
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
    let is_same = match &expected.set {
        Some(digest) => Some(
            set_digest(set)? == *digest && set.len() == report.tests.original + report.images.len(),
        ),
        None => version1::is_final_set(set, report, &Settings::of_run(run)?, run),
    };
    match is_same {
        Some(true) => Ok(()),
        Some(false) => Err(Error::file(
            path,
            "this set has changed since the run: its images, its labels or the order of its classes differ; \
             put it back as it was, or make the run again",
        )),
        None => {
            observer.note(
                "This run recorded no digest of its set, and its inputs are not at hand, so a change of the original \
                 tests' pixels would go unnoticed.",
            );
            Ok(())
        }
    }
}
