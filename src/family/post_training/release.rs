//! Release faults. They are run, searched against and judged like post-training mutants.

use super::PostTraining;
use super::draw::{ScoringTime, affordable_mutants};
use super::score::{Drawn, probed_tests};
use crate::Result;
use crate::family::context::Context;
use crate::family::results::Family;
use crate::memo::Memo;
use crate::mutate::post::Mutant;
use crate::mutate::release;
use crate::search::Goal;
use crate::subject::Probe;

pub struct ReleaseOptions {
    /// The ids of the operators to use. All are used if it is empty.
    pub selected: Vec<String>,
    pub placebos: usize,
    /// Present under a time limit.
    pub scoring_time: Option<ScoringTime>,
}

impl<'a> PostTraining<'a> {
    /// Does what [`Self::score`] does, with release faults.
    pub fn score_release(
        context: &'a Context,
        options: &ReleaseOptions,
        stored: Option<Vec<Mutant>>,
        probes: &[Probe],
        memo: &Memo,
    ) -> Result<Self> {
        let memo = memo.within("release");
        let sample = probed_tests(context);
        let subject = context.subject();
        let catalogue = release::draw(subject, &sample, &options.selected, context.random_seed)?;
        let drawn = Drawn::new(catalogue, stored, &memo, |catalogue| {
            affordable_mutants(context, catalogue, options.placebos, options.scoring_time)
        })?;
        drawn.score(context, Family::Release, Goal::Mutants, probes, &memo)
    }
}
