//! One attempt on one mutant: all that a strategy can see and do.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::candidate::{Candidate, Rendered};
use super::context::Search;
use super::generated::{ImagePurpose, Origin};
use super::guides::{Guides, MutantGuides};
use super::many_parts::Pull;
use super::margins::Margins;
use super::objective::Objective;
use super::ranking::{RatedSeed, rank_seeds};
use super::size::STARTS;
use crate::observer::keep_going;
use crate::seeding::{Random, generator};
use crate::validity::Seed;
use crate::{Error, Result};

/// An attempt rates as many seeds as have this many input values together, so fewer large images.
const RATED_VALUES: usize = 1 << 20;
const MIN_RATED: usize = 16;
const MAX_RATED: usize = 128;

/// Without a mutant, an image is near enough to the decision boundary if its margin is below the
/// sum of this multiple of the least margin and this share of a typical one.
const BOUNDARY_LEAST_MARGINS: f32 = 2.0;
const BOUNDARY_TYPICAL_SHARE: f32 = 0.02;
/// An image on which its own mutant is right may still kill others, if its healthy margin is below
/// this share of a typical one.
const NEAR_TYPICAL_SHARE: f32 = 0.5;

/// Which seeds one attempt takes on.
#[derive(Clone)]
pub struct Effort {
    /// The number of seeds that are drawn and rated.
    pub rated: usize,
    /// The number of the most promising ones that become starting points.
    pub starts: usize,
    /// The indices of the search's seeds that it may take.
    pub among: Vec<usize>,
}

impl Effort {
    pub fn usual(search: &Search) -> Self {
        let subject = search.subject;
        let rated = RATED_VALUES / subject.view.preprocessing.input_size();
        Self {
            rated: rated.clamp(MIN_RATED, MAX_RATED),
            starts: STARTS,
            among: (0..search.seeds.len()).collect(),
        }
    }
}

/// One try at finding images that expose one mutant.
///
/// It gives a [`SearchStrategy`](super::SearchStrategy) candidates to start from, evaluates the
/// ones that the strategy makes of them, and supplies random numbers. The models behind it are only
/// those that may guide a search. The ones that give the final verdicts cannot be reached from it.
pub struct Attempt<'a> {
    pub(super) search: &'a Search<'a>,
    pub(super) guides: Guides<'a>,
    pub(super) objective: Objective,
    /// What a unit of activity is worth in margin, if the search raises it.
    pub(super) activity_worth: Option<f32>,
    pub(super) random: Random,
    effort: Effort,
    was_interrupted: AtomicBool,
    /// Whether it has left out steps to end in time.
    pub(super) has_skipped_steps: AtomicBool,
}

/// How good a [`Candidate`] is, measured on the 8-bit image that would be saved.
///
/// A margin says by how much a model is right: it is the lead of the label's logit over another
/// class's, or for regression the unused part of the tolerance. A wrong model has a negative one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The number to minimise: the mutant margin, plus a penalty if the healthy margin is below
    /// [`Attempt::least_margin`]. It takes no account of the validity checks.
    pub cost: f32,
    /// The mutant's margin over the wrong answer that is most promising for this seed. For a
    /// retrained mutant, it is the mean over several instances. Without a mutant, it is the healthy
    /// margin.
    pub mutant_margin: f32,
    /// The margin that healthy models can be expected to keep.
    pub healthy_margin: f32,
    /// Whether the image passes every validity check, and the healthy models are right on it by the
    /// least margin. A candidate that is not valid is dropped if a strategy returns it.
    pub is_valid: bool,
    /// Whether the image is valid and the mutant is wrong on it. Without a mutant, whether it is
    /// valid and near the decision boundary.
    pub meets_goal: bool,
}

impl<'a> Attempt<'a> {
    /// Candidates with all parameters at zero, one for each of the seeds on which the mutant
    /// already fares worst. There are about as many as the run wants results from this attempt, and
    /// there may be none. Each call draws and rates seeds afresh.
    pub fn starting_points(&mut self) -> Result<Vec<Candidate<'a>>> {
        let Effort { rated, starts, .. } = self.effort;
        let drawn = self.effort.among.sample(&mut self.random, rated);
        let seeds: Vec<&Seed> = drawn.map(|&at| &self.search.seeds[at]).collect();
        if seeds.is_empty() {
            return Ok(Vec::new());
        }
        let outputs = self.guides.outputs_on_seeds(&seeds)?;
        let mut rated = Vec::new();
        for (image, seed) in seeds.into_iter().enumerate() {
            let rival = self
                .objective
                .most_promising_rival(outputs.image(image), &seed.label);
            rated.push(RatedSeed { seed, rival });
        }
        Ok(rank_seeds(rated, starts)
            .into_iter()
            .map(|rated| self.start_from(rated.seed, rated.rival.answer))
            .collect())
    }

    /// An evaluation of each candidate, in order. One call with many candidates is much faster than
    /// many calls with one. It fails with [`Error::Interrupted`] once the run is asked to stop.
    pub fn evaluate(&self, candidates: &[Candidate<'a>]) -> Result<Vec<Evaluation>> {
        self.judge_each(candidates, |margins, origin| Evaluation {
            cost: margins.cost(self.least_margin()),
            mutant_margin: margins.mutant_margin,
            healthy_margin: margins.healthy_margin,
            is_valid: origin.is_some(),
            meets_goal: origin.is_some() && self.meets_goal(margins),
        })
    }

    /// For each candidate, the gradient of [`Evaluation::cost`] by its parameters. The rounding to
    /// 8 bits is ignored. It fails with [`Error::Interrupted`] once the run is asked to stop.
    pub fn gradients(&self, candidates: &[Candidate<'a>]) -> Result<Vec<Vec<f32>>> {
        let mut all = Vec::new();
        for batch in candidates.chunks(self.guides.batch_size()) {
            self.check_interruption()?;
            let images = self.render(batch)?;
            let pass = self
                .guides
                .backward(&self.objective, &images, None, 0.0, Pull::APART)?;
            all.par_extend(batch.par_iter().zip(&images).enumerate().map(
                |(nth, (candidate, image))| {
                    let margins = self.margins(image, pass.outputs.image(nth));
                    let gradients = pass.gradients(nth, candidate, image, Vec::new());
                    gradients.of_cost(margins.healthy_margin < self.least_margin())
                },
            ));
        }
        Ok(all)
    }

    /// The margin by which the healthy models must be right on a new image.
    pub fn least_margin(&self) -> f32 {
        self.search.least_margin
    }

    /// A random number that is at least 0 and less than 1.
    ///
    /// An attempt's random numbers depend only on the run's seed and on which attempt it is, so a
    /// strategy that uses no others gives the same results every time.
    pub fn uniform(&mut self) -> f32 {
        self.random.random()
    }

    /// A random number from the standard normal distribution.
    pub fn normal(&mut self) -> f32 {
        self.random.sample(StandardNormal)
    }

    /// Whether there is time for another step. If there is not, return the best candidates so far.
    /// It fails with [`Error::Interrupted`] once the run is asked to stop.
    pub fn may_continue(&self) -> Result<bool> {
        self.check_interruption()?;
        Ok(!self.search.is_out_of_time())
    }

    /// The time until the search must end, or `None` if the run has no time limit. Attempts on
    /// other mutants may be waiting for the same time.
    pub fn time_left(&self) -> Option<Duration> {
        self.search.time_left()
    }
}

// What the driver and the built-in strategies use. Those strategies gate only the candidates that
// they would keep, which saves much of the cost of `evaluate`.
impl<'a> Attempt<'a> {
    /// `name` seeds the random numbers.
    pub(super) fn new(
        search: &'a Search<'a>,
        name: &str,
        mutants: MutantGuides,
        effort: Effort,
    ) -> Result<Self> {
        let subject = search.subject;
        let healthy = &search.healthy.guides;
        let width = subject.model.graph.output_size();
        // Retrained instances have features of their own, and so has each part of a photo.
        let has_features = mutants.graphs.len() == 1 && subject.task.parts().is_none();
        let activity_weight = has_features.then_some(search.size.activity_weight);
        Ok(Self {
            search,
            guides: Guides::load(subject, healthy, mutants, activity_weight.is_some())?,
            activity_worth: activity_weight.map(|weight| weight * search.least_margin),
            objective: Objective::new(
                subject.task.clone(),
                width,
                healthy.len(),
                mutants.graphs.len(),
                search.least_margin,
            ),
            random: generator(search.random_seed, name),
            effort,
            was_interrupted: AtomicBool::new(false),
            has_skipped_steps: AtomicBool::new(false),
        })
    }

    /// The unchanged seed, or half of the time its mirror image if the bounds allow that.
    fn start_from(&mut self, seed: &'a Seed, rival: usize) -> Candidate<'a> {
        let bounds = &self.search.bounds;
        let renderer = seed.renderer(bounds);
        let recipe = renderer.identity().maybe_mirrored(bounds, &mut self.random);
        Candidate::new(seed, renderer, rival, recipe)
    }

    /// The same for a search that never reads the mutant margin, and so needs no rival.
    pub(super) fn start_without_rival(&mut self, seed: &'a Seed) -> Candidate<'a> {
        self.start_from(seed, 0)
    }

    pub(super) fn render(&self, candidates: &[Candidate<'a>]) -> Result<Vec<Rendered<'a>>> {
        candidates
            .par_iter()
            .map(|candidate| candidate.render(self.search))
            .collect()
    }

    pub(super) fn margins(&self, image: &Rendered, outputs: &[f32]) -> Margins {
        self.objective.margins(outputs, &image.label, image.rival)
    }

    /// The origin of an image, if it passes the gate and the healthy guides are clearly right on
    /// it. This is the only place where a new origin is made.
    pub(super) fn admit(&self, image: &Rendered, outputs: &[f32]) -> Option<Origin> {
        let seed = image.seed;
        let is_right = self
            .objective
            .is_clearly_right(outputs, &image.label, self.least_margin());
        if !is_right || !image.recipe.is_within_bounds() {
            return None;
        }
        let search = self.search;
        seed.label_after(&image.recipe, &search.bounds, search.subject)?;
        let figures = search
            .gate
            .admit(seed, &image.image.pixels, &image.framed)?;
        Some(Origin {
            seed: seed.position,
            recipe: image.recipe.clone(),
            figures,
            margin: self.margins(image, outputs).lowest,
            target: None,
            kills: Vec::new(),
            purpose: ImagePurpose::Kill,
        })
    }

    /// Renders, runs and gates each candidate. `summarise` gets its margins and, if it is valid,
    /// its origin.
    pub(super) fn judge_each<T: Send>(
        &self,
        candidates: &[Candidate<'a>],
        summarise: impl Fn(Margins, Option<Origin>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for batch in candidates.chunks(self.guides.batch_size()) {
            self.check_interruption()?;
            let images = self.render(batch)?;
            let outputs = self.guides.outputs(&images)?;
            all.par_extend(images.par_iter().enumerate().map(|(nth, image)| {
                let outputs = outputs.image(nth);
                summarise(self.margins(image, outputs), self.admit(image, outputs))
            }));
        }
        Ok(all)
    }

    /// Whether an image is near enough to a decision boundary to be of use. Others kill little.
    pub(super) fn is_near_boundary(&self, margins: Margins) -> bool {
        let search = self.search;
        let near = if self.objective.mutants.is_empty() {
            BOUNDARY_LEAST_MARGINS * search.least_margin
                + BOUNDARY_TYPICAL_SHARE * search.typical_margin
        } else {
            NEAR_TYPICAL_SHARE * search.typical_margin
        };
        margins.mutant_margin < 0.0 || margins.healthy_margin < near
    }

    /// Fails if the strategy was told to stop, even if it did not pass that error on.
    pub(super) fn require_uninterrupted(&self) -> Result<()> {
        if self.was_interrupted.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        Ok(())
    }

    fn check_interruption(&self) -> Result<()> {
        keep_going(self.search.observer)
            .inspect_err(|_| self.was_interrupted.store(true, Ordering::Relaxed))
    }

    fn meets_goal(&self, margins: Margins) -> bool {
        if self.objective.mutants.is_empty() {
            self.is_near_boundary(margins)
        } else {
            margins.mutant_margin < 0.0
        }
    }
}

impl fmt::Debug for Attempt<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Attempt")
            .field("least_margin", &self.least_margin())
            .field("time_left", &self.time_left())
            .finish_non_exhaustive()
    }
}
