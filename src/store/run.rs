//! A finished run, in today's form whichever release stored it.

use std::path::{Path, PathBuf};

use mutaug_datasets::ReadOptions;

use super::migrate;
use super::names::{CONFIG, REFERENCE, REPORT};
use super::publish::is_unfinished;
use crate::config::{Settings, keys};
use crate::harm::Reference;
use crate::report::{self, Report};
use crate::{Error, Result, files};

pub(super) const REFERENCE_VERSION: u32 = 4;

/// Opening it writes nothing.
pub struct StoredRun {
    pub folder: PathBuf,
    pub settings: Settings,
    pub report: Report,
}

impl StoredRun {
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self {
            report: read_report(folder)?,
            settings: read_settings(folder)?,
            folder: folder.into(),
        })
    }

    /// The settings that bring the run's final set to a model, and no others, since the next version
    /// may be tested on another machine.
    pub fn settings_for_tests(&self) -> Result<Settings> {
        let own = &self.settings;
        let groups = [
            keys::READING,
            keys::FITTING,
            keys::HARM,
            &["seed", "sizing"],
        ];
        let mut settings = own.only(&groups)?;
        settings.tests.clone_from(&own.tests);
        if self.report.search.is_some() {
            settings.tests = Some(self.folder.join(self.report.marked_set()));
            settings.split = Some(ReadOptions::ALL_SPLITS.into());
            settings.images = None;
            settings.labels = None;
            settings.masks = None;
        }
        Ok(settings)
    }

    /// With the images that the run has now, in their order. Only a run that measures harm has one.
    pub fn reference(&self) -> Result<Option<Reference>> {
        let (report, path) = (&self.report, self.folder.join(REFERENCE));
        // Before version 3 of the reference, a run that only scored stored none.
        if report.harm.is_none() || (report.search.is_none() && !path.exists()) {
            return Ok(None);
        }
        let reference = read_reference(&self.folder)?;
        let position_of = |file: &String| {
            reference
                .images
                .iter()
                .position(|image| image.file == *file)
        };
        let files = report.marked_images().map(|image| &image.file);
        match files.map(position_of).collect::<Option<Vec<usize>>>() {
            Some(positions) if reference.original_tests() == report.tests.original => {
                Ok(Some(reference.with_images(&positions)))
            }
            _ => {
                let cause =
                    "it belongs to another run; put back this run's own, or run `augment` again";
                Err(Error::file(&path, cause))
            }
        }
    }
}

impl Report {
    /// Reads the report of the run in `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        read_report(folder)
    }
}

impl Settings {
    /// The settings of the finished run in `folder`, wherever that has been moved.
    pub fn of_run(folder: &Path) -> Result<Self> {
        read_settings(folder)
    }
}

pub fn read_report(folder: &Path) -> Result<Report> {
    let path = folder.join(REPORT);
    if !path.exists() && is_unfinished(folder) {
        let cause = "its results are being replaced; wait for that command or, if it was killed, \
                     run it again";
        return Err(Error::file(folder, cause));
    }
    if !path.exists() && folder.join(CONFIG).exists() {
        let cause =
            "it is missing; put it back, or run `augment --config` on the config.toml beside it";
        return Err(Error::file(&path, cause));
    }
    let mut report = files::read_versioned(&path, report::FORMAT_VERSION)?;
    migrate::report(&mut report);
    Ok(report)
}

pub fn read_settings(folder: &Path) -> Result<Settings> {
    let mut settings = Settings::read(&folder.join(CONFIG))?;
    settings.out = Some(folder.into());
    Ok(settings)
}

/// Only a run that measures harm has one.
pub fn read_reference(run: &Path) -> Result<Reference> {
    let path = run.join(REFERENCE);
    let reference: Reference = files::read_versioned(&path, REFERENCE_VERSION)?;
    if !reference.is_consistent() {
        let cause = "it is damaged; put it back as it was, or run `augment` again";
        return Err(Error::file(&path, cause));
    }
    Ok(reference)
}
