//! Adaptive scoring: finds a mutant's verdict from a few of the tests.
//!
//! A fault moves the outputs by similar amounts on all images, so it can only kill the tests whose
//! margin is within its *reach*. A mutant therefore takes the hardest tests first, and stops at its
//! first kill or when the rest are out of reach. A killed mutant then takes a sample of the tests,
//! until it is clear whether it is trivial.

mod estimate;
mod order;

use order::REACH_ON_OTHER_IMAGES;
pub use order::TestOrder;

use super::groups::Group;
use super::leads::Probe;
use super::matrix::{Matrix, Recorder};
use super::row::{MAX_ERROR_RATE, Row};
use super::test_set::Tests;
use crate::Result;
use crate::observer::Observer;

/// A sample decides whether a mutant is trivial once it is this many standard errors from the
/// limit.
const STANDARD_ERRORS: f64 = 2.5;

/// Where one mutant stands.
#[derive(Clone, Default)]
struct Progress {
    /// It has met this many of the hardest tests, and this many of the sample.
    hardest: usize,
    sampled: usize,
    /// How much its margin was below the model's on the first tests that it met.
    losses: Vec<f32>,
    is_settled: bool,
}

struct Scoring<'a> {
    group: &'a Group<'a>,
    order: &'a TestOrder<'a>,
    observer: &'a dyn Observer,
    recorder: Recorder<'a>,
    progress: Vec<Progress>,
}

impl Group<'_> {
    /// Every mutant also meets all the `probes`. Progress is counted as if it met every test.
    pub fn adaptive_matrix(
        &self,
        order: &TestOrder,
        probes: &[Probe],
        observer: &dyn Observer,
    ) -> Result<Matrix> {
        let mut scoring = Scoring::new(self, order, probes, observer);
        let mut first_round = order.first_round();
        first_round.extend(probes.iter().map(|probe| probe.test));
        first_round.sort_unstable();
        first_round.dedup();
        scoring.run(&Vec::from_iter(0..self.len()), &first_round)?;
        for progress in &mut scoring.progress {
            progress.hardest = order.round;
            progress.sampled = order.round;
        }
        scoring.look_for_kills()?;
        scoring.look_for_trivial_mutants()?;
        Ok(estimate::completed(
            scoring.recorder,
            order,
            &scoring.progress,
        ))
    }

    /// Whether a test kills each mutant. `reaches` says how far each is known to reach already.
    pub fn is_killed(
        &self,
        order: &TestOrder,
        reaches: &[f32],
        observer: &dyn Observer,
    ) -> Result<Vec<bool>> {
        let mut scoring = Scoring::new(self, order, &[], observer);
        for (row, &reach) in scoring.recorder.rows.iter_mut().zip(reaches) {
            row.reach = reach;
        }
        scoring.look_for_kills()?;
        let rows = scoring.recorder.rows.iter();
        Ok(rows.map(|row| row.kill_count() > 0).collect())
    }
}

impl<'a> Scoring<'a> {
    fn new(
        group: &'a Group,
        order: &'a TestOrder,
        probes: &'a [Probe],
        observer: &'a dyn Observer,
    ) -> Self {
        Self {
            group,
            order,
            observer,
            recorder: Recorder::new(group, order.tests, probes),
            progress: vec![Progress::default(); group.len()],
        }
    }

    fn look_for_kills(&mut self) -> Result<()> {
        let order = self.order;
        let mut done = self.progress[0].hardest;
        while let Some(&next) = order.hardest_first.get(done) {
            let factor = if done == 0 {
                REACH_ON_OTHER_IMAGES
            } else {
                1.0
            };
            let is_open =
                |row: &Row| row.kill_count() == 0 && order.margins[next] <= factor * row.reach;
            let mut open = Vec::from_iter(0..self.group.len());
            open.retain(|&mutant| is_open(&self.recorder.rows[mutant]));
            if open.is_empty() {
                break;
            }
            // Rounds grow by half, so that there are few of them and little is run in vain.
            let length = (done / 2 / order.round).max(1) * order.round;
            let end = order.hardest_first.len().min(done + length);
            self.run(&open, &order.hardest_first[done..end])?;
            done = end;
            for mutant in open {
                self.progress[mutant].hardest = done;
            }
        }
        Ok(())
    }

    fn look_for_trivial_mutants(&mut self) -> Result<()> {
        let sample = &self.order.sample;
        let mut done = self.order.round;
        loop {
            let mut open = Vec::new();
            for mutant in 0..self.group.len() {
                if self.progress[mutant].is_settled {
                    continue;
                }
                if done < sample.len() && self.may_be_trivial_or_not(mutant) {
                    open.push(mutant);
                } else {
                    self.progress[mutant].is_settled = true;
                    self.observer.advance(self.order.tests.len() as u64);
                }
            }
            if open.is_empty() {
                return Ok(());
            }
            let end = sample.len().min(2 * done);
            self.run(&open, &sample[done..end])?;
            done = end;
            for mutant in open {
                self.progress[mutant].sampled = done;
            }
        }
    }

    fn may_be_trivial_or_not(&self, mutant: usize) -> bool {
        let row = &self.recorder.rows[mutant];
        let passed = self.order.sample.len();
        let limit = MAX_ERROR_RATE * passed as f64;
        let is_clear_by_count = row.kill_count() == 0
            || row.non_finite
            || row.kill_count() as f64 > limit
            || self.order.within(row.reach) as f64 <= limit;
        if is_clear_by_count {
            return false;
        }
        let sample = &self.order.sample[..self.progress[mutant].sampled];
        let size = sample.len() as f64;
        let rate = row.kills_among(sample) as f64 / size;
        let unseen_share = 1.0 - size / passed as f64;
        let variance = MAX_ERROR_RATE * (1.0 - MAX_ERROR_RATE) / size * unseen_share;
        (rate - MAX_ERROR_RATE).abs() < STANDARD_ERRORS * variance.sqrt()
    }

    /// Runs the `mutants` on those of the `tests` that any of them has not met.
    fn run(&mut self, mutants: &[usize], tests: &[usize]) -> Result<()> {
        let recorder = &mut self.recorder;
        let mut tests = tests.to_vec();
        tests.retain(|&test| {
            mutants
                .iter()
                .any(|&mutant| !recorder.has_met(mutant, test))
        });
        let chosen = Tests::Chosen(&self.order.tests, &tests);
        let rule = self.group.subject().rule;
        let progress = &mut self.progress;
        self.group
            .run(mutants, chosen, self.observer, |first, outputs| {
                let tests = &tests[first..][..outputs.images()];
                for (member, &mutant) in (1..).zip(mutants) {
                    for (image, &test) in tests.iter().enumerate() {
                        let losses = &mut progress[mutant].losses;
                        if losses.len() < estimate::MAX_LOSSES {
                            let label = self.order.tests.label(test);
                            let [model, mutant] = [0, member].map(|nth| outputs.row(image, nth));
                            losses.push(rule.margin(model, label) - rule.margin(mutant, label));
                        }
                    }
                }
                recorder.record(mutants, tests.iter().copied(), outputs);
            })
    }
}
