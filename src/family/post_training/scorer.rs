//! Runs mutants on the original tests, and remembers each finished group so that a run can resume.

use crate::Result;
use crate::family::context::Context;
use crate::memo::Memo;
use crate::mutate::Role;
use crate::mutate::post::Mutant;
use crate::observer::Observer;
use crate::subject::{Groups, Matrix, Recording, Row, TestOrder, Tests};

#[derive(Clone, Copy)]
pub struct Scorer<'a> {
    pub context: &'a Context<'a>,
    /// Present if scoring is adaptive.
    pub order: Option<&'a TestOrder>,
    pub recording: Recording<'a>,
    /// The tests that every mutant must meet, besides those of the first round.
    pub required: &'a [usize],
    pub memo: &'a Memo,
}

impl Scorer<'_> {
    /// Placebos must come last. They do not count among the disagreements.
    pub fn matrix(&self, mutants: &[&Mutant]) -> Result<Matrix> {
        let tests = self.context.tests().len();
        let first_placebo = mutants.partition_point(|mutant| mutant.role != Role::Placebo);
        let (faulty, placebos) = mutants.split_at(first_placebo);
        let mut matrix = Matrix::of_parts(self.by_groups(faulty)?, tests);
        let of_placebos = self.by_groups(placebos)?;
        matrix
            .rows
            .extend(of_placebos.into_iter().flat_map(|part| part.rows));
        Ok(matrix)
    }

    /// Replaces the `rows` of the `chosen` mutants.
    pub fn score_again(
        &self,
        chosen: &[usize],
        mutants: &[Mutant],
        rows: &mut [Row],
    ) -> Result<()> {
        let parts = self.by_groups(&Vec::from_iter(chosen.iter().map(|&at| &mutants[at])))?;
        for (&at, row) in chosen
            .iter()
            .zip(parts.into_iter().flat_map(|part| part.rows))
        {
            rows[at] = row;
        }
        Ok(())
    }

    /// The same scorer, with every mutant on every test.
    pub fn exact(&self) -> Self {
        Self {
            order: None,
            ..*self
        }
    }

    fn by_groups(&self, mutants: &[&Mutant]) -> Result<Vec<Matrix>> {
        let tests = Tests::Set(self.context.tests());
        let groups = Groups::new(self.context.subject(), tests);
        let log = &self.context.log;
        groups.each(mutants, |group| {
            let mutants = &mutants[group];
            let ids = Vec::from_iter(mutants.iter().map(|mutant| &mutant.id));
            let sizes = [self.recording.probes.len(), self.required.len()];
            let name = format!("{ids:?} {} {sizes:?}", self.order.is_some());
            let mut is_new = false;
            let matrix = self.memo.get_or(&name, || {
                is_new = true;
                let group = groups.load(mutants)?;
                match self.order {
                    Some(order) => group.adaptive_matrix(order, self.required, self.recording, log),
                    None => group.matrix(self.recording, log),
                }
            })?;
            if !is_new {
                log.advance((mutants.len() * tests.len()) as u64);
            }
            Ok(matrix)
        })
    }

    pub fn fewest_tests_met(&self) -> usize {
        match self.order {
            Some(order) => order.first_round().len().max(self.required.len()),
            None => self.context.tests().len(),
        }
    }
}
