//! How a run fits its work to the model. It goes by the count of operations alone, so that the
//! clock and the threads have no say in the results.

use serde::{Deserialize, Serialize};

use crate::search::SearchSize;
use crate::subject::Subject;

/// Up to this many operations, every mutant meets every test. That is half a minute on two cores.
const MAX_EXACT_OPERATIONS: f64 = 4e12;
/// A run adds about this many images, which the mutants must meet too.
const MIN_COUNTED_TESTS: usize = 100;
/// With the usual 4 draws, 400 are held out. Their score then has an interval of about 5 points.
const MUTANTS_PER_DRAW_IF_LARGE: usize = 200;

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
    /// A large model gets a sample of the mutants, and searches that aim at several at once.
    #[default]
    Auto,
    /// Every model gets all mutants, and searches against each.
    Full,
}

impl Scoring {
    /// What `auto` stands for with this many `mutants` and `tests`.
    pub(crate) fn resolved(self, subject: &Subject, mutants: usize, tests: usize) -> Self {
        let pairs = mutants as f64 * tests.max(MIN_COUNTED_TESTS) as f64;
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
        (self == Self::Auto && subject.is_large()).then_some(MUTANTS_PER_DRAW_IF_LARGE * draws)
    }

    pub(crate) fn search_size(self, subject: &Subject) -> SearchSize {
        match self {
            Self::Auto => SearchSize::fitted(subject),
            Self::Full => SearchSize::full(subject),
        }
    }
}
