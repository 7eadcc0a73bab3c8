//! Images that were made without looking at any mutant. They show how much of a gain comes from
//! merely adding images.

use crate::Result;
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
    /// The score of one random draw varies, so the report gives the mean of this many.
    pub const RANDOM_DRAWS: usize = 10;

    pub fn generate(search: &Search, count: usize) -> Result<Self> {
        let observer = search.observer;
        let total = count * (1 + Self::RANDOM_DRAWS);
        observer.stage("Making baselines", total as u64);
        let boundary = boundary_baseline(search, count)?;
        let mut random = Vec::new();
        for draw in 0..Self::RANDOM_DRAWS {
            let name = format!("random baseline {draw}");
            random.push(random_baseline(search, &name, count)?);
            observer.advance(count as u64);
        }

        let smallest_draw = random.iter().map(Vec::len).min().unwrap_or(count);
        for (name, found) in [("boundary", boundary.len()), ("random", smallest_draw)] {
            if found < count {
                observer.note(&format!(
                    "The {name} baseline found only {found} valid images, not {count}, so it may \
                     be too low."
                ));
            }
        }
        Ok(Self { boundary, random })
    }
}
