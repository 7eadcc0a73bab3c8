//! What a run was made from, so that later commands notice any change of its inputs or settings.

use std::path::Path;

use mutaug_datasets::Dataset;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::inputs::Inputs;
use super::instances::{given_programs, onnx_files};
use super::settings::{Settings, required};
use crate::model::{Graph, onnx};
use crate::{Error, Result, files};

pub const IDENTITY: &str = "identity.json";
const VERSION: u32 = 1;

/// Each field is a SHA-256.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    format_version: u32,
    /// Of the contents of all inputs, and of the settings that decide the results.
    pub run: String,
    pub model: String,
    /// Of the original tests' images and labels.
    tests: String,
}

impl Identity {
    pub fn of(inputs: Inputs) -> Result<Self> {
        let settings = inputs.settings;
        let model = onnx::contents(required(&settings.model, "model")?)?.digest;
        let tests = set_digest(inputs.tests)?;
        let mut parts = vec![settings.essence()?, model.clone(), tests.clone()];
        if let Some(train) = inputs.train {
            parts.push(set_digest(train)?);
        }
        if let Some(recipe) = &settings.recipe {
            parts.push(format!("{:x}", Sha256::digest(files::read(recipe)?)));
        }
        for file in settings
            .healthy
            .as_deref()
            .map_or(Ok(Vec::new()), onnx_files)?
        {
            parts.push(onnx::contents(&file)?.digest);
        }
        for program in settings
            .mutants
            .as_deref()
            .map_or(Ok(Vec::new()), given_programs)?
        {
            parts.push(program.id().into());
            for file in program.files() {
                parts.push(onnx::contents(file)?.digest);
            }
        }
        let run = format!("{:x}", Sha256::digest(parts.join("\0")));
        Ok(Self {
            format_version: VERSION,
            run,
            model,
            tests,
        })
    }

    /// Nothing for a run that was stored without one.
    pub fn read(run: &Path) -> Result<Option<Self>> {
        let path = run.join(IDENTITY);
        path.exists()
            .then(|| files::read_versioned(&path, VERSION))
            .transpose()
    }

    pub fn write(&self, run: &Path) -> Result<()> {
        files::write_json(&run.join(IDENTITY), self)
    }

    /// What differs from the `stored` identity, if anything does.
    pub fn change_from(&self, stored: &Self) -> Option<Change> {
        if self.model != stored.model {
            Some(Change::Model)
        } else if self.tests != stored.tests {
            Some(Change::Tests)
        } else {
            (self.run != stored.run).then_some(Change::Other)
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
        let remedy = "put back what config.toml names as it was, or run `augment` again";
        Error::file(
            file.unwrap_or(folder),
            format!("{} since the run; {remedy}", self.describe()),
        )
    }
}

/// A SHA-256 of a set's images and labels, in order.
pub fn set_digest(set: &Dataset) -> Result<String> {
    Ok(set
        .digest()?
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect())
}

/// A SHA-256 of all constants of an instance, which may have no file. Their order and names do not count, since exporting
/// an instance changes those.
pub fn constants_digest(graph: &Graph) -> String {
    let constants = graph.nodes.iter().filter_map(|node| node.constant());
    let mut digests: Vec<[u8; 32]> = constants
        .map(|values| Sha256::digest(bytemuck::cast_slice::<f32, u8>(values)).into())
        .collect();
    digests.sort_unstable();
    format!("{:x}", Sha256::digest(digests.as_flattened()))
}
