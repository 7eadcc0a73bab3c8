//! Everything that a run can be told, as flags, as TOML and as a Rust value.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use mutaug_datasets::{Encoding, Normalisation};
use serde::{Deserialize, Serialize};

use super::{defaults, fraction};
use crate::engine::Device;
use crate::family::{Scoring, SeedSource, Sizing};
use crate::model::{CropRounding, Extent, Fit, Layout};
use crate::search::{Changes, Goal, Profile, Strategy};
use crate::stats::KillTest;
use crate::task::{Detector, DetectorOptions, OutputKind, TaskKind, TaskOptions};

const INPUTS: &str = "Inputs";
const PREPROCESSING: &str = "Preprocessing: the model's input is (pixel / scale - mean) / std";
const MUTANTS: &str = "Mutants";
const SEARCH: &str = "Search";
const HARM: &str = "Harm";
const TRAINING: &str = "Pre-training mutants";
const RUNNING: &str = "Running";

/// The settings of a run. Each field is the flag of the same name; `None` means its default.
#[derive(
    Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args, schemars::JsonSchema,
)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Settings {
    /// The model, as ONNX
    #[arg(long, value_name = "FILE", help_heading = INPUTS)]
    pub model: Option<PathBuf>,
    /// The test set
    #[arg(long, value_name = "SET", help_heading = INPUTS)]
    pub tests: Option<PathBuf>,
    /// An earlier run, whose settings, approved images, labels and rejections are carried over
    #[arg(long, value_name = "RUN", help_heading = INPUTS)]
    pub from: Option<PathBuf>,
    /// Real images, with or without labels, such as photos from production
    #[arg(long, value_name = "SET", help_heading = INPUTS)]
    pub pool: Option<PathBuf>,
    /// Labels for some or all of them: a table with the columns file and label
    #[arg(long, value_name = "FILE", help_heading = INPUTS)]
    pub pool_labels: Option<PathBuf>,
    /// The model was trained on the pool, so it is too sure of those images
    #[arg(long, help_heading = INPUTS)]
    pub pool_is_training: bool,
    /// Where the results go
    #[arg(long, value_name = "PATH", help_heading = INPUTS)]
    pub out: Option<PathBuf>,
    /// The labels of IDX or .npy images, if they cannot be found by name
    #[arg(long, value_name = "FILE", help_heading = INPUTS)]
    pub labels: Option<PathBuf>,
    /// For a segmenter: the masks of the tests, each named like its photo
    #[arg(long, value_name = "DIR", help_heading = INPUTS)]
    pub masks: Option<PathBuf>,
    /// The value of the pixels of a mask that do not count (default: 255)
    #[arg(long, value_name = "VALUE", help_heading = INPUTS)]
    pub ignore_index: Option<u8>,
    /// The folder that a list's paths start from, if it is not found by itself
    #[arg(long, value_name = "DIR", help_heading = INPUTS)]
    pub images: Option<PathBuf>,
    /// The split of the set to use, or `all` for every row of a list (default: the test split, or
    /// else the validation split)
    #[arg(long, value_name = "NAME", help_heading = INPUTS)]
    pub split: Option<String>,
    /// Class names in the order of the model's outputs: one a line, or as CSV, JSON or YAML
    #[arg(long, value_name = "FILE", help_heading = INPUTS)]
    pub classes: Option<PathBuf>,
    /// That of lists, class files, recipes and predictions, like windows-1251 (default: UTF-8, or
    /// what a byte-order mark says)
    #[arg(long, value_name = "NAME", help_heading = INPUTS)]
    #[serde(with = "encoding")]
    #[schemars(with = "Option<String>")]
    pub encoding: Option<Encoding>,
    /// Numeric labels count from 0, even if the classes file counts from 1
    #[arg(long, help_heading = INPUTS)]
    pub labels_from_zero: bool,
    /// Go by indices or sorted names if the set's class names do not match the model's
    #[arg(long, help_heading = INPUTS)]
    pub allow_unmatched_names: bool,
    /// What the model says of an image (default: told from the labels and --tolerance)
    #[arg(long, help_heading = INPUTS)]
    pub task: Option<TaskKind>,
    /// The output to judge, if the model has several
    #[arg(long, value_name = "NAME", help_heading = INPUTS)]
    pub output: Option<String>,
    /// What a classifier's outputs are (default: told from the model and its values)
    #[arg(long, value_name = "KIND", help_heading = INPUTS)]
    pub output_kind: Option<OutputKind>,
    /// For a binary or multi-label model: an output above this means yes (default: 0.5 for a probability, 0 for a logit)
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true, help_heading = INPUTS)]
    pub threshold: Option<f64>,
    /// The same with a value for each output of a multi-label model
    #[arg(long, value_delimiter = ',', value_name = "VALUES", help_heading = INPUTS)]
    #[arg(allow_hyphen_values = true)]
    pub thresholds: Vec<f64>,
    /// The layout of a detector's outputs (default: told from their shapes)
    #[arg(long, value_name = "LAYOUT", help_heading = INPUTS)]
    pub detector: Option<Detector>,
    /// The score from which a detection counts (default: that of the layout's authors)
    #[arg(long, value_name = "SCORE", help_heading = INPUTS)]
    pub confidence: Option<f64>,
    /// Of two detections of a class that overlap by more, the less sure is dropped (default: 0.45)
    #[arg(long, value_name = "IOU", help_heading = INPUTS)]
    pub nms_iou: Option<f64>,
    /// For regression: the largest error that counts as right
    #[arg(long, value_name = "ERROR", help_heading = INPUTS)]
    pub tolerance: Option<f64>,
    /// Go on without images that cannot be read
    #[arg(long, help_heading = INPUTS)]
    pub skip_bad: bool,
    /// Take pixels as stored, instead of turning photos as their EXIF or XMP tag asks
    #[arg(long, help_heading = INPUTS)]
    pub ignore_exif: bool,

    /// Take the preprocessing and class names from a Hugging Face or timm folder or JSON file, or
    /// from an Ultralytics model. Flags win
    #[arg(long, value_name = "PATH", help_heading = PREPROCESSING)]
    pub model_config: Option<PathBuf>,
    /// What pixels are divided by (default: 255, or 1 for a model that takes bytes)
    #[arg(long, help_heading = PREPROCESSING)]
    pub scale: Option<f64>,
    /// One value, or R,G,B (default: 0)
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true, help_heading = PREPROCESSING)]
    pub mean: Vec<f64>,
    /// One value, or R,G,B (default: 1)
    #[arg(long, value_delimiter = ',', help_heading = PREPROCESSING)]
    pub std: Vec<f64>,
    /// Then swap the channels to blue, green, red
    #[arg(long, help_heading = PREPROCESSING)]
    pub bgr: bool,
    /// Resize the shorter side to N, or both to HEIGHTxWIDTH
    #[arg(long, value_name = "SIZE", help_heading = PREPROCESSING)]
    pub resize: Option<Extent>,
    /// Then cut N by N, or HEIGHTxWIDTH, from the centre
    #[arg(long, value_name = "SIZE", help_heading = PREPROCESSING)]
    pub crop: Option<Extent>,
    /// Where a crop starts if it cannot be exactly in the centre (default: even)
    #[arg(long, value_name = "WAY", help_heading = PREPROCESSING)]
    pub crop_rounding: Option<CropRounding>,
    /// How a photo is fitted to a detector or segmenter (default: as by the layout's authors)
    #[arg(long, value_name = "WAY", help_heading = PREPROCESSING)]
    pub fit: Option<Fit>,
    /// The grey level that it is padded with (default: 114)
    #[arg(long, value_name = "LEVEL", help_heading = PREPROCESSING)]
    pub pad: Option<u8>,
    /// For resizing: nearest, box, bilinear, bicubic, lanczos, or linear as in OpenCV (default:
    /// bilinear, or linear for a detector)
    #[arg(long, help_heading = PREPROCESSING)]
    pub filter: Option<String>,
    /// The order of the input's axes (default: read from the model)
    #[arg(long, help_heading = PREPROCESSING)]
    pub layout: Option<Layout>,
    /// Go on although other preprocessing does clearly better, or the model has outputs for classes
    /// that neither the tests nor the training set have
    #[arg(long, help_heading = PREPROCESSING)]
    pub confirm_setup: bool,

    /// Operators and presets, like GF,NEB or deepmetis (default: all post-training and release
    /// ones, with finetuning for --retrain or quick for --recipe)
    #[arg(long, value_delimiter = ',', value_name = "IDS", help_heading = MUTANTS)]
    pub operators: Vec<String>,
    /// The kinds of mutant to use (default: those that the other flags call for)
    #[arg(long, help_heading = MUTANTS)]
    pub family: Option<Families>,
    /// Leave out the release faults, unless --family or --operators asks for them
    #[arg(long, help_heading = MUTANTS)]
    pub no_release: bool,
    /// Post-training mutants per operator, layer, strength and role (default: 4)
    #[arg(long, value_name = "N", help_heading = MUTANTS)]
    pub draws: Option<usize>,
    /// Add weaker faults, for test sets that kill the usual ones
    #[arg(long, help_heading = MUTANTS)]
    pub subtle: bool,
    /// Spread each weight or neuron fault over all layers, as DeepMutation does
    #[arg(long, help_heading = MUTANTS)]
    pub all_layers: bool,
    /// For LSTM and GRU layers: the number of tests, from the first, that get a KScore2
    /// (default: 32)
    #[arg(long, value_name = "N", help_heading = MUTANTS)]
    pub kscore2: Option<usize>,
    /// Use a sample of at most this many post-training mutants (default: fewer for a larger model)
    #[arg(long, value_name = "N", help_heading = MUTANTS)]
    pub max_mutants: Option<usize>,
    /// How mutants are run on the tests (default: auto)
    #[arg(long, help_heading = MUTANTS)]
    pub scoring: Option<Scoring>,
    /// Whether a larger model gets fewer mutants and a shorter search (default: auto)
    #[arg(long, help_heading = MUTANTS)]
    pub sizing: Option<Sizing>,
    /// Faultless copies of the model that measure false kills (default: 20)
    #[arg(long, value_name = "N", help_heading = MUTANTS)]
    pub placebos: Option<usize>,

    /// How candidates are made (default: hybrid)
    #[arg(long, help_heading = SEARCH)]
    pub strategy: Option<Strategy>,
    /// The transformations that keep the label (default: auto)
    #[arg(long, help_heading = SEARCH)]
    pub profile: Option<Profile>,
    /// Only these transformations, like rotate,tone, or the profile's with changes, like
    /// no-rotate,+mirror. They are rotate, scale, shift, warp, stroke, blur, tone, colour, noise,
    /// edge-noise and mirror
    #[arg(long, value_delimiter = ',', value_name = "KINDS", help_heading = SEARCH)]
    #[arg(allow_hyphen_values = true)]
    pub transforms: Vec<String>,
    /// A factor on the bounds of all transformations (default: 1)
    #[arg(long, value_name = "FACTOR", help_heading = SEARCH)]
    pub strength: Option<f64>,
    /// Bounds of your own, like rotate=3,tone=10%: rotate in degrees, noise in grey levels, and the
    /// rest in percent
    #[arg(long, value_delimiter = ',', value_name = "KIND=AMOUNT", help_heading = SEARCH)]
    pub bounds: Vec<String>,
    /// How much the seeds are changed (default: least)
    #[arg(long, help_heading = SEARCH)]
    pub changes: Option<Changes>,
    /// An unrelated model for the same task, as ONNX, which must agree with each new label
    #[arg(long, value_name = "MODEL", help_heading = SEARCH)]
    pub second_opinion: Option<PathBuf>,
    /// Its preprocessing flags, as TOML (default: those of --model)
    #[arg(long, value_name = "FILE", help_heading = SEARCH)]
    pub second_opinion_config: Option<PathBuf>,
    /// The score to raise (default: mutants)
    #[arg(long, help_heading = SEARCH)]
    pub goal: Option<Goal>,
    /// A test kills only if the model is right on it by this much (default: its rounding noise)
    #[arg(long, help_heading = MUTANTS)]
    pub margin: Option<f64>,
    /// The most images to add to the tests (default: 100 for post-training mutants, 30 for release
    /// faults, 30 for the pass marks, 30 for each targeted pre-training mutant, the graded ones,
    /// and those of a pool)
    #[arg(long, value_name = "N", help_heading = SEARCH)]
    pub max_new: Option<usize>,
    /// Where seed images come from (default: tests)
    #[arg(long, help_heading = SEARCH)]
    pub seeds: Option<SeedSource>,
    /// New photos keep their seed's size, up to this many times what the model needs (default: 2)
    #[arg(long, value_name = "N", help_heading = SEARCH)]
    pub photo_scale: Option<usize>,

    /// The model's accuracy on real data, roughly, like 0.95 or 95% (default: that on the tests)
    #[arg(long, value_name = "FRACTION", help_heading = HARM)]
    #[arg(value_parser = fraction::parse)]
    pub accuracy: Option<f64>,
    /// The accuracy that the next version may lose, like 0.005 or 0.5% (default: 0.5%, or 1% for
    /// multi-label)
    #[arg(long, value_name = "FRACTION", help_heading = HARM)]
    #[arg(value_parser = fraction::parse)]
    pub allowed_drop: Option<f64>,
    /// The most graded images, from which `verify` estimates the accuracy lost (default: 100)
    #[arg(long, value_name = "N", help_heading = HARM)]
    pub graded: Option<usize>,

    /// The training set
    #[arg(long, value_name = "SET", help_heading = TRAINING)]
    pub train: Option<PathBuf>,
    /// Use only N training images, taken from every class
    #[arg(long, value_name = "N", help_heading = TRAINING)]
    pub train_size: Option<usize>,
    /// Take the first N for --train-size
    #[arg(long, help_heading = TRAINING)]
    pub train_from_start: bool,
    /// The training recipe, as TOML
    #[arg(long, value_name = "FILE", help_heading = TRAINING)]
    pub recipe: Option<PathBuf>,
    /// Freeze the model before this layer, and train the rest again; `head` is the last layer.
    /// It needs no recipe
    #[arg(long, value_name = "LAYER", help_heading = TRAINING)]
    pub retrain: Option<String>,
    /// Judging instances a side; half as many more guide, and a quarter screen (default: 20)
    #[arg(long, value_name = "N", help_heading = TRAINING)]
    pub instances: Option<usize>,
    /// Where the p-value of a kill comes from (default: welch)
    #[arg(long, help_heading = TRAINING)]
    pub kill_test: Option<KillTest>,
    /// Where trained instances are kept (default: cache/ in the run folder)
    #[arg(long, value_name = "DIR", help_heading = TRAINING)]
    pub cache: Option<PathBuf>,
    /// Your own training program, run once per instance on a job file
    #[arg(long, value_name = "COMMAND", help_heading = TRAINING)]
    pub train_command: Option<String>,
    /// The time limit for each run of that program (default: 1h)
    #[arg(long, value_name = "TIME", help_heading = TRAINING)]
    #[arg(value_parser = humantime::parse_duration)]
    #[serde(with = "duration")]
    #[schemars(with = "Option<String>")]
    pub train_time_limit: Option<Duration>,
    /// Your own faulty instances: a folder of ONNX files for each mutant
    #[arg(long, value_name = "DIR", help_heading = TRAINING)]
    pub mutants: Option<PathBuf>,
    /// Your own healthy retrainings: a folder of ONNX files
    #[arg(long, value_name = "DIR", help_heading = TRAINING)]
    pub healthy: Option<PathBuf>,

    /// Where networks run (default: auto)
    #[arg(long, help_heading = RUNNING)]
    pub device: Option<Device>,
    /// The discrete GPU to use, counted from 0 (default: the best adapter)
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    pub gpu: Option<usize>,
    /// The most GPU memory to take, in megabytes (default: what is free, up to 4000)
    #[arg(long, value_name = "MB", help_heading = RUNNING)]
    pub gpu_memory: Option<u32>,
    /// The seed of all random choices (default: 0)
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    pub seed: Option<u32>,
    /// CPU threads (default: one per core)
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    pub threads: Option<usize>,
    /// For the whole run, like 90s or 10m
    #[arg(long, value_name = "TIME", help_heading = RUNNING)]
    #[arg(value_parser = humantime::parse_duration)]
    #[serde(with = "duration")]
    #[schemars(with = "Option<String>")]
    pub time_limit: Option<Duration>,
    /// Exit with 1 unless the whole 95% interval of the judges' score reaches this fraction
    #[arg(long, value_name = "SCORE", help_heading = RUNNING)]
    pub min_score: Option<f64>,
    /// Replace a finished run that had other inputs or settings
    #[arg(long, help_heading = RUNNING)]
    pub overwrite: bool,
    /// The switches that were turned off, and not only left out.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) switched_off: BTreeSet<String>,
}

/// Which kinds of mutant a run uses.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Families {
    /// Edits of the trained model.
    Post,
    /// Faults in the data or the recipe, and retraining.
    Pre,
    /// Both of those kinds.
    Both,
    /// What goes wrong in shipping a model, such as quantisation or a wrong resizer.
    Release,
}

impl Settings {
    /// Whether they say how to train instances.
    pub(crate) fn trains(&self) -> bool {
        self.recipe.is_some() || self.retrain.is_some()
    }

    pub(crate) fn task_options(&self) -> TaskOptions {
        let thresholds = self.threshold.iter().chain(&self.thresholds);
        TaskOptions {
            kind: self.task,
            tolerance: self.tolerance,
            thresholds: thresholds.map(|&value| value as f32).collect(),
            detector: DetectorOptions {
                detector: self.detector,
                confidence: self.confidence,
                nms_iou: self.nms_iou,
            },
            has_masks: self.masks.is_some(),
        }
    }

    pub(super) fn normalisation(&self) -> Normalisation {
        let per_channel = |values: &[f64], default: f32| match values {
            [] => vec![default],
            _ => values.iter().map(|&value| value as f32).collect(),
        };
        Normalisation {
            scale: self.scale.unwrap_or(defaults::SCALE) as f32,
            mean: per_channel(&self.mean, defaults::MEAN),
            std: per_channel(&self.std, defaults::STD),
        }
    }

    /// Defaults for everything but the model, the test set and the run folder.
    pub fn new(
        model: impl Into<PathBuf>,
        tests: impl Into<PathBuf>,
        out: impl Into<PathBuf>,
    ) -> Self {
        Self {
            model: Some(model.into()),
            tests: Some(tests.into()),
            out: Some(out.into()),
            ..Self::default()
        }
    }
}

/// Durations as people write them, like `90s` or `10m`.
mod duration {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Duration;

    pub fn serialize<S: Serializer>(
        value: &Option<Duration>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        value
            .map(|value| humantime::format_duration(value).to_string())
            .serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Duration>, D::Error> {
        Option::<String>::deserialize(deserializer)?
            .map(|text| humantime::parse_duration(&text).map_err(serde::de::Error::custom))
            .transpose()
    }
}

/// Encodings by their names.
mod encoding {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Encoding;

    pub fn serialize<S: Serializer>(
        value: &Option<Encoding>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        value.map(|value| value.to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Encoding>, D::Error> {
        Option::<String>::deserialize(deserializer)?
            .map(|name| name.parse().map_err(serde::de::Error::custom))
            .transpose()
    }
}
