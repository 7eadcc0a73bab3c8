//! Trains one model from a recipe.

use std::path::Path;

use mutaug_datasets::system::output::is_stream;
use mutaug_datasets::{Dataset, Purpose};
use serde::Serialize;

use crate::config::{Options, Settings, required};
use crate::engine::{Activity, Engine, Work};
use crate::family::instances::{matching_recipe, training_set, untrained_model};
use crate::files::write_whole;
use crate::model::{Layout, Model, View, onnx};
use crate::observer::{Observer, Silent};
use crate::open;
use crate::open::{check_labels, device_note};
use crate::store::InputPaths;
use crate::subject::{OriginalPredictions, Subject};
use crate::train::{Job, Recipe, Trainer};
use crate::{Error, Result};

/// How a training ended.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trained {
    /// Whether its loss or weights became non-finite. No model is written then.
    pub diverged: bool,
    /// On the tests, if there are any and, for regression, a tolerance.
    pub accuracy: Option<f64>,
}

/// Trains one instance from the recipe, or of the model's architecture, and writes it to `out`.
pub fn train(settings: &Settings, observer: &dyn Observer) -> Result<Trained> {
    // A message about a recipe that mutaug has found names the model that it was found for.
    let recipe_path = match settings.recipe {
        None if settings.retrain.is_some() => required(&settings.model, "model")?,
        _ => required(&settings.recipe, "recipe")?,
    };
    let data_path = required(&settings.train, "train")?;
    let out = required(&settings.out, "out")?;
    let mut protected = check_outputs(settings, out)?;
    open::with_options(settings, |options| {
        let reading = &options.reading;
        let data = open::main_training_set(reading, data_path)?;
        let task = open::task_for(options, &data)?;
        let (template, view) = template_and_view(options, &data)?;
        let recipe = read_recipe(settings, template.as_ref())?;
        let tests = match &settings.tests {
            Some(path) => Some(Dataset::open(
                path,
                &reading.like(&data).of_any_set(Purpose::Tests, None),
            )?),
            None => None,
        };
        protected.add_set(&data);
        if let Some(tests) = &tests {
            protected.add_set(tests);
        }
        protected.check_output_file(out)?;

        let cache = settings.cache.as_deref();
        let mut images = training_set(&view, &data)?;
        let mut fine_tuned = None;
        let open_engine = |work: Work| {
            let engine = Engine::open_for(options.running.device, work)?;
            observer.note(&device_note(&engine));
            Ok::<_, Error>(engine)
        };
        if let Some(model) = template
            && open::retrained_layer(&options.retraining)?.is_some()
        {
            // Computing the features is most of the work.
            let engine = open_engine(Work {
                graph: &model.graph,
                activity: Activity::Inference,
                amount: data.len() as f64,
            })?;
            let features = open::frozen_features(&options.retraining, &model, &engine)?;
            if let Some(features) = &features {
                images = images.behind(features, cache, observer)?;
            }
            fine_tuned = Some(Subject {
                features,
                ..Subject::new(engine, model, view.clone(), &*task)
            });
        }
        let engine = fine_tuned.as_ref().map(|subject| subject.engine.clone());
        let recipe = match (recipe, fine_tuned, &settings.retrain) {
            (Some(recipe), ..) => recipe,
            (None, Some(subject), Some(layer)) => {
                let compared = tests.as_ref().unwrap_or(&data);
                let found = matching_recipe(&subject, layer, &images, compared, cache, observer)?;
                observer.note(&format!("Recipe: {found}."));
                found.recipe
            }
            _ => return Err(Error::Internal("there is no recipe".into())),
        };
        let job = Job::new(recipe, &images, options.running.random_seed);
        let untrained = untrained_model(&job, recipe_path)?;
        let engine = engine.map_or_else(|| open_engine(job.work(&untrained.graph, 1)), Ok)?;
        engine
            .check_training(&untrained.graph)
            .map_err(|cause| Error::file(recipe_path, cause))?;
        let subject = Subject::new(engine, untrained, view, &*task);
        // Tests that do not fit should be refused before the training.
        if let Some(tests) = &tests {
            check_labels(&subject, tests)?;
            subject.frame(tests, 0)?;
        }

        let trainer = Trainer::built_in(&subject.engine, cache)?;
        observer.stage("Training", 0);
        let outcomes = trainer.run(&[job], &|_| !observer.should_stop())?;
        match outcomes[0].model() {
            Some(model) => measure_and_write(&subject.with_model(model.clone()), tests, out),
            None => Ok(Trained {
                diverged: true,
                accuracy: None,
            }),
        }
    })
}

/// Fails if the model or the cache would be written over something. Returns the inputs.
fn check_outputs(settings: &Settings, out: &Path) -> Result<InputPaths> {
    // A config file may name folders of instances. Training does not read those, and may be meant
    // to fill them.
    let inputs = InputPaths::named_in(&Settings {
        healthy: None,
        mutants: None,
        ..settings.clone()
    });
    inputs.check_output_file(out)?;
    if let Some(cache) = &settings.cache {
        inputs.check_output_folder(cache)?;
    }
    if out.exists() && !is_stream(out) && !settings.overwrite {
        let cause = "it exists already; give --out another name, or add --overwrite";
        return Err(Error::file(out, cause));
    }
    Ok(inputs)
}

/// The model whose architecture is to be trained, if one is given, and how the images reach it.
fn template_and_view(options: &Options, data: &Dataset) -> Result<(Option<Model>, View)> {
    let size = options.model.framed_size(data)?;
    let Some(path) = &options.model.path else {
        let layout = options.model.layout.unwrap_or(Layout::Nchw);
        return Ok((None, options.model.view(size, layout, data)));
    };
    let model = open::model_for_set(options, path, data)?;
    let view = options.model.view_for(&model, data, path)?;
    Ok((Some(model), view))
}

fn read_recipe(settings: &Settings, template: Option<&Model>) -> Result<Option<Recipe>> {
    let Some(path) = &settings.recipe else {
        return Ok(None);
    };
    let recipe = Recipe::read(
        path,
        settings.encoding.unwrap_or_default(),
        template,
        settings.retrain.as_deref(),
    )?;
    Ok(Some(match template {
        Some(model) if !recipe.is_imported() => recipe.with_architecture(model)?,
        _ => recipe,
    }))
}

fn measure_and_write(subject: &Subject, tests: Option<Dataset>, out: &Path) -> Result<Trained> {
    let bytes = onnx::write(&subject.model)?;
    let accuracy = match tests {
        Some(tests) => Some(OriginalPredictions::measure(subject, &tests, &Silent)?.accuracy()),
        None => None,
    };
    write_whole(out, &bytes)?;
    Ok(Trained {
        diverged: false,
        accuracy,
    })
}
