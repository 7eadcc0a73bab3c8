//! What `verify` reads from a run folder.

use std::path::Path;

use mutaug_datasets::ReadOptions;

use crate::config::Settings;
use crate::harm::Reference;
use crate::report::Report;
use crate::store::{names, read_reference, read_report};
use crate::{Error, Result};

pub struct StoredRun<'a> {
    pub folder: &'a Path,
    pub report: Report,
    /// Those that read its final set.
    pub settings: Settings,
}

impl<'a> StoredRun<'a> {
    pub fn read(folder: &'a Path) -> Result<Self> {
        let report = read_report(folder)?;
        Ok(Self {
            folder,
            settings: settings_of(folder, &report)?,
            report,
        })
    }

    /// With the images that the run has now, in their order. Only a run that measures harm has one.
    pub fn reference(&self) -> Result<Option<Reference>> {
        // Before version 3 of the reference, a run that only scored stored none.
        let is_stored = self.report.search.is_some() || self.folder.join(names::REFERENCE).exists();
        let has_one = self.report.harm.is_some() && is_stored;
        has_one
            .then(|| reference_of(self.folder, &self.report))
            .transpose()
    }
}

/// The settings that read the run's final set, and no others, since the next model may be tested on
/// another machine.
fn settings_of(run: &Path, report: &Report) -> Result<Settings> {
    let own = Settings::of_run(run)?;
    let own = match report.search {
        Some(_) => Settings {
            split: Some(ReadOptions::ALL_SPLITS.into()),
            images: None,
            ..own
        },
        None => own,
    };
    Ok(Settings {
        tests: Some(run.join(&report.tests.path)),
        labels: own.labels.clone().filter(|_| report.search.is_none()),
        model: None,
        recipe: None,
        retrain: None,
        train: None,
        train_command: None,
        healthy: None,
        mutants: None,
        seeds: None,
        device: None,
        threads: None,
        time_limit: None,
        ..own
    })
}

fn reference_of(folder: &Path, report: &Report) -> Result<Reference> {
    let reference = read_reference(folder)?;
    let position_of = |file: &String| {
        reference
            .images
            .iter()
            .position(|image| image.file == *file)
    };
    let files = report.images.iter().map(|image| &image.file);
    match files.map(position_of).collect::<Option<Vec<usize>>>() {
        Some(positions) if reference.margins.tests == report.tests.original => {
            Ok(reference.with_images(&positions))
        }
        _ => {
            let cause =
                "it belongs to another run; put back this run's own, or run `augment` again";
            Err(Error::file(&folder.join(names::REFERENCE), cause))
        }
    }
}
