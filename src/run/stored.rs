//! What a run keeps so that later commands can make its mutants and images again.

use std::path::Path;

use mutaug_transforms::Bounds;
use serde::{Deserialize, Serialize};

use crate::mutate::post::Mutant;
use crate::search::Origin;
use crate::{Result, files};

const MUTANTS: &str = "mutants.json";
const RECIPES: &str = "generated/recipes.json";
const VERSION: u32 = 1;

/// The post-training mutants and placebos of a run.
#[derive(Serialize, Deserialize)]
pub struct StoredMutants {
    format_version: u32,
    pub mutants: Vec<Mutant>,
}

/// The generated images of a run, as recipes.
#[derive(Serialize, Deserialize)]
pub struct StoredImages {
    format_version: u32,
    pub bounds: Bounds,
    /// In the order of the enlarged set.
    pub accepted: Vec<StoredImage>,
    /// Those that a person has rejected, which can be brought back.
    pub rejected: Vec<StoredImage>,
    /// The ids of the pre-training mutants that the search aimed at.
    pub targets: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredImage {
    pub file: String,
    pub origin: Origin,
}

impl StoredMutants {
    pub fn read(run: &Path) -> Result<Vec<Mutant>> {
        files::read_versioned(&run.join(MUTANTS), VERSION).map(|stored: Self| stored.mutants)
    }

    pub fn write(run: &Path, mutants: Vec<Mutant>) -> Result<()> {
        files::write_json(&run.join(MUTANTS), &Self { format_version: VERSION, mutants })
    }
}

impl StoredImages {
    pub fn new(bounds: Bounds) -> Self {
        Self { format_version: VERSION, bounds, accepted: Vec::new(), rejected: Vec::new(), targets: Vec::new() }
    }

    pub fn read(run: &Path) -> Result<Self> {
        files::read_versioned(&run.join(RECIPES), VERSION)
    }

    pub fn write(&self, run: &Path) -> Result<()> {
        files::write_json(&run.join(RECIPES), self)
    }
}
