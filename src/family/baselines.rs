//! Images that were made without looking at any mutant. They show how much of a gain comes from
//! merely adding images.

use std::collections::BTreeMap;

use crate::Result;
use crate::observer::stage;
use crate::search::{GeneratedTest, Search, boundary_baseline, random_baseline};

/// The most draws of random images.
const MAX_RANDOM_DRAWS: usize = 10;
/// A draw that gains a share g of n mutants varies by about sqrt(g / n). The mean of this many times
/// g draws then varies less than a score of a half does with the sample of mutants.
const DRAWS_PER_GAIN: f64 = 8.0;

/// Each baseline has as many images as the run has generated, if it can find them.
pub struct Baselines {
    /// Images near the model's decision boundary.
    pub boundary: Vec<GeneratedTest>,
    /// Independent draws of random transformations.
    pub random: Vec<Vec<GeneratedTest>>,
}

/// What one family's judges make of the original tests with the images of one baseline.
pub struct BaselineResult {
    pub score: Option<f64>,
    /// For the id of each held-out survivor that met the images, whether they kill it. It is empty
    /// unless the family's score is a share of such mutants.
    pub kills: BTreeMap<String, bool>,
}

impl Baselines {
    /// All of them at once, which takes much memory if they are photos.
    pub fn generate(search: &Search, count: usize) -> Result<Self> {
        let boundary = Self::boundary(search, count)?;
        let mut random = Vec::new();
        Self::for_each_random_draw(search, count, |images| {
            random.push(images);
            Ok(1.0)
        })?;
        Ok(Self { boundary, random })
    }

    pub fn boundary(search: &Search, count: usize) -> Result<Vec<GeneratedTest>> {
        search.observer.stage(stage::BASELINES, count as u64);
        let images = boundary_baseline(search, count)?;
        note_shortfall(search, "boundary", images.len(), count);
        Ok(images)
    }

    /// Hands `take` the images of each draw. It returns the most that a score has gained from the
    /// draws so far, on average, which decides whether more are needed.
    pub fn for_each_random_draw(
        search: &Search,
        count: usize,
        mut take: impl FnMut(Vec<GeneratedTest>) -> Result<f64>,
    ) -> Result<()> {
        search.observer.stage(stage::RANDOM_BASELINES, 0);
        let mut smallest_draw = count;
        for draw in 0..MAX_RANDOM_DRAWS {
            let images = random_baseline(search, &format!("random baseline {draw}"), count)?;
            smallest_draw = smallest_draw.min(images.len());
            if DRAWS_PER_GAIN * take(images)? <= (draw + 1) as f64 {
                break;
            }
        }
        note_shortfall(search, "random", smallest_draw, count);
        Ok(())
    }
}

fn note_shortfall(search: &Search, name: &str, found: usize, count: usize) {
    if found < count {
        search.observer.note(&format!(
            "The {name} baseline found only {found} valid images, not {count}, so it may be too \
             low."
        ));
    }
}
