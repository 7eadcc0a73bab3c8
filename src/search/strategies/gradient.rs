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
use crate::search::context::Search;
use crate::search::objective::Margins;
use crate::search::strategy::SearchStrategy;
use crate::validity::Figures;

/// The share of the first step's length that is lost evenly until the settling steps. Long steps
/// cover ground, and short ones are more exact.
const SHRINKAGE: f32 = 0.7;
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
    let descent = search.size.descent;
    let seed_figures: Vec<Figures> = trajectories
        .par_iter()
        .map(|trajectory| trajectory.current.seed)
        .map(|seed| search.gate.measure_from(seed, &seed.framed))
        .collect();
    let activity_worth = attempt.activity_worth.unwrap_or(0.0);
    let mut earlier = None;
    let mut step = 0;
    while step < descent.steps && !is_finished(attempt, trajectories) && attempt.may_continue()? {
        let start = Instant::now();
        let images: Vec<Rendered> = trajectories
            .par_iter()
            .map(|trajectory| trajectory.current.render(&search.subject.view))
            .collect::<Result<_>>()?;
        let pass = attempt.guides.backward(
            &attempt.objective,
            &images,
            earlier.as_ref(),
            activity_worth,
        )?;
        let progress = (step as f32 / (descent.steps - descent.settling_steps) as f32).min(1.0);
        trajectories
            .par_iter_mut()
            .enumerate()
            .for_each(|(nth, trajectory)| {
                let image = &images[nth];
                let margins = trajectory.observe(
                    attempt,
                    image,
                    pass.outputs.image(nth),
                    activity_worth * pass.activities[nth],
                );
                let candidate = &mut trajectory.current;
                let constraints =
                    search
                        .gate
                        .constraints(image.seed, &seed_figures[nth], &image.framed);
                let step = Step {
                    length: descent.first_length * (1.0 - SHRINKAGE * progress),
                    whole_image_rate: descent.whole_image_rate,
                    lowers_mutant_margin: progress < 1.0 && !is_deep_enough(attempt, margins),
                    spare_margin: margins.healthy_margin
                        - descent.margin_headroom * search.least_margin,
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

/// Where steps are costly, an attempt without a mutant ends once all its images are at their aim.
fn is_finished(attempt: &Attempt, trajectories: &[Trajectory]) -> bool {
    let Search {
        size, least_margin, ..
    } = attempt.search;
    let aim = size.descent.margin_headroom * least_margin;
    let ends_early = size.joint.is_some() && attempt.objective.mutants.is_empty();
    trajectories
        .iter()
        .all(|trajectory| ends_early && trajectory.has_reached(aim))
}

fn is_deep_enough(attempt: &Attempt, margins: Margins) -> bool {
    attempt.objective.mutants.len() == 1
        && attempt.activity_worth.is_none()
        && margins.mutant_margin < -ENOUGH_DEPTH * attempt.search.typical_margin
}
