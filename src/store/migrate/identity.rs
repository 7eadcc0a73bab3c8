//! The identity of a run that stored only one digest of all its inputs and settings.

use std::path::Path;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::digests::{run_digest, settings_text, weights_digest};
use super::margins::has_recorded_margins;
use crate::config::format_version;
use crate::family::Inputs;
use crate::model::onnx;
use crate::store::identity::{Change, Identity, other_inputs};
use crate::store::names::{CONFIG, IDENTITY};
use crate::store::run::StoredRun;
use crate::store::run::{read_report, read_settings};
use crate::{Result, files, open};

/// The last version of configs whose text went into that digest.
const LAST_HASHED_CONFIG: i64 = 5;

/// Version 1 of identity.json.
#[derive(Deserialize)]
struct Digests {
    run: String,
    model: String,
    tests: String,
}

/// Such a digest cannot be taken apart. So it is made again from the run's own settings and the
/// `present` inputs, and if it is the same, those are the run's.
pub fn identity(
    folder: &Path,
    present: &Identity,
    inputs: &Inputs,
) -> Result<Result<Identity, Change>> {
    let stored: Option<Digests> = files::read_versioned_if_present(&folder.join(IDENTITY), 1)?;
    let digest = match &stored {
        Some(stored) if stored.model != present.model => return Ok(Err(Change::Model)),
        Some(stored) if stored.tests != present.tests => return Ok(Err(Change::Tests)),
        Some(stored) => stored.run.clone(),
        None => read_report(folder)?.identity,
    };
    // A run of today's format has lost the file.
    if digest == present.digest() {
        return Ok(Ok(present.clone()));
    }
    let settings = read_settings(folder)?;
    let options = open::options(&settings)?;
    let version = format_version(&folder.join(CONFIG))?;
    let mut parts = vec![
        settings_text(&settings, version)?,
        present.model.clone(),
        present.tests.clone(),
    ];
    parts.extend(other_inputs(&options, inputs)?);
    let mut candidates = vec![parts.join("\0")];
    if let Some(opinion) = open::second_opinion_options(&options)? {
        // Its own version was recorded nowhere.
        let model = onnx::contents(opinion.model_path()?)?.digest;
        for version in 1..=LAST_HASHED_CONFIG {
            let own = settings_text(&opinion.settings, version)?;
            candidates.push([&*candidates[0], &model, &own].join("\0"));
        }
    }
    let is_digest = |text: &String| format!("{:x}", Sha256::digest(text)) == digest;
    if !candidates.iter().any(is_digest) {
        if stored.is_some() {
            return Ok(Err(Change::Other));
        }
        if let Some(change) = change_by_report(&StoredRun::open(folder)?, inputs)? {
            return Ok(Err(change));
        }
    }
    Ok(Ok(Identity::with_model(
        present.model.clone(),
        &options,
        inputs,
    )?))
}

/// The first runs had no identity.json, and knew a model by its convolutions and dense layers alone.
fn change_by_report(run: &StoredRun, inputs: &Inputs) -> Result<Option<Change>> {
    if weights_digest(&inputs.subject.model.graph) != run.report.model.digest {
        return Ok(Some(Change::Model));
    }
    if run_digest(run, &inputs.tests, inputs.train.as_ref())? != run.report.identity {
        return Ok(Some(Change::Other));
    }
    Ok((!has_recorded_margins(run, inputs)?).then_some(Change::Model))
}
