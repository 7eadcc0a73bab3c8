//! Finds the faults that an image model's tests miss, and generates tests that catch them.
//!
//! [`augment`] does the main job: it injects faults into an ONNX model, finds the mutants that the
//! test set misses, searches for valid images that expose them, and writes the enlarged set and a
//! [`Report`] to a run folder.
//!
//! ```no_run
//! let mut settings = mutaug::Settings::new("model.onnx", "tests.npz", "run");
//! settings.max_new = Some(50);
//! let report = mutaug::augment(&settings, &mutaug::Silent)?;
//! println!("{report}");
//! # Ok::<(), mutaug::Error>(())
//! ```
//!
//! Every command of the `mutaug` program is a function here. None of them prints or exits; they
//! report progress to an [`Observer`], which can also stop them. To add an operator, a search
//! strategy or a validity check of your own, see [`extend`].

#![forbid(unsafe_code)]
#![warn(missing_docs)]

// Each module uses only those above it. docs/development.md says what each is for.
mod averages;
mod error;
mod files;
mod memo;
mod observer;
mod parallel;
mod process;
mod seeding;

mod model;

mod task;

mod engine;

mod train;

mod subject;

mod mutate;

mod stats;

mod harm;

mod validity;

mod pool;

mod search;

mod family;

mod config;

mod open;

pub mod report;

mod store;

mod pipeline;

mod commands;

pub mod extend;
pub mod study;

pub use commands::{
    Check, Filled, Job, Marks, Preview, Review, Shard, Trained, Validity, Verifier,
};
pub use commands::{
    augment, check, demo, devices, draw_answers, export, export_targeted, fill_cache, forecast,
    judge, kill_matrix, preview, review, score, train, undo_review, validate, verify, weaken,
};
#[doc(hidden)]
pub use commands::{benchmark::seconds_for, sample_inputs};
#[doc(hidden)]
pub use config::keys;
pub use config::{Families, Settings};
pub use engine::{Device, DeviceTrial, Devices, Rates};
pub use error::{Error, Result};
pub use family::pre_training::Forecast;
pub use family::{RunPlan, Scoring, SeedSource, Sizing};
pub use model::{CropRounding, Extent, Fit, Layout};
pub use observer::{Observer, Silent};
pub use report::Report;
pub use search::{Changes, Goal, Profile, Strategy};
pub use stats::KillTest;
pub use task::{Detector, OutputKind, TaskKind};
