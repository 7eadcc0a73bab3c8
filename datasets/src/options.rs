//! What the caller knows about a set that its files may not say.

use std::path::PathBuf;

use crate::{Encoding, LabelKind};

/// How to read a set. Start from `default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The labels of IDX or .npy images, where they cannot be found by name.
    pub labels: Option<PathBuf>,
    /// The folder of the photos' masks.
    pub masks: Option<PathBuf>,
    /// The value of the pixels of a mask that do not count, if it is not 255.
    pub ignore_index: Option<u8>,
    /// A file of class names in the order of the model's outputs: lines, a table, JSON or YAML.
    pub classes: Option<PathBuf>,
    /// That of the set's text files and of `classes`. The set is written back in it.
    pub encoding: Encoding,
    /// What the labels are. By default they are classes, or tags if many images have several.
    pub kind: Option<LabelKind>,
    /// Leave out images that cannot be read, instead of refusing the set.
    pub skip_bad: bool,
    /// The model's preprocessing, to undo it in float arrays that have already been through it.
    pub normalisation: Option<Normalisation>,
    /// The number of classes that the model tells apart. It reveals a class missing from the set.
    pub model_classes: Option<usize>,
    /// Accept a set without labels.
    pub labels_optional: bool,
    /// The names of columns and arrays that have another use, and so never stand in for the labels.
    pub reserved_columns: &'static [&'static str],
    /// Take pixels as stored, as torchvision does, instead of turning images as their EXIF tag
    /// asks.
    pub ignore_exif: bool,
    /// The model's own class names, which count where no `classes` file is given.
    pub model_class_names: Vec<String>,
    /// Where the set's class names do not match the model's, go by the indices instead of refusing.
    pub allow_unmatched_names: bool,
    /// The folder that a list's paths start from.
    pub images: Option<PathBuf>,
    /// The split to read, or [`Self::ALL_SPLITS`]. By default it is the one that suits the
    /// `purpose`.
    pub split: Option<String>,
    /// What the set is read for.
    pub purpose: Purpose,
    /// The model takes blue, green and red, so an array that has been through the `normalisation`
    /// may be in that order.
    pub bgr: bool,
    /// The [`white`](crate::Dataset::white) of another set, whose levels this one must share.
    pub white: Option<f32>,
    /// Numeric labels count from 0 even if the `classes` file counts from 1.
    pub labels_from_zero: bool,
}

impl ReadOptions {
    /// The `split` that keeps every row of a list or table.
    pub const ALL_SPLITS: &str = "all";

    pub(crate) fn is_regression(&self) -> bool {
        self.kind == Some(LabelKind::Target)
    }

    /// Whether the user or the model names the classes.
    pub(crate) fn names_classes(&self) -> bool {
        self.classes.is_some() || !self.model_class_names.is_empty()
    }

    /// Whether the model's preprocessing expects values of more than 8 bits.
    pub(crate) fn takes_deep_samples(&self) -> bool {
        let scale = self.normalisation.as_ref().map(|how| how.scale);
        scale > Some(u8::MAX.into())
    }
}

/// What a set is read for. That decides among its splits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// All rows of a list are read, and a folder of splits is refused.
    #[default]
    Any,
    /// The test split is read, or else the validation split.
    Tests,
    /// The training split is read.
    Training,
    /// As `Any`, but folders that are named after no class give no labels.
    Pool,
}

/// The preprocessing `(pixel / scale - mean) / std`.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalisation {
    /// What pixels are divided by first.
    pub scale: f32,
    /// One value, or one for each channel in RGB order.
    pub mean: Vec<f32>,
    /// One value, or one for each channel in RGB order.
    pub std: Vec<f32>,
}

impl Normalisation {
    /// The same for channels in the opposite order.
    pub(crate) fn reversed(&self) -> Self {
        Self {
            scale: self.scale,
            mean: self.mean.iter().rev().copied().collect(),
            std: self.std.iter().rev().copied().collect(),
        }
    }

    pub(crate) fn mean_of(&self, channel: usize) -> f32 {
        for_channel(&self.mean, channel).unwrap_or(0.0)
    }

    pub(crate) fn std_of(&self, channel: usize) -> f32 {
        for_channel(&self.std, channel).unwrap_or(1.0)
    }
}

fn for_channel(values: &[f32], channel: usize) -> Option<f32> {
    values.get(channel).or(values.first()).copied()
}

impl ReadOptions {
    pub(crate) fn reserves(&self, column: &str) -> bool {
        crate::text::find_key(&[column], self.reserved_columns).is_some()
    }
}
