//! How a run fits its work to the model. It goes by the count of operations alone, so that the
//! clock and the threads have no say in the results.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::subject::{Budget, Subject};

/// Up to this many operations, every mutant meets every image. That is a second on two cores.
const MAX_EXACT_OPERATIONS: f64 = 1e11;
/// A mutant meets about 25 tests and as many new images, and shares half of each pass.
const PASSES_PER_MUTANT: usize = 33;
/// The draws that this is for. More draws give a larger sample.
const USUAL_DRAWS: usize = 4;
/// The interval of the held-out score is then at most 14 points each way, or 4.
const MUTANTS: RangeInclusive<usize> = 64..=800;
/// A release fault shares nothing of a pass. The fewest are about one of each operator.
const PASSES_PER_RELEASE_FAULT: usize = 120;
const MIN_RELEASE_FAULTS: usize = 16;

/// How mutants are run on the tests.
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
pub enum Scoring {
    /// `exact` for small work, and otherwise `adaptive`.
    #[default]
    Auto,
    /// Every mutant meets every test.
    Exact,
    /// A mutant meets the hardest tests first, and only as many as its verdict needs.
    Adaptive,
}

/// How many mutants and searches a run has.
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
pub enum Sizing {
    /// A larger model gets a smaller sample of its mutants, and a shorter search.
    #[default]
    Auto,
    /// Every model gets all its mutants, and the longest search.
    Full,
}

impl Scoring {
    /// What `auto` stands for with this many `mutants` and `tests`.
    pub(crate) fn resolved(self, subject: &Subject, mutants: usize, tests: usize) -> Self {
        let pairs = mutants as f64 * tests as f64;
        match self {
            Self::Auto
                if pairs * subject.model.graph.operations() as f64 > MAX_EXACT_OPERATIONS =>
            {
                Self::Adaptive
            }
            Self::Auto => Self::Exact,
            chosen => chosen,
        }
    }
}

impl Sizing {
    /// The most post-training mutants, unless `--max-mutants` says otherwise.
    pub(crate) fn max_mutants(self, subject: &Subject, draws: usize) -> Option<usize> {
        let sample = subject.budget().one_per(PASSES_PER_MUTANT, MUTANTS);
        (self == Self::Auto).then_some(sample.saturating_mul(draws) / USUAL_DRAWS)
    }

    pub(crate) fn max_release_faults(self, subject: &Subject) -> usize {
        self.budget(subject)
            .one_per(PASSES_PER_RELEASE_FAULT, MIN_RELEASE_FAULTS..=usize::MAX)
    }

    pub(crate) fn budget(self, subject: &Subject) -> Budget {
        match self {
            Self::Auto => subject.budget(),
            Self::Full => Budget::FULL,
        }
    }
}
