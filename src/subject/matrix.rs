//! The outcome matrix: which tests kill which post-training mutants.

use mutaug_datasets::Label;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::groups::{Group, Mutation};
use super::leads::{Leads, Probe};
use super::model_under_test::Subject;
use super::row::Row;
use super::rule::Rule;
use super::test_set::Tests;
use crate::Result;
use crate::engine::Outputs;
use crate::observer::Observer;
use crate::parallel::side_by_side;

/// What each mutant did on each test.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Matrix {
    pub rows: Vec<Row>,
    /// For each test, the number of mutants whose answer differs from the model's. After adaptive
    /// scoring it is an estimate.
    pub disagreements: Vec<f32>,
}

impl Matrix {
    /// The rows of all `parts`, which are about the same number of `tests`.
    pub fn of_parts(parts: impl IntoIterator<Item = Self>, tests: usize) -> Self {
        let mut all = Self {
            rows: Vec::new(),
            disagreements: vec![0.0; tests],
        };
        for part in parts {
            all.rows.extend(part.rows);
            for (sum, count) in all.disagreements.iter_mut().zip(part.disagreements) {
                *sum += count;
            }
        }
        all
    }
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
        if tests.len() == 0 {
            return Ok(Matrix {
                rows: vec![Row::default(); mutants.len()],
                disagreements: Vec::new(),
            });
        }
        let parts = side_by_side(&self.groups(mutants), self.max_side_by_side(), |group| {
            self.group(&mutants[group.clone()])?
                .matrix(tests, probes, observer)
        })?;
        Ok(Matrix::of_parts(parts, tests.len()))
    }

    /// The margin of each mutant on each test.
    pub fn margins_of(
        &self,
        mutants: &[impl Mutation],
        tests: Tests,
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<f32>>> {
        let parts = side_by_side(&self.groups(mutants), self.max_side_by_side(), |group| {
            let mut margins = vec![Vec::new(); group.len()];
            let all = Vec::from_iter(0..group.len());
            let group = self.group(&mutants[group.clone()])?;
            group.run(&all, tests, observer, |first, outputs| {
                for (member, margins) in (1..).zip(&mut margins) {
                    for image in 0..outputs.images() {
                        let label = tests.label(first + image);
                        margins.push(self.rule.margin(outputs.row(image, member), label));
                    }
                }
            })?;
            Ok(margins)
        })?;
        Ok(parts.concat())
    }
}

impl Group<'_> {
    /// As [`Subject::matrix_with_leads`].
    pub fn matrix(
        &self,
        tests: Tests,
        probes: &[Probe],
        observer: &dyn Observer,
    ) -> Result<Matrix> {
        let mut recorder = Recorder::new(self, tests, probes);
        let all = Vec::from_iter(0..self.len());
        self.run(&all, tests, observer, |first, outputs| {
            recorder.record(&all, first..first + outputs.images(), outputs);
            observer.advance((all.len() * outputs.images()) as u64);
        })?;
        Ok(recorder.finish())
    }
}

/// Fills in the matrix of one group.
pub(super) struct Recorder<'a> {
    rule: Rule,
    tests: Tests<'a>,
    /// A mutant must meet them in their order.
    probes: &'a [Probe],
    pub rows: Vec<Row>,
    pub disagreements: Vec<f32>,
    /// For each mutant, one bit for each test.
    met: Vec<Vec<u8>>,
}

impl<'a> Recorder<'a> {
    pub fn new(group: &Group, tests: Tests<'a>, probes: &'a [Probe]) -> Self {
        Self {
            rule: group.subject().rule,
            tests,
            probes,
            rows: vec![Row::default(); group.len()],
            disagreements: vec![0.0; tests.len()],
            met: vec![vec![0; tests.len().div_ceil(8)]; group.len()],
        }
    }

    pub fn has_met(&self, mutant: usize, test: usize) -> bool {
        self.met[mutant][test / 8] & bit_of(test) != 0
    }

    /// Enters the `outputs` of the model and the `mutants`, which are in order, on the `tests`.
    pub fn record(
        &mut self,
        mutants: &[usize],
        tests: impl Iterator<Item = usize>,
        outputs: &Outputs,
    ) {
        let rule = self.rule;
        let batch = Vec::from_iter(tests.enumerate().map(|(image, test)| {
            let label = self.tests.label(test);
            let probe = self.probes.binary_search_by_key(&test, |probe| probe.test);
            BatchTest {
                test,
                label,
                model_is_right: rule.is_right(outputs.row(image, 0), label),
                probe: probe.ok().map(|at| &self.probes[at]),
            }
        }));
        let rows = self.rows.par_iter_mut().zip(&mut self.met).enumerate();
        let disagreements =
            rows.flat_map_iter(
                |(mutant, (row, met))| match mutants.binary_search(&mutant) {
                    Ok(nth) => record_mutant(rule, &batch, outputs, nth + 1, row, met),
                    Err(_) => Vec::new(),
                },
            );
        for test in disagreements.collect::<Vec<usize>>() {
            self.disagreements[test] += 1.0;
        }
    }

    pub fn finish(self) -> Matrix {
        Matrix {
            rows: self.rows,
            disagreements: self.disagreements,
        }
    }
}

struct BatchTest<'a> {
    test: usize,
    label: Label,
    model_is_right: bool,
    probe: Option<&'a Probe>,
}

/// Fills in the `row` of one `member` of the outputs, and returns the tests on which it disagrees
/// with the model.
fn record_mutant(
    rule: Rule,
    batch: &[BatchTest],
    outputs: &Outputs,
    member: usize,
    row: &mut Row,
    met: &mut [u8],
) -> Vec<usize> {
    let mut disagreements = Vec::new();
    for (image, entry) in batch.iter().enumerate() {
        let BatchTest { test, label, .. } = *entry;
        if met[test / 8] & bit_of(test) != 0 {
            continue;
        }
        met[test / 8] |= bit_of(test);
        let model = outputs.row(image, 0);
        let mutant = outputs.row(image, member);
        row.record(test, rule, label, entry.model_is_right, model, mutant);
        if rule.disagree(model, mutant) {
            disagreements.push(test);
        }
        if let Some(probe) = entry.probe {
            row.leads
                .push(Leads::of(rule, mutant, label, &probe.rivals));
        }
    }
    disagreements
}

fn bit_of(test: usize) -> u8 {
    1 << (test % 8)
}
