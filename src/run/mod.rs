//! The jobs that users run, their settings, and the run folder.

mod baseline;
pub(crate) mod benchmark;
mod check;
mod clock;
mod config;
mod context;
mod export;
mod families;
mod folder;
mod forecast;
mod ground;
mod inputs;
mod instances;
mod pipeline;
mod post;
mod pre;
mod results;
mod review;
mod settings;
mod shard;
mod stored;
mod tools;
mod verify;

pub use check::{Check, check};
pub use export::export;
pub use forecast::{Forecast, forecast};
pub use pipeline::{augment, score};
pub use review::{review, undo_review};
pub use settings::{Families, SeedSource, Settings};
pub use shard::{Filled, Shard, fill_cache};
pub use tools::{Trained, Validity, demo, train, validate, weaken};
pub use verify::verify;
