//! Times a piece of a search, for a run's forecast.

use std::time::{Duration, Instant};

use super::attempt::{Attempt, Effort};
use super::context::Search;
use super::guides::MutantGuides;
use super::size::{Descent, ROUND, STARTS, SearchSize};
use super::strategies::{descend, trajectories_from};
use crate::Result;
use crate::model::Graph;

/// A shorter time says more about starting up than about a step.
const MIN_TIMED: Duration = Duration::from_millis(200);

/// The seconds for each gradient step of an attempt on these `mutants`, with all threads at work.
pub fn seconds_per_step(search: &Search, mutants: &[Graph]) -> Result<f64> {
    let descent = Descent {
        steps: 1,
        settling_steps: 0,
        ..search.size.descent
    };
    let search = &Search {
        size: SearchSize {
            descent,
            ..search.size
        },
        ..*search
    };
    let at_once = ROUND
        .min(rayon::current_num_threads())
        .min(search.subject.max_side_by_side().max(1));
    let times = search.side_by_side(&vec![(); at_once], |()| {
        let guides = MutantGuides::of(mutants);
        let mut attempt = Attempt::new(search, "pace", guides, Effort::usual(search))?;
        let seeds = search.seeds.iter().take(STARTS);
        let starts = Vec::from_iter(seeds.map(|seed| attempt.start_without_rival(seed)));
        let mut trajectories = trajectories_from(starts);
        let start = Instant::now();
        let mut steps = 0;
        while steps == 0 || (start.elapsed() < MIN_TIMED && steps < search.size.steps_per_attempt())
        {
            descend(&attempt, &mut trajectories)?;
            steps += 1;
        }
        Ok(start.elapsed().as_secs_f64() / steps as f64)
    })?;
    Ok(times.iter().sum::<f64>() / (at_once * at_once) as f64)
}
