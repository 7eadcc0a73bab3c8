//! Makes the change of an image smaller, once the image has met its goal.
//!
//! Each step moves the recipe towards no change at all, and then restores the margins by the
//! correction that changes the picture least. Whatever did not help the goal thus fades away.

mod goal;
mod parts;
mod projection;

use mutaug_transforms::Recipe;
use rayon::prelude::*;

pub use self::goal::KILL_SLACK;
use self::goal::{Goal, Standing};
use self::parts::{Part, costs};
use self::projection::{Condition, nearest};
use super::attempt::Attempt;
use super::candidate::{Candidate, Rendered};
use super::generated::Origin;
use super::guides::Gradients;
use super::many_parts::Pull;
use super::size::Shrinking;
use crate::Result;
use crate::validity::Figures;

/// A change of fewer grey levels is hard to see, and making it smaller would only cost kills.
pub const FAINT_CHANGE: f32 = 8.0;
/// The share of the recipe that a shrinking step keeps.
const SHRINKING_FACTOR: f32 = 0.75;
/// The parts that together do less than this share of the work are dropped.
const IDLE_SHARE: f32 = 0.1;

struct Task<'a> {
    current: Candidate<'a>,
    seed_figures: Figures,
    /// For each parameter, the squared change of the picture at its bound.
    costs: Vec<f32>,
    /// Known from the first step on.
    goal: Option<Goal>,
    best: Origin,
    /// Its visible distance from the seed, and then its negated [`Standing::gap`]. Less is better.
    best_rank: (f32, f32),
}

/// Each of the admitted `candidates` with the smallest change that was found to do as well.
pub fn shrink<'a>(
    attempt: &Attempt<'a>,
    candidates: Vec<(Candidate<'a>, Origin)>,
    shrinking: Shrinking,
) -> Result<Vec<Origin>> {
    let search = attempt.search;
    let mut tasks: Vec<Task> = candidates
        .into_par_iter()
        .map(|(candidate, origin)| Task {
            current: candidate.with_recipe(origin.recipe.clone()),
            seed_figures: search
                .gate
                .measure_from(candidate.seed, &candidate.seed.framed),
            costs: costs(search, candidate.seed, &origin.recipe),
            goal: None,
            best: origin,
            best_rank: (f32::INFINITY, 0.0),
        })
        .collect();
    for tasks in tasks.chunks_mut(attempt.guides.batch_size()) {
        take_steps(attempt, tasks, shrinking)?;
    }
    Ok(tasks.into_iter().map(|task| task.best).collect())
}

fn take_steps<'a>(
    attempt: &Attempt<'a>,
    tasks: &mut [Task<'a>],
    shrinking: Shrinking,
) -> Result<()> {
    let activity_worth = attempt.activity_worth.unwrap_or(0.0);
    let first_settling = shrinking.steps - shrinking.settling_steps;
    let mut earlier = None;
    for step in 0..shrinking.steps {
        if !attempt.may_continue()? {
            break;
        }
        let images: Vec<Rendered> = tasks
            .par_iter()
            .map(|task| task.current.render(attempt.search))
            .collect::<Result<_>>()?;
        let guides = &attempt.guides;
        let pass = guides.backward(
            &attempt.objective,
            &images,
            earlier.as_ref(),
            activity_worth,
            Pull::APART,
        )?;
        tasks.par_iter_mut().enumerate().for_each(|(nth, task)| {
            let (image, outputs) = (&images[nth], pass.outputs.image(nth));
            let standing = Standing {
                margins: attempt.margins(image, outputs),
                bonus: activity_worth * pass.activities[nth],
            };
            let distance = image.seed.distance_to(&image.framed);
            let is_faint = distance < FAINT_CHANGE;
            let is_settling = step >= first_settling;

            let goal = task.goal.get_or_insert_with(|| Goal::of(attempt, standing));
            if is_faint && !is_settling {
                goal.raise_above(standing);
            }
            let shortfalls = goal.shortfalls(standing);
            if step == 0 || goal.is_met(standing) {
                let rank = (distance.max(FAINT_CHANGE), -standing.gap());
                task.keep_if_better(attempt, image, outputs, rank);
            }
            if step + 1 == shrinking.steps {
                return;
            }

            let gate = attempt.search.gate;
            let mut constraints = gate.constraints(image.seed, &task.seed_figures, &image.framed);
            constraints.extend(gate.nearness_to_seed(image.seed, &image.framed));
            let gradients = pass.gradients(nth, &task.current, image, constraints);
            let mut start = image.recipe.clone();
            if !is_settling && !is_faint {
                start
                    .values_mut()
                    .for_each(|value| *value *= SHRINKING_FACTOR);
            }
            if step + 1 == first_settling {
                task.drop_idle_parts(&mut start, &gradients);
            }
            let conditions = conditions(gradients, shortfalls);
            *task.current.recipe_mut() = nearest(&start, &image.recipe, &task.costs, &conditions);
        });
        earlier = Some(pass);
    }
    Ok(())
}

impl Task<'_> {
    fn keep_if_better(
        &mut self,
        attempt: &Attempt,
        image: &Rendered,
        outputs: &[f32],
        rank: (f32, f32),
    ) {
        // The gate is costly, so it is asked last.
        if rank < self.best_rank
            && let Some(origin) = attempt.admit(image, outputs)
        {
            self.best = origin;
            self.best_rank = rank;
        }
    }

    /// Sets the parts that do least for the goal to zero, for good.
    fn drop_idle_parts(&mut self, recipe: &mut Recipe, gradients: &Gradients) {
        let values = Vec::from_iter(recipe.values());
        let healthy = Vec::from_iter(gradients.healthy.values());
        let mutant = Vec::from_iter(gradients.mutant.values());
        let work_of = |part: &Part| {
            let sum = |slopes: &[f32]| part.clone().map(|at| slopes[at] * values[at]).sum::<f32>();
            sum(&healthy).abs() + (sum(&mutant) - sum(&healthy)).abs()
        };
        let cost_of = |part: &Part| -> f32 {
            part.clone()
                .map(|at| self.costs[at] * values[at].powi(2))
                .sum()
        };
        let mut parts = parts::of(recipe);
        let mut spare = IDLE_SHARE * parts.iter().map(work_of).sum::<f32>();
        // The most visible part stays, since it is what sets the image apart from its seed.
        parts.sort_by(|a, b| cost_of(a).total_cmp(&cost_of(b)));
        parts.pop();
        parts.sort_by(|a, b| work_of(a).total_cmp(&work_of(b)));
        let idle = Vec::from_iter(parts.into_iter().take_while(|part| {
            spare -= work_of(part);
            spare >= 0.0
        }));
        for part in idle {
            self.costs[part.clone()].fill(f32::INFINITY);
            let values = recipe.values_mut().skip(part.start).take(part.len());
            values.for_each(|value| *value = 0.0);
        }
    }
}

/// What a step must do: make up for the two shortfalls, and stay in the gate.
fn conditions(gradients: Gradients, [margin_shortfall, gap_shortfall]: [f32; 2]) -> Vec<Condition> {
    let healthy = Vec::from_iter(gradients.healthy.values());
    let narrowing = gradients.mutant.values().zip(&healthy);
    let mut conditions = vec![Condition {
        gradient: narrowing
            .map(|(mutant, healthy)| mutant - healthy)
            .collect(),
        change: f32::NEG_INFINITY..=-gap_shortfall,
    }];
    conditions.extend(gradients.constraints.into_iter().map(|limit| Condition {
        gradient: limit.gradient,
        change: f32::NEG_INFINITY..=limit.slack,
    }));
    // The last condition is met most exactly.
    conditions.push(Condition {
        gradient: healthy,
        change: margin_shortfall..=margin_shortfall,
    });
    conditions
}
