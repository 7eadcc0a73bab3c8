//! One seed on its way to a new image.

use crate::Result;
use crate::search::attempt::Attempt;
use crate::search::candidate::{Candidate, Rendered};
use crate::search::generated::Origin;
use crate::search::margins::Margins;

pub struct Trajectory<'a> {
    /// Where the next step starts. It need not be valid.
    pub current: Candidate<'a>,
    best: Option<Best>,
}

/// The valid image with the lowest cost so far.
struct Best {
    cost: f32,
    origin: Origin,
}

impl Trajectory<'_> {
    /// Whether it has a valid image whose cost is at most this. Without a mutant, that is its margin.
    pub fn has_reached(&self, cost: f32) -> bool {
        self.best.as_ref().is_some_and(|best| best.cost <= cost)
    }

    /// Keeps the best image only until there is another, since costs are counted otherwise from now.
    pub fn forget_cost(&mut self) {
        if let Some(best) = &mut self.best {
            best.cost = f32::INFINITY;
        }
    }

    /// Returns the margins of an image of this seed, and keeps it if it is valid and the best yet.
    pub fn observe(
        &mut self,
        attempt: &Attempt,
        image: &Rendered,
        outputs: &[f32],
        activity: Option<f32>,
    ) -> Margins {
        let margins = attempt.margins(image, outputs);
        let mut cost = margins.mutant_margin;
        if let Some((worth, activity)) = attempt.activity_worth.zip(activity) {
            // Unseen faults kill by the size of the features beside the margin. The activity is the
            // logarithm of their square.
            let relative_margin = margins.healthy_margin / attempt.least_margin();
            cost -= worth * (activity - 2.0 * relative_margin.ln());
        }
        let is_better = self.best.as_ref().is_none_or(|best| cost < best.cost);
        // The gate is costly, so it is asked last.
        if is_better
            && attempt.is_near_boundary(margins)
            && margins.healthy_margin >= attempt.least_margin()
            && let Some(origin) = attempt.admit(image, outputs)
        {
            self.best = Some(Best { cost, origin });
        }
        margins
    }
}

/// A trajectory from each of the attempt's starting points.
pub fn start<'a>(attempt: &mut Attempt<'a>) -> Result<Vec<Trajectory<'a>>> {
    Ok(trajectories_from(attempt.starting_points()?))
}

pub fn trajectories_from(starts: Vec<Candidate>) -> Vec<Trajectory> {
    let trajectory = |current| Trajectory {
        current,
        best: None,
    };
    starts.into_iter().map(trajectory).collect()
}

/// The best candidate of each trajectory that has had a valid one.
pub fn best_candidates(trajectories: Vec<Trajectory>) -> Vec<Candidate> {
    trajectories
        .into_iter()
        .filter_map(|Trajectory { current, best }| Some(current.admitted_as(best?.origin)))
        .collect()
}
