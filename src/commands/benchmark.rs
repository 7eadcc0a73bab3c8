//! The timed side of benches/compare.py. It is no part of the library's promised interface.

use std::time::Instant;

use crate::config::{Options, Settings, required};
use crate::engine::Engine;
use crate::family::Inputs;
use crate::family::instances::training_set;
use crate::model::Layout;
use crate::open;
use crate::subject::Tests;
use crate::train::{Job, Recipe, Trainer};
use crate::{Error, Result};

#[derive(Clone, Copy)]
enum Pass {
    Inference,
    Gradients,
}

/// The time for `count` passes of `inference` or `gradients` over the tests, or for `training`
/// `count` instances.
pub fn seconds_for(work: &str, count: usize, settings: &Settings) -> Result<f64> {
    open::with_options(settings, |options| match work {
        "inference" => time_passes(options, Pass::Inference, count),
        "gradients" => time_passes(options, Pass::Gradients, count),
        "training" => time_trainings(options, count),
        _ => Err(Error::Input(format!("`{work}` is no kind of work"))),
    })
}

fn time_passes(options: &Options, pass: Pass, count: usize) -> Result<f64> {
    let Inputs { subject, tests, .. } = open::inputs(options)?;
    let graph = &subject.model.graph;
    let ensemble = subject.engine.load(std::slice::from_ref(graph))?;
    let inputs = subject.inputs(Tests::Set(&tests), 0..tests.len())?;
    let batch_len = ensemble.batch_size() * graph.input_size();
    let run = |batch: &[f32]| match pass {
        Pass::Inference => ensemble.forward(batch).map(drop),
        Pass::Gradients => ensemble
            .input_gradients(batch, &|_, _, gradient| gradient[0] = 1.0)
            .map(drop),
    };
    // The first batch also pays for allocating buffers and compiling shaders.
    if let Some(batch) = inputs.chunks(batch_len).next() {
        run(batch)?;
    }
    let start = Instant::now();
    for _ in 0..count {
        for batch in inputs.chunks(batch_len) {
            run(batch)?;
        }
    }
    Ok(start.elapsed().as_secs_f64())
}

fn time_trainings(options: &Options, count: usize) -> Result<f64> {
    let reading = &options.reading;
    let path = required(&reading.train, "train")?;
    let set = open::main_training_set(reading, path)?;
    let view = options
        .model
        .view(options.model.framed_size(&set)?, Layout::Nchw, &set);
    let data = training_set(&view, &set)?;
    let recipe = Recipe::read(
        required(&options.retraining.recipe, "recipe")?,
        reading.common.encoding,
        None,
        None,
    )?;
    let jobs: Vec<Job> = (0..count as u64)
        .map(|seed| Job::new(recipe.clone(), &data, seed))
        .collect();
    let engine = Engine::open_for(
        options.running.device,
        jobs[0].work(&jobs[0].untrained()?.graph, count),
    )?;
    let trainer = Trainer::built_in(&engine, None)?;

    let start = Instant::now();
    let outcomes = trainer.run(&jobs, &|_| true)?;
    if outcomes.iter().any(|outcome| outcome.model().is_none()) {
        let cause = "a training diverged and ended early, so its time says nothing";
        return Err(Error::Input(cause.into()));
    }
    Ok(start.elapsed().as_secs_f64())
}
