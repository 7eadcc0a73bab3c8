//! The settings, checked and with every default filled in.

use std::path::{Path, PathBuf};

use mutaug_datasets::{Filter, Normalisation};

use super::budget::TimeBudget;
use super::defaults;
use super::extensions::Extensions;
use super::reading::Reading;
use super::settings::Settings;
use super::setup::Setup;
use super::validation::validate;
use crate::engine::DeviceChoice;
use crate::family::{Scoring, SearchOptions, SeedSource};
use crate::model::{CropRounding, Framing};
use crate::search::{Goal, Strategy, StrategyChoice, Transforms};
use crate::stats::KillTest;
use crate::{Error, Result};

/// More than the usual 2 MiB, since a thread that waits takes on other work on the same stack.
const THREAD_STACK_BYTES: usize = 16 << 20;

/// Everything that a command is told. It does not change once it is made.
pub struct Options {
    /// The settings as the user and the model's own files gave them. They are read for paths,
    /// switches and other values that have no default, and they are what a run stores and is
    /// identified by.
    pub given: Settings,
    pub setup: Setup,
    pub extensions: Extensions,
    pub budget: TimeBudget,
    pub reading: Reading,
    pub framing: Framing,
    pub device: DeviceChoice,
    pub random_seed: u64,
    pub draws: usize,
    pub scoring: Scoring,
    pub placebos: usize,
    pub kscore2_tests: usize,
    /// The number of judging instances of each program.
    pub judges: usize,
    pub kill_test: KillTest,
    pub goal: Goal,
    pub seed_source: SeedSource,
    pub search: SearchOptions,
    /// The most graded images. With none, the run says nothing about harm.
    pub graded: usize,
    pub allowed_drop: f64,
    strategy: Strategy,
}

impl Options {
    /// The time limit counts from here.
    pub fn resolve(settings: &Settings) -> Result<Self> {
        Self::with_extensions(settings, Extensions::default())
    }

    pub fn with_extensions(settings: &Settings, extensions: Extensions) -> Result<Self> {
        let budget = TimeBudget::start(settings.time_limit);
        let (mut given, setup) = Setup::complete(settings)?;
        validate(&given)?;
        let mut reading = Reading::new(&given);
        reading
            .common
            .model_class_names
            .clone_from(&setup.class_names);
        if extensions.strategy.is_some() {
            given.strategy = Some(Strategy::Custom);
        }
        Ok(Self {
            budget,
            reading,
            setup,
            framing: framing(&given)?,
            device: DeviceChoice {
                device: given.device.unwrap_or_default(),
                gpu: given.gpu,
                gpu_memory_bytes: given
                    .gpu_memory
                    .map(|megabytes| u64::from(megabytes) * 1_000_000),
            },
            random_seed: given.seed.unwrap_or(defaults::RANDOM_SEED).into(),
            draws: given.draws.unwrap_or(defaults::DRAWS),
            scoring: match (given.scoring.unwrap_or_default(), given.goal) {
                // That goal rests on the classes in which each mutant is killed.
                (Scoring::Auto, Some(Goal::Classes)) => Scoring::Exact,
                (scoring, _) => scoring,
            },
            placebos: given.placebos.unwrap_or(defaults::PLACEBOS),
            kscore2_tests: given.kscore2.unwrap_or(defaults::KSCORE2_TESTS),
            judges: given.instances.unwrap_or(defaults::JUDGES),
            kill_test: given.kill_test.unwrap_or_default(),
            goal: given.goal.unwrap_or_default(),
            seed_source: given.seeds.unwrap_or_default(),
            search: SearchOptions {
                transforms: transforms(&given)?,
                sizing: given.sizing.unwrap_or_default(),
                checks: extensions.checks.clone(),
            },
            graded: given.graded.unwrap_or(defaults::GRADED),
            allowed_drop: given.allowed_drop.unwrap_or(defaults::ALLOWED_DROP),
            strategy: given.strategy.unwrap_or_default(),
            given,
            extensions,
        })
    }

    /// Does the `work` of a public function: with the resolved `settings`, on their threads, and
    /// with errors in the form that such a function returns.
    pub fn run<T: Send>(
        settings: &Settings,
        work: impl FnOnce(&Self) -> Result<T> + Send,
    ) -> Result<T> {
        let options = Self::resolve(settings)?;
        let result = options.on_threads(|| work(&options));
        result.map_err(Error::without_source)
    }

    /// Runs `work` on as many threads as the user has asked for.
    pub fn on_threads<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let one_per_core = 0;
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.given.threads.unwrap_or(one_per_core))
            .stack_size(THREAD_STACK_BYTES)
            .build()
            .map_err(|cause| Error::Internal(format!("cannot start threads: {cause}")))?;
        pool.install(work)
    }

    /// It fails for the settings of a run whose strategy came from outside, unless that is given
    /// again. Commands that search for nothing can still use such settings.
    pub fn strategy(&self) -> Result<StrategyChoice> {
        match &self.extensions.strategy {
            Some(strategy) => Ok(StrategyChoice::custom(strategy.clone())),
            None => StrategyChoice::built_in(self.strategy),
        }
    }

    /// The steps from an image to the model's input.
    pub fn preprocessing_in_words(&self) -> String {
        let mut steps = Vec::new();
        if self.given.ignore_exif {
            steps.push("ignore EXIF tags".into());
        }
        match (self.framing.resize, self.framing.filter) {
            (Some(size), Filter::Bilinear) => steps.push(format!("resize to {size}")),
            (Some(size), filter) => {
                steps.push(format!("resize to {size} with the {filter} filter"))
            }
            (None, _) => {}
        }
        match (self.framing.crop, self.framing.crop_rounding) {
            (Some(size), CropRounding::Even) => steps.push(format!("crop to {size}")),
            (Some(size), CropRounding::Down) => steps.push(format!("crop to {size} rounding down")),
            (None, _) => {}
        }
        let Normalisation { scale, mean, std } = &self.reading.normalisation;
        steps.push(format!("(pixel / {scale} - {mean:?}) / {std:?}"));
        if self.given.bgr {
            steps.push("as BGR".into());
        }
        steps.join(", ")
    }

    pub fn model_path(&self) -> Result<&Path> {
        required(&self.given.model, "model")
    }

    pub fn tests_path(&self) -> Result<&Path> {
        required(&self.given.tests, "tests")
    }

    pub fn out_path(&self) -> Result<&Path> {
        required(&self.given.out, "out")
    }
}

/// The value of a flag that the command cannot do without.
pub fn required<'a>(path: &'a Option<PathBuf>, flag: &str) -> Result<&'a Path> {
    path.as_deref()
        .ok_or_else(|| Error::Input(format!("--{flag} is required")))
}

fn transforms(settings: &Settings) -> Result<Transforms> {
    Transforms::new(
        settings.profile.unwrap_or_default(),
        settings.changes.unwrap_or_default(),
        &settings.transforms,
        settings.strength.unwrap_or(defaults::STRENGTH) as f32,
        &settings.bounds,
    )
    .map_err(Error::Input)
}

fn framing(settings: &Settings) -> Result<Framing> {
    let filter = match &settings.filter {
        Some(name) => name
            .parse()
            .map_err(|cause| Error::Input(format!("--filter: {cause}")))?,
        None => Filter::Bilinear,
    };
    Ok(Framing {
        resize: settings.resize,
        crop: settings.crop,
        crop_rounding: settings.crop_rounding.unwrap_or_default(),
        filter,
        photo_scale: settings.photo_scale.unwrap_or(defaults::PHOTO_SCALE),
    })
}
