//! What it takes to train instances: a trainer, a recipe and the data.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mutaug_datasets::Dataset;
use mutaug_datasets::system::memory;
use rayon::prelude::*;

use crate::family::context::Inputs;
use crate::model::{Model, View};
use crate::train::{Job, Recipe, TrainCommand, Trainer, TrainingSet};
use crate::{Error, Result};

pub struct TrainingOptions {
    pub recipe: PathBuf,
    pub cache: PathBuf,
    /// False for the cache in the run folder, which no other run uses.
    pub is_cache_shared: bool,
    /// The user's own training program, in place of the built-in trainer.
    pub command: Option<String>,
    pub command_time_limit: Duration,
    /// The number of judges of each program.
    pub judges: usize,
    pub with_placebos: bool,
}

pub struct Training {
    pub trainer: Trainer,
    pub recipe: Recipe,
    pub data: TrainingSet,
    pub(super) recipe_path: PathBuf,
    pub(super) is_cache_shared: bool,
}

impl Training {
    pub(super) fn open(inputs: &Inputs, options: &TrainingOptions) -> Result<Self> {
        let subject = &inputs.subject;
        let Some(train) = &inputs.train else {
            return Err(Error::Input("--recipe needs --train".into()));
        };
        let trainer = match &options.command {
            Some(line) => {
                let threads = rayon::current_num_threads();
                let command = TrainCommand::new(line, options.command_time_limit, threads)?;
                Trainer::command(command, &options.cache)?
            }
            None => Trainer::built_in(&subject.engine, Some(&options.cache))?,
        };
        let recipe = Recipe::read(&options.recipe, Some(&subject.model))?;
        let data = training_set(&subject.view, train)?;

        let untrained = untrained_model(&Job::new(recipe.clone(), &data, 0), &options.recipe)?;
        // The user's program builds its own network, so the recipe's says nothing about it.
        if options.command.is_none() {
            check_trainable(inputs, &untrained, &options.recipe)?;
        }
        Ok(Self {
            trainer,
            recipe,
            data,
            recipe_path: options.recipe.clone(),
            is_cache_shared: options.is_cache_shared,
        })
    }
}

fn check_trainable(inputs: &Inputs, untrained: &Model, recipe: &Path) -> Result<()> {
    let engine = &inputs.subject.engine;
    engine
        .check_training(&untrained.graph)
        .map_err(|cause| Error::file(recipe, cause))?;
    let outputs = untrained.graph.output_size();
    let expected = inputs.subject.model.graph.output_size();
    if outputs != expected {
        let cause = format!("its network has {outputs} outputs, but the model has {expected}");
        return Err(Error::file(recipe, cause));
    }
    Ok(())
}

/// The initial model of a job, or an error that names its `recipe`.
pub fn untrained_model(job: &Job, recipe: &Path) -> Result<Model> {
    job.untrained()
        .map_err(|source| Error::in_file(recipe, source))
}

/// All images of `set` as the model sees them.
pub fn training_set(view: &View, set: &Dataset) -> Result<TrainingSet> {
    let bytes = set.len() as u64 * view.preprocessing.input_size() as u64;
    // The images are held twice while they are joined.
    memory::require(2 * bytes).map_err(|shortage| {
        Error::Input(format!(
            "--train: holding {} images {shortage}; use --train-size, or more memory",
            set.len()
        ))
    })?;
    let images: Vec<Vec<u8>> = (0..set.len())
        .into_par_iter()
        .map(|index| {
            view.frame(set.image(index)?)
                .map_err(|cause| Error::Input(format!("{}: {cause}", set.origin(index))))
        })
        .collect::<Result<_>>()?;
    TrainingSet::new(images.concat(), set.labels(), view.preprocessing.clone())
}
