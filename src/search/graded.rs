//! The search for graded images: images at chosen margins, made without looking at any mutant.
//!
//! They stand in for the hard real images that a test set lacks. So each is changed no more than it
//! takes to reach its margin, and by smooth changes where those suffice.

use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::attempt::{Attempt, Effort};
use super::candidate::{Candidate, Rendered};
use super::context::Search;
use super::generated::{GeneratedTest, ImagePurpose, Origin};
use super::guides::MutantGuides;
use super::strategies::{Step, constraints};
use crate::Result;
use crate::validity::{Figures, Seed};

/// The images that are sought together.
const BATCH: usize = 16;
/// The search ends after this many seeds for each image that is wanted.
const MAX_TRIES_PER_IMAGE: usize = 3;
/// Each image starts from the best of this many random transformations, whose parameters have this
/// deviation as a share of their bounds.
const RANDOM_STARTS: usize = 4;
const START_DEVIATION: f32 = 0.4;
/// Gradient steps, of which the first ones leave single pixels alone.
const STEPS: usize = 24;
const SMOOTH_STEPS: usize = 16;
/// The longest step, as a share of the bounds.
const STEP_LENGTH: f32 = 0.25;
/// A margin within this factor of its aim is near enough.
const NEAR_ENOUGH: f32 = 1.2;
/// Multiples of this irrational number spread evenly between 0 and 1, however many are taken.
const GOLDEN_FRACTION: f32 = 0.618_034;

/// One seed on its way to one margin.
struct Task<'a> {
    aim: f32,
    current: Candidate<'a>,
    seed_figures: Figures,
    /// The valid image whose margin is nearest to the aim.
    best: Option<Origin>,
}

/// Adds up to `count` graded images to `tests`, with margins spread over `grades`.
pub fn add_graded(
    search: &Search,
    grades: &RangeInclusive<f32>,
    count: usize,
    tests: &mut Vec<GeneratedTest>,
) -> Result<()> {
    let wanted = tests.len() + count;
    let mut tried = 0;
    while tests.len() < wanted && tried < MAX_TRIES_PER_IMAGE * count {
        if search.is_out_of_time() || search.seeds.is_empty() {
            break;
        }
        let batches = (wanted - tests.len())
            .div_ceil(BATCH)
            .min(search.parallel_attempts());
        let found: Vec<Vec<GeneratedTest>> = (0..batches)
            .into_par_iter()
            .map(|batch| search_batch(search, grades, tried + batch * BATCH))
            .collect::<Result<_>>()?;
        tried += batches * BATCH;
        let before = tests.len();
        search.extend_distinct(tests, search.screened(found.concat())?, wanted);
        search.observer.advance((tests.len() - before) as u64);
    }
    Ok(())
}

/// The images from the tries that start at number `first`.
fn search_batch(
    search: &Search,
    grades: &RangeInclusive<f32>,
    first: usize,
) -> Result<Vec<GeneratedTest>> {
    let name = format!("graded {first}");
    let origins: Vec<Origin> = search.memo.remember(&name, || {
        let mut attempt = Attempt::new(search, &name, MutantGuides::NONE, Effort::usual(search))?;
        let mut tasks = Vec::new();
        for nth in first..first + BATCH {
            // Seeds come from every class in turn, the hardest first.
            let seed = &search.seeds[nth % search.seeds.len()];
            tasks.push(Task::start(&mut attempt, seed, aim(grades, nth))?);
        }
        approach(&attempt, &mut tasks)?;
        let found = tasks.into_iter().filter_map(|task| task.best);
        let within_reach = found.filter(|origin| origin.margin <= NEAR_ENOUGH * grades.end());
        Ok((within_reach.collect(), !search.is_out_of_time()))
    })?;
    origins
        .into_iter()
        .map(|origin| search.replay(origin))
        .collect()
}

/// The margin of the `nth` try. Low margins get more images, since mild faults show only there.
fn aim(grades: &RangeInclusive<f32>, nth: usize) -> f32 {
    let share = (nth as f32 * GOLDEN_FRACTION).fract();
    grades.start() + (grades.end() - grades.start()) * share * share
}

/// Takes gradient steps until each task has a valid image near its aim.
fn approach(attempt: &Attempt, tasks: &mut [Task]) -> Result<()> {
    let search = attempt.search;
    for step in 0..STEPS {
        let mut open: Vec<&mut Task> = tasks.iter_mut().filter(|task| !task.is_done()).collect();
        if open.is_empty() || !attempt.may_continue()? {
            break;
        }
        let images: Vec<Rendered> = open
            .par_iter()
            .map(|task| task.current.render(&search.subject.view))
            .collect::<Result<_>>()?;
        let pass = attempt.guides.backward(&attempt.objective, &images)?;
        open.par_iter_mut().enumerate().for_each(|(nth, task)| {
            let image = &images[nth];
            let margin = task.observe(attempt, image, pass.outputs.image(nth));
            let mut gradients = pass.gradients(nth, &task.current, image);
            if step < SMOOTH_STEPS {
                let [.., residual] = gradients.healthy.groups_mut();
                residual.fill(0.0);
            }
            let step = Step {
                length: STEP_LENGTH,
                lowers_mutant_margin: false,
                spare_margin: margin - task.aim,
                gradients,
                constraints: constraints(search, &task.current, image, &task.seed_figures),
            };
            step.take(task.current.recipe_mut());
        });
    }
    Ok(())
}

impl<'a> Task<'a> {
    /// Starts from the random transformation of the `seed` that comes nearest to the `aim`.
    fn start(attempt: &mut Attempt<'a>, seed: &'a Seed, aim: f32) -> Result<Self> {
        let unchanged = attempt.start_without_rival(seed);
        let mut starts = Vec::new();
        for _ in 0..RANDOM_STARTS {
            let mut recipe = unchanged
                .recipe()
                .perturbed(START_DEVIATION, &mut attempt.random);
            let [.., residual] = recipe.groups_mut();
            residual.fill(0.0);
            starts.push(unchanged.with_recipe(recipe));
        }
        let misses = attempt.judge_each(&starts, |margins, origin| {
            (origin.is_none(), (margins.healthy_margin - aim).abs())
        })?;
        let nearest = starts
            .into_iter()
            .zip(misses)
            .min_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        Ok(Self {
            aim,
            current: nearest.map_or(unchanged, |(start, _)| start),
            seed_figures: attempt.search.gate.measure_from(seed, &seed.framed),
            best: None,
        })
    }

    /// Returns the healthy margin of an image, and keeps it if it is valid and the best yet.
    fn observe(&mut self, attempt: &Attempt, image: &Rendered, outputs: &[f32]) -> f32 {
        let margins = attempt.margins(image, outputs);
        let is_better = self
            .best
            .as_ref()
            .is_none_or(|best| self.miss(margins.lowest) < self.miss(best.margin));
        // The gate is costly, so it is asked last.
        if is_better
            && margins.healthy_margin >= attempt.least_margin()
            && let Some(origin) = attempt.admit(image, outputs)
        {
            self.best = Some(Origin {
                purpose: ImagePurpose::Graded,
                ..origin
            });
        }
        margins.healthy_margin
    }

    fn is_done(&self) -> bool {
        let best = self.best.as_ref();
        best.is_some_and(|best| self.miss(best.margin) <= NEAR_ENOUGH)
    }

    /// The factor by which a positive `margin` is above or below the aim.
    fn miss(&self, margin: f32) -> f32 {
        (margin / self.aim).max(self.aim / margin)
    }
}
