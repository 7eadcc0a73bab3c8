//! What the caller knows about a set that its files may not say.

use std::path::PathBuf;

/// How to read a set. Start from `default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The labels of IDX or .npy images, where they cannot be found by name.
    pub labels: Option<PathBuf>,
    /// A text file with one class name a line, in the order of the model's outputs.
    pub classes: Option<PathBuf>,
    /// Labels are regression targets, not classes.
    pub regression: bool,
    /// Leave out images that cannot be read, instead of refusing the set.
    pub skip_bad: bool,
    /// The model's preprocessing, to undo it in float arrays that have already been through it.
    pub normalisation: Option<Normalisation>,
    /// The number of classes that the model tells apart. It reveals a class missing from the set.
    pub model_classes: Option<usize>,
    /// Accept a set without labels.
    pub labels_optional: bool,
    /// Take pixels as stored, as torchvision does, instead of turning images as their EXIF tag
    /// asks.
    pub ignore_exif: bool,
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
