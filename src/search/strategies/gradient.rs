//! The strategy of gradient steps.
//!
//! It lowers the mutant's margin until the healthy margin has fallen to the least one allowed. From
//! there it moves in the direction that lowers the first and keeps the second. Steps that would
//! leave the gate slide along its limits.

use rayon::prelude::*;

use super::gradient_step::Step;
use super::trajectory::{self, Trajectory};
use crate::Result;
use crate::search::attempt::Attempt;
use crate::search::candidate::{Candidate, Rendered};
use crate::search::context::Search;
use crate::search::objective::Margins;
use crate::search::strategy::SearchStrategy;
use crate::validity::{Constraint, Figures};

const STEPS: usize = 30;
/// A step costs far more on a large model.
const HEAVY_STEPS: usize = 12;
/// The last steps only settle on the healthy margin, which a linear step misses by a little.
const SETTLING_STEPS: usize = 5;
/// The first [`Step::length`], and the share of it that is lost evenly until the settling steps.
/// Long steps cover ground, and short ones are more exact.
const FIRST_LENGTH: f32 = 0.12;
const SHRINKAGE: f32 = 0.7;
/// Steps aim at this multiple of the least margin, so that one that misses a little is still valid.
const MARGIN_HEADROOM: f32 = 1.15;
/// Once a lone mutant is wrong by this share of a typical margin, more change would only make the
/// image stranger. Retrained instances have no such limit, since their images must expose milder
/// mutants too.
const ENOUGH_DEPTH: f32 = 0.1;

pub struct Gradient;

impl SearchStrategy for Gradient {
    fn name(&self) -> &str {
        "gradient"
    }

    fn search<'a>(&self, attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
        let mut trajectories = trajectory::start(attempt)?;
        descend(attempt, &mut trajectories)?;
        Ok(trajectory::best_candidates(trajectories))
    }
}

pub fn descend(attempt: &Attempt, trajectories: &mut [Trajectory]) -> Result<()> {
    let search = attempt.search;
    let steps = if search.subject.is_heavy() {
        HEAVY_STEPS
    } else {
        STEPS
    };
    let seed_figures: Vec<Figures> = trajectories
        .par_iter()
        .map(|trajectory| trajectory.current.seed)
        .map(|seed| search.gate.measure_from(seed, &seed.framed))
        .collect();
    for step in 0..steps {
        if trajectories.is_empty() || !attempt.may_continue()? {
            break;
        }
        let images: Vec<Rendered> = trajectories
            .par_iter()
            .map(|trajectory| trajectory.current.render(&search.subject.view))
            .collect::<Result<_>>()?;
        let pass = attempt.guides.backward(&attempt.objective, &images)?;
        let progress = (step as f32 / (steps - SETTLING_STEPS) as f32).min(1.0);
        trajectories
            .par_iter_mut()
            .enumerate()
            .for_each(|(nth, trajectory)| {
                let image = &images[nth];
                let margins = trajectory.observe(attempt, image, pass.outputs.image(nth));
                let candidate = &mut trajectory.current;
                let step = Step {
                    length: FIRST_LENGTH * (1.0 - SHRINKAGE * progress),
                    lowers_mutant_margin: progress < 1.0 && !is_deep_enough(attempt, margins),
                    spare_margin: margins.healthy_margin - MARGIN_HEADROOM * search.least_margin,
                    gradients: pass.gradients(nth, candidate, image),
                    constraints: constraints(search, candidate, image, &seed_figures[nth]),
                };
                step.take(candidate.recipe_mut());
            });
    }
    Ok(())
}

fn is_deep_enough(attempt: &Attempt, margins: Margins) -> bool {
    attempt.objective.mutants.len() == 1
        && margins.mutant_margin < -ENOUGH_DEPTH * attempt.search.typical_margin
}

/// The gate's limits near an image, with gradients by the candidate's parameters.
pub fn constraints(
    search: &Search,
    candidate: &Candidate,
    image: &Rendered,
    seed_figures: &Figures,
) -> Vec<Constraint> {
    let view = &search.subject.view;
    search
        .gate
        .constraints(image.seed, seed_figures, &image.framed)
        .into_iter()
        .map(|Constraint { slack, gradient }| {
            let by_pixels = view.unframed_gradient(image.seed.size(), gradient);
            let gradient = candidate
                .parameter_gradient(image, &by_pixels)
                .values()
                .collect();
            Constraint { slack, gradient }
        })
        .collect()
}
