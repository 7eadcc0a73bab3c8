//! The search for graded images: images at chosen margins, made without looking at any mutant.
//!
//! They stand in for the hard real images that a test set lacks. So each is changed no more than it
//! takes to reach its margin, and by smooth changes where those suffice. It stays as sharp as its seed,
//! since softer images would hide what a sharpening or a blur costs.

use std::ops::RangeInclusive;

use mutaug_transforms::Statistics;
use rayon::prelude::*;

use super::attempt::{Attempt, Effort};
use super::candidate::{Candidate, Rendered};
use super::context::Search;
use super::generated::{GeneratedTest, ImagePurpose, Origin};
use super::guides::MutantGuides;
use super::many_parts::Pull;
use super::seed_use::SeedUse;
use super::size::{BOLD_WHOLE_IMAGE_RATE, ROUND};
use super::strategies::Step;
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
/// Gradient steps, of which all but the last ones leave single pixels alone, and the tone too: they
/// would dim every image, which real hard ones are not.
const MAX_STEPS: usize = 24;
const LAST_STEPS: usize = 8;
/// Smooth changes are given up sooner, once this many steps have not taken the margin this much
/// nearer to its aim. On a large model they often only jump about.
const MAX_IDLE_STEPS: usize = 2;
const MIN_PROGRESS: f32 = 0.9;
/// The longest step, as a share of the bounds.
const STEP_LENGTH: f32 = 0.25;
/// A margin within this factor of its aim is near enough.
const NEAR_ENOUGH: f32 = 1.2;
/// A step of sharpening raises an image's fineness by about this factor less one.
const FINENESS_PER_SHARPENING: f32 = 0.9;
/// Multiples of this irrational number spread evenly between 0 and 1, however many are taken.
const GOLDEN_FRACTION: f32 = 0.618_034;

/// One seed on its way to one margin.
struct Task<'a> {
    aim: f32,
    current: Candidate<'a>,
    seed_figures: Figures,
    /// The valid image whose margin is nearest to the aim.
    best: Option<Origin>,
    /// The least distance of any margin from the aim, and the steps that did not lower it.
    nearest: f32,
    idle_steps: usize,
}

/// How a random start fares.
struct Trial {
    is_valid: bool,
    margin: f32,
}

/// Adds up to `count` graded images to `tests`, with margins spread over `grades`.
pub fn add_graded(
    search: &Search,
    grades: &RangeInclusive<f32>,
    count: usize,
    tests: &mut Vec<GeneratedTest>,
) -> Result<()> {
    let wanted = tests.len() + count;
    let most_tries = MAX_TRIES_PER_IMAGE * count + ROUND * BATCH;
    // Seeds come from every class in turn, the hardest first.
    let queue = SeedUse::new(search, tests).queue(search.seeds, most_tries);
    let mut tried = 0;
    while tests.len() < wanted && tried < MAX_TRIES_PER_IMAGE * count {
        if search.is_out_of_time() || search.seeds.is_empty() {
            break;
        }
        let batches = (wanted - tests.len()).div_ceil(BATCH).min(ROUND);
        let found = search.side_by_side(&Vec::from_iter(0..batches), |batch| {
            let first = tried + batch * BATCH;
            search_batch(search, grades, first, &queue[first..][..BATCH])
        })?;
        tried += batches * BATCH;
        let before = tests.len();
        search.extend_distinct(tests, search.screened(found.concat())?, wanted);
        search.observer.advance((tests.len() - before) as u64);
    }
    Ok(())
}

/// The images from one try on each of the `seeds`. The tries are numbered from `first`.
fn search_batch(
    search: &Search,
    grades: &RangeInclusive<f32>,
    first: usize,
    seeds: &[&Seed],
) -> Result<Vec<GeneratedTest>> {
    let name = format!("graded {first}");
    let origins: Vec<Origin> = search.memo.remember(&name, || {
        if search.is_out_of_time() {
            return Ok((Vec::new(), false));
        }
        let mut attempt = Attempt::new(search, &name, MutantGuides::NONE, Effort::usual(search))?;
        let mut starts = Vec::new();
        for seed in seeds {
            starts.extend(random_starts(&mut attempt, seed));
        }
        let trials = attempt.judge_each(&starts, |margins, origin| Trial {
            is_valid: origin.is_some(),
            margin: margins.healthy_margin,
        })?;
        let by_seed = starts
            .chunks(RANDOM_STARTS)
            .zip(trials.chunks(RANDOM_STARTS));
        let mut tasks = Vec::new();
        for (nth, (starts, trials)) in (first..).zip(by_seed) {
            tasks.push(Task::new(&attempt, starts, trials, aim(grades, nth)));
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

/// Smooth random transformations of the `seed`.
fn random_starts<'a>(attempt: &mut Attempt<'a>, seed: &'a Seed) -> Vec<Candidate<'a>> {
    let unchanged = attempt.start_without_rival(seed);
    let starts = (0..RANDOM_STARTS)
        .map(|_| unchanged.smoothly_changed(START_DEVIATION, &mut attempt.random));
    starts.collect()
}

/// The margin of the `nth` try. Low margins get more images, since mild faults show only there.
fn aim(grades: &RangeInclusive<f32>, nth: usize) -> f32 {
    let share = (nth as f32 * GOLDEN_FRACTION).fract();
    grades.start() + (grades.end() - grades.start()) * share * share
}

/// Takes gradient steps until each task has a valid image near its aim.
fn approach(attempt: &Attempt, tasks: &mut [Task]) -> Result<()> {
    let search = attempt.search;
    let steps = search.size.descent.steps.min(MAX_STEPS);
    for step in 0..steps {
        let mut open: Vec<&mut Task> = tasks.iter_mut().filter(|task| !task.is_done()).collect();
        if open.is_empty() || !attempt.may_continue()? {
            break;
        }
        let images: Vec<Rendered> = open
            .par_iter_mut()
            .map(|task| task.render_sharp(search))
            .collect::<Result<_>>()?;
        let pass = attempt
            .guides
            .backward(&attempt.objective, &images, None, 0.0, Pull::APART)?;
        open.par_iter_mut().enumerate().for_each(|(nth, task)| {
            let image = &images[nth];
            let margin = task.observe(attempt, image, pass.outputs.image(nth));
            let constraints =
                search
                    .gate
                    .constraints(image.seed, &task.seed_figures, &image.framed);
            let mut gradients = pass.gradients(nth, &task.current, image, constraints);
            if step + LAST_STEPS < steps && task.idle_steps < MAX_IDLE_STEPS {
                let [_, _, tone, _, residual] = gradients.healthy.groups_mut();
                tone.fill(0.0);
                residual.fill(0.0);
            }
            let step = Step {
                whole_image_rate: BOLD_WHOLE_IMAGE_RATE,
                length: STEP_LENGTH,
                lowers_mutant_margin: false,
                spare_margin: margin - task.aim,
                gradients,
            };
            step.take(task.current.recipe_mut());
        });
    }
    Ok(())
}

impl<'a> Task<'a> {
    /// Takes the one of the `starts` that is valid and comes nearest to the `aim`.
    fn new(attempt: &Attempt<'a>, starts: &[Candidate<'a>], trials: &[Trial], aim: f32) -> Self {
        let miss = |at: usize| (trials[at].margin - aim).abs();
        let nearest = (0..starts.len()).min_by(|&a, &b| {
            let by_validity = trials[b].is_valid.cmp(&trials[a].is_valid);
            by_validity.then(miss(a).total_cmp(&miss(b)))
        });
        let current = starts[nearest.unwrap_or(0)].clone();
        let seed = current.seed;
        Self {
            aim,
            current,
            seed_figures: attempt.search.gate.measure_from(seed, &seed.framed),
            best: None,
            nearest: f32::INFINITY,
            idle_steps: 0,
        }
    }

    /// Renders it once to see how much detail it has lost, and again with that made up for.
    fn render_sharp(&mut self, search: &Search) -> Result<Rendered<'a>> {
        let view = &search.subject.view;
        let fineness = |framed: &[u8]| Statistics::fineness(framed, view.preprocessing.size);
        self.current.recipe_mut().sharpen(0.0);
        let own = fineness(&self.current.render(search)?.framed);
        let lacking = fineness(&self.current.seed.framed) / own - 1.0;
        if lacking.is_finite() {
            self.current
                .recipe_mut()
                .sharpen(lacking / FINENESS_PER_SHARPENING);
        }
        self.current.render(search)
    }

    /// Returns the healthy margin of an image, and keeps it if it is valid and the best yet.
    fn observe(&mut self, attempt: &Attempt, image: &Rendered, outputs: &[f32]) -> f32 {
        let margins = attempt.margins(image, outputs);
        let distance = (margins.healthy_margin - self.aim).abs();
        self.idle_steps += usize::from(distance > MIN_PROGRESS * self.nearest);
        self.nearest = self.nearest.min(distance);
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
