//! Runs mutants on the original tests, and remembers each finished group so that a run can resume.

use rand::seq::IndexedRandom;

use crate::Result;
use crate::family::context::Context;
use crate::memo::Memo;
use crate::mutate::Role;
use crate::mutate::post::Mutant;
use crate::observer::{Observer, stage};
use crate::parallel::side_by_side;
use crate::seeding::generator;
use crate::subject::{Matrix, Probe, Row, TestOrder, Tests};

/// One in this many of each role's survivors is audited, up to a limit. An audit costs as much as
/// the adaptive scoring of many mutants.
const SURVIVORS_PER_AUDIT: usize = 10;
const MAX_AUDITS_PER_ROLE: usize = 10;

pub struct Scorer<'a> {
    pub context: &'a Context<'a>,
    /// Present if scoring is adaptive.
    pub order: Option<&'a TestOrder<'a>>,
    pub probes: &'a [Probe],
    pub memo: &'a Memo,
}

/// Survivors of adaptive scoring that were then run on every test.
#[derive(Clone, Copy, Debug, Default)]
pub struct Audit {
    pub audited: usize,
    /// Those that a test kills after all.
    pub missed: usize,
}

impl Scorer<'_> {
    /// Placebos must come last. They do not count among the disagreements.
    pub fn matrix(&self, mutants: &[&Mutant]) -> Result<Matrix> {
        let tests = self.context.tests().len();
        let first_placebo = mutants.partition_point(|mutant| mutant.role != Role::Placebo);
        let (faulty, placebos) = mutants.split_at(first_placebo);
        let mut matrix = Matrix::of_parts(self.by_groups(faulty, self.order)?, tests);
        let of_placebos = self.by_groups(placebos, self.order)?;
        matrix
            .rows
            .extend(of_placebos.into_iter().flat_map(|part| part.rows));
        Ok(matrix)
    }

    fn by_groups(&self, mutants: &[&Mutant], order: Option<&TestOrder>) -> Result<Vec<Matrix>> {
        let subject = self.context.subject();
        let tests = Tests::Set(self.context.tests());
        let log = &self.context.log;
        side_by_side(
            &subject.groups(mutants),
            subject.max_side_by_side(),
            |group| {
                let mutants = &mutants[group.clone()];
                let ids = Vec::from_iter(mutants.iter().map(|mutant| &mutant.id));
                let name = format!("{ids:?} {} {}", order.is_some(), self.probes.len());
                let mut is_new = false;
                let matrix = self.memo.get_or(&name, || {
                    is_new = true;
                    let group = subject.group(mutants)?;
                    match order {
                        Some(order) => group.adaptive_matrix(order, self.probes, log),
                        None => group.matrix(tests, self.probes, log),
                    }
                })?;
                if !is_new {
                    log.advance((mutants.len() * tests.len()) as u64);
                }
                Ok(matrix)
            },
        )
    }

    pub fn fewest_tests_met(&self) -> usize {
        match self.order {
            Some(order) => order.first_round().len().max(self.probes.len()),
            None => self.context.tests().len(),
        }
    }

    /// Runs a random sample of the survivors on every test, and corrects their `rows`.
    pub fn audit(&self, mutants: &[Mutant], rows: &mut [Row]) -> Result<Audit> {
        let mut chosen: Vec<usize> = Vec::new();
        // The roles are drawn apart, so that no held-out mutant has a say in what is targeted.
        for role in [Role::Targeted, Role::HeldOut] {
            let mut survivors = Vec::from_iter(0..mutants.len());
            survivors.retain(|&at| {
                let row = &rows[at];
                mutants[at].role == role && row.estimate.is_some() && row.kill_count() == 0
            });
            let count = survivors.len().div_ceil(SURVIVORS_PER_AUDIT);
            let mut random = generator(self.context.random_seed, &format!("audit {role:?}"));
            chosen.extend(survivors.sample(&mut random, count.min(MAX_AUDITS_PER_ROLE)));
        }
        if chosen.is_empty() {
            return Ok(Audit::default());
        }
        chosen.sort_unstable();
        let pairs = chosen.len() * self.context.tests().len();
        self.context.log.stage(stage::AUDITING, pairs as u64);
        let audited = Vec::from_iter(chosen.iter().map(|&at| &mutants[at]));
        let in_full = self.by_groups(&audited, None)?;
        let mut missed = 0;
        for (&at, row) in chosen
            .iter()
            .zip(in_full.into_iter().flat_map(|part| part.rows))
        {
            missed += usize::from(row.kill_count() > 0);
            rows[at] = row;
        }
        Ok(Audit {
            audited: chosen.len(),
            missed,
        })
    }
}
