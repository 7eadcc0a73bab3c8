//! Outcomes, kill rules and scores.

pub mod bisection;
pub mod health;
pub mod intervals;
mod matrix;
pub mod realism;
mod rule;
pub mod significance;
pub mod steps;
mod subject;

use serde::{Deserialize, Serialize};

pub use matrix::{Row, mean, mutant_score, share};
pub use rule::{Rule, top_class};
pub use significance::{Comparison, KillTest};
pub use subject::{Matrix, Subject, Tests};

/// What a test set makes of a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The tests tell it from the healthy model.
    Killed,
    /// They do not.
    Survived,
    /// It fails so blatantly that killing it shows nothing.
    Trivial,
    /// Nothing suggests that any test could kill it.
    Equivalent,
}

impl Verdict {
    /// Whether the mutant is in a score's denominator.
    pub fn counts(self) -> bool {
        matches!(self, Self::Killed | Self::Survived)
    }
}
