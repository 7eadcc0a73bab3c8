//! What every part of a search shares.

use std::time::{Duration, Instant};

use mutaug_transforms::{Bounds, Recipe};

use super::generated::{GeneratedTest, ImagePurpose, Origin, as_tests};
use super::size::SearchSize;
use super::transforms::Changes;
use crate::engine::Outputs;
use crate::memo::Memo;
use crate::model::Graph;
use crate::mutate::post::Mutant;
use crate::observer::Observer;
use crate::parallel::side_by_side;
use crate::subject::{Subject, Tests};
use crate::validity::{Gate, SecondOpinion, Seed};
use crate::{Error, Result};

/// The instances of one program, healthy or faulty, that the search may use.
#[derive(Clone, Default)]
pub struct Panel {
    /// They steer the search.
    pub guides: Vec<Graph>,
    /// They filter and rank what it finds.
    pub screens: Vec<Graph>,
}

/// Copies of the model that are only rounded, and are not the placebos.
#[derive(Default)]
pub struct RoundedScreens {
    pub copies: Vec<Mutant>,
    /// The rounding noise at their precision.
    pub noise: f32,
}

/// All that a search may see, apart from the mutants that it aims at.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub subject: &'a Subject,
    /// Independently trained models, which must be right on every new image, as the subject must.
    pub healthy: &'a Panel,
    pub rounded: &'a RoundedScreens,
    pub gate: &'a Gate,
    pub second_opinion: Option<&'a SecondOpinion>,
    pub seeds: &'a [Seed],
    pub bounds: Bounds,
    pub changes: Changes,
    pub size: SearchSize,
    /// The margin by which healthy models must be right on a new image.
    pub least_margin: f32,
    /// The median margin of the seeds, which sets the scale of the others.
    pub typical_margin: f32,
    pub random_seed: u64,
    pub deadline: Option<Instant>,
    pub memo: &'a Memo,
    pub observer: &'a dyn Observer,
}

impl Search<'_> {
    /// The search with one of `shares` equal parts of its remaining time.
    pub fn with_time_share(&self, shares: usize) -> Self {
        let now = Instant::now();
        let deadline = self
            .deadline
            .map(|end| now + end.saturating_duration_since(now) / shares.max(1) as u32);
        Self { deadline, ..*self }
    }

    /// The search for a control. Nobody looks at its images, so they are not made smaller, which
    /// also leaves the control at its strongest.
    pub fn as_control(&self) -> Self {
        self.with_size(self.size.without_shrinking())
    }

    pub(super) fn with_size(&self, size: SearchSize) -> Self {
        Self { size, ..*self }
    }

    pub fn time_left(&self) -> Option<Duration> {
        Some(self.deadline?.saturating_duration_since(Instant::now()))
    }

    pub fn is_out_of_time(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Appends the tests that are no near-duplicate of an earlier one, up to `max` in all.
    pub fn extend_distinct(
        &self,
        kept: &mut Vec<GeneratedTest>,
        tests: impl IntoIterator<Item = GeneratedTest>,
        max: usize,
    ) {
        for test in tests {
            if kept.len() < max
                && !kept
                    .iter()
                    .any(|other| self.is_near_duplicate(&test, other))
            {
                kept.push(test);
            }
        }
    }

    /// The distance of a `test` from its seed, in grey levels.
    pub(super) fn change_size(&self, test: &GeneratedTest) -> f32 {
        let mut seeds = self.seeds.iter();
        let seed = seeds.find(|seed| seed.position == test.origin.seed);
        seed.map_or(0.0, |seed| seed.distance_to(&test.framed))
    }

    pub(super) fn is_near_duplicate(&self, a: &GeneratedTest, b: &GeneratedTest) -> bool {
        a.origin.seed == b.origin.seed && self.gate.is_near_duplicate(&a.framed, &b.framed)
    }

    /// The result of each of the `attempts`, of which as many run at a time as memory allows.
    pub fn side_by_side<Job: Sync, T: Send>(
        &self,
        attempts: &[Job],
        work: impl Fn(&Job) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        side_by_side(attempts, self.subject.max_side_by_side(), work)
    }

    /// A real image as it is, on which the model has this `margin`.
    pub fn real_image(&self, seed: &Seed, margin: f32) -> GeneratedTest {
        GeneratedTest {
            origin: Origin {
                seed: seed.position,
                recipe: Recipe::default(),
                figures: self.gate.measure_from(seed, &seed.framed),
                margin,
                target: None,
                kills: Vec::new(),
                purpose: ImagePurpose::Real,
            },
            label: seed.label.clone(),
            image: seed.image.clone(),
            framed: seed.framed.clone(),
        }
    }

    /// Makes the image of an origin again.
    pub(super) fn replay(&self, origin: Origin) -> Result<GeneratedTest> {
        let Some(seed) = self.seeds.iter().find(|seed| seed.position == origin.seed) else {
            return Err(Error::Internal(
                "a stored image has a seed that this run does not".into(),
            ));
        };
        origin.replay(seed, &self.bounds, self.subject)
    }

    /// For each test, the margin of each graph.
    pub(super) fn margins(
        &self,
        graphs: &[Graph],
        tests: &[GeneratedTest],
    ) -> Result<Vec<Vec<f32>>> {
        let task = &*self.subject.task;
        let mut margins = Vec::new();
        self.run_on(graphs, tests, |test, outputs, image| {
            let rows = (0..graphs.len()).map(|member| outputs.row(image, member));
            margins.push(rows.map(|row| task.margin(row, &test.label)).collect());
        })?;
        Ok(margins)
    }

    /// Hands `take` each test in turn, with the outputs of its batch and its position in those.
    pub(super) fn run_on(
        &self,
        graphs: &[Graph],
        tests: &[GeneratedTest],
        mut take: impl FnMut(&GeneratedTest, &Outputs, usize),
    ) -> Result<()> {
        let framed = as_tests(tests);
        self.subject.run(
            graphs,
            Tests::Framed(&framed),
            self.observer,
            |first, outputs| {
                for image in 0..outputs.images() {
                    take(&tests[first + image], outputs, image);
                }
            },
        )
    }
}
