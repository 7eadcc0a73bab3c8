//! Pre-training operators: faults in the data or the recipe, injected before training.

mod data;
mod fault;
mod operators;
mod selection;
#[cfg(test)]
mod tests;

pub use selection::Selection;

use serde::{Deserialize, Serialize};

use crate::train::{Job, Recipe, TrainingSet};
use fault::Fault;

/// An operator's fault in words; nothing for an id that is none of ours.
pub fn summary(id: &str) -> &'static str {
    operators::OPERATORS
        .iter()
        .find(|operator| operator.id == id)
        .map_or("", |operator| operator.summary)
}

/// One mutant: an operator with its parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Configuration {
    /// Safe as a file name, like `TRD-40` or `ACH-dense1-sigmoid`.
    pub id: String,
    fault: Fault,
}

/// What an operator can do to one recipe and data set.
#[derive(Clone, Debug, PartialEq)]
pub enum Configurations {
    /// With the reason.
    NotApplicable(String),
    /// From the mildest to the most aggressive, with the parameter of each.
    Bisected {
        grid: Vec<Configuration>,
        values: Vec<f64>,
    },
    Listed(Vec<Configuration>),
}

impl Configuration {
    /// The job of one instance. Its seed also picks the images that a data fault touches.
    pub fn job(&self, recipe: &Recipe, data: &TrainingSet, seed: u64) -> Job {
        let mut recipe = recipe.clone();
        let data = self.fault.inject(&mut recipe, data, seed);
        Job::new(recipe, &data, seed)
    }

    /// The name of the layer that the fault is in, if it is in one.
    pub fn layer(&self) -> Option<&str> {
        self.fault.layer()
    }
}

impl Configurations {
    pub fn all(&self) -> &[Configuration] {
        match self {
            Self::NotApplicable(_) => &[],
            Self::Bisected { grid: all, .. } | Self::Listed(all) => all,
        }
    }
}
