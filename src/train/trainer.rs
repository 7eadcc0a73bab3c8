//! Runs jobs side by side, through the cache.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;
use sha2::{Digest as _, Sha256};

use super::cache::{Cache, Entry};
use super::command::TrainCommand;
use super::digest::Digest;
use super::fit::{can_share_batch, fit};
use super::job::{Job, Outcome};
use super::recipe::Setting;
use crate::engine::Engine;
use crate::model::{Graph, Op};
use crate::parallel::side_by_side;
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
    pub fn is_cached(&self, job: &Job) -> bool {
        self.cached(job).is_some()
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
        self.or_on_cpu(|| self.run_once(jobs, progress))
    }

    /// Does `work` again if the GPU has failed in it. What it had finished is in the cache.
    pub(super) fn or_on_cpu<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        let device = || self.engine().map(|engine| engine.device());
        let first = device();
        match work() {
            Err(Error::Interrupted) => Err(Error::Interrupted),
            Err(_) if device() != first => work(),
            result => result,
        }
    }

    fn run_once(
        &self,
        jobs: &[Job],
        progress: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Vec<Outcome>> {
        let keys: Vec<Digest> = jobs.par_iter().map(|job| self.key(job)).collect();
        let mut seen = HashSet::new();
        let distinct: Vec<usize> = (0..jobs.len())
            .filter(|&index| seen.insert(keys[index]))
            .collect();
        let mut outcomes: HashMap<Digest, Outcome> = distinct
            .par_iter()
            .filter_map(|&index| Some((keys[index], self.cached_outcome(&jobs[index])?)))
            .collect();
        let missing: Vec<usize> = distinct
            .into_iter()
            .filter(|&index| !outcomes.contains_key(&keys[index]))
            .collect();
        if let Some(cache) = &self.cache
            && !missing.is_empty()
        {
            cache.require_writable()?;
        }

        // Here all threads compute the features that are new, and no two workers the same ones.
        for &index in &missing {
            let cached = jobs.len() - missing.len();
            jobs[index].data.features(&|| progress(cached))?;
        }

        let run = Run {
            trainer: self,
            jobs,
            keys: &keys,
            engine: self.engine(),
            progress,
            done: AtomicUsize::new(jobs.len() - missing.len()),
            failed: AtomicBool::new(false),
        };
        let groups = groups(run.engine.as_ref(), jobs, &missing)?;
        let mut interrupted = false;
        let results = side_by_side(&groups, self.workers(), |group| Ok(run.finish_group(group)))?;
        for result in results {
            match result {
                Ok(finished) => outcomes.extend(finished),
                // One failure interrupts the other workers, and it is the one to report.
                Err(Error::Interrupted) => interrupted = true,
                Err(failure) => return Err(failure),
            }
        }
        if interrupted {
            return Err(Error::Interrupted);
        }
        progress(jobs.len());
        Ok(keys.iter().map(|key| outcomes[key].clone()).collect())
    }

    pub fn is_built_in(&self) -> bool {
        self.engine().is_some()
    }

    /// The engine that trains, unless a command does.
    pub(super) fn engine(&self) -> Option<Engine> {
        match &self.method {
            Method::BuiltIn(engine) => Some(engine.for_training()),
            Method::Command(_) => None,
        }
    }

    fn key(&self, job: &Job) -> Digest {
        match &self.method {
            Method::BuiltIn(engine) => key_of(job, engine.backend()),
            Method::Command(command) => key_of(job, &command.digest().to_string()),
        }
    }

    /// With `auto`, the machines of a cluster need not have taken the same device.
    fn cached(&self, job: &Job) -> Option<Entry> {
        let cache = self.cache.as_ref()?;
        cache.load(self.key(job)).or_else(|| match &self.method {
            Method::BuiltIn(engine) => cache.load(key_of(job, engine.alternative()?.name())),
            Method::Command(_) => None,
        })
    }

    fn cached_outcome(&self, job: &Job) -> Option<Outcome> {
        outcome(job, &self.cached(job)?).ok()
    }

    /// The number of groups that train at the same time.
    pub(super) fn workers(&self) -> usize {
        match &self.method {
            Method::BuiltIn(engine) => engine.for_training().workers(),
            Method::Command(command) => command.processes(),
        }
    }
}

/// The `wanted` jobs in groups that train in the same launches.
pub(super) fn groups(
    engine: Option<&Engine>,
    jobs: &[Job],
    wanted: &[usize],
) -> Result<Vec<Vec<usize>>> {
    let Some(engine) = engine else {
        return Ok(wanted.iter().map(|&index| vec![index]).collect());
    };
    let mut alike: Vec<Vec<usize>> = Vec::new();
    for &index in wanted {
        match alike
            .iter_mut()
            .find(|group| can_share_batch(&jobs[group[0]], &jobs[index]))
        {
            Some(group) => group.push(index),
            None => alike.push(vec![index]),
        }
    }
    let mut groups = Vec::new();
    for group in alike {
        let first = &jobs[group[0]];
        let graph = first.untrained()?.graph;
        let max_members = engine.max_members(&graph, first.recipe.batch_size);
        groups.extend(group.chunks(max_members).map(<[usize]>::to_vec));
    }
    Ok(groups)
}

/// What the workers of one call of [`Trainer::run`] share. A group holds positions in `jobs`.
struct Run<'a> {
    trainer: &'a Trainer,
    jobs: &'a [Job],
    /// The cache key of each job.
    keys: &'a [Digest],
    /// What the groups were made for, unless a command trains.
    engine: Option<Engine>,
    progress: &'a (dyn Fn(usize) -> bool + Sync),
    done: AtomicUsize,
    failed: AtomicBool,
}

impl Run<'_> {
    fn go_on(&self) -> bool {
        !self.failed.load(Ordering::Relaxed) && (self.progress)(self.done.load(Ordering::Relaxed))
    }

    /// Near the end there are fewer jobs than threads, and each job may then use them all.
    fn threads_are_idle(&self) -> bool {
        self.jobs.len() - self.done.load(Ordering::Relaxed) < rayon::current_num_threads()
    }

    /// The outcomes of a group, by key. The other workers learn that it is done, or has failed.
    fn finish_group(&self, group: &[usize]) -> Result<Vec<(Digest, Outcome)>> {
        let outcomes = self
            .load_or_train(group)
            .inspect_err(|_| self.failed.store(true, Ordering::Relaxed))?;
        self.done.fetch_add(group.len(), Ordering::Relaxed);
        Ok(self.keys_of(group).zip(outcomes).collect())
    }

    fn keys_of(&self, group: &[usize]) -> impl Iterator<Item = Digest> {
        group.iter().map(|&index| self.keys[index])
    }

    fn load_or_train(&self, group: &[usize]) -> Result<Vec<Outcome>> {
        if !self.go_on() {
            return Err(Error::Interrupted);
        }
        // Another process that shares the cache may have got here first.
        let cached: Option<Vec<Outcome>> = group
            .iter()
            .map(|&index| self.trainer.cached_outcome(&self.jobs[index]))
            .collect();
        if let Some(outcomes) = cached {
            return Ok(outcomes);
        }

        let entries = match &self.trainer.method {
            Method::BuiltIn(engine) => {
                self.train_on(self.engine.as_ref().unwrap_or(engine), group)?
            }
            Method::Command(command) => self.train_by(command, group)?,
        };
        self.trainer.trained_keys().extend(self.keys_of(group));
        let mut outcomes = Vec::new();
        for (&index, entry) in group.iter().zip(entries) {
            outcomes.push(outcome(&self.jobs[index], &entry)?);
            if let Some(cache) = &self.trainer.cache {
                cache.store(self.keys[index], &entry)?;
            }
        }
        Ok(outcomes)
    }

    fn train_on(&self, engine: &Engine, group: &[usize]) -> Result<Vec<Entry>> {
        let jobs: Vec<&Job> = group.iter().map(|&index| &self.jobs[index]).collect();
        let graphs = fit(&jobs, engine, &mut || {
            if self.go_on() {
                Ok(self.threads_are_idle())
            } else {
                Err(Error::Interrupted)
            }
        })?;
        let entries = graphs.iter().map(|graph| match graph {
            Some(graph) => Entry::Weights(weights(graph)),
            None => Entry::Diverged,
        });
        Ok(entries.collect())
    }

    fn train_by(&self, command: &TrainCommand, group: &[usize]) -> Result<Vec<Entry>> {
        let Some(cache) = &self.trainer.cache else {
            unreachable!("a command always has a cache")
        };
        let mut entries = Vec::new();
        for &index in group {
            let log = cache.path(self.keys[index], "log");
            let model = command.train(&self.jobs[index], &log, &|| self.go_on())?;
            entries.push(Entry::Onnx(model));
        }
        Ok(entries)
    }
}

fn key_of(job: &Job, method: &str) -> Digest {
    Digest::of(Sha256::new().chain_update(format!("{REVISION} {method} {}", job.digest())))
}

fn outcome(job: &Job, entry: &Entry) -> Result<Outcome> {
    match entry {
        Entry::Diverged => Ok(Outcome::Diverged),
        Entry::Onnx(bytes) => Ok(Outcome::of(TrainCommand::model(job, bytes)?, job)),
        Entry::Weights(values) => {
            let mut model = job.untrained()?;
            restore(&mut model.graph, values)
                .ok_or_else(|| Error::Internal("weights do not fit their recipe".into()))?;
            Ok(Outcome::of(model, job))
        }
    }
}

/// The values of all constants, in node order.
pub fn weights(graph: &Graph) -> Vec<f32> {
    Vec::from_iter(graph.constants()).concat()
}

/// Puts `weights` back into the constants. `None` if there are too few or too many.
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
