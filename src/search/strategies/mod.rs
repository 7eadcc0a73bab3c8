//! The built-in strategies, and the choice between them and one from outside.

mod boundary;
mod gradient;
mod gradient_step;
mod hybrid;
mod metis;
mod pareto;
mod random;
mod trajectory;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use boundary::Boundary;
pub use gradient::descend;
pub use gradient_step::Step;
pub use hybrid::Hybrid;
pub use trajectory::trajectories_from;

use super::strategy::SearchStrategy;
use crate::{Error, Result};

/// How candidates are made.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Strategy {
    /// A population of recipes, whose best are refined by gradient steps.
    #[default]
    Hybrid,
    /// Gradient steps alone.
    Gradient,
    /// The population alone, which needs no gradients.
    Random,
    /// `hybrid` without looking at any mutant: images near the model's decision boundary.
    Boundary,
    /// DeepMetis's NSGA-II.
    Metis,
    /// A strategy that a program added through the library. It cannot be chosen by this name.
    #[value(skip)]
    Custom,
}

/// The strategy that a run uses.
#[derive(Clone)]
pub struct StrategyChoice {
    kind: Strategy,
    implementation: Arc<dyn SearchStrategy>,
}

impl StrategyChoice {
    pub fn built_in(kind: Strategy) -> Result<Self> {
        let implementation: Arc<dyn SearchStrategy> = match kind {
            Strategy::Hybrid => Arc::new(Hybrid),
            Strategy::Gradient => Arc::new(gradient::Gradient),
            Strategy::Random => Arc::new(random::Random),
            Strategy::Boundary => Arc::new(Boundary),
            Strategy::Metis => Arc::new(metis::Metis),
            Strategy::Custom => {
                return Err(Error::Input(
                    "the strategy `custom` exists only in the program that added it; \
                     run that program, or choose another with --strategy"
                        .into(),
                ));
            }
        };
        Ok(Self {
            kind,
            implementation,
        })
    }

    pub fn custom(implementation: Arc<dyn SearchStrategy>) -> Self {
        Self {
            kind: Strategy::Custom,
            implementation,
        }
    }

    /// What a report calls it.
    pub fn kind(&self) -> Strategy {
        self.kind
    }

    pub fn looks_at_mutants(&self) -> bool {
        self.implementation.looks_at_mutants()
    }

    pub(super) fn implementation(&self) -> &dyn SearchStrategy {
        &*self.implementation
    }
}

impl fmt::Debug for StrategyChoice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}({})", self.kind, self.implementation.name())
    }
}
