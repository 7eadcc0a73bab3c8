//! The outcome matrix: which tests kill which post-training mutants.

use std::collections::BTreeSet;

use mutaug_datasets::Label;
use rayon::prelude::{IndexedParallelIterator, IntoParallelRefMutIterator, ParallelIterator};
use serde::{Deserialize, Serialize};

use super::leads::{Leads, Probe};
use super::model_under_test::Subject;
use super::mutants::Mutation;
use super::rule::Rule;
use super::test_set::Tests;
use crate::Result;
use crate::engine::Outputs;
use crate::observer::Observer;

/// Outputs that move by no more than this share of their range count as unchanged, since float32
/// arithmetic in another order moves them a little too.
const MAX_UNCHANGED_SHIFT: f32 = 2e-6;
const WORD_BITS: usize = u64::BITS as usize;

/// What each mutant did on each test.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Matrix {
    pub rows: Vec<Row>,
    /// For each test, the number of mutants whose answer differs from the model's.
    pub disagreements: Vec<u32>,
}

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
}

/// The outputs of the model and of a group of its mutants on one batch of tests.
struct Batch<'a> {
    rule: Rule,
    tests: Tests<'a>,
    first_test: usize,
    outputs: &'a Outputs,
    model_is_right: Vec<bool>,
    /// Those among its tests.
    probes: &'a [Probe],
}

impl Subject {
    /// Runs every mutant on every test. Progress is counted in pairs of a mutant and a test.
    pub fn matrix(
        &self,
        mutants: &[impl Mutation],
        tests: Tests,
        observer: &dyn Observer,
    ) -> Result<Matrix> {
        self.matrix_with_leads(mutants, tests, &[], observer)
    }

    /// The same, with each mutant's leads on the `probes`, which are in the order of the tests.
    pub fn matrix_with_leads(
        &self,
        mutants: &[impl Mutation],
        tests: Tests,
        probes: &[Probe],
        observer: &dyn Observer,
    ) -> Result<Matrix> {
        let mut matrix = Matrix {
            rows: vec![Row::default(); mutants.len()],
            disagreements: vec![0; tests.len()],
        };
        self.run_mutants(mutants, tests, observer, |group, first_test, outputs| {
            let pairs = group.len() * outputs.images();
            let batch = Batch::new(self.rule, tests, first_test, outputs, probes);
            let disagreements: Vec<Vec<usize>> = matrix.rows[group]
                .par_iter_mut()
                .enumerate()
                .map(|(mutant, row)| batch.record(mutant, row))
                .collect();
            for test in disagreements.into_iter().flatten() {
                matrix.disagreements[test] += 1;
            }
            observer.advance(pairs as u64);
        })?;
        Ok(matrix)
    }
}

impl<'a> Batch<'a> {
    fn new(
        rule: Rule,
        tests: Tests<'a>,
        first_test: usize,
        outputs: &'a Outputs,
        probes: &'a [Probe],
    ) -> Self {
        let model_is_right = (0..outputs.images())
            .map(|image| rule.is_right(outputs.row(image, 0), tests.label(first_test + image)))
            .collect();
        let start = probes.partition_point(|probe| probe.test < first_test);
        let end = probes.partition_point(|probe| probe.test < first_test + outputs.images());
        Self {
            probes: &probes[start..end],
            rule,
            tests,
            first_test,
            outputs,
            model_is_right,
        }
    }

    /// Fills in the `row` of the group's `nth` mutant, and returns the tests on which it disagrees
    /// with the model.
    fn record(&self, nth: usize, row: &mut Row) -> Vec<usize> {
        let mut disagreements = Vec::new();
        for (image, &model_is_right) in self.model_is_right.iter().enumerate() {
            let test = self.first_test + image;
            let label = self.tests.label(test);
            let model = self.outputs.row(image, 0);
            let mutant = self.outputs.row(image, nth + 1);
            row.record(test, self.rule, label, model_is_right, model, mutant);
            if self.rule.disagree(model, mutant) {
                disagreements.push(test);
            }
        }
        for Probe { test, rivals, .. } in self.probes {
            let outputs = self.outputs.row(test - self.first_test, nth + 1);
            let label = self.tests.label(*test);
            row.leads.push(Leads::of(self.rule, outputs, label, rivals));
        }
        disagreements
    }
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
        self.kill_count() as f64 / right.max(1) as f64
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
