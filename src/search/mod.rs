//! The search for new tests. It is given guides and screens, and has no way to reach a judge.

mod campaign;
mod cover;
mod evolution;
mod gate;
mod gradient;
mod hunt;
mod metis;
mod objective;
mod portfolio;
mod seeds;

use std::time::Instant;

use mutaug_datasets::{Image, Label};
use mutaug_transforms::{Bounds, Recipe};
use serde::{Deserialize, Serialize};

pub use campaign::{Goal, against_targets, at_random, margin_against, near_the_boundary};
pub use cover::smallest_subset;
pub use gate::{Figures, Gate};
pub use portfolio::{Order, against_instances};
pub use seeds::{Profile, Seed, choose_seeds};

use crate::memo::Memo;
use crate::model::Graph;
use crate::observer::Observer;
use crate::score::Subject;

/// How candidates are made.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Strategy {
    /// A population of recipes, whose best are refined by gradient steps.
    #[default]
    Hybrid,
    /// Gradient steps alone.
    Gradient,
    /// The population alone, which needs no gradients.
    Random,
    /// `hybrid` without looking at any mutant: images near the model's decision boundary.
    Boundary,
    /// DeepMetis's NSGA-II.
    Metis,
}

/// The instances of one program, healthy or faulty, that the search may use.
#[derive(Clone, Default)]
pub struct Panel {
    /// They steer the search.
    pub guides: Vec<Graph>,
    /// They filter and rank what it finds.
    pub screens: Vec<Graph>,
}

/// What every part of a search shares.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub subject: &'a Subject,
    /// Independently trained models, which must be right on every new image, as the subject must.
    pub healthy: &'a Panel,
    pub gate: &'a Gate,
    pub seeds: &'a [Seed],
    pub bounds: Bounds,
    pub least_margin: f32,
    /// The median margin of the seeds, which sets the scale of the others.
    pub typical_margin: f32,
    pub strategy: Strategy,
    pub random_seed: u64,
    pub deadline: Option<Instant>,
    pub memo: &'a Memo,
    pub observer: &'a dyn Observer,
}

impl Search<'_> {
    /// The search with one of `shares` equal parts of its remaining time.
    pub fn with_time_share(&self, shares: usize) -> Self {
        let now = Instant::now();
        Self {
            deadline: self
                .deadline
                .map(|end| now + end.saturating_duration_since(now) / shares.max(1) as u32),
            ..*self
        }
    }

    pub fn is_out_of_time(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// Where a new image comes from and how it passed the gate: all that is needed to make it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The seed's position in its set.
    pub seed: usize,
    pub recipe: Recipe,
    pub figures: Figures,
    /// The least margin among the model and the healthy guides.
    pub margin: f32,
    /// The id of the mutant that it was sought for.
    pub target: Option<String>,
}

/// An image that has passed the gate.
#[derive(Clone, Debug)]
pub struct Find {
    pub origin: Origin,
    pub label: Label,
    /// As it is saved.
    pub image: Image,
    /// As the model sees the saved file.
    pub framed: Vec<u8>,
}

impl Find {
    fn aimed_at(mut self, target: &str) -> Self {
        self.origin.target = Some(target.into());
        self
    }
}

/// Finds in the form in which they are run.
pub fn as_tests(finds: &[Find]) -> Vec<(&[u8], Label)> {
    finds
        .iter()
        .map(|find| (&find.framed[..], find.label))
        .collect()
}
