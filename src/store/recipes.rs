//! The generated images of a run as recipes, from which small ones can be made again.

use std::collections::BTreeMap;
use std::path::Path;

use mutaug_datasets::Image;
use mutaug_transforms::{Bounds, Recipe};
use serde::{Deserialize, Serialize};

use super::names::RECIPES;
use super::run::read_report;
use crate::family::SearchBasis;
use crate::pool::{PoolRecord, Standing};
use crate::report::CarryReport;
use crate::search::{GeneratedTest, ImagePurpose, Origin};
use crate::{Result, files};

const VERSION: u32 = 4;
/// The number of every review of an earlier run, which this one cannot undo.
pub const EARLIER_RUN: usize = 0;
/// A recipe is stored whole if it changes at most this many single values, as for 32x32 colour
/// pixels. A photo's would be twice the size of its file.
const MAX_STORED_RESIDUAL: usize = 32 * 32 * 3;

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredImages {
    pub bounds: Bounds,
    /// In the order that they have in their sets.
    pub accepted: Vec<StoredImage>,
    /// Those that a person has rejected, which can be brought back.
    pub rejected: Vec<Rejection>,
    /// The ids of the pre-training mutants that the search aimed at.
    pub targets: Vec<String>,
    #[serde(default)]
    pub search: Option<SearchBasis>,
    /// For each image from the pool, by its number as a seed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pool: BTreeMap<usize, PoolRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<CarryReport>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredImage {
    pub file: String,
    pub origin: Origin,
    /// Decides the name of its file in the enlarged set. Older runs went by its position.
    #[serde(default)]
    pub number: Option<usize>,
    /// Present if no stored recipe makes it again: it is real, or has too many changed pixels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub words: Option<Words>,
    /// The review in which a person has confirmed its label, if one has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried: Option<CarriedImage>,
}

/// What is known of an image that was made for an earlier model.
#[derive(Clone, Serialize, Deserialize)]
pub struct CarriedImage {
    /// Those that its recipe is a share of.
    pub bounds: Bounds,
    /// What this run's model says of it, in words, unless that is right.
    pub wrong_answer: Option<String>,
}

impl StoredImage {
    pub fn bounds_in(&self, run: &StoredImages) -> Bounds {
        self.carried.as_ref().map_or(run.bounds, |own| own.bounds)
    }
}

/// What a report says of a recipe.
#[derive(Clone, Serialize, Deserialize)]
pub struct Words {
    pub recipe: String,
    pub change: String,
}

impl Words {
    pub fn of(recipe: &Recipe, bounds: &Bounds, image: &Image) -> Self {
        let shorter_side = image.height.min(image.width);
        let mut visible = *bounds;
        if image.channels == 1 {
            visible.balance = 0.0;
        }
        Self {
            recipe: recipe.describe(bounds, shorter_side),
            change: recipe.in_words(&visible, shorter_side),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rejection {
    pub image: StoredImage,
    /// Where it was among the accepted ones.
    pub position: usize,
    /// Which review rejected it, from 1.
    pub review: usize,
    /// The name that its file had in the enlarged set, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name_in_set: Option<String>,
}

impl StoredImages {
    pub fn new(bounds: Bounds) -> Self {
        Self {
            bounds,
            accepted: Vec::new(),
            rejected: Vec::new(),
            targets: Vec::new(),
            search: None,
            pool: BTreeMap::new(),
            from: None,
        }
    }

    pub fn read(run: &Path) -> Result<Self> {
        let mut stored: Self = files::read_versioned(&run.join(RECIPES), VERSION)?;
        stored.fill_in_numbers();
        if stored.search.is_none() {
            // Older runs have it only in their report.
            let search = read_report(run).ok().and_then(|report| report.search);
            stored.search = search.map(|search| search.basis());
        }
        Ok(stored)
    }

    pub fn write(&self, run: &Path) -> Result<()> {
        files::write_versioned(&run.join(RECIPES), VERSION, self)
    }

    pub fn rejected_images(&self) -> impl Iterator<Item = &StoredImage> {
        self.rejected.iter().map(|rejection| &rejection.image)
    }

    /// The number of graded images that this run's own reviews have dropped.
    pub fn rejected_graded(&self) -> usize {
        let own = self.rejected.iter().filter(|own| own.review != EARLIER_RUN);
        own.filter(|own| own.image.origin.purpose == ImagePurpose::Graded)
            .count()
    }

    /// There is one for an image that is itself from the pool.
    pub fn record_of(&self, origin: &Origin) -> Option<&PoolRecord> {
        let record = self.pool.get(&origin.seed);
        record.filter(|_| origin.purpose == ImagePurpose::Real)
    }

    pub fn standing_of(&self, origin: &Origin) -> Standing {
        let record = self.record_of(origin);
        record.map_or(Standing::Test, PoolRecord::standing)
    }

    /// The number of the last review that is in force, if there is one.
    pub fn last_review(&self) -> Option<usize> {
        let labelling = self.pool.values().filter_map(|record| record.review);
        let approving = self.accepted.iter().filter_map(|image| image.approved);
        let rejecting = self.rejected.iter().map(|own| own.review);
        let last = labelling.chain(approving).chain(rejecting).max();
        last.filter(|&review| review != EARLIER_RUN)
    }

    pub fn next_review(&self) -> usize {
        self.last_review().unwrap_or(EARLIER_RUN) + 1
    }

    /// Whether a person has seen this seed, by approving an image of it.
    pub fn is_approved_seed(&self, seed: usize) -> bool {
        let mut approved = self.accepted.iter().filter(|own| own.approved.is_some());
        approved.any(|image| image.origin.seed == seed)
    }

    /// The seeds that have had an image rejected, and are not used again.
    pub fn barred_seeds(&self) -> Vec<usize> {
        self.rejected_images()
            .map(|image| image.origin.seed)
            .collect()
    }

    /// Appends an image, with a number that no other one has had.
    pub fn accept(&mut self, file: String, test: &GeneratedTest) {
        let mut origin = test.origin.clone();
        let [.., residual] = origin.recipe.groups();
        let is_large = residual.len() > MAX_STORED_RESIDUAL || test.is_real();
        let words = is_large.then(|| Words::of(&origin.recipe, &self.bounds, &test.image));
        if is_large {
            origin.recipe.drop_residual();
        }
        let all = self.accepted.iter().chain(self.rejected_images());
        let highest = all.filter_map(|image| image.number).max();
        self.accepted.push(StoredImage {
            file,
            origin,
            words,
            approved: None,
            carried: None,
            number: Some(highest.map_or(0, |highest| highest.saturating_add(1))),
        });
    }

    /// Gives each accepted image a number above that of the one before, and changes as few numbers
    /// as that allows.
    pub fn fill_in_numbers(&mut self) {
        let mut next: usize = 0;
        for image in &mut self.accepted {
            let number = image.number.unwrap_or(next).max(next);
            image.number = Some(number);
            next = number.saturating_add(1);
        }
    }

    /// Those of the accepted images.
    pub fn numbers(&self) -> Vec<usize> {
        self.accepted
            .iter()
            .filter_map(|image| image.number)
            .collect()
    }
}
