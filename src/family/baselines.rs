//! Images that were made without looking at any mutant. They show how much of a gain comes from
//! merely adding images.

use crate::Result;
use crate::observer::stage;
use crate::search::{GeneratedTest, Search, boundary_baseline, random_baseline};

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
    /// The ids of the held-out mutants that still survive, if the family's score is their share.
    pub survivors: Vec<String>,
}

impl Baselines {
    /// All of them at once, which takes much memory if they are photos.
    pub fn generate(search: &Search, count: usize) -> Result<Self> {
        let boundary = Self::boundary(search, count)?;
        let mut random = Vec::new();
        Self::for_each_random_draw(search, count, |images| {
            random.push(images);
            Ok(())
        })?;
        Ok(Self { boundary, random })
    }

    pub fn boundary(search: &Search, count: usize) -> Result<Vec<GeneratedTest>> {
        search.observer.stage(stage::BASELINES, count as u64);
        let images = boundary_baseline(search, count)?;
        note_shortfall(search, "boundary", images.len(), count);
        Ok(images)
    }

    /// Hands `take` the images of each draw.
    pub fn for_each_random_draw(
        search: &Search,
        count: usize,
        mut take: impl FnMut(Vec<GeneratedTest>) -> Result<()>,
    ) -> Result<()> {
        search
            .observer
            .stage(stage::RANDOM_BASELINES, search.size.random_draws as u64);
        let mut smallest_draw = count;
        for draw in 0..search.size.random_draws {
            let images = random_baseline(search, &format!("random baseline {draw}"), count)?;
            smallest_draw = smallest_draw.min(images.len());
            take(images)?;
            search.observer.advance(1);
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
