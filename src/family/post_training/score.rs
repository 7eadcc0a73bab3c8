//! Gives each drawn mutant its verdict on the original tests.

use std::time::Instant;

use super::draw::Drawn;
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
use crate::subject::{Probe, TestOrder, Tests};

/// The tests on which the mutants' leads are kept, for the estimate of their harm.
#[derive(Clone, Copy)]
pub enum Probing<'a> {
    None,
    /// These, unless scoring is adaptive. Then they are the tests that every mutant meets anyway.
    Usual(&'a [Probe]),
    /// These and all new images, however the mutants are scored.
    Complete(&'a [Probe]),
}

impl Drawn {
    /// `scoring` must be resolved.
    pub fn score<'a>(
        self,
        context: &'a Context,
        scoring: Scoring,
        probing: Probing,
        memo: &Memo,
    ) -> Result<PostTraining<'a>> {
        let tests = Tests::Set(context.tests());
        let is_adaptive = scoring == Scoring::Adaptive;
        let order =
            is_adaptive.then(|| TestOrder::new(context.subject(), tests, &context.predictions));
        let probes = match (probing, &order) {
            (Probing::None, _) => Vec::new(),
            (Probing::Usual(_), Some(order)) => {
                let positions = order.first_round();
                let chosen = Tests::Chosen(&tests, &positions);
                context
                    .subject()
                    .probes(chosen, &positions, &context.muted())?
            }
            (Probing::Usual(probes) | Probing::Complete(probes), _) => probes.to_vec(),
        };
        let stage = match self.kind {
            Family::Release => stage::SCORING_RELEASE,
            _ => stage::SCORING,
        };
        context
            .log
            .stage(stage, (self.mutants.len() * tests.len()) as u64);
        let scorer = Scorer {
            context,
            order: order.as_ref(),
            probes: &probes,
            memo: &memo.within(stage),
        };

        let drawn = self.mutants.len();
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
        let audit = scorer.audit(&mutants, &mut matrix.rows)?;

        let is_sample = mutants.len() < drawn;
        let right_count = context.predictions.right_count();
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
            is_adaptive,
            is_sample,
            runs_all_on_new_images: !is_adaptive || matches!(probing, Probing::Complete(_)),
            probes,
            sites: self.sites,
            mutants: scored.collect(),
            disagreements: matrix.disagreements,
            audit,
            not_applicable: self.not_applicable,
            seconds_per_pair: seconds / pairs.max(1) as f64,
        })
    }
}
