//! Pre-training operators: faults in the data or the recipe, injected before training.
//!
//! Each row of the table in `operators` lists the faults that it offers for a training program.
//! A [`Selection`] picks among those, and each pick becomes a [`Configuration`].

mod choice;
mod configuration;
mod data;
mod fault;
mod on_data;
mod on_layers;
mod on_training;
mod operators;
mod pin;
mod program;
mod selection;
#[cfg(test)]
mod tests;
mod words;

pub use configuration::{Configuration, Configurations};
pub use operators::summary;
pub use selection::Selection;
pub use words::{from_strength_on, strength};
