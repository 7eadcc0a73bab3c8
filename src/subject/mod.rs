//! The model under test, what a right answer is, and the answers that it and its mutants give.

mod leads;
mod matrix;
mod model_under_test;
mod mutants;
mod predictions;
mod rule;
mod skill;
mod steps;
mod test_set;

pub use leads::{Leads, Probe};
pub use matrix::{Matrix, Row};
pub use model_under_test::Subject;
pub use mutants::Mutation;
pub use predictions::OriginalPredictions;
pub use rule::{Rule, check_tolerance};
pub use steps::kscore2;
pub use test_set::{FramedTest, Tests, even_positions, even_sample};
