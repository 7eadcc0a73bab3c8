//! Writes a run's report and settings, and reads and writes its mutants and outcomes.

use std::path::Path;

use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item};

use super::images::SavedImage;
use super::names::{
    CONFIG, CONTACT_SHEET, MANIFEST, MUTANTS, OUTCOMES, PAGE, REFERENCE, REPORT, classes_copy,
};
use super::run::REFERENCE_VERSION;
use crate::config::Settings;
use crate::family::{Inputs, Outcomes};
use crate::files::{self, write_staged};
use crate::harm::Reference;
use crate::mutate::post::Mutant;
use crate::pool::Standing;
use crate::report::html::Page;
use crate::report::{Report, Shown, tables};
use crate::subject::class_names;
use crate::task::TaskKind;
use crate::{Error, Result};

const MUTANTS_VERSION: u32 = 3;
const OUTCOMES_VERSION: u32 = 3;
/// Three rows of the page.
const MAX_WRONG_TESTS_SHOWN: usize = 18;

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
    let with = |standing| accepted.iter().filter(move |own| own.standing == standing);
    let checks = report.pool.iter().flat_map(|pool| &pool.checks);
    let shown = Shown {
        accepted: std::iter::zip(with(Standing::Test), &report.images)
            .map(|(image, report)| image.pair(report))
            .collect(),
        checks: std::iter::zip(with(Standing::Check), checks)
            .map(|(image, report)| (report, &image.test))
            .collect(),
        class_names: class_names(
            &Vec::from_iter(0..inputs.subject.classes().unwrap_or(0)),
            &inputs.tests,
        ),
        rejected: rejected
            .iter()
            .map(|image| (image.review, image.pair(&image.report)))
            .collect(),
        wrong: wrong
            .map(|wrong| inputs.test_as_saved(wrong.test))
            .collect::<Result<_>>()?,
    };
    if !shown.accepted.is_empty() {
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

/// The config file of a run on this `task` in the folder `out`. It names the run's own copy of any
/// classes file.
pub fn config_of(settings: &Settings, task: TaskKind, out: &Path) -> Result<String> {
    let mut stored = settings.clone();
    stored.classes = stored.classes.map(|file| out.join(classes_copy(&file)));
    stored.to_config(task, out)
}

/// Stages `config` and the classes file, and keeps the user's comments in the `run`'s config.toml.
pub fn write_config(staging: &Path, config: &str, settings: &Settings, run: &Path) -> Result<()> {
    if let Some(file) = &settings.classes {
        write_staged(&staging.join(classes_copy(file)), &files::read(file)?)?;
    }
    let text = with_comments(config, &run.join(CONFIG)).unwrap_or_else(|| config.into());
    write_staged(&staging.join(CONFIG), text.as_bytes())
}

fn with_comments(config: &str, edited: &Path) -> Option<String> {
    let earlier: DocumentMut = files::read_text(edited).ok()?.parse().ok()?;
    let mut new: DocumentMut = config.parse().ok()?;
    for (mut key, item) in new.iter_mut() {
        if let Some((earlier_key, Item::Value(value))) = earlier.get_key_value(&key) {
            *key.leaf_decor_mut() = earlier_key.leaf_decor().clone();
            *item.as_value_mut()?.decor_mut() = value.decor().clone();
        }
    }
    new.set_trailing(earlier.trailing().clone());
    Some(new.to_string())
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

pub fn write_reference(staging: &Path, reference: &Reference) -> Result<()> {
    files::write_versioned(&staging.join(REFERENCE), REFERENCE_VERSION, reference)
}
