//! What a run knows of its pool. The images that it has taken are among its inputs.

use std::collections::BTreeMap;

use crate::harm::PoolMargins;
use crate::pool::Survey;

/// Images go by their numbers as seeds.
pub struct PoolBasis {
    /// Of its images and labels.
    pub digest: String,
    pub survey: Survey,
    /// Absent unless it measures the allowed drop.
    pub margins: Option<PoolMargins>,
    /// As in [`Sample`](crate::pool::Sample).
    pub measured: BTreeMap<usize, f64>,
    pub wanted: Vec<usize>,
    /// The first number that none of its images can have.
    pub end: usize,
    /// The files that it was read from.
    pub files: Vec<std::path::PathBuf>,
}
