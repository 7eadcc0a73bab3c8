//! A pre-training mutant, and all those of one operator.

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use crate::train::{Job, Recipe, TrainingSet};

/// One mutant: an operator with its parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Configuration {
    /// Safe as a file name, like `TRD-40` or `ACH-dense1-sigmoid`.
    pub id: String,
    pub(super) fault: Fault,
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
    /// In no order of strength.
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
