//! The verdict of the release gate on a new model.

mod junit;
mod text;

use std::path::PathBuf;

use serde::Serialize;

/// How a new model did on a run's tests. It displays as a summary.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether every group of tests passed.
    pub passed: bool,
    /// The new model's path.
    pub model: String,
    /// The healthy models whose spread set the limits. With none, the new model was held to the
    /// old one's answers.
    pub healthy_models: usize,
    /// The original tests, the generated ones, and parts of those.
    pub groups: Vec<TestGroup>,
    /// The tests that the new model fails and the old one passed.
    pub failures: Vec<FailedTest>,
    /// The kinds of mutant that fail on the same generated images, the closest first.
    pub resembles: Vec<Resemblance>,
    #[serde(skip)]
    pub(crate) provenance: Provenance,
}

/// How a verdict came about, which is no part of the verdict.
#[derive(Clone, Debug)]
pub(crate) struct Provenance {
    pub run: PathBuf,
    /// The files that were read.
    pub inputs: Vec<PathBuf>,
    pub seconds: f64,
}

impl PartialEq for Provenance {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Tests that are judged together.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TestGroup {
    /// `original`, `generated`, or `generated for` and a pre-training operator.
    pub name: String,
    /// The number of its tests.
    pub tests: usize,
    /// The new model's failures. Without healthy models, those that the old model had too do not
    /// count, nor do narrow ones on tests that it passed narrowly.
    pub failed: usize,
    /// The most failures that are no regression.
    pub allowed: usize,
    /// The healthy models' mean number of failures.
    pub healthy_mean: Option<f64>,
    /// The tests on which an output of the new model is NaN or infinite. Any is a regression.
    pub non_finite: usize,
    /// Whether its passing shows nothing: every test may fail, or the old model passed none
    /// clearly.
    pub untested: bool,
}

/// A test that the new model fails.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FailedTest {
    /// Its position in the enlarged set.
    pub test: usize,
    /// The class index or the regression target.
    pub label: f64,
    /// If it is generated, its name in the folder `generated`.
    pub file: Option<String>,
}

/// A kind of mutant that fails like the new model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Resemblance {
    /// The operator's id.
    pub operator: String,
    /// Its fault, in words.
    pub fault: String,
    /// The id of its closest mutant.
    pub mutant: String,
    /// The generated images that both fail, as a share of those that either fails.
    pub overlap: f64,
}

impl TestGroup {
    /// Whether the failures are within the limit, and every answer is finite.
    pub fn passed(&self) -> bool {
        self.failed <= self.allowed && self.non_finite == 0
    }
}
