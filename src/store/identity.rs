//! What a run was made from, so that later commands notice any change of its inputs or settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mutaug_datasets::Dataset;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::names::IDENTITY;
use crate::config::{Options, Settings, keys};
use crate::family::Inputs;
use crate::family::instances::{Program, given_programs, onnx_files};
use crate::model::{Graph, onnx};
use crate::{Error, Result, files, open};

const VERSION: u32 = 2;
/// The key among the settings for a digest of that model and its own settings.
const SECOND_OPINION: &str = "second-opinion";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// These three are SHA-256s.
    pub model: String,
    /// Of the original tests' images and labels.
    pub(super) tests: String,
    /// Of the training set, the recipe and the user's own instances.
    other_inputs: String,
    /// Of the pool's images and labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// Of what was carried over from an earlier run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Those that decide the results.
    settings: toml::Table,
}

impl Identity {
    pub fn of(options: &Options, inputs: &Inputs) -> Result<Self> {
        Self::with_model(
            onnx::contents(options.model_path()?)?.digest,
            options,
            inputs,
        )
    }

    pub(super) fn with_model(model: String, options: &Options, inputs: &Inputs) -> Result<Self> {
        let task = inputs.subject.task.kind();
        let mut settings = options.settings.decisive(task)?;
        if let Some(opinion) = open::second_opinion_options(options)? {
            let own = opinion
                .settings
                .only(&[keys::READING, keys::FITTING])?
                .decisive(task)?;
            let digest = onnx::contents(opinion.model_path()?)?.digest;
            settings.insert(
                SECOND_OPINION.into(),
                hash(&format!("{digest}{own}")).into(),
            );
        }
        Ok(Self {
            model,
            tests: set_digest(&inputs.tests)?,
            other_inputs: hash(&other_inputs(options, inputs)?.join("\0")),
            pool: None,
            from: None,
            settings,
        })
    }

    /// One SHA-256 of it all.
    pub fn digest(&self) -> String {
        let Self {
            model,
            tests,
            other_inputs,
            pool,
            from,
            settings,
        } = self;
        let [pool, from] = [pool, from].map(|own| own.as_deref().unwrap_or_default());
        hash(&format!(
            "{model}{tests}{other_inputs}{pool}{from}{settings}"
        ))
    }

    /// Nothing if the run lacks the file, or has an earlier version of it.
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        let is_current = path.exists() && files::version_of(path)? >= VERSION;
        is_current
            .then(|| files::read_versioned(path, VERSION))
            .transpose()
    }

    /// That of the run in `folder`, if it has today's version.
    pub fn of_run(folder: &Path) -> Result<Option<Self>> {
        Self::read(&folder.join(IDENTITY))
    }

    pub fn write(&self, run: &Path) -> Result<()> {
        files::write_versioned(&run.join(IDENTITY), VERSION, self)
    }

    /// What differs from the `stored` identity, if anything does.
    pub(super) fn change_from(&self, stored: &Self) -> Option<Change> {
        let keys = self.settings.keys().chain(stored.settings.keys());
        let differing = keys.filter(|&key| self.settings.get(key) != stored.settings.get(key));
        let differing = BTreeSet::from_iter(differing.cloned());
        if self.model != stored.model {
            Some(Change::Model)
        } else if self.tests != stored.tests {
            Some(Change::Tests)
        } else if self.other_inputs != stored.other_inputs {
            Some(Change::Other)
        } else if !differing.is_empty() {
            Some(Change::Settings(differing))
        } else if self.from != stored.from {
            Some(Change::From)
        } else {
            (self.pool != stored.pool).then_some(Change::Pool)
        }
    }
}

fn hash(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

/// A digest of each input besides the model and the tests.
pub(super) fn other_inputs(options: &Options, inputs: &Inputs) -> Result<Vec<String>> {
    let settings = &options.settings;
    let mut parts = Vec::new();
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
    Ok(parts)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Model,
    Tests,
    Pool,
    From,
    /// By their keys.
    Settings(BTreeSet<String>),
    /// Not known more exactly.
    Other,
}

impl Change {
    /// Whether a run that only scored would have had the same results.
    pub fn concerns_only_the_search(&self) -> bool {
        match self {
            Self::Settings(own) => own.iter().all(|key| keys::SEARCH.contains(&key.as_str())),
            other => matches!(other, Self::Pool | Self::From),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Model => "the model has changed".into(),
            Self::Tests => "the tests' images or labels have changed".into(),
            Self::Pool => "the pool's images or labels have changed".into(),
            Self::From => "it did not start from --from as that is now".into(),
            Self::Settings(keys) => {
                let flags =
                    Vec::from_iter(keys.iter().map(|key| format!("--{}", key.escape_debug())));
                format!("the settings have changed in {}", flags.join(", "))
            }
            Self::Other => "the settings or an input have changed".into(),
        }
    }

    /// The error for a command that needs the inputs of the run in `folder` as they were.
    pub(super) fn refusal(&self, options: &Options, folder: &Path) -> Error {
        let file = match self {
            Self::Model => options.model.path.as_deref(),
            Self::Tests => options.reading.tests.as_deref(),
            _ => None,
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
