//! The jobs that users run, their settings, and the run folder.

mod baseline;
pub(crate) mod benchmark;
mod check;
mod clock;
mod config;
pub(crate) mod context;
mod export;
pub(crate) mod families;
pub(crate) mod folder;
mod forecast;
pub(crate) mod ground;
pub(crate) mod inputs;
pub(crate) mod instances;
mod judging;
pub(crate) mod parts;
mod pipeline;
mod post;
pub(crate) mod pre;
mod results;
mod review;
pub(crate) mod settings;
mod shard;
pub(crate) mod stored;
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
