//! Mutation operators. A mutant is a small value, never a copy of the model.

pub mod pre;
