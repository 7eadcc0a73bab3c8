//! What to train and how, read from TOML.

use std::f32::consts::PI;
use std::path::Path;
use std::sync::Arc;

use mutaug_datasets::Encoding;
use serde::{Deserialize, Serialize};

use super::imported::{Architecture, Start};
use super::layer::Layer;
use super::layer_table::LayerTable;
use super::loss::Loss;
use super::spelling::{reworded, suggestion};
use crate::engine::learner::{Optimiser, Rule};
use crate::model::{Backbone, Model};
use crate::{Error, Result};

const VERSION: u32 = 1;
/// More epochs than this are taken for a mistake in the recipe.
const MAX_EPOCHS: usize = 1_000_000;
/// A team's next training set is somewhat smaller, as large, or somewhat larger.
pub(super) const RESAMPLED_SIZES: [f32; 3] = [0.8, 1.0, 1.25];
/// A larger multiple of the training set is more likely meant as a percentage.
const MAX_RESAMPLED_SIZE: f32 = 10.0;

/// A recipe with every default filled in. It serialises with the keys of its file, and that text
/// is part of a job's digest: the names and the order of the fields must stay as they are.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Recipe {
    pub loss: Loss,
    pub optimiser: Optimiser,
    pub learning_rate: f32,
    pub momentum: f32,
    pub weight_decay: f32,
    pub schedule: Schedule,
    pub batch_size: usize,
    pub epochs: usize,
    pub shuffle: bool,
    pub clip_norm: Option<f32>,
    pub clip_value: Option<f32>,
    /// The share of the images that is held back to measure the validation loss.
    pub validation_split: f32,
    /// Stop after this many epochs without a lower validation loss, and keep the best weights.
    pub patience: Option<usize>,
    pub layers: Vec<Layer>,
    /// The model's layers before this one are frozen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retrain: Option<String>,
    #[serde(skip_serializing_if = "Start::is_random")]
    pub start_from: Start,
    /// Each instance of a run trains on a draw with replacement, of one of these multiples of the
    /// set's size. A job holds the result.
    #[serde(skip)]
    pub resample: Vec<f32>,
    /// The graph that `layers` describes, if they came from a model.
    #[serde(skip)]
    pub(crate) architecture: Option<Arc<Architecture>>,
}

/// How the learning rate falls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Schedule {
    #[default]
    Constant,
    Linear,
    Cosine,
    Step {
        epochs: usize,
        factor: f32,
    },
}

/// A part of a job that a fault can change. A training command declares those that it honours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Data,
    Preprocessing,
    Loss,
    Optimiser,
    LearningRate,
    BatchSize,
    Epochs,
    Clipping,
    ValidationSplit,
    Patience,
    /// Which layers there are.
    Layers,
    Activation,
    Bias,
    Initialiser,
    Penalty,
    Dropout,
}

impl Setting {
    pub const ALL: [Self; 16] = [
        Self::Data,
        Self::Preprocessing,
        Self::Loss,
        Self::Optimiser,
        Self::LearningRate,
        Self::BatchSize,
        Self::Epochs,
        Self::Clipping,
        Self::ValidationSplit,
        Self::Patience,
        Self::Layers,
        Self::Activation,
        Self::Bias,
        Self::Initialiser,
        Self::Penalty,
        Self::Dropout,
    ];
}

/// A recipe as the user wrote it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RecipeFile {
    #[serde(rename = "version")]
    _version: u32,
    loss: Loss,
    optimiser: Optimiser,
    learning_rate: Option<f32>,
    #[serde(default)]
    momentum: f32,
    #[serde(default)]
    weight_decay: f32,
    #[serde(default)]
    schedule: Schedule,
    batch_size: usize,
    epochs: usize,
    shuffle: Option<bool>,
    clip_norm: Option<f32>,
    clip_value: Option<f32>,
    #[serde(default)]
    validation_split: f32,
    patience: Option<usize>,
    #[serde(default)]
    layers: Vec<LayerTable>,
    retrain: Option<String>,
    start_from: Option<Start>,
    resample: Option<Vec<f32>>,
}

impl RecipeFile {
    fn read(path: &Path, encoding: Encoding) -> Result<Self> {
        let text = encoding.decode(&crate::files::read(path)?);
        let text = text.map_err(|source| Error::in_file(path, source))?;
        Self::parse(&text).map_err(|cause| Error::in_file(path, cause))
    }

    fn parse(text: &str) -> Result<Self> {
        // First, since a file of another version may well have keys that this one does not know.
        check_version(text)?;
        toml::from_str(text).map_err(|error| explain(error, text))
    }
}

impl Recipe {
    /// Reads a recipe. One that describes no layers of its own takes the architecture of `model`.
    /// `retrain` takes the place of the file's own key.
    pub fn read(
        path: &Path,
        encoding: Encoding,
        model: Option<&Model>,
        retrain: Option<&str>,
    ) -> Result<Self> {
        let mut file = RecipeFile::read(path, encoding)?;
        file.retrain = retrain.map(str::to_owned).or(file.retrain);
        Self::resolve(file, model).map_err(|cause| Error::in_file(path, cause))
    }

    pub fn parse(text: &str, model: Option<&Model>) -> Result<Self> {
        Self::resolve(RecipeFile::parse(text)?, model)
    }

    /// The `retrain` key of the recipe at `path`.
    pub fn retrained_layer(path: &Path, encoding: Encoding) -> Result<Option<String>> {
        Ok(RecipeFile::read(path, encoding)?.retrain)
    }

    fn resolve(file: RecipeFile, model: Option<&Model>) -> Result<Self> {
        let (usual_start, usual_sizes) = match file.retrain {
            Some(_) => (Start::Backbone, RESAMPLED_SIZES.to_vec()),
            None => (Start::Random, Vec::new()),
        };
        let mut recipe = Self {
            loss: file.loss,
            optimiser: file.optimiser,
            learning_rate: file.learning_rate.unwrap_or(file.optimiser.default_rate()),
            momentum: file.momentum,
            weight_decay: file.weight_decay,
            schedule: file.schedule,
            batch_size: file.batch_size,
            epochs: file.epochs,
            shuffle: file.shuffle.unwrap_or(true),
            clip_norm: file.clip_norm,
            clip_value: file.clip_value,
            validation_split: file.validation_split,
            patience: file.patience,
            layers: Vec::new(),
            retrain: file.retrain,
            start_from: file.start_from.unwrap_or(usual_start),
            resample: file.resample.unwrap_or(usual_sizes),
            architecture: None,
        };
        recipe.check_settings()?;
        let describes_layers = file.layers.iter().any(LayerTable::has_kind);
        require(
            !describes_layers || (recipe.retrain.is_none() && recipe.start_from.is_random()),
            "`retrain` and `start_from` take the layers from the model; remove the [[layers]] that \
             have a `kind`",
        )?;
        if !describes_layers {
            let Some(model) = model else {
                return Err(Error::Input(
                    "the recipe has no [[layers]] with a `kind`; \
                     add some, or pass --model to retrain a model"
                        .into(),
                ));
            };
            recipe = recipe.with_architecture(model)?;
        }
        for (index, table) in file.layers.into_iter().enumerate() {
            let result = if describes_layers {
                recipe.add_layer(table)
            } else {
                recipe.adjust_layer(table)
            };
            result.map_err(|cause| Error::Input(format!("layer {}: {cause}", index + 1)))?;
        }
        Ok(recipe)
    }

    /// Whether the layers are those of a model.
    pub fn is_imported(&self) -> bool {
        self.architecture.is_some()
    }

    /// The same settings, with the layers of `model`.
    pub fn with_architecture(self, model: &Model) -> Result<Self> {
        let layer = self.retrain.as_deref();
        let backbone = layer.map(|layer| Backbone::before(model, layer));
        let architecture = Architecture::of(model, backbone.transpose().map_err(Error::Input)?);
        Ok(Self {
            layers: architecture.layers(self.start_from),
            architecture: Some(Arc::new(architecture)),
            ..self
        })
    }

    /// The layers that stay as they are in the user's model, if there are any.
    pub fn backbone(&self) -> Option<&Backbone> {
        self.architecture.as_ref()?.backbone.as_ref()
    }

    fn add_layer(&mut self, table: LayerTable) -> Result<(), String> {
        let layer = table.into_layer(&self.layers)?;
        self.layers.push(layer);
        Ok(())
    }

    fn adjust_layer(&mut self, table: LayerTable) -> Result<(), String> {
        let name = table
            .name
            .as_deref()
            .ok_or("it needs a `kind`, or the `name` of one of the model's layers")?;
        if let Some(layer) = self.layers.iter_mut().find(|layer| layer.name == name) {
            return table.adjust(layer);
        }
        let hint = suggestion(name, self.layers.iter().map(|layer| layer.name.as_str()));
        Err(format!("the model has no layer called `{name}`{hint}"))
    }

    fn check_settings(&self) -> Result<()> {
        require(
            is_positive(self.learning_rate),
            "`learning_rate` must be above 0",
        )?;
        require(
            (0.0..1.0).contains(&self.momentum),
            "`momentum` must be at least 0 and below 1",
        )?;
        require(
            self.momentum == 0.0 || self.optimiser == Optimiser::Sgd,
            "`momentum` applies only to sgd; remove it",
        )?;
        require(
            self.weight_decay == 0.0 || is_positive(self.weight_decay),
            "`weight_decay` must be 0 or more",
        )?;
        if let Schedule::Step { epochs, factor } = self.schedule {
            require(
                epochs > 0 && factor > 0.0 && factor <= 1.0,
                "a step `schedule` needs `epochs` of 1 or more, \
                 and a `factor` above 0 and at most 1",
            )?;
        }
        require(self.batch_size > 0, "`batch_size` must be 1 or more")?;
        require(
            (1..=MAX_EPOCHS).contains(&self.epochs),
            &format!("`epochs` must be between 1 and {MAX_EPOCHS}"),
        )?;
        require(
            self.clip_norm.is_none_or(is_positive),
            "`clip_norm` must be above 0",
        )?;
        require(
            self.clip_value.is_none_or(is_positive),
            "`clip_value` must be above 0",
        )?;
        require(
            (0.0..1.0).contains(&self.validation_split),
            "`validation_split` must be at least 0 and below 1",
        )?;
        let mut sizes = self.resample.iter();
        require(
            sizes.all(|&size| size > 0.0 && size <= MAX_RESAMPLED_SIZE),
            &format!(
                "`resample` lists multiples of the training set's size, above 0 and at most \
                 {MAX_RESAMPLED_SIZE}, like {RESAMPLED_SIZES:?}"
            ),
        )?;
        require(self.patience != Some(0), "`patience` must be 1 or more")?;
        require(
            self.patience.is_none() || self.validation_split > 0.0,
            "`patience` needs a `validation_split`, such as 0.1",
        )
    }

    pub(super) fn rule(&self) -> Rule {
        Rule {
            optimiser: self.optimiser,
            momentum: self.momentum,
            weight_decay: self.weight_decay,
            clip_norm: self.clip_norm,
            clip_value: self.clip_value,
        }
    }

    /// The learning rate after `step` steps.
    pub(super) fn rate_at(&self, step: usize, steps_per_epoch: usize) -> f32 {
        let progress = step as f32 / (steps_per_epoch * self.epochs) as f32;
        let decay = match self.schedule {
            Schedule::Constant => 1.0,
            Schedule::Linear => 1.0 - progress,
            Schedule::Cosine => 0.5 * (1.0 + (PI * progress).cos()),
            Schedule::Step { epochs, factor } => {
                let drops = step / steps_per_epoch / epochs;
                factor.powi(drops as i32)
            }
        };
        self.learning_rate * decay
    }
}

fn check_version(text: &str) -> Result<()> {
    let table: toml::Table = toml::from_str(text).map_err(|error| explain(error, text))?;
    match table.get("version") {
        Some(toml::Value::Integer(version)) if *version == i64::from(VERSION) => Ok(()),
        Some(other) => Err(Error::Input(format!(
            "this mutaug reads recipe version {VERSION}, not {other}"
        ))),
        None => Err(Error::Input(format!(
            "`version` is missing; start the file with `version = {VERSION}`"
        ))),
    }
}

fn require(holds: bool, message: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::Input(message.into()))
    }
}

fn is_positive(value: f32) -> bool {
    value > 0.0 && value.is_finite()
}

/// Names the line of `text` that the parser refused, and suggests a word if one is misspelt.
fn explain(error: toml::de::Error, text: &str) -> Error {
    let offset = error.span().map_or(0, |span| span.start);
    let earlier_lines = text
        .bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count();
    Error::File {
        message: format!("line {}: {}", earlier_lines + 1, reworded(error.message())),
        source: Box::new(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: &str =
        "version = 1\nloss = 'cross_entropy'\noptimiser = 'adam'\nbatch_size = 8\nepochs = 4\n";
    const DENSE: &str = "[[layers]]\nkind = 'dense'\nunits = 3\n";

    #[test]
    fn mistakes_are_named_with_their_place_and_remedy() {
        let cases = [
            (
                format!("{SETTINGS}learning_rte = 1.0\n{DENSE}"),
                "line 6: unknown key `learning_rte`; did you mean `learning_rate`?",
            ),
            (
                format!("{SETTINGS}{DENSE}initializer = 'ones'"),
                "line 9: unknown key `initializer`; did you mean `initialiser`?",
            ),
            (
                format!("{SETTINGS}{DENSE}activation = 'rleu'"),
                "unknown value `rleu`; did you mean `relu`?",
            ),
            (
                format!("{SETTINGS}{DENSE}kernel = 3"),
                "layer 1: `kernel` does not apply to dense1",
            ),
            (
                format!("{SETTINGS}{DENSE}{DENSE}name = 'dense1'"),
                "layer 2: an earlier layer is also called dense1",
            ),
            (
                format!("{SETTINGS}[[layers]]\nkind = 'conv'\nfilters = 2"),
                "layer 1: `kernel` is missing",
            ),
            (
                format!("{SETTINGS}[[layers]]\nkind = 'dropout'\nrate = nan"),
                "between 0 and 1",
            ),
            (
                format!("{SETTINGS}patience = 2\n{DENSE}"),
                "`patience` needs a `validation_split`",
            ),
            (format!("{SETTINGS}momentum = 0.9\n{DENSE}"), "only to sgd"),
            (
                format!("{SETTINGS}novelty = 1").replace("version = 1", "version = 2"),
                "version 1, not 2",
            ),
            (SETTINGS.to_owned(), "pass --model"),
            (String::new(), "`version` is missing"),
        ];
        for (text, expected) in cases {
            let message = Recipe::parse(&text, None).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_missing_file_keeps_the_error_behind_it() {
        let folder = tempfile::tempdir().unwrap();
        let error = Recipe::read(
            &folder.path().join("missing.toml"),
            Encoding::default(),
            None,
            None,
        )
        .unwrap_err();
        let source = std::error::Error::source(&error).unwrap();
        assert!(source.is::<std::io::Error>(), "{source:?}");
    }

    #[test]
    fn schedules_fall_as_documented() {
        let cases = [
            ("'constant'", [1.0, 1.0, 1.0]),
            ("'linear'", [1.0, 0.75, 0.5]),
            ("'cosine'", [1.0, 0.853_553_4, 0.5]),
            ("{ step = { epochs = 2, factor = 0.1 } }", [1.0, 1.0, 0.1]),
        ];
        for (schedule, expected) in cases {
            let text = format!("{SETTINGS}learning_rate = 1\nschedule = {schedule}\n{DENSE}");
            let recipe = Recipe::parse(&text, None).unwrap();
            for (epoch, expected) in expected.into_iter().enumerate() {
                assert!(
                    (recipe.rate_at(10 * epoch, 10) - expected).abs() < 1e-6,
                    "{schedule}"
                );
            }
        }
    }
}
