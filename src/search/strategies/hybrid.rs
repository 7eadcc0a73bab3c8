//! The default strategy: a few generations of random changes, and then gradient steps.

use super::{gradient, random, trajectory};
use crate::Result;
use crate::search::attempt::Attempt;
use crate::search::candidate::Candidate;
use crate::search::strategy::SearchStrategy;

pub struct Hybrid;

impl SearchStrategy for Hybrid {
    fn name(&self) -> &str {
        "hybrid"
    }

    fn search<'a>(&self, attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
        let mut trajectories = trajectory::start(attempt)?;
        let size = attempt.search.size;
        for trajectory in &mut trajectories {
            let start = &mut trajectory.current;
            *start = start.smoothly_changed(size.start_deviation, &mut attempt.random);
            if size.has_enlarged_starts {
                *start = start.enlarged();
            }
        }
        random::evolve(attempt, &mut trajectories, size.generations)?;
        gradient::descend(attempt, &mut trajectories)?;
        Ok(trajectory::best_candidates(trajectories))
    }
}
