//! The strategy that needs no gradients: each trajectory moves to the best of a few random changes.

use rayon::prelude::*;

use super::trajectory::{self, Trajectory};
use crate::Result;
use crate::search::attempt::Attempt;
use crate::search::candidate::Candidate;
use crate::search::strategy::SearchStrategy;

/// Far more than the hybrid strategy has, since no gradient steps follow.
const GENERATIONS: usize = 60;
/// The random changes that each trajectory tries in a generation.
const CHILDREN: usize = 4;
/// The deviation of a child from its parent, as a share of the bounds. It shrinks evenly, so that
/// the search explores first and refines later.
const FIRST_DEVIATION: f32 = 0.3;
const LAST_DEVIATION: f32 = 0.03;

pub struct Random;

impl SearchStrategy for Random {
    fn name(&self) -> &str {
        "random"
    }

    fn search<'a>(&self, attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
        let mut trajectories = trajectory::start(attempt)?;
        evolve(attempt, &mut trajectories, GENERATIONS)?;
        Ok(trajectory::best_candidates(trajectories))
    }
}

pub fn evolve<'a>(
    attempt: &mut Attempt<'a>,
    trajectories: &mut [Trajectory<'a>],
    generations: usize,
) -> Result<()> {
    let mut lowest_costs = vec![f32::INFINITY; trajectories.len()];
    for generation in 0..generations {
        if !attempt.may_continue()? {
            break;
        }
        let deviation = FIRST_DEVIATION
            + (LAST_DEVIATION - FIRST_DEVIATION) * generation as f32 / generations as f32;
        let mut children = Vec::new();
        for Trajectory { current, .. } in &*trajectories {
            for _ in 0..CHILDREN {
                let recipe = current.recipe().perturbed(deviation, &mut attempt.random);
                children.push(current.with_recipe(recipe));
            }
        }
        let images = attempt.render(&children)?;
        let outputs = attempt.guides.outputs(&images)?;
        trajectories
            .par_iter_mut()
            .zip(&mut lowest_costs)
            .enumerate()
            .for_each(|(nth, (trajectory, lowest_cost))| {
                for child in nth * CHILDREN..(nth + 1) * CHILDREN {
                    let margins =
                        trajectory.observe(attempt, &images[child], outputs.image(child), None);
                    let cost = margins.cost(attempt.least_margin());
                    if cost < *lowest_cost {
                        *lowest_cost = cost;
                        trajectory.current = children[child].clone();
                    }
                }
            });
    }
    Ok(())
}
