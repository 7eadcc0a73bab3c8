//! Finds the faults that an image model's tests miss, and generates tests that catch them.

mod engine;
mod error;
mod model;
mod mutate;
mod score;
mod train;

pub use error::{Error, Result};
