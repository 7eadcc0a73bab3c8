//! How sets are read: their labels, their classes, and the normalisation that arrays may carry.

use std::path::{Path, PathBuf};

use mutaug_datasets::{Dataset, Normalisation, Purpose, ReadOptions};

use super::defaults;
use super::settings::Settings;
use crate::family::first_images;
use crate::subject::sample_of_every_class;
use crate::{Error, Result};

/// The part of the options that concerns reading sets. It needs no checking, so the commands that
/// only handle sets make it on its own.
#[derive(Clone)]
pub struct Reading {
    /// For every set of a run.
    pub common: ReadOptions,
    /// These three are given for the command's main set.
    labels: Option<PathBuf>,
    images: Option<PathBuf>,
    split: Option<String>,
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
        common.allow_unmatched_names = settings.allow_unmatched_names;
        common.encoding = settings.text_encoding();
        common.is_of_older_run = settings.is_before_version_5();
        common.bgr = settings.bgr;
        common.regression = settings.tolerance.is_some();
        common.skip_bad = settings.skip_bad;
        common.ignore_exif = settings.ignore_exif;
        Self {
            common,
            labels: settings.labels.clone(),
            images: settings.images.clone(),
            split: settings.split.clone(),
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

    /// The options for the command's main set, as tests.
    pub fn main_options(&self, model_classes: Option<usize>) -> ReadOptions {
        let mut options = self.options(model_classes);
        options.labels.clone_from(&self.labels);
        options.images.clone_from(&self.images);
        options.split.clone_from(&self.split);
        options.purpose = Purpose::Tests;
        options
    }

    /// The same for further sets, which must share the levels of a set with this `white`.
    pub fn for_white(&self, white: f32) -> Self {
        let mut reading = self.clone();
        reading.common.white = Some(white);
        reading
    }

    pub fn open_main_set(&self, path: &Path, model_classes: Option<usize>) -> Result<Dataset> {
        open(path, &self.main_options(model_classes))
    }

    /// Opens the training set of a command whose main set it is.
    pub fn open_main_training_set(&self, path: &Path) -> Result<Dataset> {
        let mut options = self.main_options(None);
        options.purpose = Purpose::Training;
        open(path, &options)
    }

    /// Opens tests that are not the command's main set.
    pub fn open_test_set(&self, path: &Path, model_classes: Option<usize>) -> Result<Dataset> {
        let mut options = self.options(model_classes);
        options.purpose = Purpose::Tests;
        open(path, &options)
    }

    /// Opens the training set that goes with the main set.
    pub fn open_training_set(&self, path: &Path, model_classes: Option<usize>) -> Result<Dataset> {
        let mut options = self.options(model_classes);
        options.images.clone_from(&self.images);
        options.split = self
            .split
            .clone()
            .filter(|split| split == ReadOptions::ALL_SPLITS);
        options.purpose = Purpose::Training;
        open(path, &options)
    }

    /// Opens a set that a run has written, which holds tests alone.
    pub fn open_enlarged_set(&self, path: &Path, model_classes: Option<usize>) -> Result<Dataset> {
        open(path, &self.options(model_classes))
    }

    /// The images of `train` that `--train-size` keeps.
    pub fn training_part(&self, train: &Dataset) -> Dataset {
        match self.train_size {
            Some(size) if self.common.is_of_older_run => first_images(train, size),
            Some(size) => sample_of_every_class(train, size),
            None => train.clone(),
        }
    }
}

fn open(path: &Path, options: &ReadOptions) -> Result<Dataset> {
    Dataset::open(path, options).map_err(Error::of_set)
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
        let reading = Reading::new(self);
        let mut options = reading.main_options(None);
        options.purpose = Purpose::Any;
        let set = open(path, &options);
        set.map_err(Error::without_source)
    }
}
