//! How sets are read: their labels, their classes, and the normalisation that arrays may carry.

use std::path::PathBuf;

use mutaug_datasets::{Dataset, Label, Purpose, ReadOptions};

use super::settings::Settings;

/// It needs no checking, so the commands that only handle sets make it on its own.
#[derive(Clone)]
pub struct Reading {
    /// For every set of a run.
    pub common: ReadOptions,
    pub tests: Option<PathBuf>,
    pub train: Option<PathBuf>,
    pub train_size: Option<usize>,
    pub train_from_start: bool,
    /// These four are given for the command's main set.
    pub labels: Option<PathBuf>,
    images: Option<PathBuf>,
    masks: Option<PathBuf>,
    split: Option<String>,
}

impl Reading {
    pub fn new(settings: &Settings) -> Self {
        let mut common = ReadOptions::default();
        // Unless the user has said how arrays are normalised, their values have to tell.
        if settings.scale.is_some() || !settings.mean.is_empty() || !settings.std.is_empty() {
            common.normalisation = Some(settings.normalisation());
        }
        common.classes.clone_from(&settings.classes);
        common.allow_unmatched_names = settings.allow_unmatched_names;
        common.encoding = settings.encoding.unwrap_or_default();
        common.labels_from_zero = settings.labels_from_zero;
        common.ignore_index = settings.ignore_index;
        common.bgr = settings.bgr;
        common.kind = settings.task_options().labels();
        common.skip_bad = settings.skip_bad;
        common.ignore_exif = settings.ignore_exif;
        Self {
            common,
            tests: settings.tests.clone(),
            train: settings.train.clone(),
            train_size: settings.train_size,
            train_from_start: settings.train_from_start,
            labels: settings.labels.clone(),
            images: settings.images.clone(),
            masks: settings.masks.clone(),
            split: settings.split.clone(),
        }
    }

    /// The same for further sets, which must share the levels and the kind of labels of `set`.
    pub fn like(&self, set: &Dataset) -> Self {
        let mut reading = self.clone();
        reading.common.white = Some(set.white());
        reading.common.kind = set.labels().first().map(Label::kind);
        reading
    }

    /// `outputs` is the model's number, if that is known.
    pub fn of_any_set(&self, purpose: Purpose, outputs: Option<usize>) -> ReadOptions {
        let mut options = self.common.clone();
        options.purpose = purpose;
        options.model_classes = outputs;
        options
    }

    pub fn of_main_set(&self, purpose: Purpose, outputs: Option<usize>) -> ReadOptions {
        let mut options = self.of_any_set(purpose, outputs);
        options.labels.clone_from(&self.labels);
        options.images.clone_from(&self.images);
        options.masks.clone_from(&self.masks);
        options.split.clone_from(&self.split);
        options
    }

    /// For the one that goes with the main set.
    pub fn of_training_set(&self, outputs: Option<usize>) -> ReadOptions {
        let mut options = self.of_any_set(Purpose::Training, outputs);
        options.images.clone_from(&self.images);
        let split = self.split.clone();
        options.split = split.filter(|split| split == ReadOptions::ALL_SPLITS);
        options
    }
}
