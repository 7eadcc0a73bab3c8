//! What the search stage hands on.

use crate::family::Survivor;
use crate::store::{EnlargedSet, SavedImage};

/// The new images of a run, as they are read back from their files.
#[derive(Default)]
pub struct Generated {
    pub accepted: Vec<SavedImage>,
    /// Those that a review has dropped. They are evaluated too, so that it can be undone.
    pub rejected: Vec<SavedImage>,
    /// The mutants that the search aimed at.
    pub targets: Vec<Survivor>,
    /// Absent if the run only scores.
    pub set: Option<EnlargedSet>,
}
