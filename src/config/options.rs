//! The settings, checked and with every default filled in.

use std::path::{Path, PathBuf};

use super::budget::TimeBudget;
use super::defaults;
use super::extensions::Extensions;
use super::families::MutantOptions;
use super::model::{ModelOptions, Setup};
use super::paths::FIRST_DEVICE;
use super::reading::Reading;
use super::settings::Settings;
use super::training::Retraining;
use super::validation::validate;
use crate::engine::{Device, DeviceChoice};
use crate::family::{SearchOptions, SeedSource};
use crate::harm::{RealMargins, TestMargins};
use crate::search::{Strategy, StrategyChoice, Transforms};
use crate::task::{Task, TaskKind, TaskOptions};
use crate::{Error, Result};

/// More than the usual 2 MiB, since a thread that waits takes on other work on the same stack.
const THREAD_STACK_BYTES: usize = 16 << 20;

/// Everything that a command is told. It does not change once it is made.
pub struct Options {
    /// What the rest was made from. It serves only to store and identify a run, to protect its
    /// inputs, and to make the options for another model.
    pub settings: Settings,
    pub extensions: Extensions,
    pub task: TaskOptions,
    pub model: ModelOptions,
    pub reading: Reading,
    pub mutants: MutantOptions,
    pub retraining: Retraining,
    pub search: SearchOptions,
    pub new_images: NewImages,
    pub harm: HarmOptions,
    pub pool: PoolOptions,
    pub running: Running,
}

pub struct NewImages {
    pub max: Option<usize>,
    pub seed_source: SeedSource,
    /// The run whose images are carried over.
    pub from: Option<PathBuf>,
    strategy: Strategy,
}

pub struct HarmOptions {
    /// The most graded images. With none, the run says nothing about harm.
    pub graded: usize,
    pub accuracy: Option<f64>,
    allowed_drop: Option<f64>,
}

#[derive(Clone)]
pub struct PoolOptions {
    pub path: Option<PathBuf>,
    pub labels: Option<PathBuf>,
    pub is_training: bool,
}

pub struct Running {
    pub out: Option<PathBuf>,
    pub overwrite: bool,
    pub min_score: Option<f64>,
    pub device: DeviceChoice,
    pub random_seed: u64,
    pub budget: TimeBudget,
    threads: Option<usize>,
}

impl Options {
    /// The time limit counts from here.
    pub fn new(mut settings: Settings, setup: Setup, extensions: Extensions) -> Result<Self> {
        validate(&settings)?;
        if extensions.strategy.is_some() {
            settings.strategy = Some(Strategy::Custom);
        }
        let mut reading = Reading::new(&settings);
        reading.common.model_class_names = setup.class_names.clone();
        Ok(Self {
            task: settings.task_options(),
            model: ModelOptions::new(&settings, setup)?,
            reading,
            mutants: MutantOptions::new(&settings),
            retraining: Retraining::new(&settings),
            search: SearchOptions {
                transforms: transforms(&settings)?,
                sizing: settings.sizing.unwrap_or_default(),
                checks: extensions.checks.clone(),
            },
            new_images: NewImages {
                max: settings.max_new,
                from: settings.from.clone(),
                seed_source: settings.seeds.unwrap_or_default(),
                strategy: settings.strategy.unwrap_or_default(),
            },
            harm: HarmOptions {
                // No estimate of a loss from margins has been shown to hold for AP50 or mIoU.
                graded: match settings.task.is_some_and(TaskKind::has_parts) {
                    true => 0,
                    false => settings.graded.unwrap_or(defaults::GRADED),
                },
                accuracy: settings.accuracy,
                allowed_drop: settings.allowed_drop,
            },
            pool: PoolOptions {
                path: settings.pool.clone(),
                labels: settings.pool_labels.clone(),
                is_training: settings.pool_is_training,
            },
            running: Running::new(&settings),
            settings,
            extensions,
        })
    }

    /// Runs `work` on as many threads as the user has asked for.
    pub fn on_threads<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let one_per_core = 0;
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.running.threads.unwrap_or(one_per_core))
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
            None => StrategyChoice::built_in(self.new_images.strategy),
        }
    }

    pub fn model_path(&self) -> Result<&Path> {
        required(&self.model.path, "model")
    }

    pub fn tests_path(&self) -> Result<&Path> {
        required(&self.reading.tests, "tests")
    }

    pub fn out_path(&self) -> Result<&Path> {
        required(&self.running.out, "out")
    }
}

impl HarmOptions {
    pub fn allowed_drop(&self, task: &dyn Task) -> f64 {
        self.allowed_drop_for(task.kind())
    }

    pub fn allowed_drop_for(&self, kind: TaskKind) -> f64 {
        self.allowed_drop.unwrap_or(kind.allowed_drop())
    }

    /// Those of a model that has these margins on the `tests`.
    pub fn real_margins(&self, tests: &TestMargins, task: &dyn Task) -> RealMargins {
        RealMargins::new(tests, self.accuracy, task.band())
    }
}

impl Running {
    fn new(settings: &Settings) -> Self {
        let bytes = |megabytes| u64::from(megabytes) * 1_000_000;
        Self {
            out: settings.out.clone(),
            overwrite: settings.overwrite,
            min_score: settings.min_score,
            device: DeviceChoice {
                device: settings.device.unwrap_or_default(),
                gpu: settings.gpu,
                gpu_memory_bytes: settings.gpu_memory.map(bytes),
                first: settings.out.as_deref().and_then(first_device),
            },
            random_seed: settings.seed.unwrap_or(defaults::RANDOM_SEED).into(),
            budget: TimeBudget::start(settings.time_limit),
            threads: settings.threads,
        }
    }
}

fn first_device(run: &Path) -> Option<Device> {
    let name = std::fs::read_to_string(run.join(FIRST_DEVICE)).ok()?;
    clap::ValueEnum::from_str(&name, false).ok()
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
