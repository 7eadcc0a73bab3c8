//! What it takes to train instances: a trainer, a recipe and the data.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mutaug_datasets::Dataset;
use mutaug_datasets::system::memory;
use rayon::prelude::*;

use super::matching::{MatchedRecipe, matching_recipe};
use crate::family::context::{Context, Inputs};
use crate::model::{Backbone, Model, View};
use crate::stats::share;
use crate::subject::Tests;
use crate::subject::frame_from_set;
use crate::train::{Job, Recipe, SingleLabel, TrainCommand, Trainer, TrainingSet};
use crate::{Error, Result};

/// The operations of all forward passes of a training that takes about a second.
const MAX_QUICK_OPERATIONS: u64 = 1_000_000_000;

pub struct TrainingOptions {
    /// Without one, a recipe that retrains from the layer `retrain` on is looked for.
    pub recipe: Option<PathBuf>,
    /// That of the recipe's file.
    pub encoding: mutaug_datasets::Encoding,
    pub retrain: Option<String>,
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
    /// Its text, if the user gave none.
    pub found_recipe: Option<String>,
    pub data: TrainingSet,
    pub(super) recipe_path: Option<PathBuf>,
    pub(super) is_cache_shared: bool,
}

impl Training {
    pub(super) fn open(context: &Context, options: &TrainingOptions) -> Result<Self> {
        let subject = context.subject();
        let Some(train) = &context.inputs.train else {
            return Err(Error::Input("--recipe and --retrain need --train".into()));
        };
        let trainer = match &options.command {
            Some(line) => {
                let threads = rayon::current_num_threads();
                let command = TrainCommand::new(line, options.command_time_limit, threads)?;
                Trainer::command(command, &options.cache)?
            }
            None => Trainer::built_in(&subject.engine, Some(&options.cache))?,
        };
        let retrain = options.retrain.as_deref();
        let given = options.recipe.as_ref();
        let given =
            given.map(|path| Recipe::read(path, options.encoding, Some(&subject.model), retrain));
        let given = given.transpose()?;

        let cache = Some(options.cache.as_path());
        let mut data = training_set(&subject.view, train)?;
        if let Some(features) = &subject.features {
            data = data.behind(features, cache, &context.log)?;
        }
        let (recipe, found_recipe) = match given.zip(options.recipe.as_ref()) {
            Some((recipe, path)) => {
                let untrained = untrained_model(&Job::new(recipe.clone(), &data, 0), path)?;
                // The user's program builds its own network, so the recipe's says nothing about it.
                if options.command.is_none() {
                    check_trainable(&context.inputs, &untrained, path)?;
                }
                (recipe, None)
            }
            None => {
                let layer = retrain.unwrap_or_default();
                let tests = context.tests();
                let found = matching_recipe(subject, layer, &data, tests, cache, &context.log)?;
                announce(context, &found)?;
                (found.recipe, Some(found.text))
            }
        };
        Ok(Self {
            trainer,
            recipe,
            found_recipe,
            data,
            recipe_path: options.recipe.clone(),
            is_cache_shared: options.is_cache_shared,
        })
    }

    /// Whether an instance takes at most about a second, so that a run need not spare trainings.
    pub fn is_quick(&self) -> bool {
        let passes = (self.data.examples().len() * self.recipe.epochs) as u64;
        let is_small = |backbone: &Backbone| {
            backbone.rest.graph.operations().saturating_mul(passes) <= MAX_QUICK_OPERATIONS
        };
        self.trainer.is_built_in() && self.recipe.backbone().is_some_and(is_small)
    }
}

fn announce(context: &Context, found: &MatchedRecipe) -> Result<()> {
    let instance = std::slice::from_ref(&found.instance);
    let answers = context.answers(instance, Tests::Set(context.tests()))?;
    let accuracy = share(answers.concat()).unwrap_or(0.0);
    context.log.mention(&format!(
        "Recipe: {found}. It is right on {:.1}% of the tests, and the model on {:.1}%.",
        100.0 * accuracy,
        100.0 * context.predictions.accuracy()
    ));
    Ok(())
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
        .map(|index| frame_from_set(view, set, index))
        .collect::<Result<_>>()?;
    let labels = SingleLabel::all_of(set.labels())?;
    TrainingSet::new(images.concat(), &labels, view.preprocessing.clone())
}
