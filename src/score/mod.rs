//! Kill rules and scores, as pure functions.

pub mod bisection;
pub mod significance;
