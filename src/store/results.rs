//! Reads and writes a run's report, settings, mutants and outcomes.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::images::SavedImage;
use super::names::{CONFIG, CONTACT_SHEET, MANIFEST, MUTANTS, OUTCOMES, PAGE, REFERENCE, REPORT};
use super::publish::is_unfinished;
use crate::config::Settings;
use crate::family::{Inputs, Outcomes};
use crate::files::{self, write_staged};
use crate::harm::Reference;
use crate::mutate::post::Mutant;
use crate::report::html::Page;
use crate::report::{self, Report, Shown, tables};
use crate::{Error, Result};

const MUTANTS_VERSION: u32 = 3;
const OUTCOMES_VERSION: u32 = 2;
const REFERENCE_VERSION: u32 = 3;
/// Three rows of the page.
const MAX_WRONG_TESTS_SHOWN: usize = 18;

impl Report {
    /// Reads the report of the run in `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        read_report(folder).map_err(Error::without_source)
    }
}

impl Settings {
    /// The settings of the finished run in `folder`, wherever that has been moved.
    pub fn of_run(folder: &Path) -> Result<Self> {
        read_settings(folder).map_err(Error::without_source)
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
    files::read_versioned(&path, report::FORMAT_VERSION)
}

/// Writes report.json, and what shows the report and its images to people.
pub fn write_reports(
    staging: &Path,
    report: &Report,
    inputs: &Inputs,
    accepted: &[SavedImage],
    rejected: &[SavedImage],
) -> Result<()> {
    write_staged(&staging.join(MANIFEST), &tables::manifest(&report.images)?)?;
    let wrong = report.tests.wrong.iter().take(MAX_WRONG_TESTS_SHOWN);
    let wrong = wrong.filter(|wrong| wrong.test < inputs.tests.len());
    let shown = Shown {
        accepted: std::iter::zip(accepted, &report.images)
            .map(|(image, report)| image.pair(report))
            .collect(),
        rejected: rejected
            .iter()
            .filter_map(|image| Some((image.review?, image.pair(&image.report))))
            .collect(),
        wrong: wrong
            .map(|wrong| inputs.test_as_saved(wrong.test))
            .collect::<Result<_>>()?,
    };
    if !accepted.is_empty() {
        let sheet = shown.contact_sheet(report);
        write_staged(&staging.join(CONTACT_SHEET), &sheet.to_png())?;
    }
    let page = Page {
        report,
        shown: &shown,
    };
    write_staged(&staging.join(PAGE), page.to_string().as_bytes())?;
    let json = serde_json::to_vec_pretty(report)
        .map_err(|cause| Error::Internal(format!("cannot write the report: {cause}")))?;
    write_staged(&staging.join(REPORT), &json)
}

pub fn read_settings(folder: &Path) -> Result<Settings> {
    let mut settings = Settings::read_config(&folder.join(CONFIG))?;
    settings.out = Some(folder.into());
    Ok(settings)
}

/// Stages `config`. A config.toml that the user has edited in the `run` folder is staged instead,
/// with its comments, if it says the same.
pub fn write_config(staging: &Path, config: &str, run: &Path) -> Result<()> {
    let contents = equivalent_config(config, run).unwrap_or_else(|| config.into());
    write_staged(&staging.join(CONFIG), &contents)
}

fn equivalent_config(config: &str, run: &Path) -> Option<Vec<u8>> {
    if read_settings(run).ok()?.to_config().ok()? != config {
        return None;
    }
    // It must also name every value, so that it outlives a change of the defaults.
    let path = run.join(CONFIG);
    let edited = files::read_text(&path).ok()?;
    for (key, _value) in config.lines().filter_map(|line| line.split_once(" = ")) {
        if !edited.lines().any(|line| line.starts_with(key)) {
            return None;
        }
    }
    files::read(&path).ok()
}

#[derive(Serialize, Deserialize)]
struct StoredMutants {
    mutants: Vec<Mutant>,
}

/// The post-training and release mutants and the placebos of a run.
pub fn read_mutants(run: &Path) -> Result<Vec<Mutant>> {
    let stored: StoredMutants = files::read_versioned(&run.join(MUTANTS), MUTANTS_VERSION)?;
    Ok(stored.mutants)
}

pub fn write_mutants(staging: &Path, mutants: Vec<Mutant>) -> Result<()> {
    let stored = StoredMutants { mutants };
    files::write_versioned(&staging.join(MUTANTS), MUTANTS_VERSION, &stored)
}

/// Nothing for a run that was stored without them.
pub fn read_outcomes(run: &Path) -> Result<Option<Outcomes>> {
    files::read_versioned_if_present(&run.join(OUTCOMES), OUTCOMES_VERSION)
}

pub fn write_outcomes(staging: &Path, outcomes: &Outcomes) -> Result<()> {
    files::write_versioned(&staging.join(OUTCOMES), OUTCOMES_VERSION, outcomes)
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

pub fn write_reference(staging: &Path, reference: &Reference) -> Result<()> {
    files::write_versioned(&staging.join(REFERENCE), REFERENCE_VERSION, reference)
}
