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
//! report progress to an [`Observer`], which can also stop them.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod engine;
mod error;
mod files;
mod memo;
mod model;
mod mutate;
mod observer;
pub mod report;
mod run;
mod score;
mod search;
mod seeding;
mod store;
pub mod study;
mod train;

pub use engine::Device;
pub use error::{Error, Result};
pub use model::{Extent, Layout};
pub use observer::{Observer, Silent};
pub use report::Report;
#[doc(hidden)]
pub use run::benchmark::seconds_for;
pub use run::{
    Check, Families, Filled, Forecast, Review, SeedSource, Settings, Shard, Trained, Validity,
};
pub use run::{
    augment, check, demo, export, fill_cache, forecast, review, score, train, undo_review,
    validate, verify, weaken,
};
pub use score::KillTest;
pub use search::{Goal, Profile, Strategy};
