//! One seed on its way to a new image.

use crate::Result;
use crate::search::attempt::Attempt;
use crate::search::candidate::{Candidate, Rendered};
use crate::search::generated::Origin;
use crate::search::objective::Margins;

pub struct Trajectory<'a> {
    /// Where the next step starts. It need not be valid.
    pub current: Candidate<'a>,
    best: Option<Best>,
}

/// The valid image with the lowest mutant margin so far.
struct Best {
    mutant_margin: f32,
    origin: Origin,
}

impl Trajectory<'_> {
    /// Whether it has a valid image whose mutant margin is at most this.
    pub fn has_reached(&self, margin: f32) -> bool {
        self.best
            .as_ref()
            .is_some_and(|best| best.mutant_margin <= margin)
    }

    /// Returns the margins of an image of this seed, and keeps it if it is valid and the best yet.
    /// In that comparison, the `bonus` is taken off its mutant margin.
    pub fn observe(
        &mut self,
        attempt: &Attempt,
        image: &Rendered,
        outputs: &[f32],
        bonus: f32,
    ) -> Margins {
        let margins = attempt.margins(image, outputs);
        let mutant_margin = margins.mutant_margin - bonus;
        let is_better = self
            .best
            .as_ref()
            .is_none_or(|best| mutant_margin < best.mutant_margin);
        // The gate is costly, so it is asked last.
        if is_better
            && attempt.is_near_boundary(margins)
            && margins.healthy_margin >= attempt.least_margin()
            && let Some(origin) = attempt.admit(image, outputs)
        {
            self.best = Some(Best {
                mutant_margin,
                origin,
            });
        }
        margins
    }
}

/// A trajectory from each of the attempt's starting points.
pub fn start<'a>(attempt: &mut Attempt<'a>) -> Result<Vec<Trajectory<'a>>> {
    let starts = attempt.starting_points()?;
    Ok(starts
        .into_iter()
        .map(|current| Trajectory {
            current,
            best: None,
        })
        .collect())
}

/// The best candidate of each trajectory that has had a valid one.
pub fn best_candidates(trajectories: Vec<Trajectory>) -> Vec<Candidate> {
    trajectories
        .into_iter()
        .filter_map(|Trajectory { current, best }| Some(current.admitted_as(best?.origin)))
        .collect()
}
