//! The strategy of gradient steps.
//!
//! It lowers the mutant's margin until the healthy margin has fallen to the least one allowed. From
//! there it moves in the direction that lowers the first and keeps the second. Steps that would
//! leave the gate slide along its limits.

use std::sync::atomic::Ordering;
use std::time::Instant;

use rayon::prelude::*;

use super::gradient_step::Step;
use super::trajectory::{self, Trajectory};
use crate::Result;
use crate::search::attempt::Attempt;
use crate::search::candidate::{Candidate, Rendered};
use crate::search::many_parts::Pull;
use crate::search::size::MARGIN_HEADROOM;
use crate::search::strategy::SearchStrategy;
use crate::validity::Figures;

/// The share of the first step's length that is lost evenly until the settling steps. Long steps
/// cover ground, and short ones are more exact.
const SHRINKAGE: f32 = 0.7;
/// Rounding to 8 bits moves a margin at random, so this multiple of the least one counts as the aim.
const NEAR_ENOUGH: f32 = 1.2;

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
    let descent = search.size.descent;
    let seed_figures: Vec<Figures> = trajectories
        .par_iter()
        .map(|trajectory| trajectory.current.seed)
        .map(|seed| search.gate.measure_from(seed, &seed.framed))
        .collect();
    let activity_worth = attempt.activity_worth.unwrap_or(0.0);
    if attempt.activity_worth.is_some() {
        trajectories.iter_mut().for_each(Trajectory::forget_cost);
    }
    let mut earlier = None;
    let mut step = 0;
    while step < descent.steps && !is_finished(attempt, trajectories) && attempt.may_continue()? {
        let start = Instant::now();
        let images: Vec<Rendered> = trajectories
            .par_iter()
            .map(|trajectory| trajectory.current.render(search))
            .collect::<Result<_>>()?;
        let progress = (step as f32 / (descent.steps - descent.settling_steps) as f32).min(1.0);
        let has_mutant = !attempt.objective.mutants.is_empty();
        let pull = Pull::at(step, progress, has_mutant);
        let objective = &attempt.objective;
        let pass = (attempt.guides).backward(
            objective,
            &images,
            earlier.as_ref(),
            activity_worth,
            pull,
        )?;
        trajectories
            .par_iter_mut()
            .enumerate()
            .for_each(|(nth, trajectory)| {
                let image = &images[nth];
                let outputs = pass.outputs.image(nth);
                let margins =
                    trajectory.observe(attempt, image, outputs, Some(pass.activities[nth]));
                let candidate = &mut trajectory.current;
                let constraints =
                    search
                        .gate
                        .constraints(image.seed, &seed_figures[nth], &image.framed);
                let (lowers_mutant_margin, spare_margin) = match objective.many_parts() {
                    Some(parts) if pull.settles => (
                        false,
                        parts.unrest(objective.row(outputs, 0), &image.label, pull),
                    ),
                    Some(_) => (true, 0.0),
                    None => (
                        progress < 1.0,
                        margins.healthy_margin - MARGIN_HEADROOM * search.least_margin,
                    ),
                };
                let step = Step {
                    length: descent.first_length * (1.0 - SHRINKAGE * progress),
                    whole_image_rate: descent.whole_image_rate,
                    lowers_mutant_margin,
                    spare_margin,
                    gradients: pass.gradients(nth, candidate, image, constraints),
                };
                step.take(candidate.recipe_mut());
            });
        earlier = Some(pass);
        step += 1;
        // If time is short, steps in the middle are left out, since the last ones make images
        // valid.
        if let Some(time) = attempt.time_left() {
            let affordable = time.div_duration_f64(start.elapsed()) as usize;
            if descent.steps - step > affordable {
                step = descent.steps - affordable;
                attempt.has_skipped_steps.store(true, Ordering::Relaxed);
            }
        }
    }
    Ok(())
}

/// An attempt without a mutant ends once all its images are at their aim.
fn is_finished(attempt: &Attempt, trajectories: &[Trajectory]) -> bool {
    let aim = NEAR_ENOUGH * attempt.least_margin();
    let is_at_aim = |trajectory: &Trajectory| trajectory.has_reached(aim);
    let has_one_aim =
        attempt.objective.mutants.is_empty() && attempt.objective.many_parts().is_none();
    trajectories.is_empty() || (has_one_aim && trajectories.iter().all(is_at_aim))
}
