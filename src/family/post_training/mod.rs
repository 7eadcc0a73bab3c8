//! Post-training mutants: edits of the user's model, which one test can kill.
//!
//! Every fault is drawn twice, on different neurons. One draw is targeted, so the search may aim at
//! it. The other is held out, and the held-out mutants are this family's judges.

mod attack;
mod audit;
mod draw;
mod equivalents;
mod evaluate;
mod excitement;
mod first_kills;
mod generate;
mod pace;
mod score;
mod scorer;
#[cfg(test)]
mod tests;
mod waves;

use std::collections::HashSet;

pub use audit::Audit;
pub use draw::{Drawn, PostTrainingOptions, ReleaseOptions};
pub use evaluate::killers;
pub use first_kills::complete_killers;
pub use generate::affordable_images;
pub use pace::Pace;
pub use score::Method;
pub use waves::ScoringTime;

use self::first_kills::FirstKills;
use super::context::Context;
use super::outcomes::Outcomes;
use super::results::{Family, NotApplicable};
use super::sizing::Scoring;
use super::{BaselineResult, Evaluation, Evidence, MutantFamily, Request, Searcher, Survivor};
use crate::Result;
use crate::harm::{Count, Flips};
use crate::mutate::Role;
use crate::mutate::post::{Mutant, Site};
use crate::search::{GeneratedTest, Goal, as_tests};
use crate::stats::Verdict;
use crate::subject::{Probe, Recording, Row, Tests};

/// The most images for this family, unless `--max-new` says otherwise. A person has to look at
/// each.
pub const DEFAULT_MAX_IMAGES: usize = 100;
/// The same for release faults, which are fewer, and which those images kill many of.
const DEFAULT_MAX_RELEASE_IMAGES: usize = 30;

pub struct PostTraining<'a> {
    context: &'a Context<'a>,
    /// `PostTraining` or `Release`.
    kind: Family,
    goal: Goal,
    /// As the user has asked for it.
    scoring: Scoring,
    /// Only an image from elsewhere can be below it.
    kill_margin: f32,
    measures_harm: bool,
    /// As in [`Method`].
    fewest_probed: usize,
    sites: Vec<Site>,
    /// Targeted, held-out and placebo ones.
    pub mutants: Vec<ScoredMutant>,
    /// For each original test, the number of faulty mutants whose answer differs from the model's.
    pub disagreements: Vec<f32>,
    pub audit: Audit,
    not_applicable: Vec<NotApplicable>,
    /// What scoring took for one mutant on one image.
    seconds_per_pair: f64,
}

/// A mutant with its result on the original tests.
pub struct ScoredMutant {
    pub mutant: Mutant,
    pub row: Row,
    pub verdict: Verdict,
}

impl ScoredMutant {
    pub fn is_faulty(&self) -> bool {
        self.mutant.role != Role::Placebo
    }

    /// What it has lost and gained on a fair sample of the `real` tests.
    pub fn count(&self, real: &[usize]) -> Count {
        let row = &self.row;
        let (broken, fixed, tests) = match row.estimate {
            Some(estimate) => (estimate.sampled_errors, 0, estimate.sampled),
            None => (row.errors_among(real), row.fixes_among(real), real.len()),
        };
        let flips = Flips { broken, fixed };
        Count { flips, tests }
    }

    /// Whether it matters if a new image kills it.
    fn needs_a_killer(&self) -> bool {
        self.verdict == Verdict::Survived || !self.is_faulty()
    }

    fn with_row(&self) -> (&Mutant, &Row) {
        (&self.mutant, &self.row)
    }

    fn is(&self, role: Role, verdict: Verdict) -> bool {
        self.mutant.role == role && self.verdict == verdict
    }
}

impl PostTraining<'_> {
    /// Whether each mutant meets all of this many `images`, and not only those up to its first kill.
    fn is_exact_on(&self, images: usize) -> bool {
        let subject = self.context.subject();
        let scoring = self.scoring.resolved(subject, self.mutants.len(), images);
        scoring == Scoring::Exact || self.goal == Goal::Classes
    }

    fn recording<'a>(&self, probes: &'a [Probe]) -> Recording<'a> {
        Recording {
            kill_margin: self.kill_margin,
            probes,
        }
    }

    fn first_kills<'a>(&'a self, images: &'a [GeneratedTest]) -> FirstKills<'a> {
        FirstKills::of_new_images(self.context.subject(), images, self.kill_margin)
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &ScoredMutant> {
        self.mutants
            .iter()
            .filter(move |scored| scored.mutant.role == role)
    }

    /// The mutants that `survivors` name, in the family's own order.
    fn named(&self, survivors: &[Survivor]) -> Vec<&ScoredMutant> {
        let ids: HashSet<&str> = survivors.iter().map(|survivor| &*survivor.id).collect();
        self.mutants
            .iter()
            .filter(|scored| ids.contains(&*scored.mutant.id))
            .collect()
    }

    /// What each of the `mutants` does on the `images`.
    fn rows_on(&self, mutants: &[&ScoredMutant], images: &[GeneratedTest]) -> Result<Vec<Row>> {
        let mutants: Vec<&Mutant> = mutants.iter().map(|scored| &scored.mutant).collect();
        let tests = as_tests(images);
        let subject = self.context.subject();
        let matrix = subject.matrix(
            &mutants,
            Tests::Framed(&tests),
            self.recording(&[]),
            &self.context.muted(),
        )?;
        Ok(matrix.rows)
    }
}

impl MutantFamily for PostTraining<'_> {
    fn kind(&self) -> Family {
        self.kind
    }

    /// With the goal `classes`, a targeted mutant survives until every class kills it.
    fn survivors(&self) -> Result<Vec<Survivor>> {
        let mut survivors = Vec::new();
        for scored in self.mutants.iter().filter(|scored| scored.is_faulty()) {
            let has_open_classes =
                self.goal == Goal::Classes && scored.is(Role::Targeted, Verdict::Killed);
            if scored.verdict == Verdict::Survived || has_open_classes {
                survivors.push(Survivor {
                    id: scored.mutant.id.clone(),
                    operator: scored.mutant.operator.clone(),
                    family: self.kind,
                    role: scored.mutant.role,
                });
            }
        }
        Ok(survivors)
    }

    fn image_quota(&self, _targets: &[Survivor], share: Option<usize>) -> usize {
        share.unwrap_or(match self.kind {
            Family::Release => DEFAULT_MAX_RELEASE_IMAGES,
            _ => DEFAULT_MAX_IMAGES,
        })
    }

    fn generate(&self, searcher: Searcher, request: &Request) -> Result<Vec<GeneratedTest>> {
        generate::against_survivors(self, searcher, request)
    }

    fn kills(&self, mutants: &[Survivor], evidence: Evidence) -> Result<Vec<bool>> {
        evaluate::kills(self, mutants, evidence)
    }

    fn evaluate(
        &self,
        images: &[GeneratedTest],
        _targets: &[Survivor],
        outcomes: &mut Outcomes,
    ) -> Result<Evaluation> {
        evaluate::evaluate(self, images, outcomes)
    }

    fn score_curve(&self, images: &[GeneratedTest]) -> Result<Vec<f64>> {
        evaluate::held_out_curve(self, images)
    }

    fn baseline_result(
        &self,
        images: &[GeneratedTest],
        max_mutants: usize,
    ) -> Result<BaselineResult> {
        evaluate::baseline_result(self, images, max_mutants)
    }

    fn attack_placebos(&self, searcher: Searcher) -> Result<Vec<(String, bool)>> {
        attack::on_placebos(self, searcher)
    }
}
