//! What the judges made of the new images. Scoring a subset of the images is then mostly a lookup.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::harm::MarkTrial;

/// Lists of images hold their positions in `images`, in rising order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcomes {
    /// File names: first those of the images that the run scored, in order, and then those that had
    /// been rejected before.
    pub images: Vec<String>,
    /// How many of them the run scored.
    pub scored: usize,
    /// For each post-training mutant and placebo, the images that kill it.
    pub killers: BTreeMap<String, Vec<usize>>,
    /// Those that stopped at a kill, so that other images may kill them too.
    #[serde(default)]
    pub stopped_early: BTreeSet<String>,
    /// In version 1, the post-training placebos that a search of their own killed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placebos_killed_by_search: Vec<String>,
    pub healthy_judges: Vec<Judge>,
    /// For each pre-training mutant and placebo in the report.
    pub mutant_judges: BTreeMap<String, Vec<Judge>>,
    /// For each operator that is bisected.
    pub grids: BTreeMap<String, Grid>,
    /// The pre-training score after each of the scored images.
    pub pre_training_curve: Vec<f64>,
    /// What the pass marks are set and scored on. Versions before 3 lack it.
    #[serde(default)]
    pub marks: Option<MarkTrial>,
}

/// The answers of one trained instance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judge {
    /// The number of original tests that it passes.
    pub passed_tests: usize,
    pub failed_images: Vec<usize>,
}

/// The mutants of a bisected operator, from the mildest on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grid {
    pub mutants: Vec<GridPoint>,
    /// The id of the mildest one that the scored images killed.
    pub mildest_killed: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GridPoint {
    pub id: String,
    pub parameter: f64,
}

impl Outcomes {
    /// Outcomes that no judge has filled in yet.
    pub fn new(images: Vec<String>, scored: usize) -> Self {
        Self {
            images,
            scored,
            ..Self::default()
        }
    }

    /// The position of each of the `files`, if all have been judged.
    pub fn positions<'a>(&self, files: impl IntoIterator<Item = &'a String>) -> Option<Vec<usize>> {
        files
            .into_iter()
            .map(|file| self.images.iter().position(|judged| judged == file))
            .collect()
    }
}

impl Judge {
    /// `answers` says whether it is right on each new image.
    pub fn new(passed_tests: usize, answers: &[bool]) -> Self {
        let images = 0..answers.len();
        Self {
            passed_tests,
            failed_images: images.filter(|&image| !answers[image]).collect(),
        }
    }

    pub fn fails(&self, image: usize) -> bool {
        self.failed_images.binary_search(&image).is_ok()
    }
}

impl Grid {
    /// The position of the mutant with this `id`.
    pub fn position(&self, id: Option<&str>) -> Option<usize> {
        let id = id?;
        self.mutants.iter().position(|point| point.id == id)
    }
}
