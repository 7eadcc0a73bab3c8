//! The model under test, and the answers that it and its mutants give.

mod adaptive;
mod budget;
mod class_names;
mod groups;
mod leads;
mod matrix;
mod misfits;
mod mistakes;
mod model_under_test;
mod photos;
mod predictions;
mod row;
mod skill;
mod steps;
mod test_set;

pub use adaptive::{Errand, TestOrder};
pub use budget::Budget;
pub use class_names::{class_names, classes_in_words};
pub use groups::{Groups, Mutation};
pub use leads::{Leads, Probe, TestOutputs};
pub use matrix::{Matrix, Recording};
pub use mistakes::Suspicion;
pub use model_under_test::Subject;
pub use photos::frame_from_set;
pub use predictions::OriginalPredictions;
#[cfg(test)]
pub use row::Basis;
pub use row::{MAX_ERROR_RATE, Row};
pub use steps::kscore2;
pub use test_set::{FramedTest, Tests, even_positions, even_sample, sample_of_every_class};
