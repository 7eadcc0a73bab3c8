//! What `verify` reads from a run folder.

use std::path::Path;

use mutaug_datasets::ReadOptions;

use crate::config::Settings;
use crate::harm::Reference;
use crate::report::Report;
use crate::store::{Expectations, names, read_reference, read_report};
use crate::subject::Probe;
use crate::{Error, Result};

pub struct StoredRun<'a> {
    pub folder: &'a Path,
    pub report: Report,
    pub expected: Expectations,
    /// Those that read its final set.
    pub settings: Settings,
    /// With the images that the run has now, in their order. Only a run that measures harm and has
    /// searched has one.
    pub reference: Option<Reference>,
}

impl<'a> StoredRun<'a> {
    pub fn read(folder: &'a Path) -> Result<Self> {
        let report = read_report(folder)?;
        let expected = Expectations::read(folder)?;
        let has_reference = report.harm.is_some() && report.search.is_some();
        let reference = has_reference.then(|| reference_of(folder, &report));
        Ok(Self {
            folder,
            settings: settings_of(folder, &report)?,
            reference: reference.transpose()?,
            report,
            expected,
        })
    }

    /// The reference's probes, by their positions in the final set.
    pub fn probes(&self) -> Vec<Probe> {
        let Some(reference) = &self.reference else {
            return Vec::new();
        };
        let mut probes = reference.tests.clone();
        for (test, image) in (self.report.tests.original..).zip(&reference.images) {
            probes.push(Probe {
                test,
                ..image.probe.clone()
            });
        }
        probes
    }

    /// Whether the old model failed this test of the final set.
    pub fn had_failed(&self, test: usize) -> bool {
        self.expected.failed.binary_search(&test).is_ok()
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
        recipe: None,
        retrain: None,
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
