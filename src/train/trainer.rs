//! Runs jobs side by side, through the cache.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use sha2::{Digest as _, Sha256};

use super::cache::{Cache, Entry};
use super::command::TrainCommand;
use super::fit::{fit, held_back, march_together};
use super::job::{Digest, Job, Outcome};
use super::recipe::{Recipe, Setting};
use crate::engine::Engine;
use crate::model::{Graph, Op};
use crate::{Error, Result};

/// Part of every cache key. Raise it when the same job would train to other weights.
const REVISION: u32 = 1;

pub struct Trainer {
    method: Method,
    cache: Option<Cache>,
    /// The keys of the jobs that were not in the cache.
    trained: Mutex<Vec<Digest>>,
}

enum Method {
    BuiltIn(Engine),
    Command(TrainCommand),
}

impl Trainer {
    /// Without a cache folder, nothing is kept.
    pub fn built_in(engine: &Engine, cache: Option<&Path>) -> Result<Self> {
        Ok(Self {
            method: Method::BuiltIn(engine.clone()),
            cache: cache.map(Cache::open).transpose()?,
            trained: Mutex::default(),
        })
    }

    /// The command's logs are kept in the cache folder, beside its instances.
    pub fn command(command: TrainCommand, cache: &Path) -> Result<Self> {
        Ok(Self {
            method: Method::Command(command),
            cache: Some(Cache::open(cache)?),
            trained: Mutex::default(),
        })
    }

    /// The settings that a fault can reach.
    pub fn honours(&self) -> &[Setting] {
        match &self.method {
            Method::BuiltIn(_) => &Setting::ALL,
            Method::Command(command) => command.honours(),
        }
    }

    /// The number of jobs so far that were not in the cache.
    pub fn trained(&self) -> usize {
        self.trained_keys().len()
    }

    /// Takes what this trainer has put into the cache out again.
    pub fn discard_trained(&self) {
        if let Some(cache) = &self.cache {
            cache.remove(&self.trained_keys());
        }
    }

    fn trained_keys(&self) -> MutexGuard<'_, Vec<Digest>> {
        self.trained.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the cache holds an undamaged outcome for `job`.
    #[cfg(test)]
    pub fn is_cached(&self, job: &Job) -> bool {
        self.cached(self.key(job)).is_some()
    }

    /// The outcome of each job. Each is cached as soon as it is known.
    ///
    /// `progress` gets the number of jobs done so far, cached ones included. It is called often,
    /// from any thread, and stops the run with [`Error::Interrupted`] by returning false.
    pub fn run(
        &self,
        jobs: &[Job],
        progress: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Vec<Outcome>> {
        let keys: Vec<Digest> = jobs.par_iter().map(|job| self.key(job)).collect();
        let mut seen = HashSet::new();
        let distinct: Vec<usize> = (0..jobs.len())
            .filter(|&index| seen.insert(keys[index]))
            .collect();
        let load = |index: usize| {
            Some((
                keys[index],
                self.outcome(&jobs[index], &self.cached(keys[index])?)
                    .ok()?,
            ))
        };
        let mut outcomes: HashMap<Digest, Outcome> = distinct
            .par_iter()
            .filter_map(|&index| load(index))
            .collect();
        let missing: Vec<usize> = distinct
            .into_iter()
            .filter(|&index| !outcomes.contains_key(&keys[index]))
            .collect();

        self.cache
            .iter()
            .filter(|_| !missing.is_empty())
            .try_for_each(Cache::require_writable)?;
        let done = AtomicUsize::new(jobs.len() - missing.len());
        let failed = AtomicBool::new(false);
        let go_on = || !failed.load(Ordering::Relaxed) && progress(done.load(Ordering::Relaxed));
        let train = |group: &[usize]| -> Result<Vec<(Digest, Outcome)>> {
            // Another process that shares the cache may have got here first.
            if let Some(found) = group.iter().map(|&index| load(index)).collect() {
                return Ok(found);
            }
            let members: Vec<&Job> = group.iter().map(|&index| &jobs[index]).collect();
            let threads_are_idle =
                || jobs.len() - done.load(Ordering::Relaxed) < rayon::current_num_threads();
            let entries = self.train(&members, &go_on, &threads_are_idle)?;
            self.trained_keys()
                .extend(group.iter().map(|&index| keys[index]));
            let keep = |(&index, entry): (&usize, Entry)| {
                let outcome = self.outcome(&jobs[index], &entry)?;
                self.cache
                    .iter()
                    .try_for_each(|cache| cache.store(keys[index], &entry))?;
                Ok((keys[index], outcome))
            };
            group.iter().zip(entries).map(keep).collect()
        };
        let results = self.side_by_side(&self.groups(jobs, &missing)?, &|group| {
            let result = if go_on() {
                train(group)
            } else {
                Err(Error::Interrupted)
            };
            match result {
                Ok(_) => _ = done.fetch_add(group.len(), Ordering::Relaxed),
                Err(_) => failed.store(true, Ordering::Relaxed),
            }
            result
        });
        // One failure interrupts the other workers, and it is the one to report.
        let (interrupted, results): (Vec<_>, Vec<_>) = results
            .into_iter()
            .partition(|result| matches!(result, Err(Error::Interrupted)));
        for result in results.into_iter().chain(interrupted) {
            outcomes.extend(result?);
        }
        progress(jobs.len());
        Ok(keys.iter().map(|key| outcomes[key].clone()).collect())
    }

    /// The wall-clock seconds that each of many jobs like `job` adds to a run, from timing a few
    /// steps. `None` for a command, whose speed is unknown.
    pub fn seconds_per_job(&self, job: &Job) -> Result<Option<f64>> {
        const STEPS: usize = 4;
        let Method::BuiltIn(engine) = &self.method else {
            return Ok(None);
        };
        let count = job.data.examples().len() - held_back(job);
        let batch_size = job.recipe.batch_size.min(count).min(128);
        let instances = self.workers()
            * engine
                .most_learners(&job.untrained()?.graph, batch_size)
                .min(8);
        let sample = Job::new(
            Recipe {
                batch_size,
                ..(*job.recipe).clone()
            },
            &job.data,
            job.seed,
        );
        let per_image = self.time_steps(&sample, instances, STEPS)?.as_secs_f64()
            / (instances * STEPS * batch_size) as f64;
        Ok(Some(per_image * (count * job.recipe.epochs) as f64))
    }

    /// How long the built-in trainer takes to give each of `instances` instances of `job` this many
    /// steps. Setting up and a first step are not counted.
    pub fn time_steps(&self, job: &Job, instances: usize, steps: usize) -> Result<Duration> {
        let Method::BuiltIn(engine) = &self.method else {
            return Err(Error::Input(
                "the steps of a training command cannot be timed".into(),
            ));
        };
        let endless = Job::new(
            Recipe {
                epochs: steps + 2,
                patience: None,
                ..(*job.recipe).clone()
            },
            &job.data,
            0,
        );
        let jobs: Vec<Job> = (0..instances as u64)
            .map(|nth| Job {
                seed: job.seed.wrapping_add(nth),
                ..endless.clone()
            })
            .collect();
        let groups = self.groups(&jobs, &(0..instances).collect::<Vec<_>>())?;
        let times = self.side_by_side(&groups, &|group| {
            let mut starts = Vec::new();
            let mut pace = || {
                starts.push(Instant::now());
                if starts.len() < steps + 2 {
                    Ok(instances < rayon::current_num_threads())
                } else {
                    Err(Error::Interrupted)
                }
            };
            match fit(
                &group.iter().map(|&index| &jobs[index]).collect::<Vec<_>>(),
                engine,
                &mut pace,
            ) {
                Err(Error::Interrupted) => Ok(starts[steps + 1] - starts[1]),
                Err(error) => Err(error),
                Ok(_) => Err(Error::Input(
                    "the training diverged in its first steps; lower the recipe's `learning_rate`"
                        .into(),
                )),
            }
        });
        Ok(times.into_iter().sum::<Result<Duration>>()?
            / self.workers().clamp(1, groups.len().max(1)) as u32)
    }

    fn key(&self, job: &Job) -> Digest {
        let method = match &self.method {
            Method::BuiltIn(engine) => engine.backend().to_owned(),
            Method::Command(command) => command.digest().to_string(),
        };
        Digest::of(Sha256::new().chain_update(format!("{REVISION} {method} {}", job.digest())))
    }

    fn cached(&self, key: Digest) -> Option<Entry> {
        self.cache.as_ref()?.load(key)
    }

    fn workers(&self) -> usize {
        match &self.method {
            Method::BuiltIn(Engine::Cpu) => rayon::current_num_threads(),
            Method::BuiltIn(_) => 1,
            Method::Command(command) => command.processes(),
        }
    }

    /// The `wanted` jobs in groups that train in the same launches.
    fn groups(&self, jobs: &[Job], wanted: &[usize]) -> Result<Vec<Vec<usize>>> {
        let Method::BuiltIn(engine) = &self.method else {
            return Ok(wanted.iter().map(|&index| vec![index]).collect());
        };
        let mut alike: Vec<Vec<usize>> = Vec::new();
        for &index in wanted {
            match alike
                .iter_mut()
                .find(|group| march_together(&jobs[group[0]], &jobs[index]))
            {
                Some(group) => group.push(index),
                None => alike.push(vec![index]),
            }
        }
        let mut groups = Vec::new();
        for group in alike {
            let first = &jobs[group[0]];
            let most = engine.most_learners(&first.untrained()?.graph, first.recipe.batch_size);
            groups.extend(group.chunks(most).map(<[usize]>::to_vec));
        }
        Ok(groups)
    }

    /// Workers take the groups in order, so that none idles while a group is waiting.
    fn side_by_side<T: Send>(
        &self,
        groups: &[Vec<usize>],
        work: &(dyn Fn(&[usize]) -> T + Sync),
    ) -> Vec<T> {
        let next = AtomicUsize::new(0);
        let worker = |_| {
            std::iter::from_fn(|| groups.get(next.fetch_add(1, Ordering::Relaxed)))
                .map(|group| work(group))
        };
        (0..self.workers())
            .into_par_iter()
            .with_max_len(1)
            .flat_map_iter(worker)
            .collect()
    }

    fn train(
        &self,
        jobs: &[&Job],
        go_on: &dyn Fn() -> bool,
        threads_are_idle: &dyn Fn() -> bool,
    ) -> Result<Vec<Entry>> {
        match (&self.method, &self.cache) {
            (Method::BuiltIn(engine), _) => {
                let graphs = fit(jobs, engine, &mut || {
                    if go_on() {
                        Ok(threads_are_idle())
                    } else {
                        Err(Error::Interrupted)
                    }
                })?;
                Ok(graphs
                    .iter()
                    .map(|graph| {
                        graph
                            .as_ref()
                            .map_or(Entry::Diverged, |graph| Entry::Weights(weights(graph)))
                    })
                    .collect())
            }
            (Method::Command(command), Some(cache)) => jobs
                .iter()
                .map(|job| {
                    command
                        .train(job, &cache.path(self.key(job), "log"), go_on)
                        .map(Entry::Onnx)
                })
                .collect(),
            (Method::Command(_), None) => unreachable!("a command always has a cache"),
        }
    }

    fn outcome(&self, job: &Job, entry: &Entry) -> Result<Outcome> {
        match entry {
            Entry::Diverged => Ok(Outcome::Diverged),
            Entry::Onnx(bytes) => TrainCommand::model(job, bytes).map(Outcome::of),
            Entry::Weights(values) => {
                let mut model = job.untrained()?;
                restore(&mut model.graph, values)
                    .ok_or_else(|| Error::Internal("weights do not fit their recipe".into()))?;
                Ok(Outcome::of(model))
            }
        }
    }
}

fn weights(graph: &Graph) -> Vec<f32> {
    graph
        .nodes
        .iter()
        .filter_map(|node| node.constant())
        .map(|values| &values[..])
        .collect::<Vec<_>>()
        .concat()
}

fn restore(graph: &mut Graph, mut weights: &[f32]) -> Option<()> {
    for node in &mut graph.nodes {
        match &mut node.op {
            Op::Constant(values) => *values = weights.split_off(..values.len())?.into(),
            // ONNX forbids a rate of 1, and outside training the rate does nothing.
            Op::Dropout { rate } if *rate >= 1.0 => *rate = 0.0,
            _ => {}
        }
    }
    weights.is_empty().then_some(())
}
