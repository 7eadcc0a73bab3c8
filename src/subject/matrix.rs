//! The outcome matrix: which tests kill which post-training mutants.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::groups::{Group, Groups, Mutation};
use super::leads::{Leads, Probe};
use super::model_under_test::Subject;
use super::row::{Basis, Row};
use super::test_set::Tests;
use crate::Result;
use crate::engine::Outputs;
use crate::observer::Observer;
use crate::task::{DecodingFault, Reading, Task};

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
            kill_margin,
            observer,
            |basis, mutant| match &basis.hold {
                Some(hold) => hold.contrast(mutant).left,
                None => self.task.margin(mutant.row, basis.label),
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
        let shifts = self.map_rows(mutants, tests, 0.0, observer, |basis, mutant| {
            let margin = |row| self.task.margin(row, basis.label);
            match &basis.hold {
                Some(hold) => hold.shifts(mutant),
                None => vec![margin(mutant.row) - margin(basis.row)],
            }
        })?;
        Ok(shifts.iter().map(|by_test| by_test.concat()).collect())
    }

    /// The `figure` of each mutant on each test.
    fn map_rows<T: Clone + Send>(
        &self,
        mutants: &[impl Mutation],
        tests: Tests,
        kill_margin: f32,
        observer: &dyn Observer,
        figure: impl Fn(&Basis, Reading) -> T + Sync,
    ) -> Result<Vec<Vec<T>>> {
        if tests.len() == 0 {
            return Ok(vec![Vec::new(); mutants.len()]);
        }
        let groups = Groups::new(self, tests);
        let parts = groups.each(mutants, |range| {
            let mut figures = vec![Vec::new(); range.len()];
            let group = groups.load(&mutants[range])?;
            group.run_all(observer, |batch, outputs| {
                let bases = Basis::of_batch(&*self.task, tests, batch, kill_margin, outputs);
                figures
                    .par_iter_mut()
                    .enumerate()
                    .for_each(|(mutant, figures)| {
                        for (image, basis) in bases.iter().enumerate() {
                            let row = outputs.row(image, mutant + 1);
                            let fault = group.decoding_faults[mutant];
                            figures.push(figure(basis, Reading { row, fault }));
                        }
                    });
            })?;
            Ok(figures)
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
    decoding_faults: Vec<Option<DecodingFault>>,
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
            decoding_faults: group.decoding_faults.clone(),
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
        let Recording {
            kill_margin,
            probes,
        } = self.recording;
        let bases = Basis::of_batch(self.task, self.tests, tests, kill_margin, outputs);
        let batch = Vec::from_iter(tests.iter().zip(bases).map(|(&test, basis)| {
            let probe = probes.binary_search_by_key(&test, |probe| probe.test);
            BatchTest {
                test,
                basis,
                probe: probe.ok().map(|nth| (nth, &probes[nth])),
            }
        }));
        let faults = &self.decoding_faults;
        let rows = self.rows.par_iter_mut().zip(&mut self.met).enumerate();
        let disagreements =
            rows.flat_map_iter(
                |(mutant, (row, met))| match mutants.binary_search(&mutant) {
                    Ok(nth) => record_mutant(&batch, outputs, nth + 1, faults[mutant], row, met),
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
    basis: Basis<'a>,
    /// With its position among the probes.
    probe: Option<(usize, &'a Probe)>,
}

/// Fills in the `row` of one `member` of the outputs, and returns the tests on which it disagrees
/// with the model.
fn record_mutant(
    batch: &[BatchTest],
    outputs: &Outputs,
    member: usize,
    fault: Option<DecodingFault>,
    row: &mut Row,
    met: &mut [u8],
) -> Vec<usize> {
    let mut disagreements = Vec::new();
    for (image, entry) in batch.iter().enumerate() {
        let (test, basis) = (entry.test, &entry.basis);
        if met[test / 8] & bit_of(test) != 0 {
            continue;
        }
        met[test / 8] |= bit_of(test);
        let mutant = outputs.row(image, member);
        if row.record(test, basis, Reading { row: mutant, fault }) {
            disagreements.push(test);
        }
        if let Some((nth, probe)) = entry.probe {
            row.leads[nth] = Some(Leads::of(basis.task, mutant, basis.label, &probe.rivals));
        }
    }
    disagreements
}

fn bit_of(test: usize) -> u8 {
    1 << (test % 8)
}
