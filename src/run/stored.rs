//! What a run keeps so that later commands can make its mutants and images again.

use std::path::Path;

use mutaug_transforms::Bounds;
use serde::{Deserialize, Serialize};

use crate::mutate::post::Mutant;
use crate::report::SearchReport;
use crate::search::{Origin, Profile};
use crate::store::MUTANTS;
use crate::{Result, files};

pub const RECIPES: &str = "generated/recipes.json";
pub const EXPECTATIONS: &str = "expectations.json";
const VERSION: u32 = 1;

/// The post-training mutants and placebos of a run.
#[derive(Serialize, Deserialize)]
pub struct StoredMutants {
    format_version: u32,
    pub mutants: Vec<Mutant>,
}

/// The generated images of a run, as recipes.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredImages {
    format_version: u32,
    pub bounds: Bounds,
    /// In the order of the enlarged set.
    pub accepted: Vec<StoredImage>,
    /// Those that a person has rejected, which can be brought back.
    pub rejected: Vec<Rejection>,
    /// The ids of the pre-training mutants that the search aimed at.
    pub targets: Vec<String>,
    /// Older runs have it only in their report.
    #[serde(default)]
    pub search: Option<SearchBasis>,
}

/// What a search worked out for itself, and a later one that adds to its images must keep.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SearchBasis {
    pub profile: Profile,
    pub least_margin: f32,
}

impl SearchBasis {
    pub fn of(search: &SearchReport) -> Self {
        Self {
            profile: search.profile,
            least_margin: search.least_margin,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredImage {
    pub file: String,
    pub origin: Origin,
    /// Decides the name of its file in the enlarged set. Older runs went by its position.
    #[serde(default)]
    number: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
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
    /// The model's rounding noise. Older runs lack it.
    #[serde(default)]
    pub noise: Option<f32>,
    /// The digest of the set's images and labels. Older runs lack it.
    #[serde(default)]
    pub set: Option<String>,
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
        files::write_json(
            &run.join(EXPECTATIONS),
            &Self {
                format_version: VERSION,
                ..self
            },
        )
    }
}

impl StoredMutants {
    pub fn read(run: &Path) -> Result<Vec<Mutant>> {
        files::read_versioned(&run.join(MUTANTS), VERSION).map(|stored: Self| stored.mutants)
    }

    pub fn write(run: &Path, mutants: Vec<Mutant>) -> Result<()> {
        files::write_json(
            &run.join(MUTANTS),
            &Self {
                format_version: VERSION,
                mutants,
            },
        )
    }
}

impl StoredImages {
    pub fn new(bounds: Bounds) -> Self {
        Self {
            format_version: VERSION,
            bounds,
            accepted: Vec::new(),
            rejected: Vec::new(),
            targets: Vec::new(),
            search: None,
        }
    }

    pub fn read(run: &Path) -> Result<Self> {
        let mut stored: Self = files::read_versioned(&run.join(RECIPES), VERSION)?;
        stored.fill_in_numbers();
        Ok(stored)
    }

    /// Appends an image, with a number that no other one has had.
    pub fn accept(&mut self, file: String, origin: Origin) {
        let all = self
            .accepted
            .iter()
            .chain(self.rejected.iter().map(|rejection| &rejection.image));
        let number = all
            .filter_map(|image| image.number)
            .max()
            .map_or(0, |highest| highest.saturating_add(1));
        self.accepted.push(StoredImage {
            file,
            origin,
            number: Some(number),
        });
    }

    /// Gives each accepted image a number above that of the one before, and changes as few as that allows.
    pub fn fill_in_numbers(&mut self) {
        let mut next: usize = 0;
        for image in &mut self.accepted {
            let number = image.number.unwrap_or(next).max(next);
            image.number = Some(number);
            next = number.saturating_add(1);
        }
    }

    pub fn numbers(&self) -> Vec<usize> {
        self.accepted
            .iter()
            .filter_map(|image| image.number)
            .collect()
    }

    pub fn write(&self, run: &Path) -> Result<()> {
        files::write_json(&run.join(RECIPES), self)
    }
}
