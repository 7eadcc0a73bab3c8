//! How long training takes, from timing a few steps.

use std::time::{Duration, Instant};

use super::fit::{fit, validation_size};
use super::job::Job;
use super::recipe::Recipe;
use super::trainer::{Trainer, groups};
use crate::engine::Engine;
use crate::parallel::side_by_side;
use crate::{Error, Result};

// These three bound the work behind an estimate. Larger ones make it steadier, and slower to get.
const ESTIMATE_STEPS: usize = 4;
const ESTIMATE_MAX_BATCH_SIZE: usize = 128;
const ESTIMATE_MAX_MEMBERS: usize = 8;

/// The first step allocates buffers, so it is not timed.
const WARM_UP_STEPS: usize = 1;

impl Trainer {
    /// The wall-clock seconds that each of many jobs like `job` adds to a run, from timing a few
    /// steps. A command cannot be stopped after a few, so it trains `job` into the cache. Its time
    /// is unknown if the cache has that already.
    pub fn seconds_per_job(
        &self,
        job: &Job,
        go_on: &(dyn Fn() -> bool + Sync),
    ) -> Result<Option<f64>> {
        self.or_on_cpu(|| self.time_job(job, go_on))
    }

    fn time_job(&self, job: &Job, go_on: &(dyn Fn() -> bool + Sync)) -> Result<Option<f64>> {
        let Some(engine) = self.engine() else {
            if self.is_cached(job) {
                return Ok(None);
            }
            let start = Instant::now();
            self.run(std::slice::from_ref(job), &|_| go_on())?;
            return Ok(Some(start.elapsed().as_secs_f64() / self.workers() as f64));
        };
        let images_per_epoch = job.data.examples().len() - validation_size(job);
        let batch_size = job
            .recipe
            .batch_size
            .min(images_per_epoch)
            .min(ESTIMATE_MAX_BATCH_SIZE);
        let members = engine
            .max_members(&job.untrained()?.graph, batch_size)
            .min(ESTIMATE_MAX_MEMBERS);
        let instances = self.workers() * members;
        let recipe = Recipe {
            batch_size,
            ..(*job.recipe).clone()
        };
        let sample = Job::new(recipe, &job.data, job.seed);
        let time = self.time_steps(&sample, instances, ESTIMATE_STEPS)?;
        let per_image = time.as_secs_f64() / (instances * ESTIMATE_STEPS * batch_size) as f64;
        Ok(Some(
            per_image * (images_per_epoch * job.recipe.epochs) as f64,
        ))
    }

    /// How long the built-in trainer takes to give each of `instances` instances of `job` this many
    /// steps. Setting up and a first step are not counted.
    pub fn time_steps(&self, job: &Job, instances: usize, steps: usize) -> Result<Duration> {
        let Some(engine) = self.engine() else {
            return Err(Error::Input(
                "the steps of a training command cannot be timed".into(),
            ));
        };
        // Even with one step to an epoch, another step starts after the last timed one.
        let long_enough = Recipe {
            epochs: WARM_UP_STEPS + steps + 1,
            patience: None,
            ..(*job.recipe).clone()
        };
        let template = Job::new(long_enough, &job.data, job.seed);
        let jobs: Vec<Job> = (0..instances as u64)
            .map(|index| Job {
                seed: job.seed.wrapping_add(index),
                ..template.clone()
            })
            .collect();
        let all: Vec<usize> = (0..instances).collect();
        let groups = groups(Some(&engine), &jobs, &all)?;
        let times = side_by_side(&groups, self.workers(), |group| {
            let members: Vec<&Job> = group.iter().map(|&index| &jobs[index]).collect();
            let all_threads = instances < rayon::current_num_threads();
            time_group(&members, &engine, steps, all_threads)
        })?;
        let total: Duration = times.into_iter().sum();
        let busy_workers = self.workers().clamp(1, groups.len().max(1));
        Ok(total / busy_workers as u32)
    }
}

/// Starts to train `jobs` together, and interrupts that when `steps` steps have been timed.
fn time_group(jobs: &[&Job], engine: &Engine, steps: usize, all_threads: bool) -> Result<Duration> {
    let end = WARM_UP_STEPS + steps;
    let mut step_starts = Vec::new();
    let result = fit(jobs, engine, &mut || {
        step_starts.push(Instant::now());
        if step_starts.len() <= end {
            Ok(all_threads)
        } else {
            Err(Error::Interrupted)
        }
    });
    match result {
        Err(Error::Interrupted) => Ok(step_starts[end] - step_starts[WARM_UP_STEPS]),
        Err(error) => Err(error),
        Ok(_) => Err(Error::Input(
            "the training diverged in its first steps; lower the recipe's `learning_rate`".into(),
        )),
    }
}
