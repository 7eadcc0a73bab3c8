//! Adaptive scoring: finds a mutant's verdict from a few of the tests.
//!
//! A fault moves the outputs by similar amounts on all images, so it can only kill the tests whose
//! margin is within its *reach*. A mutant therefore takes the hardest tests first, and stops at its
//! first kill or when the rest are out of reach. A killed mutant then takes a sample of the tests,
//! until it is clear whether it is trivial.

mod estimate;
mod order;

pub use order::TestOrder;

use super::groups::{Group, Groups, Mutation};
use super::matrix::{Matrix, Recorder, Recording};
use super::model_under_test::Subject;
use super::predictions::OriginalPredictions;
use super::row::{MAX_ERROR_RATE, Row};
use super::test_set::Tests;
use crate::Result;
use crate::observer::Observer;

/// A sample decides whether a mutant is trivial once it is this many standard errors from the
/// limit.
const STANDARD_ERRORS: f64 = 2.5;
/// Generated images can react more strongly than the tests on which a reach was measured. So until
/// a mutant has met some, its reach counts this many times.
const REACH_ON_OTHER_IMAGES: f32 = 2.0;

/// What a mutant is to do on images other than the original tests.
#[derive(Clone, Copy)]
pub struct Errand<'a> {
    /// Its row on the original tests, if its first kill is to be found.
    pub surviving: Option<&'a Row>,
    /// Whether it is to meet the probes.
    pub is_probed: bool,
}

/// Where one mutant stands.
#[derive(Clone, Default)]
struct Progress {
    /// It has met this many tests of the sample.
    sampled: usize,
    /// How much its margin was below the model's on the first tests that it met.
    losses: Vec<f32>,
    is_settled: bool,
}

struct Scoring<'a> {
    group: &'a Group<'a>,
    order: &'a TestOrder,
    observer: &'a dyn Observer,
    recorder: Recorder<'a>,
    progress: Vec<Progress>,
}

impl Subject {
    /// Runs each of the `mutants` on all the `tests` that are within its reach. `known` has their
    /// rows on the original tests, and `margins` the model's, which is right on all of these.
    pub fn within_reach(
        &self,
        mutants: &[impl Mutation],
        known: &[&Row],
        tests: Tests,
        margins: &[f32],
        observer: &dyn Observer,
    ) -> Result<Vec<Row>> {
        let predictions = OriginalPredictions::of_right_answers(margins.iter().copied());
        let order = TestOrder::new(self, &predictions, 0.0);
        let groups = Groups::new(self, tests);
        let parts = groups.each(mutants, |range| {
            let group = groups.load(&mutants[range.clone()])?;
            let mut scoring = Scoring::new(&group, &order, Recording::default(), observer);
            for (row, known) in scoring.recorder.rows.iter_mut().zip(&known[range]) {
                (row.reach, row.changed) = (known.reach, known.changed);
            }
            scoring.meet_hardest(Vec::from_iter(0..group.len()), 0, |_| false)?;
            Ok(scoring.recorder.rows)
        })?;
        Ok(parts.concat())
    }
}

impl Group<'_> {
    /// Every mutant meets the first round and the `required` tests. Progress is counted as if it met
    /// every test.
    pub fn adaptive_matrix(
        &self,
        order: &TestOrder,
        required: &[usize],
        recording: Recording,
        observer: &dyn Observer,
    ) -> Result<Matrix> {
        let mut scoring = Scoring::new(self, order, recording, observer);
        let mut first_round = [&order.first_round(), required].concat();
        first_round.sort_unstable();
        first_round.dedup();
        let all = Vec::from_iter(0..self.len());
        scoring.run(&all, &first_round)?;
        for progress in &mut scoring.progress {
            progress.sampled = order.sampled_first;
        }
        scoring.meet_hardest(all, order.round, Row::is_killed)?;
        scoring.look_for_trivial_mutants()?;
        Ok(estimate::completed(
            scoring.recorder,
            self.all.tests,
            order,
            &scoring.progress,
        ))
    }

    /// Does the `errands` of the mutants. A search for a kill stops at the first. The mutants that
    /// are probed meet the `required` images.
    pub fn first_kills(
        &self,
        order: &TestOrder,
        errands: &[Errand],
        required: &[usize],
        recording: Recording,
        observer: &dyn Observer,
    ) -> Result<Vec<Row>> {
        let mut scoring = Scoring::new(self, order, recording, observer);
        let (mut surviving, mut probed) = (Vec::new(), Vec::new());
        for (mutant, errand) in errands.iter().enumerate() {
            if let Some(on_tests) = errand.surviving {
                let row = &mut scoring.recorder.rows[mutant];
                (row.reach, row.changed) = (on_tests.reach, on_tests.changed);
                surviving.push(mutant);
            }
            probed.extend(errand.is_probed.then_some(mutant));
        }
        scoring.meet_hardest(surviving, 0, Row::is_killed)?;
        scoring.run(&probed, required)?;
        Ok(scoring.recorder.rows)
    }
}

impl TestOrder {
    /// Whether a mutant with this `row` on the original tests could be killed by any of these.
    pub fn may_kill(&self, row: &Row) -> bool {
        self.is_worth_meeting(0, row)
    }

    /// Whether a mutant goes on after this many of the tests that can kill it. One that has changed
    /// nothing has shown no reach, so it meets them all.
    fn is_worth_meeting(&self, done: usize, row: &Row) -> bool {
        let factor = if done == 0 {
            REACH_ON_OTHER_IMAGES
        } else {
            1.0
        };
        self.able_to_kill().get(done).is_some_and(|&next| {
            done < self.fewest || !row.changed || self.is_within(next, factor * row.reach)
        })
    }
}

impl<'a> Scoring<'a> {
    fn new(
        group: &'a Group,
        order: &'a TestOrder,
        recording: Recording<'a>,
        observer: &'a dyn Observer,
    ) -> Self {
        Self {
            group,
            order,
            observer,
            recorder: Recorder::new(group, recording),
            progress: vec![Progress::default(); group.len()],
        }
    }

    /// The `open` mutants have met the first `done` of the tests that can kill. Each goes on until
    /// its row `is_enough`, or the rest are out of its reach.
    fn meet_hardest(
        &mut self,
        mut open: Vec<usize>,
        mut done: usize,
        is_enough: fn(&Row) -> bool,
    ) -> Result<()> {
        let order = self.order;
        let tests = order.able_to_kill();
        loop {
            open.retain(|&mutant| {
                let row = &self.recorder.rows[mutant];
                !is_enough(row) && order.is_worth_meeting(done, row)
            });
            if open.is_empty() {
                return Ok(());
            }
            // Rounds grow by half, so that there are few of them and little is run in vain.
            let length = (done / 2 / order.round).max(1) * order.round;
            let end = tests.len().min(done + length);
            self.run(&open, &tests[done..end])?;
            done = end;
        }
    }

    fn look_for_trivial_mutants(&mut self) -> Result<()> {
        let sample = &self.order.sample;
        let mut done = self.order.sampled_first;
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
                    self.observer.advance(self.group.all.tests.len() as u64);
                }
            }
            if open.is_empty() {
                return Ok(());
            }
            let end = sample.len().min(self.order.round.max(2 * done));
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
        let most_errors = self.order.most_errors(row);
        let is_clear_by_count =
            row.non_finite || row.error_count() as f64 > limit || most_errors as f64 <= limit;
        if is_clear_by_count {
            return false;
        }
        let sample = &self.order.sample[..self.progress[mutant].sampled];
        let size = sample.len() as f64;
        let rate = row.errors_among(sample) as f64 / size;
        let unseen_share = 1.0 - size / passed as f64;
        let variance = MAX_ERROR_RATE * (1.0 - MAX_ERROR_RATE) / size * unseen_share;
        sample.is_empty() || (rate - MAX_ERROR_RATE).abs() < STANDARD_ERRORS * variance.sqrt()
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
        let all = self.group.all;
        let task = &*all.subject.task;
        let progress = &mut self.progress;
        self.group
            .run(mutants, &tests, self.observer, |tests, outputs| {
                for (member, &mutant) in (1..).zip(mutants) {
                    for (image, &test) in tests.iter().enumerate() {
                        let losses = &mut progress[mutant].losses;
                        // They show which whole tests a mutant would lose.
                        if losses.len() < estimate::MAX_LOSSES && task.parts().is_none() {
                            let label = all.tests.label(test);
                            let [model, mutant] = [0, member].map(|nth| outputs.row(image, nth));
                            losses.push(task.margin(model, label) - task.margin(mutant, label));
                        }
                    }
                }
                recorder.record(mutants, tests, outputs);
            })
    }
}
