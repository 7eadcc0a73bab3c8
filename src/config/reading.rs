//! How sets are read: their labels, their classes, and the normalisation that arrays may carry.

use std::path::{Path, PathBuf};

use mutaug_datasets::{Dataset, Normalisation, ReadOptions};

use super::defaults;
use super::settings::Settings;
use crate::family::first_images;
use crate::{Error, Result};

/// The part of the options that concerns reading sets. It needs no checking, so the commands that
/// only handle sets make it on its own.
#[derive(Clone)]
pub struct Reading {
    /// For every set of a run.
    pub common: ReadOptions,
    /// `--labels`, which belongs to the command's main set alone.
    labels: Option<PathBuf>,
    train_size: Option<usize>,
    /// The model's input is `(pixel / scale - mean) / std`.
    pub normalisation: Normalisation,
}

impl Reading {
    pub fn new(settings: &Settings) -> Self {
        let normalisation = Normalisation {
            scale: settings.scale.unwrap_or(defaults::SCALE) as f32,
            mean: per_channel(&settings.mean, defaults::MEAN),
            std: per_channel(&settings.std, defaults::STD),
        };
        let mut common = ReadOptions::default();
        // Unless the user has said how arrays are normalised, their values have to tell.
        if settings.scale.is_some() || !settings.mean.is_empty() || !settings.std.is_empty() {
            common.normalisation = Some(normalisation.clone());
        }
        common.classes.clone_from(&settings.classes);
        common.regression = settings.tolerance.is_some();
        common.skip_bad = settings.skip_bad;
        common.ignore_exif = settings.ignore_exif;
        Self {
            common,
            labels: settings.labels.clone(),
            train_size: settings.train_size,
            normalisation,
        }
    }

    /// The options for any set. `model_classes`, if they are known, help to notice a missing class.
    pub fn options(&self, model_classes: Option<usize>) -> ReadOptions {
        let mut options = self.common.clone();
        options.model_classes = model_classes;
        options
    }

    /// Opens the command's main set, which `--labels` belongs to.
    pub fn open_main_set(&self, path: &Path, model_classes: Option<usize>) -> Result<Dataset> {
        let mut options = self.options(model_classes);
        options.labels.clone_from(&self.labels);
        Dataset::open(path, &options).map_err(Error::of_set)
    }

    pub fn open_set(&self, path: &Path, model_classes: Option<usize>) -> Result<Dataset> {
        Dataset::open(path, &self.options(model_classes)).map_err(Error::of_set)
    }

    /// The images of `train` that `--train-size` keeps.
    pub fn training_part(&self, train: &Dataset) -> Dataset {
        first_images(train, self.train_size.unwrap_or(train.len()))
    }
}

fn per_channel(values: &[f64], default: f32) -> Vec<f32> {
    if values.is_empty() {
        return vec![default];
    }
    values.iter().map(|&value| value as f32).collect()
}

impl Settings {
    /// Opens any set with the flags that concern reading: labels, classes, normalisation and so on.
    pub fn open_set(&self, path: &Path) -> Result<Dataset> {
        let set = Reading::new(self).open_main_set(path, None);
        set.map_err(Error::without_source)
    }
}
