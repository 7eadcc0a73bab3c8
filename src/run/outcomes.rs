//! What every judge made of every new image. Scoring any subset of the images is then a lookup.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Result, files};

pub const OUTCOMES: &str = "outcomes.json";
const VERSION: u32 = 1;

/// Images are given by their positions in `images`, in rising order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcomes {
    format_version: u32,
    /// File names: those of the images that the run scored, in order, and then those that had been rejected before.
    pub images: Vec<String>,
    /// How many of them the run scored.
    pub scored: usize,
    /// For each post-training mutant and placebo, the images that kill it.
    pub killers: BTreeMap<String, Vec<usize>>,
    /// The post-training placebos that a search of their own killed.
    pub placebos_killed_by_search: Vec<String>,
    pub healthy_judges: Vec<Judge>,
    /// For each pre-training mutant in the report.
    pub mutant_judges: BTreeMap<String, Vec<Judge>>,
    /// For each operator that is bisected.
    pub grids: BTreeMap<String, Grid>,
    /// The pre-training score after each of the scored images.
    pub pre_training_curve: Vec<f64>,
}

/// One trained instance.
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

impl Judge {
    /// From whether it is right on each image.
    pub fn new(passed_tests: usize, answers: impl IntoIterator<Item = bool>) -> Self {
        let failed_images = answers
            .into_iter()
            .enumerate()
            .filter(|(_, right)| !right)
            .map(|(image, _)| image)
            .collect();
        Self {
            passed_tests,
            failed_images,
        }
    }

    pub fn fails(&self, image: usize) -> bool {
        self.failed_images.binary_search(&image).is_ok()
    }
}

impl Outcomes {
    pub fn new(images: Vec<String>, scored: usize) -> Self {
        Self {
            format_version: VERSION,
            images,
            scored,
            killers: BTreeMap::new(),
            placebos_killed_by_search: Vec::new(),
            healthy_judges: Vec::new(),
            mutant_judges: BTreeMap::new(),
            grids: BTreeMap::new(),
            pre_training_curve: Vec::new(),
        }
    }

    /// Nothing for a run that was stored without them.
    pub fn read(run: &Path) -> Result<Option<Self>> {
        let path = run.join(OUTCOMES);
        path.exists()
            .then(|| files::read_versioned(&path, VERSION))
            .transpose()
    }

    pub fn write(&self, run: &Path) -> Result<()> {
        files::write_json(&run.join(OUTCOMES), self)
    }

    /// The position of each of the `files`, if all have been judged.
    pub fn positions<'a>(&self, files: impl IntoIterator<Item = &'a String>) -> Option<Vec<usize>> {
        files
            .into_iter()
            .map(|file| self.images.iter().position(|judged| judged == file))
            .collect()
    }
}
