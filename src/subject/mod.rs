//! The model under test, what a right answer is, and the answers that it and its mutants give.

mod matrix;
mod model_under_test;
mod predictions;
mod rule;
mod skill;
mod steps;
mod test_set;

pub use matrix::{Matrix, Row};
pub use model_under_test::Subject;
pub use predictions::OriginalPredictions;
pub use rule::{Rule, check_tolerance};
pub use steps::kscore2;
pub use test_set::{Tests, even_sample};
