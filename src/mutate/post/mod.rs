//! Post-training mutants: edits of a trained graph.
//!
//! [`sites`] finds the layers of a model. [`Catalogue::draw`] then asks each [`MutationOperator`]
//! for faults in each layer, and turns the distinct ones into [`Mutant`]s.

mod built_in;
mod catalogue;
mod draw;
mod fault;
mod feed_forward;
mod layers;
mod liveness;
mod mutant;
mod operator;
mod placebo;
mod recurrent;
mod registry;
#[cfg(test)]
mod tests;
mod words;

pub use built_in::summary;
pub use catalogue::{Catalogue, HELD_OUT_PER_TARGETED, Inapplicable, Selection};
pub use draw::{Draw, LayerKind};
pub use fault::{Fault, Misfit, Scope, Strength};
pub use layers::{Site, sites};
pub use liveness::{Peaks, liveness};
pub use mutant::{Mutant, Target};
pub use operator::MutationOperator;
pub use placebo::{Rounding, precision_in_words, rounded_copies};
pub use registry::Operators;
