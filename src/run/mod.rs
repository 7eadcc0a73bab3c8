//! The jobs that users run, their settings, and the run folder.

mod baseline;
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
mod settings;
mod stored;
mod tools;

pub use check::{Check, check};
pub use export::export;
pub use forecast::{Forecast, forecast};
pub use pipeline::{augment, score};
pub use settings::{Families, SeedSource, Settings};
pub use tools::{Trained, Validity, demo, train, validate, weaken};
