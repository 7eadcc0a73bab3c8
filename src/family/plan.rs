//! A run's plan, and the time that it will take.
//!
//! The work of each stage is counted in passes of the model and in rendered images, and both are
//! timed. The counts rest on what is typical, since the tests have not met the mutants yet.

use std::fmt::{self, Display, Formatter};
use std::time::Instant;

use mutaug_datasets::Image;
use serde::Serialize;

use super::context::Context;
use super::harm_basis::MAX_PROBES;
use super::post_training::Drawn;
use super::results::Family;
use super::sizing::Scoring;
use crate::Result;
use crate::mutate::Role;
use crate::observer::{StageTime, roughly, stage};
use crate::search::{IMAGES_PER_TARGET, Profile, SearchSize};
use crate::subject::{Tests, even_positions};

/// The share of mutants that a weak test set misses.
const SURVIVING: f64 = 0.5;
/// Adaptive scoring runs a mutant on about this many tests, and on this share of the rest.
const ADAPTIVE_TESTS: f64 = 24.0;
const ADAPTIVE_SHARE: f64 = 0.06;
const AUDITED: f64 = 20.0;
/// The mutants that are looked at to find how much of a pass a typical one takes.
const SAMPLED_MUTANTS: usize = 16;
/// Enough for a steady time.
const MAX_TIMED_IMAGES: usize = 256;
const TIMED_RENDERINGS: usize = 4;
/// A family's search adds about this many images.
const KILLING_IMAGES: usize = 30;
/// A joint search keeps this many more.
const JOINT_IMAGES: usize = 60;
/// The candidates of an attempt, and the random changes of each in a generation.
const CANDIDATES: f64 = 8.0;
const CHILDREN: f64 = 4.0;
/// A gradient step takes as long as this many renderings, and this many passes for each model.
const RENDERINGS_PER_STEP: f64 = 5.0;
const PASSES_PER_STEP: f64 = 2.2;
/// Instances that share a backbone take it forward once and backward twice.
const MODELS_WITH_A_BACKBONE: f64 = 1.5;
/// Without a joint search, one image serves several mutants, so they need this many attempts each.
const ATTEMPTS_PER_TARGET: f64 = 0.7;
/// An attempt on a placebo fails, and so is repeated this often, unless attempts are costly.
const ATTEMPTS_PER_PLACEBO: f64 = 3.0;
/// A graded image takes about this many steps.
const STEPS_PER_GRADED_IMAGE: f64 = 10.0;
/// The share of random images that are within a typical survivor's reach.
const REACHED_RANDOM_IMAGES: f64 = 0.15;
/// The random images that are tried for each valid one.
const TRIES_PER_RANDOM_IMAGE: f64 = 1.3;

/// What a run will do with post-training and release mutants.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunPlan {
    /// The multiply-adds and other operations of the model for one image.
    pub operations: u64,
    /// The number of original tests.
    pub tests: usize,
    /// The number of post-training mutants. A time limit may leave fewer, as it may of the next
    /// two.
    pub mutants: usize,
    /// The number of release faults.
    pub release_faults: usize,
    /// The number of placebos.
    pub placebos: usize,
    /// Never `auto`.
    pub scoring: Scoring,
    /// The estimated time, without trainings.
    pub seconds: f64,
    /// The same without the time limit, if that would be longer.
    pub seconds_without_limit: Option<f64>,
}

/// All that decides how long a run takes.
pub struct Workload<'a> {
    pub context: &'a Context<'a>,
    pub drawn: &'a [Drawn],
    pub scoring: Scoring,
    /// Absent for a run that only scores.
    pub search: Option<SearchSize>,
    pub graded: usize,
    pub max_new: Option<usize>,
    pub retrainings: Option<Retrainings>,
}

/// The searches against pre-training mutants.
#[derive(Clone, Copy)]
pub struct Retrainings {
    /// Each has about one target.
    pub operators: usize,
    pub placebos: usize,
    /// Half as many guide each side.
    pub judges: usize,
}

/// The seconds for one image, with all threads at work.
struct Speed {
    pass: f64,
    rendering: f64,
    /// A pass of a post-training mutant, which shares its first layers with the model.
    mutant: f64,
}

impl Workload<'_> {
    pub fn plan(&self, seconds_allowed: Option<f64>) -> Result<(RunPlan, Vec<StageTime>)> {
        let mut stages = self.stages(&self.speed()?);
        let needed: f64 = stages.iter().map(|stage| stage.seconds).sum();
        let seconds = needed.min(seconds_allowed.unwrap_or(f64::INFINITY));
        for stage in &mut stages {
            stage.seconds *= seconds / needed.max(f64::MIN_POSITIVE);
        }
        let plan = RunPlan {
            operations: self.context.subject().model.graph.operations(),
            tests: self.context.tests().len(),
            mutants: self.faulty(Family::PostTraining),
            release_faults: self.faulty(Family::Release),
            placebos: self.placebos(),
            scoring: self.scoring,
            seconds,
            seconds_without_limit: (seconds < needed).then_some(needed),
        };
        Ok((plan, stages))
    }

    fn faulty(&self, kind: Family) -> usize {
        let of_kind = self.drawn.iter().filter(|drawn| drawn.kind == kind);
        let mutants = of_kind.flat_map(|drawn| &drawn.mutants);
        mutants
            .filter(|mutant| mutant.role != Role::Placebo)
            .count()
    }

    fn placebos(&self) -> usize {
        let mutants = self.drawn.iter().flat_map(|drawn| &drawn.mutants);
        mutants
            .filter(|mutant| mutant.role == Role::Placebo)
            .count()
    }

    fn stages(&self, speed: &Speed) -> Vec<StageTime> {
        let tests = self.context.tests().len() as f64;
        let is_adaptive = self.scoring == Scoring::Adaptive;
        let mutants = self.faulty(Family::PostTraining) as f64;
        let placebos = self.placebos() as f64;
        let mut met = tests;
        let mut audited = 0.0;
        if is_adaptive {
            met = tests.min(ADAPTIVE_TESTS + ADAPTIVE_SHARE * tests);
            audited = AUDITED.min(mutants);
        }
        let probed = match self.search {
            Some(_) if self.graded > 0 => met.max(tests.min(MAX_PROBES as f64)),
            _ => met,
        };
        let release = self.faulty(Family::Release) as f64;
        let mut stages = vec![
            (
                stage::SCORING,
                met * (mutants * speed.mutant + placebos * speed.pass),
            ),
            (stage::AUDITING, audited * tests * speed.mutant),
            (stage::SCORING_RELEASE, probed * release * speed.pass),
        ];
        if let Some(size) = self.search {
            stages.extend(self.search_stages(size, speed));
        }
        let times = stages
            .into_iter()
            .map(|(name, seconds)| StageTime { name, seconds });
        times.collect()
    }

    fn search_stages(&self, size: SearchSize, speed: &Speed) -> Vec<(&'static str, f64)> {
        let step = |models: f64| {
            models * PASSES_PER_STEP * speed.pass + RENDERINGS_PER_STEP * speed.rendering
        };
        let candidates = CANDIDATES * size.breadth as f64;
        let attempt = |models: f64| {
            let generation = CHILDREN * (models * speed.pass + speed.rendering);
            candidates
                * (size.generations as f64 * generation + size.descent.steps as f64 * step(models))
        };
        let shrinking_steps = size.shrinking.map_or(0, |shrinking| shrinking.steps) as f64;
        let kept_attempt = |models| attempt(models) + candidates * shrinking_steps * step(models);
        let mutants = self.faulty(Family::PostTraining) as f64;
        let release = self.faulty(Family::Release) as f64;
        let placebos = self.placebos() as f64;
        // Half are targeted, and half held out.
        let survivors = SURVIVING * mutants / 2.0;
        let attempts = match size.joint {
            Some(joint) => survivors.min(joint.max_attempts as f64),
            None => ATTEMPTS_PER_TARGET * survivors,
        };
        let placebo_attempts = if size.joint.is_some() {
            1.0
        } else {
            ATTEMPTS_PER_PLACEBO
        };
        let mut images = self.graded + KILLING_IMAGES * self.drawn.len();
        if size.joint.is_some() && mutants > 0.0 {
            images += JOINT_IMAGES;
        }
        let [mut retrained_targets, mut retrained_placebos] = [0.0; 2];
        if let Some(retrainings) = self.retrainings {
            images += retrainings.operators * IMAGES_PER_TARGET;
            let models = match self.context.subject().features {
                Some(_) => MODELS_WITH_A_BACKBONE,
                None => retrainings.judges as f64,
            };
            let starts = (size.starts_per_image * IMAGES_PER_TARGET) as f64;
            let attempts_each = starts / candidates;
            retrained_targets = retrainings.operators as f64 * attempts_each * kept_attempt(models);
            retrained_placebos = retrainings.placebos as f64 * attempts_each * attempt(models);
        }
        // Whether the images are photos is not known yet.
        let roundings = match self.drawn {
            [] => 0.0,
            _ => size.photo_roundings as f64,
        };
        let images = self.max_new.map_or(images, |max| max.min(images)) as f64;
        let draws = size.random_draws as f64;
        let (judged, judged_random) = match self.scoring {
            Scoring::Adaptive => (2.0 * survivors, REACHED_RANDOM_IMAGES * draws * survivors),
            _ => (mutants, draws * survivors),
        };
        let random_image = TRIES_PER_RANDOM_IMAGE * (speed.pass + 2.0 * speed.rendering);
        vec![
            (stage::CALIBRATING_MARGIN, roundings * attempt(2.0)),
            (stage::SEARCHING_RETRAINED, retrained_targets),
            (
                stage::SEARCHING,
                attempts * (kept_attempt(2.0) + candidates * survivors * speed.mutant),
            ),
            (
                stage::GRADED,
                images.min(self.graded as f64) * STEPS_PER_GRADED_IMAGE * step(1.0),
            ),
            (
                stage::JUDGING,
                images * (judged * speed.mutant + placebos * speed.pass),
            ),
            (stage::JUDGING, images * release * speed.pass),
            (stage::BASELINES, images / candidates * attempt(1.0)),
            (
                stage::JUDGING_BASELINE,
                images * survivors * speed.mutant / 2.0,
            ),
            (
                stage::RANDOM_BASELINES,
                images * (draws * random_image + judged_random * speed.mutant),
            ),
            (stage::PLACEBOS, placebos * placebo_attempts * attempt(2.0)),
            (stage::PLACEBOS_RETRAINED, retrained_placebos),
        ]
    }

    fn speed(&self) -> Result<Speed> {
        let pass = self.seconds_per_pass()?;
        let rendering = match self.search {
            Some(_) => self.seconds_per_rendering()?,
            None => 0.0,
        };
        Ok(Speed {
            pass,
            rendering,
            mutant: pass * self.share_of_a_pass()?,
        })
    }

    fn seconds_per_pass(&self) -> Result<f64> {
        let subject = self.context.subject();
        let tests = self.context.tests();
        let model = subject
            .engine
            .load(std::slice::from_ref(&subject.model.graph))?;
        let count = model.batch_size().min(tests.len()).min(MAX_TIMED_IMAGES);
        let inputs = subject.inputs(Tests::Set(tests), 0..count)?;
        // The model has run on the tests already, so its weights are prepared and its shaders
        // compiled.
        let start = Instant::now();
        model.forward(&inputs)?;
        Ok(start.elapsed().as_secs_f64() / count as f64)
    }

    fn seconds_per_rendering(&self) -> Result<f64> {
        let inputs = &self.context.inputs;
        let positions = even_positions(inputs.seed_set().len(), TIMED_RENDERINGS);
        let mut seconds = 0.0;
        for &position in &positions {
            let seed = inputs.seed(position)?;
            let renderer = seed.renderer(&Profile::Photos.bounds());
            let start = Instant::now();
            let pixels = renderer.render(&renderer.identity()).pixels();
            let framed = inputs.subject.view.frame(Image {
                pixels,
                ..seed.image
            });
            std::hint::black_box(framed.is_ok());
            seconds += start.elapsed().as_secs_f64();
        }
        Ok(seconds / (positions.len() * rayon::current_num_threads()) as f64)
    }

    /// The work of a typical post-training mutant, as a share of the model's.
    fn share_of_a_pass(&self) -> Result<f64> {
        let subject = self.context.subject();
        let model = &subject.model.graph;
        let count = self.faulty(Family::PostTraining);
        let sample = even_positions(count, SAMPLED_MUTANTS);
        let mut operations = 0;
        for &at in &sample {
            let mutant = model.patched(&self.drawn[0].mutants[at].edits)?;
            let together = subject.engine.operations(&[model.clone(), mutant]);
            operations += together.saturating_sub(model.operations());
        }
        Ok(operations as f64 / (model.operations() as f64 * sample.len().max(1) as f64))
    }
}

impl Display for RunPlan {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let scoring = match self.scoring {
            Scoring::Adaptive => "adaptive",
            _ => "exact",
        };
        write!(
            f,
            "Plan: {} post-training mutants, {} release faults and {} placebos on {} tests, with \
             {scoring} scoring. ",
            self.mutants, self.release_faults, self.placebos, self.tests
        )?;
        let time = roughly(self.seconds);
        match self.seconds_without_limit.map(roughly) {
            None => write!(f, "That takes about {time}."),
            Some(needed) => write!(
                f,
                "That would take about {needed}, so the run does less and ends in about {time}."
            ),
        }
    }
}
