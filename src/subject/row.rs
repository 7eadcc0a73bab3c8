//! What one post-training mutant did on the tests.

use std::collections::BTreeSet;

use mutaug_datasets::Label;
use serde::{Deserialize, Serialize};

use super::leads::Leads;
use super::rule::Rule;

/// A mutant that is wrong on more of the model's right answers than this is trivial: almost any
/// test set would kill it.
pub const MAX_ERROR_RATE: f64 = 0.2;
/// Outputs that move by no more than this share of their range count as unchanged, since float32
/// arithmetic in another order moves them a little too.
const MAX_UNCHANGED_SHIFT: f32 = 2e-6;
/// On other tests, a mutant is taken to shift a margin by at most this many times the largest shift
/// that it has shown.
const REACH_PER_SHIFT: f32 = 3.0;
/// The same for the largest change in the gap between any two classes. That also shows a fault
/// which harms only a class that the mutant has not met.
const REACH_PER_SPREAD: f32 = 1.5;
const WORD_BITS: usize = u64::BITS as usize;

/// What one mutant did on a sequence of tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// One bit for each test, set where the model is right and the mutant is wrong.
    kills: Vec<u64>,
    /// Whether any output differed from the model's.
    pub changed: bool,
    /// Whether any output was infinite or NaN.
    pub non_finite: bool,
    /// The number of tests on which the model is wrong and the mutant is right.
    #[serde(default)]
    pub fixes: usize,
    /// On each of the probes, if there were any.
    #[serde(default)]
    pub leads: Vec<Leads>,
    pub tests_met: usize,
    /// The widest margin that it is taken to be able to undo.
    pub reach: f32,
    /// Present unless it has met every test.
    pub estimate: Option<Estimate>,
}

/// What a mutant would do on the tests that it has not met.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub further_kills: f64,
    /// Classes in which only those tests kill it.
    pub further_classes: f64,
    /// The size of the even sample that it has met, and the kills in that.
    pub sampled: usize,
    pub sampled_kills: usize,
}

impl Row {
    /// Records the model's and the mutant's outputs on `test`.
    pub fn record(
        &mut self,
        test: usize,
        rule: Rule,
        label: Label,
        model_is_right: bool,
        model: &[f32],
        mutant: &[f32],
    ) {
        self.tests_met += 1;
        self.reach = self.reach.max(reach(rule, label, model, mutant));
        if !self.changed {
            self.changed = outputs_differ(model, mutant);
        }
        if !rule.is_right(mutant, label) {
            self.non_finite |= mutant.iter().any(|value| !value.is_finite());
            if model_is_right {
                self.add_killer(test);
            }
        } else if !model_is_right {
            self.fixes += 1;
        }
    }

    fn add_killer(&mut self, test: usize) {
        let word = test / WORD_BITS;
        if word >= self.kills.len() {
            self.kills.resize(word + 1, 0);
        }
        self.kills[word] |= 1 << (test % WORD_BITS);
    }

    /// The tests that kill the mutant, in order.
    pub fn killers(&self) -> impl Iterator<Item = usize> {
        self.kills
            .iter()
            .enumerate()
            .filter(|(_, bits)| **bits != 0)
            .flat_map(|(word, &bits)| set_bits(bits).map(move |bit| word * WORD_BITS + bit))
    }

    pub fn kill_count(&self) -> usize {
        self.kills
            .iter()
            .map(|bits| bits.count_ones() as usize)
            .sum()
    }

    /// The mutant's error rate on the tests that the model passes, of which there are `right`.
    pub fn error_rate(&self, right: usize) -> f64 {
        let further = self.estimate.map_or(0.0, |estimate| estimate.further_kills);
        (self.kill_count() as f64 + further) / right.max(1) as f64
    }

    pub fn kills_among(&self, tests: &[usize]) -> usize {
        let kills = |&&test: &&usize| {
            let word = self.kills.get(test / WORD_BITS).copied().unwrap_or(0);
            (word >> (test % WORD_BITS)) & 1 == 1
        };
        tests.iter().filter(kills).count()
    }

    /// The classes in which some test kills the mutant, in order.
    pub fn killed_classes(&self, labels: &[Label]) -> Vec<usize> {
        let classes: BTreeSet<usize> = self
            .killers()
            .filter_map(|test| labels[test].class())
            .collect();
        classes.into_iter().collect()
    }
}

fn reach(rule: Rule, label: Label, model: &[f32], mutant: &[f32]) -> f32 {
    let shift = rule.margin(mutant, label) - rule.margin(model, label);
    let changes = mutant.iter().zip(model).map(|(new, old)| new - old);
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
