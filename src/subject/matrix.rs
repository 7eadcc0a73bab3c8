//! The outcome matrix: which tests kill which post-training mutants.

use mutaug_datasets::Label;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::groups::{Group, Groups, Mutation};
use super::leads::{Leads, Probe};
use super::model_under_test::Subject;
use super::row::Row;
use super::test_set::Tests;
use crate::Result;
use crate::engine::Outputs;
use crate::observer::Observer;
use crate::task::Task;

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

/// What is entered in the rows. By default every lost answer is a kill, and no leads are kept.
#[derive(Clone, Copy, Default)]
pub struct Recording<'a> {
    /// A test kills only if the model is right on it by this much.
    pub kill_margin: f32,
    /// The tests on which leads are kept, in their order.
    pub probes: &'a [Probe],
}

impl Subject {
    /// Runs every mutant on every test. Progress is counted in pairs of a mutant and a test.
    pub fn matrix(
        &self,
        mutants: &[impl Mutation],
        tests: Tests,
        recording: Recording,
        observer: &dyn Observer,
    ) -> Result<Matrix> {
        if tests.len() == 0 {
            return Ok(Matrix {
                rows: vec![Row::default(); mutants.len()],
                disagreements: Vec::new(),
            });
        }
        let groups = Groups::new(self, tests);
        let parts = groups.each(mutants, |group| {
            groups.load(&mutants[group])?.matrix(recording, observer)
        })?;
        Ok(Matrix::of_parts(parts, tests.len()))
    }

    /// The margin of each mutant on each test, or on those of its parts that the model holds by the
    /// `kill_margin`.
    pub fn margins_of(
        &self,
        mutants: &[impl Mutation],
        tests: Tests,
        kill_margin: f32,
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<f32>>> {
        self.map_rows(
            mutants,
            tests,
            observer,
            |model, mutant, label| match self.task.parts() {
                Some(parts) => parts.contrast(model, mutant, label, kill_margin).left,
                None => self.task.margin(mutant, label),
            },
        )
    }

    /// How far each mutant moves the margin of each test, or of all their parts that are near a tie.
    pub fn shifts_of(
        &self,
        mutants: &[impl Mutation],
        tests: Tests,
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<f32>>> {
        let task = &self.task;
        let shifts = self.map_rows(mutants, tests, observer, |model, mutant, label| match task
            .parts()
        {
            Some(parts) => parts.shifts(model, mutant, label),
            None => vec![task.margin(mutant, label) - task.margin(model, label)],
        })?;
        Ok(shifts.iter().map(|by_test| by_test.concat()).collect())
    }

    /// `figure` gets the model's row, the mutant's and the label.
    fn map_rows<T: Clone + Send>(
        &self,
        mutants: &[impl Mutation],
        tests: Tests,
        observer: &dyn Observer,
        figure: impl Fn(&[f32], &[f32], &Label) -> T + Sync,
    ) -> Result<Vec<Vec<T>>> {
        if tests.len() == 0 {
            return Ok(vec![Vec::new(); mutants.len()]);
        }
        let groups = Groups::new(self, tests);
        let parts = groups.each(mutants, |group| {
            let mut margins = vec![Vec::new(); group.len()];
            groups
                .load(&mutants[group])?
                .run_all(observer, |batch, outputs| {
                    for (member, margins) in (1..).zip(&mut margins) {
                        for (image, &test) in batch.iter().enumerate() {
                            let [model, mutant] = [0, member].map(|own| outputs.row(image, own));
                            margins.push(figure(model, mutant, tests.label(test)));
                        }
                    }
                })?;
            Ok(margins)
        })?;
        Ok(parts.concat())
    }
}

impl Group<'_> {
    /// As [`Subject::matrix`].
    pub fn matrix(&self, recording: Recording, observer: &dyn Observer) -> Result<Matrix> {
        let mut recorder = Recorder::new(self, recording);
        let all = Vec::from_iter(0..self.len());
        self.run_all(observer, |batch, outputs| {
            recorder.record(&all, batch, outputs);
            observer.advance((all.len() * batch.len()) as u64);
        })?;
        Ok(recorder.finish())
    }

    fn run_all(&self, observer: &dyn Observer, take: impl FnMut(&[usize], &Outputs)) -> Result<()> {
        let [mutants, tests] = [self.len(), self.all.tests.len()].map(|len| Vec::from_iter(0..len));
        self.run(&mutants, &tests, observer, take)
    }
}

/// Fills in the matrix of one group.
pub(super) struct Recorder<'a> {
    task: &'a dyn Task,
    tests: Tests<'a>,
    recording: Recording<'a>,
    pub rows: Vec<Row>,
    pub disagreements: Vec<f32>,
    /// For each mutant, one bit for each test.
    met: Vec<Vec<u8>>,
}

impl<'a> Recorder<'a> {
    pub fn new(group: &Group<'a>, recording: Recording<'a>) -> Self {
        let tests = group.all.tests;
        let mut blank = Row::default();
        blank.leads = vec![None; recording.probes.len()];
        Self {
            task: &*group.all.subject.task,
            tests,
            recording,
            rows: vec![blank; group.len()],
            disagreements: vec![0.0; tests.len()],
            met: vec![vec![0; tests.len().div_ceil(8)]; group.len()],
        }
    }

    pub fn has_met(&self, mutant: usize, test: usize) -> bool {
        self.met[mutant][test / 8] & bit_of(test) != 0
    }

    /// Enters the `outputs` of the model and the `mutants`, which are in order, on the `tests`.
    pub fn record(&mut self, mutants: &[usize], tests: &[usize], outputs: &Outputs) {
        let task = self.task;
        let Recording {
            kill_margin,
            probes,
        } = self.recording;
        let batch = Vec::from_iter(tests.iter().map(|&test| {
            let label = self.tests.label(test);
            let probe = probes.binary_search_by_key(&test, |probe| probe.test);
            BatchTest {
                test,
                label,
                kill_margin,
                probe: probe.ok().map(|nth| (nth, &probes[nth])),
            }
        }));
        let rows = self.rows.par_iter_mut().zip(&mut self.met).enumerate();
        let disagreements =
            rows.flat_map_iter(
                |(mutant, (row, met))| match mutants.binary_search(&mutant) {
                    Ok(nth) => record_mutant(task, &batch, outputs, nth + 1, row, met),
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
    label: &'a Label,
    kill_margin: f32,
    /// With its position among the probes.
    probe: Option<(usize, &'a Probe)>,
}

/// Fills in the `row` of one `member` of the outputs, and returns the tests on which it disagrees
/// with the model.
fn record_mutant(
    task: &dyn Task,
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
        if row.record(test, task, label, entry.kill_margin, model, mutant) {
            disagreements.push(test);
        }
        if let Some((nth, probe)) = entry.probe {
            row.leads[nth] = Some(Leads::of(task, mutant, label, &probe.rivals));
        }
    }
    disagreements
}

fn bit_of(test: usize) -> u8 {
    1 << (test % 8)
}
