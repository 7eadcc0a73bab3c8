//! Independently trained instances of the healthy program and of its mutants, each with one role.
//!
//! Guides steer the search, screens filter what it finds, and judges give the verdicts. The search
//! is handed [`Panels`], which cannot load a judge, and [`Judges`] give answers but never a model.

mod files;
mod health;
mod judges;
mod matching;
mod program;
mod roles;
mod training;

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

pub use files::{given_programs, onnx_files};
pub use health::{check_healthy, not_healthy};
pub use judges::Judges;
pub use matching::matching_recipe;
pub use program::{Program, operator_in_name};
pub use roles::Roles;
pub use training::{Training, TrainingOptions, training_set, untrained_model};

use super::context::Context;
use crate::model::{Graph, Model};
use crate::observer::Observer;
use crate::search::Panel;
use crate::train::Job;
use crate::{Error, Result};

/// One guide, one screen and one judge.
const MIN_HEALTHY_FILES: usize = 3;
/// Two guides, a screen and the four judges that a statistical kill needs.
const MIN_FILES_WITH_MUTANTS: usize = 7;
/// Instances get seeds far from those that people give to `mutaug train`. Otherwise the user's
/// model could be one of its own judges.
const SEEDS_PER_RUN: u64 = 1_000_000;

/// Where instances come from.
pub enum InstanceOptions {
    /// The user's own models.
    Files {
        healthy: PathBuf,
        /// A folder of models for each mutant.
        mutants: Option<PathBuf>,
    },
    Training(TrainingOptions),
}

enum Source {
    /// The healthy ones. Those of a mutant are in its [`Program`].
    Files {
        folder: PathBuf,
        files: Vec<PathBuf>,
    },
    Training(Box<Training>),
}

pub struct Instances<'a> {
    context: &'a Context<'a>,
    source: Source,
    pub roles: Roles,
    /// The mutants in `--mutants`.
    pub given: Vec<Program>,
    /// The program id and the number of each instance that has been trained or read from the cache.
    used: Mutex<HashSet<(String, usize)>>,
}

/// The search's view of the instances: it loads guides and screens, and nothing else.
#[derive(Clone, Copy)]
pub struct Panels<'a>(&'a Instances<'a>);

impl Panels<'_> {
    pub fn roles(&self) -> &Roles {
        &self.0.roles
    }

    /// Those of `program` whose training did not diverge.
    pub fn screens(self, program: &Program) -> Result<Vec<Graph>> {
        self.converged(program, &self.roles().screens)
    }

    /// The guides and screens of `program` whose training did not diverge.
    pub fn panel(self, program: &Program) -> Result<Panel> {
        Ok(Panel {
            guides: self.converged(program, &self.roles().guides)?,
            screens: self.screens(program)?,
        })
    }

    fn converged(self, program: &Program, numbers: &Range<usize>) -> Result<Vec<Graph>> {
        let graphs = self.0.graphs(program, numbers.clone())?;
        Ok(graphs.into_iter().flatten().collect())
    }
}

impl<'a> Instances<'a> {
    pub fn open(context: &'a Context, options: &InstanceOptions) -> Result<Self> {
        match options {
            InstanceOptions::Files { healthy, mutants } => {
                Self::from_files(context, healthy, mutants.as_deref())
            }
            InstanceOptions::Training(options) => Ok(Self {
                context,
                source: Source::Training(Box::new(Training::open(context, options)?)),
                roles: Roles::for_training(options.judges, options.with_placebos),
                given: Vec::new(),
                used: Mutex::default(),
            }),
        }
    }

    fn from_files(context: &'a Context, folder: &Path, mutants: Option<&Path>) -> Result<Self> {
        let healthy = onnx_files(folder)?;
        let given = match mutants {
            Some(folder) => given_programs(folder)?,
            None => Vec::new(),
        };
        let min_files = if given.is_empty() {
            MIN_HEALTHY_FILES
        } else {
            MIN_FILES_WITH_MUTANTS
        };
        let lists = given.iter().map(Program::files).chain([&healthy[..]]);
        let shortest = lists.min_by_key(|files| files.len()).unwrap_or(&healthy);
        if shortest.len() < min_files {
            let cause = format!(
                "it has {} instance(s), but guides, screens and judges must be different ones, \
                 which takes at least {min_files}",
                shortest.len()
            );
            return Err(Error::file(shortest[0].parent().unwrap_or(folder), cause));
        }
        Ok(Self {
            context,
            roles: Roles::for_files(shortest.len(), healthy.len()),
            source: Source::Files {
                folder: folder.into(),
                files: healthy,
            },
            given,
            used: Mutex::default(),
        })
    }

    /// How the instances are trained, unless they are the user's files.
    pub fn training(&self) -> Option<&Training> {
        match &self.source {
            Source::Training(training) => Some(training),
            Source::Files { .. } => None,
        }
    }

    /// Whether healthy instances differ in their data too. They then stand for a team's next
    /// model, so a run aims at what `verify` misses in one such model.
    pub fn vary_their_data(&self) -> bool {
        let training = self.training();
        training.is_some_and(|training| !training.recipe.resample.is_empty())
    }

    pub fn panels(&self) -> Panels<'_> {
        Panels(self)
    }

    /// Trains the numbered instances into the cache, without keeping them.
    pub fn fill_cache(&self, program: &Program, numbers: &[usize]) -> Result<()> {
        self.models(program, numbers).map(drop)
    }

    /// The time that one healthy instance takes to train, if that can be estimated.
    pub fn seconds_per_training(&self) -> Result<Option<f64>> {
        let Some(training) = self.training() else {
            return Ok(None);
        };
        let log = &self.context.log;
        log.stage("Timing a training", 0);
        let job = self.job(training, &Program::Healthy, 0);
        training
            .trainer
            .seconds_per_job(&job, &|| !log.should_stop())
    }

    /// The number of instances that were trained or taken from the cache so far.
    pub fn used_count(&self) -> Option<usize> {
        self.training().map(|_| self.used().len())
    }

    /// The number of those that the cache lacked.
    pub fn trained_count(&self) -> usize {
        self.training()
            .map_or(0, |training| training.trainer.trained())
    }

    fn graphs(&self, program: &Program, numbers: Range<usize>) -> Result<Vec<Option<Graph>>> {
        let models = self.models(program, &Vec::from_iter(numbers))?;
        Ok(models.into_iter().map(|model| Some(model?.graph)).collect())
    }

    /// The numbered instances, trained now if need be. One whose training diverged is `None`.
    fn models(&self, program: &Program, numbers: &[usize]) -> Result<Vec<Option<Model>>> {
        let inputs = &self.context.inputs;
        match (&self.source, program) {
            (_, Program::Given { files, .. }) | (Source::Files { files, .. }, _) => numbers
                .par_iter()
                .map(|&number| inputs.read_instance(&files[number]).map(Some))
                .collect(),
            (Source::Training(training), _) => self.train(training, program, numbers),
        }
    }

    fn train(
        &self,
        training: &Training,
        program: &Program,
        numbers: &[usize],
    ) -> Result<Vec<Option<Model>>> {
        let log = &self.context.log;
        let jobs: Vec<Job> = numbers
            .par_iter()
            .map(|&number| self.job(training, program, number))
            .collect();
        // Instances that are only loaded again have been counted in the progress before.
        let shows_progress = self.mark_used(program, numbers);
        let shown = AtomicUsize::new(0);
        let outcomes = training.trainer.run(&jobs, &|done| {
            if shows_progress {
                let shown_before = shown.fetch_max(done, Ordering::Relaxed);
                log.advance(done.saturating_sub(shown_before) as u64);
            }
            !log.should_stop()
        })?;

        let models: Vec<Option<Model>> = outcomes
            .iter()
            .map(|outcome| outcome.model().cloned())
            .collect();
        let expected = &self.context.subject().model.graph;
        for Model { graph, .. } in models.iter().flatten() {
            if graph.input_size() != expected.input_size()
                || graph.output_size() != expected.output_size()
            {
                return Err(Error::Input(format!(
                    "an instance of {} does not have the model's input and output sizes",
                    program.id()
                )));
            }
        }
        Ok(models)
    }

    fn job(&self, training: &Training, program: &Program, number: usize) -> Job {
        let seed = (self.context.random_seed + 1) * SEEDS_PER_RUN + number as u64;
        let Training { recipe, data, .. } = training;
        let mut job = match program {
            Program::Mutated(configuration) => configuration.job(recipe, data, seed),
            Program::Healthy | Program::Given { .. } => Job::new(recipe.clone(), data, seed),
        };
        // After the fault, since a wrong label belongs to its image however often that is drawn.
        if let Some(nth) = number.checked_rem(recipe.resample.len()) {
            job.data = job.data.resampled(recipe.resample[nth], seed);
        }
        job
    }

    /// Returns whether any of the instances is used for the first time.
    fn mark_used(&self, program: &Program, numbers: &[usize]) -> bool {
        let mut used = self.used();
        let count_before = used.len();
        for &number in numbers {
            used.insert((program.id().into(), number));
        }
        used.len() > count_before
    }

    fn used(&self) -> MutexGuard<'_, HashSet<(String, usize)>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
