//! The families of mutants, behind one trait that runs and studies use alike.
//!
//! A family is a way of making faulty models, with its own rule for when one is killed.
//! Post-training mutants are edits of the user's model, and one test can kill them. Pre-training
//! mutants are retrained with a fault, and a statistical test over many instances kills them.
//! Release mutants have the faults of shipping a model, and are treated like post-training ones.
//!
//! Each family keeps some of its models from the search. These are its judges, and only their
//! score counts as the result.

mod baselines;
mod context;
mod gate;
mod harm_basis;
mod healthy;
pub mod instances;
mod kill_rule;
mod known_faults;
mod mark_panel;
mod outcomes;
mod pool_basis;
pub mod post_training;
pub mod pre_training;
mod results;
mod run_plan;
mod search_setup;
mod sizing;

pub use baselines::{BaselineResult, Baselines};
pub use context::{Context, Inputs, SeedSource, first_images};
pub use gate::{CAUGHT_SHARE, CaughtFrom, GateGroup, GatedSet, MIN_HEALTHY};
pub use harm_basis::{HarmBasis, untested_classes};
pub use healthy::{HealthyJudges, failed_tests};
pub use kill_rule::KillRule;
pub use known_faults::PROBES_FOR_CAUSES;
pub use mark_panel::{HARMFUL, HARMLESS, MarkBasis, MarkPanel, lost_by};
pub use outcomes::{Grid, Judge, Outcomes};
pub use pool_basis::PoolBasis;
pub use results::{
    Family, FamilyScores, LayerReport, MildestCaught, MutantReport, NotApplicable, OperatorReport,
    OtherImage, ScoringReport,
};
pub use run_plan::RunPlan;
pub use search_setup::{SearchBasis, SearchOptions, SearchSetup};
pub use sizing::{Scoring, Sizing};

use std::collections::BTreeMap;

use crate::Result;
use crate::harm::Response;
use crate::mutate::Role;
use crate::search::{GeneratedTest, Search, StrategyChoice};

/// One family's mutants, after they have been drawn for a model and its tests.
///
/// The methods are in the order in which a run calls them. Those up to `generate` must not let a
/// judge decide anything about the new images.
pub trait MutantFamily {
    fn kind(&self) -> Family;

    /// The mutants that the original tests miss. Those with the role `Targeted` are for the search.
    fn survivors(&self) -> Result<Vec<Survivor>>;

    /// How many images the family asks for. `share` is its part of `--max-new`, if that is given.
    fn image_quota(&self, targets: &[Survivor], share: Option<usize>) -> usize;

    /// Searches for images that kill the request's targets.
    fn generate(&self, searcher: Searcher, request: &Request) -> Result<Vec<GeneratedTest>>;

    /// Whether the `evidence` kills each of the `mutants`, by the family's own rule.
    fn kills(&self, mutants: &[Survivor], evidence: Evidence) -> Result<Vec<bool>>;

    /// Has the judges and the placebos look at the new images, and enters what each made of each in `outcomes`.
    ///
    /// `images` are those that `outcomes` lists, and `targets` those that they were made for.
    fn evaluate(
        &self,
        images: &[GeneratedTest],
        targets: &[Survivor],
        outcomes: &mut Outcomes,
    ) -> Result<Evaluation>;

    /// The judges' score on the original tests, and then with each further one of the `images`. It
    /// is empty if there is nothing to score.
    fn score_curve(&self, images: &[GeneratedTest]) -> Result<Vec<f64>>;

    /// What the judges would say if the `images` of a baseline were added to the original tests.
    /// If more than `max_mutants` of them survive the tests, a sample may stand for them.
    fn baseline_result(
        &self,
        images: &[GeneratedTest],
        max_mutants: usize,
    ) -> Result<BaselineResult>;

    /// Aims a search at each placebo, as if it were a mutant. Returns whether that kills it, by its
    /// id.
    fn attack_placebos(&self, searcher: Searcher) -> Result<Vec<(String, bool)>>;
}

/// A mutant that the original tests miss.
#[derive(Clone, Debug, PartialEq)]
pub struct Survivor {
    pub id: String,
    pub operator: String,
    pub family: Family,
    pub role: Role,
}

/// A search, with the strategy that it follows.
#[derive(Clone, Copy)]
pub struct Searcher<'a> {
    pub search: Search<'a>,
    pub strategy: &'a StrategyChoice,
}

/// What a family is asked to generate.
pub struct Request<'a> {
    pub targets: &'a [Survivor],
    /// The images that the run has already. What they achieve need not be done again.
    pub kept: &'a [GeneratedTest],
    /// The most images that the run should have afterwards, the kept ones included.
    pub max_images: usize,
    /// Under a time limit, the seconds that evaluating the images and their baselines may take.
    pub evaluation_seconds: Option<f64>,
}

/// The images on which a mutant is compared with the healthy model.
#[derive(Clone, Copy)]
pub enum Evidence<'a> {
    /// The training set. A mutant that it does not kill is taken to be equivalent.
    TrainingSet,
    /// The original tests together with these images.
    TestsWith(&'a [GeneratedTest]),
}

/// A family's part of the report. What depends on the choice of new images is filled in later from
/// their [`Outcomes`], since a review can change that choice.
#[derive(Default)]
pub struct Evaluation {
    pub scores: FamilyScores,
    pub mutants: Vec<MutantReport>,
    pub layers: Vec<LayerReport>,
    pub operators: Vec<OperatorReport>,
    pub not_applicable: Vec<NotApplicable>,
    /// The leads of each mutant, by its id, if the run measures harm.
    pub responses: BTreeMap<String, Response>,
}

/// The survivors of `family` that a search may aim at.
pub fn targets_of(family: &dyn MutantFamily) -> Result<Vec<Survivor>> {
    let mut survivors = family.survivors()?;
    survivors.retain(|survivor| survivor.role == Role::Targeted);
    Ok(survivors)
}
