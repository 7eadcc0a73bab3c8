//! The timed side of benches/compare.py. It is no part of the library's promised interface.

use std::time::Instant;

use super::inputs::first_images;
use super::settings::{Settings, required};
use super::{inputs, instances};
use crate::engine::Engine;
use crate::model::{Layout, View};
use crate::score::Tests;
use crate::train::{Job, Recipe, Trainer};
use crate::{Error, Result};

/// The time for `count` passes of `inference` or `gradients` over the tests, or for `training` `count` instances.
pub fn seconds_for(work: &str, count: usize, settings: &Settings) -> Result<f64> {
    settings.on_threads(|| match work {
        "inference" | "gradients" => passes(work == "gradients", count, settings),
        "training" => trainings(count, settings),
        _ => Err(Error::Input(format!("`{work}` is no kind of work"))),
    })
}

fn passes(with_gradients: bool, count: usize, settings: &Settings) -> Result<f64> {
    let (subject, tests) = inputs::open(settings)?;
    let ensemble = subject
        .engine
        .load(std::slice::from_ref(&subject.model.graph))?;
    let inputs = subject.inputs(Tests::Set(&tests), 0..tests.len())?;
    let batches = || inputs.chunks(ensemble.batch_size() * subject.model.graph.input_size());
    let run = |batch: &[f32]| {
        if with_gradients {
            ensemble
                .input_gradients(batch, &|_, _, gradient| gradient[0] = 1.0)
                .map(drop)
        } else {
            ensemble.forward(batch).map(drop)
        }
    };
    batches().take(1).try_for_each(run)?;
    let start = Instant::now();
    (0..count).flat_map(|_| batches()).try_for_each(run)?;
    Ok(start.elapsed().as_secs_f64())
}

fn trainings(count: usize, settings: &Settings) -> Result<f64> {
    let set = first_images(
        &settings.open_set(required(&settings.train, "train")?)?,
        settings.train_size,
    );
    let preprocessing = settings.preprocessing(settings.framed_size(&set)?, Layout::Nchw);
    let data = instances::training_set(
        &View {
            framing: settings.framing()?,
            preprocessing,
        },
        &set,
    )?;
    let recipe = Recipe::read(required(&settings.recipe, "recipe")?, None)?;
    let jobs: Vec<Job> = (0..count as u64)
        .map(|seed| Job::new(recipe.clone(), &data, seed))
        .collect();
    let trainer = Trainer::built_in(&Engine::open(settings.device.unwrap_or_default())?, None)?;
    let start = Instant::now();
    if trainer
        .run(&jobs, &|_| true)?
        .iter()
        .any(|outcome| outcome.model().is_none())
    {
        return Err(Error::Input(
            "a training diverged and ended early, so its time says nothing".into(),
        ));
    }
    Ok(start.elapsed().as_secs_f64())
}
