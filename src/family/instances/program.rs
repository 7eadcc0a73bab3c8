//! What instances are instances of.

use std::path::PathBuf;

use crate::mutate::pre::Configuration;

/// A way of training a model, with or without a fault.
#[derive(Clone, Debug)]
pub enum Program {
    Healthy,
    Mutated(Configuration),
    /// A mutant whose instances the user has trained.
    Given {
        id: String,
        files: Vec<PathBuf>,
    },
}

impl Program {
    pub fn id(&self) -> &str {
        match self {
            Self::Healthy => "healthy",
            Self::Mutated(Configuration { id, .. }) | Self::Given { id, .. } => id,
        }
    }

    /// The user's own instances, if it has such.
    pub fn files(&self) -> &[PathBuf] {
        match self {
            Self::Given { files, .. } => files,
            Self::Healthy | Self::Mutated(_) => &[],
        }
    }
}

/// The operator of a mutant that the user has named. It is the name up to the first dash, as in the
/// folders that `export` writes.
pub fn operator_in_name(id: &str) -> &str {
    id.split('-').next().unwrap_or_default()
}
