//! What the search stage hands on.

use super::pool::PoolLosses;
use crate::family::Survivor;
use crate::pool::Standing;
use crate::store::{MarkedSet, SavedImage};

/// The new images of a run, as they are read back from their files.
#[derive(Default)]
pub struct Generated {
    /// With the pool's images, whatever their standing.
    pub accepted: Vec<SavedImage>,
    /// Those that a review has dropped. They are evaluated too, so that it can be undone.
    pub rejected: Vec<SavedImage>,
    /// The mutants that the search aimed at.
    pub targets: Vec<Survivor>,
    /// Absent if the run only scores.
    pub set: Option<MarkedSet>,
    pub on_pool: PoolLosses,
}

impl Generated {
    /// Those that are scored as part of the enlarged set.
    pub fn tests(&self) -> impl Iterator<Item = &SavedImage> + Clone {
        let accepted = self.accepted.iter();
        accepted.filter(|image| image.standing == Standing::Test)
    }

    /// Those, and then all that a review can make part of it.
    pub fn judged(&self) -> impl Iterator<Item = &SavedImage> + Clone {
        let others = self
            .accepted
            .iter()
            .filter(|image| image.standing != Standing::Test);
        let undoable = self.rejected.iter().filter(|own| own.review.is_some());
        self.tests().chain(others).chain(undoable)
    }
}
