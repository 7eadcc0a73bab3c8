//! The main job, with or without parts from outside.

use std::sync::Arc;

use crate::Result;
use crate::config::{Extensions, Settings};
use crate::mutate::post::MutationOperator;
use crate::observer::Observer;
use crate::open;
use crate::pipeline::{self, Task};
use crate::report::Report;
use crate::search::SearchStrategy;
use crate::store::with_earlier_settings;
use crate::validity::ValidityCheck;

/// Finds the mutants that survive the tests, and writes the run folder.
pub fn score(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    Job::new(settings.clone()).score(observer)
}

/// Scores the tests, generates images that kill the survivors, and writes the run folder with the
/// enlarged set.
pub fn augment(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    Job::new(settings.clone()).augment(observer)
}

/// A run with your own operators, strategy or checks. See [`extend`](crate::extend).
///
/// Whatever they return is judged and gated like the work of the built-in ones, and the report
/// lists them in [`Report::extensions`].
#[derive(Clone)]
#[must_use = "a job does nothing until `augment` or `score` is called"]
pub struct Job {
    settings: Settings,
    extensions: Extensions,
}

impl Job {
    /// A job with nothing added yet.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            extensions: Extensions::default(),
        }
    }

    /// Adds a post-training operator to the built-in ones. To use it alone, put its id in
    /// [`Settings::operators`].
    pub fn operator(mut self, operator: impl MutationOperator + 'static) -> Self {
        self.extensions.operators.push(Arc::new(operator));
        self
    }

    /// Searches with this strategy, in place of the one in [`Settings::strategy`].
    pub fn strategy(mut self, strategy: impl SearchStrategy + 'static) -> Self {
        self.extensions.strategy = Some(Arc::new(strategy));
        self
    }

    /// Adds a check that every new image must pass, besides the built-in ones.
    pub fn check(mut self, check: impl ValidityCheck + 'static) -> Self {
        self.extensions.checks.push(Arc::new(check));
        self
    }

    /// Does what [`score`] does.
    pub fn score(&self, observer: &dyn Observer) -> Result<Report> {
        self.run(Task::Score, observer)
    }

    /// Does what [`augment`] does.
    pub fn augment(&self, observer: &dyn Observer) -> Result<Report> {
        self.run(Task::Augment, observer)
    }

    fn run(&self, task: Task, observer: &dyn Observer) -> Result<Report> {
        let settings = match task {
            Task::Augment => &with_earlier_settings(&self.settings)?,
            Task::Score => &self.settings,
        };
        let options = open::options_with(settings, self.extensions.clone())?;
        options.on_threads(|| {
            let folder = pipeline::claim_folder(&options)?;
            pipeline::run(&folder, &options, task, observer)
        })
    }
}
