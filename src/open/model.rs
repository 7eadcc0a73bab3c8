//! Reads the model, and what a recipe says of it.

use std::path::Path;
use std::sync::Arc;

use mutaug_datasets::Dataset;

use crate::config::{Extension, FamilyOptions, Options, Retraining};
use crate::engine::{Engine, Features};
use crate::model::{Backbone, Model, onnx};
use crate::task::{Task, answers_of};
use crate::train::Recipe;
use crate::{Error, Result};

/// `image` is the height, width and channels for any input axes that the file leaves open.
pub fn read_model(options: &Options, path: &Path, image: Option<[usize; 3]>) -> Result<Model> {
    let reading = onnx::ReadOptions {
        output: options.model.output.clone(),
        image,
        answers: answers_of(options.task.labels()),
    };
    onnx::read(path, &reading)
}

/// Fills any open input axes from the images of `set`. An open axis of channels gets the number
/// that the model's layers take. If they take both, it is grey only for grey images.
pub fn model_for_set(options: &Options, path: &Path, set: &Dataset) -> Result<Model> {
    let [height, width, channels] = options.model.framed_size(set)?;
    let [likelier, other] = match channels == 3 || options.model.is_per_channel() {
        true => [3, 1],
        false => [1, 3],
    };
    let read = |channels| read_model(options, path, Some([height, width, channels]));
    read(likelier).or_else(|error| read(other).map_err(|_| error))
}

/// The task that the options and the labels of `set` call for. It is not fitted to a model yet.
pub fn task_for(options: &Options, set: &Dataset) -> Result<Arc<dyn Task>> {
    let labels = set.labels()[0].kind();
    options.task.task(labels).map_err(Error::Input)
}

/// The layer from which on instances are trained, by the flag or by the recipe.
pub fn retrained_layer(retraining: &Retraining) -> Result<Option<String>> {
    match (&retraining.layer, &retraining.recipe) {
        (None, Some(recipe)) => Recipe::retrained_layer(recipe, retraining.encoding),
        (layer, _) => Ok(layer.clone()),
    }
}

/// The backbone that instances share with `model`, if only its later layers are trained.
pub fn frozen_features(
    retraining: &Retraining,
    model: &Model,
    engine: &Engine,
) -> Result<Option<Arc<Features>>> {
    let Some(layer) = retrained_layer(retraining)? else {
        return Ok(None);
    };
    let backbone = Backbone::before(model, &layer).map_err(|cause| {
        match (&retraining.layer, &retraining.recipe) {
            (None, Some(recipe)) => Error::file(recipe, format!("`retrain`: {cause}")),
            _ => Error::Input(format!("--retrain: {cause}")),
        }
    })?;
    Ok(Some(Arc::new(Features::new(backbone, engine))))
}

/// The families of mutants in use. A stored run may name operators from outside that it `recorded`.
pub fn families(options: &Options, recorded: &[Extension]) -> Result<FamilyOptions> {
    let has_backbone = retrained_layer(&options.retraining)?.is_some();
    let budget = options.running.budget;
    options
        .mutants
        .families(&options.extensions, recorded, has_backbone, budget)
}
