//! Mutation operators. A mutant is a small value, never a copy of the model.

pub mod post;
pub mod pre;
pub mod release;
mod release_operators;

pub use release_operators::{FaultKind, OPERATORS as RELEASE_OPERATORS, ReleaseOperator};

use serde::{Deserialize, Serialize};

/// What a mutant is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The search may aim at it.
    Targeted,
    /// The search never sees it.
    HeldOut,
    /// It has no fault, so killing it is a false alarm.
    Placebo,
}
