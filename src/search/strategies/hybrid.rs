//! The default strategy: a few generations of random changes, and then gradient steps.

use super::{gradient, random, trajectory};
use crate::Result;
use crate::search::attempt::Attempt;
use crate::search::candidate::Candidate;
use crate::search::strategy::SearchStrategy;

/// The random changes only pick a start for the gradient steps, so a few generations do.
const GENERATIONS: usize = 4;

pub struct Hybrid;

impl SearchStrategy for Hybrid {
    fn name(&self) -> &str {
        "hybrid"
    }

    fn search<'a>(&self, attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
        let mut trajectories = trajectory::start(attempt)?;
        random::evolve(attempt, &mut trajectories, GENERATIONS)?;
        gradient::descend(attempt, &mut trajectories)?;
        Ok(trajectory::best_candidates(trajectories))
    }
}
