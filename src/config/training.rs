//! Where retrained models come from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mutaug_datasets::Encoding;

use super::defaults;
use super::families::FamilyOptions;
use super::settings::Settings;
use crate::Result;
use crate::family::instances::{InstanceOptions, TrainingOptions};

/// Where trained instances are kept in a run folder, unless `--cache` says otherwise.
pub const CACHE: &str = "cache";

pub struct Retraining {
    pub recipe: Option<PathBuf>,
    pub encoding: Encoding,
    /// From `--retrain`. A recipe may name one too.
    pub layer: Option<String>,
    pub cache: Option<PathBuf>,
    pub command: Option<String>,
    command_time_limit: Duration,
    /// The number of judging instances of each program.
    pub judges: usize,
    pub healthy: Option<PathBuf>,
    pub mutants: Option<PathBuf>,
}

impl Retraining {
    pub fn new(settings: &Settings) -> Self {
        Self {
            recipe: settings.recipe.clone(),
            encoding: settings.encoding.unwrap_or_default(),
            layer: settings.retrain.clone(),
            cache: settings.cache.clone(),
            command: settings.train_command.clone(),
            command_time_limit: settings
                .train_time_limit
                .unwrap_or(defaults::TRAIN_TIME_LIMIT),
            judges: settings.instances.unwrap_or(defaults::JUDGES),
            healthy: settings.healthy.clone(),
            mutants: settings.mutants.clone(),
        }
    }

    /// Whether it says how to train instances.
    pub fn trains(&self) -> bool {
        self.recipe.is_some() || self.layer.is_some()
    }

    /// Where instances come from, if there is a way to get healthy ones. `out` is the run folder.
    pub fn instances(
        &self,
        families: &FamilyOptions,
        out: Result<&Path>,
    ) -> Result<Option<InstanceOptions>> {
        let pre_training = families.pre_training.as_ref();
        if let Some(healthy) = &self.healthy {
            return Ok(Some(InstanceOptions::Files {
                healthy: healthy.clone(),
                mutants: self.mutants.clone().filter(|_| pre_training.is_some()),
            }));
        }
        if !self.trains() {
            return Ok(None);
        }
        Ok(Some(InstanceOptions::Training(TrainingOptions {
            recipe: self.recipe.clone(),
            encoding: self.encoding,
            retrain: self.layer.clone(),
            cache: match &self.cache {
                Some(cache) => cache.clone(),
                None => out?.join(CACHE),
            },
            is_cache_shared: self.cache.is_some(),
            command: self.command.clone(),
            command_time_limit: self.command_time_limit,
            judges: self.judges,
            with_placebos: pre_training.is_some_and(|options| options.placebos > 0),
        })))
    }
}
