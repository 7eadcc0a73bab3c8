//! Gives each drawn mutant its verdict on the original tests.

use std::time::Instant;

use super::audit::{Audit, audit};
use super::draw::Drawn;
use super::excitement::follow_excitement;
use super::scorer::Scorer;
use super::waves::score_in_time;
use super::{PostTraining, ScoredMutant};
use crate::Result;
use crate::family::context::Context;
use crate::family::results::Family;
use crate::family::sizing::Scoring;
use crate::memo::Memo;
use crate::observer::{Observer, stage};
use crate::stats::Verdict;
use crate::subject::{Probe, Recording, TestOrder, even_positions};

/// How a family's mutants are run.
#[derive(Clone, Copy)]
pub struct Method<'a> {
    /// Present if scoring on the original tests is adaptive.
    pub order: Option<&'a TestOrder>,
    /// As the user has asked for it. It is resolved anew for the new images.
    pub scoring: Scoring,
    pub kill_margin: f32,
    /// The tests on which the mutants' leads are kept, for the estimate of their harm.
    pub probes: &'a [Probe],
    /// Each mutant meets at least this many of the probes, and as many graded images.
    pub fewest_probed: usize,
}

impl Method<'_> {
    /// The probes that make up `fewest_probed` with those of the first round.
    fn required(&self) -> Vec<usize> {
        let first_round = self.order.map(TestOrder::first_round).unwrap_or_default();
        let mut others = Vec::from_iter(self.probes.iter().map(|probe| probe.test));
        others.retain(|test| !first_round.contains(test));
        let missing = self.fewest_probed.saturating_sub(first_round.len());
        Vec::from_iter(
            even_positions(others.len(), missing)
                .into_iter()
                .map(|at| others[at]),
        )
    }
}

impl Drawn {
    pub fn score<'a>(
        self,
        context: &'a Context,
        method: Method,
        memo: &Memo,
    ) -> Result<PostTraining<'a>> {
        let tests = context.tests();
        let stage = match self.kind {
            Family::Release => stage::SCORING_RELEASE,
            _ => stage::SCORING,
        };
        context
            .log
            .stage(stage, (self.mutants.len() * tests.len()) as u64);
        let scorer = Scorer {
            context,
            order: method.order,
            recording: Recording {
                kill_margin: method.kill_margin,
                probes: method.probes,
            },
            required: &method.required(),
            memo: &memo.within(stage),
        };

        let start = Instant::now();
        let (mutants, mut matrix) = match self.scoring_time {
            Some(time) => score_in_time(&scorer, self.mutants, time)?,
            None => {
                let matrix = scorer.matrix(&Vec::from_iter(&self.mutants))?;
                (self.mutants, matrix)
            }
        };
        let pairs: usize = matrix.rows.iter().map(|row| row.tests_met).sum();
        let seconds: f64 = scorer
            .memo
            .get_or("seconds", || Ok(start.elapsed().as_secs_f64()))?;
        let mut audited = Audit::default();
        if let Some(order) = method.order {
            context.log.stage(stage::AUDITING, 0);
            follow_excitement(&scorer, order, &self.sites, &mutants, &mut matrix.rows)?;
            audited = audit(&scorer, order, &mutants, &mut matrix.rows)?;
        }

        let right_count = context.predictions.at_stake_count();
        let scored = mutants
            .into_iter()
            .zip(matrix.rows)
            .map(|(mutant, row)| ScoredMutant {
                verdict: Verdict::of(&row, right_count),
                mutant,
                row,
            });
        Ok(PostTraining {
            context,
            kind: self.kind,
            goal: self.goal,
            scoring: method.scoring,
            kill_margin: method.kill_margin,
            measures_harm: !method.probes.is_empty(),
            fewest_probed: method.fewest_probed,
            sites: self.sites,
            mutants: scored.collect(),
            disagreements: matrix.disagreements,
            audit: audited,
            not_applicable: self.not_applicable,
            seconds_per_pair: seconds / pairs.max(1) as f64,
        })
    }
}
