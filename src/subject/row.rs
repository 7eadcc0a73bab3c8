//! What one post-training mutant did on the tests.

use std::collections::BTreeSet;

use mutaug_datasets::Label;
use serde::{Deserialize, Serialize};

use super::leads::Leads;
use super::test_set::Tests;
use crate::engine::Outputs;
use crate::task::{Hold, Reading, Task};

/// A mutant that is wrong on more of the model's right answers than this is trivial: almost any
/// test set would kill it.
pub const MAX_ERROR_RATE: f64 = 0.2;
/// Outputs that move by no more than this share of their range count as unchanged, since float32
/// arithmetic in another order moves them a little too.
const MAX_UNCHANGED_SHIFT: f32 = 2e-6;
/// On other tests, a mutant is taken to shift a margin by at most this many times the largest shift
/// that it has shown.
const REACH_PER_SHIFT: f32 = 3.0;
/// The same for the largest change in the gap between two of the likeliest classes. That also shows
/// a fault which harms only a class that the mutant has not met. Among a thousand classes, some
/// would always move far.
const MAX_SPREAD_CLASSES: usize = 10;
const REACH_PER_SPREAD: f32 = 1.5;
const WORD_BITS: usize = u64::BITS as usize;

/// What one mutant did on a sequence of tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The tests on which the model is right and the mutant is wrong, or the photos that it spoils.
    errors: Bits,
    /// Those on which it loses what the model gets right by the kill margin.
    kills: Bits,
    /// Whether any output differed from the model's.
    pub changed: bool,
    /// Whether any output was infinite or NaN.
    pub non_finite: bool,
    /// The tests on which the model is wrong and the mutant is right.
    fixes: Bits,
    /// On each of the probes that it has met.
    pub leads: Vec<Option<Leads>>,
    pub tests_met: usize,
    /// The widest margin that it is taken to be able to undo.
    pub reach: f32,
    /// Present unless it has met every test.
    pub estimate: Option<Estimate>,
}

/// What a mutant would do on the tests that it has not met.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub further_errors: f64,
    /// Classes in which only those tests kill it.
    pub further_classes: f64,
    /// The real tests in the even sample that it has met, and its errors on those.
    pub sampled: usize,
    pub sampled_errors: usize,
}

/// The model on one test, which each mutant is compared with.
pub struct Basis<'a> {
    pub task: &'a dyn Task,
    pub label: &'a Label,
    pub row: &'a [f32],
    kill_margin: f32,
    /// Present if the test has many parts.
    pub hold: Option<Hold<'a>>,
}

impl<'a> Basis<'a> {
    pub fn new(task: &'a dyn Task, label: &'a Label, kill_margin: f32, row: &'a [f32]) -> Self {
        Self {
            task,
            label,
            row,
            kill_margin,
            hold: task
                .parts()
                .map(|parts| Hold::new(parts, row, label, kill_margin)),
        }
    }

    /// For the `tests` at these `positions`. The model is the first member of their `outputs`.
    pub(super) fn of_batch(
        task: &'a dyn Task,
        tests: Tests<'a>,
        positions: &[usize],
        kill_margin: f32,
        outputs: &'a Outputs,
    ) -> Vec<Self> {
        let of_image =
            |(image, &test)| Self::new(task, tests.label(test), kill_margin, outputs.row(image, 0));
        positions.iter().enumerate().map(of_image).collect()
    }
}

/// A set of tests, with one bit for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Bits(Vec<u64>);

impl Bits {
    fn insert(&mut self, test: usize) {
        let word = test / WORD_BITS;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (test % WORD_BITS);
    }

    fn contains(&self, test: usize) -> bool {
        let word = self.0.get(test / WORD_BITS).copied().unwrap_or(0);
        (word >> (test % WORD_BITS)) & 1 == 1
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate().filter(|(_, bits)| **bits != 0);
        words.flat_map(|(word, &bits)| set_bits(bits).map(move |bit| word * WORD_BITS + bit))
    }

    fn len(&self) -> usize {
        self.0.iter().map(|bits| bits.count_ones() as usize).sum()
    }
}

impl Row {
    /// Records the mutant's outputs on `test`, and says whether its answer differs from the model's.
    pub fn record(&mut self, test: usize, basis: &Basis, reading: Reading) -> bool {
        let Basis {
            task,
            label,
            kill_margin,
            row: model,
            ..
        } = *basis;
        let mutant = reading.row;
        self.tests_met += 1;
        if !self.changed {
            self.changed = reading.fault.is_some() || outputs_differ(model, mutant);
        }
        if let Some(hold) = &basis.hold {
            let contrast = hold.contrast(reading);
            self.reach = self.reach.max(REACH_PER_SHIFT * contrast.shift);
            self.non_finite |= !contrast.is_finite;
            if contrast.is_spoilt {
                self.errors.insert(test);
            }
            if contrast.left <= 0.0 {
                self.kills.insert(test);
            }
            return contrast.left <= 0.0;
        }
        self.reach = self.reach.max(reach(task, label, model, mutant));
        if !task.is_right(mutant, label) {
            self.non_finite |= mutant.iter().any(|value| !value.is_finite());
            if let Some(margin) = task.lost_margin(model, mutant, label) {
                self.errors.insert(test);
                if margin >= kill_margin {
                    self.kills.insert(test);
                }
            }
        } else if !task.is_right(model, label) {
            self.fixes.insert(test);
        }
        task.disagree(model, mutant)
    }

    /// The tests that kill the mutant, in order.
    pub fn killers(&self) -> impl Iterator<Item = usize> {
        self.kills.iter()
    }

    pub fn is_killed_by(&self, test: usize) -> bool {
        self.kills.contains(test)
    }

    pub fn is_killed(&self) -> bool {
        !self.kills.0.is_empty()
    }

    /// Whether it has survived without meeting every test.
    pub fn may_have_missed_a_kill(&self) -> bool {
        self.estimate.is_some() && !self.is_killed()
    }

    /// The number of the model's right answers that the mutant is known to lose.
    pub fn error_count(&self) -> usize {
        self.errors.len()
    }

    /// The mutant's error rate on the tests that the model passes, of which there are `right`.
    pub fn error_rate(&self, right: usize) -> f64 {
        let further = self
            .estimate
            .map_or(0.0, |estimate| estimate.further_errors);
        (self.error_count() as f64 + further) / right.max(1) as f64
    }

    pub fn errors_among(&self, tests: &[usize]) -> usize {
        let errors = tests.iter().filter(|&&test| self.errors.contains(test));
        errors.count()
    }

    pub fn fixes_among(&self, tests: &[usize]) -> usize {
        tests
            .iter()
            .filter(|&&test| self.fixes.contains(test))
            .count()
    }

    /// The classes in which some test kills the mutant, in order.
    pub fn killed_classes(&self, labels: &[Label]) -> Vec<usize> {
        let classes: BTreeSet<usize> = self
            .killers()
            .flat_map(|test| labels[test].classes().iter().copied())
            .collect();
        classes.into_iter().collect()
    }
}

fn reach(task: &dyn Task, label: &Label, model: &[f32], mutant: &[f32]) -> f32 {
    let shift = task.margin(mutant, label) - task.margin(model, label);
    let mut scores = model.to_vec();
    let last = MAX_SPREAD_CLASSES.min(scores.len()) - 1;
    let (_, &mut lowest, _) = scores.select_nth_unstable_by(last, |a, b| b.total_cmp(a));
    let likeliest = mutant.iter().zip(model).filter(|(_, old)| **old >= lowest);
    let changes = likeliest.map(|(new, old)| new - old);
    let spread = changes.clone().fold(f32::MIN, f32::max) - changes.fold(f32::MAX, f32::min);
    let reach = (REACH_PER_SHIFT * shift.abs()).max(REACH_PER_SPREAD * spread);
    // JSON can store no other numbers than finite ones.
    if shift.is_finite() {
        reach.min(f32::MAX)
    } else {
        f32::MAX
    }
}

fn outputs_differ(model: &[f32], mutant: &[f32]) -> bool {
    // The range includes zero, so that a single output has one too.
    let low = model.iter().copied().fold(0.0, f32::min);
    let high = model.iter().copied().fold(0.0, f32::max);
    let max_shift = MAX_UNCHANGED_SHIFT * (high - low);
    model
        .iter()
        .zip(mutant)
        .any(|(a, b)| (a - b).abs() > max_shift)
}

fn set_bits(bits: u64) -> impl Iterator<Item = usize> {
    (0..WORD_BITS).filter(move |bit| (bits >> bit) & 1 == 1)
}
