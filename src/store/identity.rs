//! What a run was made from, so that later commands notice any change of its inputs or settings.

use std::path::{Path, PathBuf};

use mutaug_datasets::Dataset;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::names::IDENTITY;
use crate::config::{Options, Settings};
use crate::family::Inputs;
use crate::family::instances::{Program, given_programs, onnx_files};
use crate::model::{Graph, onnx};
use crate::{Error, Result, files};

const VERSION: u32 = 1;

/// Each field is a SHA-256.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// Of the contents of all inputs, and of the settings that decide the results.
    pub run: String,
    pub model: String,
    /// Of the original tests' images and labels.
    tests: String,
}

impl Identity {
    pub fn of(options: &Options, inputs: &Inputs) -> Result<Self> {
        let settings = &options.given;
        let model = onnx::contents(options.model_path()?)?.digest;
        let tests = set_digest(&inputs.tests)?;
        let mut parts = vec![settings.identity_fields()?, model.clone(), tests.clone()];
        if let Some(train) = &inputs.train {
            parts.push(set_digest(train)?);
        }
        if let Some(recipe) = &settings.recipe {
            parts.push(format!("{:x}", Sha256::digest(files::read(recipe)?)));
        }
        for file in healthy_files(settings)? {
            parts.push(onnx::contents(&file)?.digest);
        }
        for program in given_mutants(settings)? {
            parts.push(program.id().into());
            for file in program.files() {
                parts.push(onnx::contents(file)?.digest);
            }
        }
        if let Some(opinion) = options.of_second_opinion()? {
            parts.push(onnx::contents(opinion.model_path()?)?.digest);
            parts.push(opinion.given.identity_fields()?);
        }
        let run = format!("{:x}", Sha256::digest(parts.join("\0")));
        Ok(Self { run, model, tests })
    }

    /// Nothing for a run that was stored without one.
    pub fn read(run: &Path) -> Result<Option<Self>> {
        files::read_versioned_if_present(&run.join(IDENTITY), VERSION)
    }

    pub fn write(&self, run: &Path) -> Result<()> {
        files::write_versioned(&run.join(IDENTITY), VERSION, self)
    }

    /// What differs from the `stored` identity, if anything does.
    pub fn change_from(&self, stored: &Self) -> Option<Change> {
        if self.model != stored.model {
            Some(Change::Model)
        } else if self.tests != stored.tests {
            Some(Change::Tests)
        } else if self.run != stored.run {
            Some(Change::Other)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Model,
    Tests,
    /// Not known more exactly.
    Other,
}

impl Change {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Model => "the model has changed",
            Self::Tests => "the tests' images or labels have changed",
            Self::Other => "the settings or an input have changed",
        }
    }

    /// The error for a command that needs the inputs of the run in `folder` as they were.
    pub fn refusal(self, settings: &Settings, folder: &Path) -> Error {
        let file = match self {
            Self::Model => settings.model.as_deref(),
            Self::Tests => settings.tests.as_deref(),
            Self::Other => None,
        };
        let cause = format!(
            "{} since the run; put back what config.toml names as it was, or run `augment` again",
            self.describe()
        );
        Error::file(file.unwrap_or(folder), cause)
    }
}

/// The models in `--healthy`, if that is given.
pub fn healthy_files(settings: &Settings) -> Result<Vec<PathBuf>> {
    match &settings.healthy {
        Some(folder) => onnx_files(folder),
        None => Ok(Vec::new()),
    }
}

/// The mutants in `--mutants`, if that is given.
pub fn given_mutants(settings: &Settings) -> Result<Vec<Program>> {
    match &settings.mutants {
        Some(folder) => given_programs(folder),
        None => Ok(Vec::new()),
    }
}

/// A SHA-256 of a set's images and labels, in order.
pub fn set_digest(set: &Dataset) -> Result<String> {
    let digest = set.digest()?;
    Ok(digest.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// A SHA-256 of all constants of an instance, which may have no file. Their order and names do not
/// count, since exporting an instance changes those.
pub fn constants_digest(graph: &Graph) -> String {
    let constants = graph.nodes.iter().filter_map(|node| node.constant());
    let mut digests: Vec<[u8; 32]> = constants
        .map(|values| Sha256::digest(bytemuck::cast_slice::<f32, u8>(values)).into())
        .collect();
    digests.sort_unstable();
    format!("{:x}", Sha256::digest(digests.as_flattened()))
}
