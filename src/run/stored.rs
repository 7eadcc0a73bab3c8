//! What a run keeps so that later commands can make its mutants and images again.

use std::path::Path;

use mutaug_transforms::Bounds;
use serde::{Deserialize, Serialize};

use crate::mutate::post::Mutant;
use crate::search::Origin;
use crate::{Result, files};

const MUTANTS: &str = "mutants.json";
const RECIPES: &str = "generated/recipes.json";
const EXPECTATIONS: &str = "expectations.json";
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
    pub rejected: Vec<Rejection>,
    /// The ids of the pre-training mutants that the search aimed at.
    pub targets: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredImage {
    pub file: String,
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
pub struct Rejection {
    pub image: StoredImage,
    /// Where it was among the accepted ones.
    pub position: usize,
    /// Which review rejected it, from 1.
    pub review: usize,
}

/// What the next model is held to. Tests are given by their positions in the enlarged set, in order.
#[derive(Default, Serialize, Deserialize)]
pub struct Expectations {
    format_version: u32,
    /// The tests that the model fails.
    pub failed: Vec<usize>,
    /// Those that it passes by less than its rounding noise.
    pub borderline: Vec<usize>,
    /// The tests that each healthy judge fails.
    pub healthy: Vec<Vec<usize>>,
    /// The digests of the healthy guides and screens.
    pub guides: Vec<String>,
}

/// The positions of the wrong ones among `answers`.
pub fn failures(answers: &[bool]) -> Vec<usize> {
    (0..answers.len()).filter(|&test| !answers[test]).collect()
}

impl Expectations {
    pub fn read(run: &Path) -> Result<Self> {
        files::read_versioned(&run.join(EXPECTATIONS), VERSION)
    }

    pub fn write(self, run: &Path) -> Result<()> {
        files::write_json(&run.join(EXPECTATIONS), &Self { format_version: VERSION, ..self })
    }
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
