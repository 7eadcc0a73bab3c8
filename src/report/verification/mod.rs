//! The verdict of the release gate on a new model.

mod junit;
mod page;
mod photos;
mod pool;
mod record;
mod remarks;
mod tables;
mod text;

use std::path::PathBuf;
use std::time::SystemTime;

use mutaug_datasets::Dataset;
use serde::Serialize;

use super::LabelValue;
use crate::harm::{Cause, ErrorRateSource, EstimatedDrop, Evidence};
use crate::task::PartError;

pub(crate) use photos::PhotoNotes;
pub use pool::PoolComparison;
pub(crate) use pool::{Question, Questions};
pub(crate) use remarks::loss_in_words;

/// How a new model did on the tests. It displays as a summary.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The worst result among the `checks`.
    pub verdict: Decision,
    /// Whether that is a pass.
    pub passed: bool,
    /// The new model's path, or the file or program that gave its predictions.
    pub model: String,
    /// What the new model was held to.
    pub rule: ReleaseRule,
    /// All that had a say in the verdict.
    pub checks: Vec<ReleaseCheck>,
    /// The model that it was compared with.
    pub old_model: ModelRecord,
    /// The new one, or its predictions.
    pub new_model: ModelRecord,
    /// Whether it was taken for a retraining.
    pub retrained: bool,
    /// On the original tests.
    pub accuracy: Accuracies,
    /// The accuracy that it loses on real data. For a retraining it is what the tests measure, and
    /// there is none unless they are like real data.
    pub estimated_drop: Option<EstimatedDrop>,
    /// What that estimate rests on.
    pub estimate_basis: Option<EstimateBasis>,
    /// Present if it was given a pool.
    pub pool: Option<PoolComparison>,
    /// What has changed in it, the likeliest first. It is empty if nothing fits well.
    pub causes: Vec<Cause>,
    /// The old model's classes that have no test.
    pub untested_classes: Vec<usize>,
    /// Whether the user has left those out of the verdict.
    pub tested_classes_only: bool,
    /// The healthy models whose spread set the limits. With none, the new model was held to the
    /// old one's answers.
    pub healthy_models: usize,
    /// The original tests, the generated ones, and parts of those. Under the rule `harm` their
    /// limits are the strict ones, and do not decide.
    pub groups: Vec<TestGroup>,
    /// The tests broken and the tests fixed, for each kind of test.
    pub changes: Vec<TestChanges>,
    /// The tests that the new model fails and the old one passed.
    pub failures: Vec<FailedTest>,
    /// The kinds of mutant that fail on the same generated images, the closest first.
    pub resembles: Vec<Resemblance>,
    #[serde(skip)]
    pub(crate) provenance: Provenance,
}

/// A verdict. They are listed from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    /// The evidence shows that the version is good enough.
    Pass,
    /// It shows neither.
    Undecided,
    /// It shows a regression.
    Fail,
}

impl Decision {
    fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Undecided => "undecided",
            Self::Fail => "fail",
        }
    }
}

/// One thing that a version is checked for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ReleaseCheck {
    /// Like `estimated loss of accuracy`, or the name of a group of tests.
    pub name: String,
    /// Its result.
    pub verdict: Decision,
    /// What was found, in words.
    pub finding: String,
    /// If it is undecided, what would decide it.
    pub next_steps: Vec<String>,
}

impl ReleaseCheck {
    pub(crate) fn new(name: &str, verdict: Decision, finding: String) -> Self {
        Self {
            name: name.into(),
            verdict,
            finding,
            next_steps: Vec::new(),
        }
    }
}

/// One of the two models that are compared.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModelRecord {
    /// Its path, or the file or program that gave its predictions.
    pub name: String,
    /// A SHA-256 of its operators and weights, or of the file with its predictions.
    pub digest: String,
    /// The steps from an image to its input. They are unknown for predictions.
    pub preprocessing: Option<String>,
}

/// The shares of some tests that the two models are right on, or their AP50 or mIoU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Accuracies {
    /// The number of tests.
    pub tests: usize,
    /// The old model's.
    pub before: f64,
    /// The new model's.
    pub after: f64,
}

/// What a new model must do to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReleaseRule {
    /// Lose no more than the allowed drop, by the whole interval of the estimate.
    Harm,
    /// Also keep the old model's right answers, but for rounding noise.
    Strict,
    /// Fail no more tests than healthy retrainings do.
    Healthy,
    /// Lose no more than the allowed drop, and surely not twice that, by the labels of the pool's
    /// images on which the models disagree.
    Labels,
    /// The same by the boxes or masks of the real tests, which both models meet.
    Paired,
}

impl ReleaseRule {
    /// Whether the limits of the groups of tests have a say.
    fn has_limits(self) -> bool {
        matches!(self, Self::Strict | Self::Healthy)
    }
}

/// What an estimated drop rests on. Accuracies are fractions.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EstimateBasis {
    /// The accuracy that the new model may lose.
    pub allowed_drop: f64,
    /// The smallest allowed drop that the estimate can tell from no loss.
    pub smallest_drop: f64,
    /// The old model's error rate on real data.
    pub error_rate: f64,
    /// Where that comes from.
    pub error_rate_source: ErrorRateSource,
    /// The number of graded images.
    pub graded: usize,
    /// The number of real images from a pool that the loss was measured on, if it was.
    pub real_images: Option<usize>,
    /// Whether the sizes of the new model's scores were used, and not only their order.
    pub has_scores: bool,
}

/// Why a test is in the set. A failure on an earlier kind says more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TestKind {
    /// One of the user's own.
    Original,
    /// A real image from the pool.
    Real,
    /// A graded image that every harmless version should pass.
    MustPass,
    /// Any other graded image.
    Graded,
    /// An image that was made to kill a mutant.
    Kill,
}

impl TestKind {
    pub(crate) const ALL: [Self; 5] = [
        Self::Original,
        Self::Real,
        Self::MustPass,
        Self::Graded,
        Self::Kill,
    ];

    fn in_words(self) -> &'static str {
        match self {
            Self::Original => "original",
            Self::Real => "checks from the pool",
            Self::MustPass => "graded, must pass",
            Self::Graded => "graded, may fail",
            Self::Kill => "made to kill mutants",
        }
    }
}

/// How the answers on one kind of test have changed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TestChanges {
    /// The kind.
    pub kind: TestKind,
    /// The number of such tests.
    pub tests: usize,
    /// Those that the old model passed and the new one fails.
    pub broken: usize,
    /// Those that the old model failed and the new one passes.
    pub fixed: usize,
}

/// How a verdict came about, which is no part of the verdict.
#[derive(Clone, Debug)]
pub(crate) struct Provenance {
    pub run: Option<PathBuf>,
    /// The files that were read.
    pub inputs: Vec<PathBuf>,
    pub time: SystemTime,
    pub seconds: f64,
    pub tests: Dataset,
    /// The same, with the old model's order of classes.
    pub old_tests: Dataset,
    pub allowed_drop: f64,
    /// There is none for a run that did not measure harm.
    pub evidence: Option<Evidence>,
    pub has_retrained_weights: bool,
    /// Whether it was taken for a changed copy, although nothing shows that it is one.
    pub may_be_retrained: bool,
    pub is_quantised: bool,
    /// Whether only their order has said which test the predictions are for.
    pub is_by_position: bool,
    pub questions: Option<Questions>,
    /// Present for a detector or segmenter.
    pub photos: Option<PhotoNotes>,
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
    pub label: LabelValue,
    /// If it is generated, its name in the folder `generated`.
    pub file: Option<String>,
    /// Its file, or its set and row, as people would look for it.
    pub name: String,
    /// Why it is in the set.
    pub kind: TestKind,
    /// The new model's top class or value, if that is finite.
    pub answer: Option<LabelValue>,
    /// What a detector or segmenter gets wrong in it that the old model did not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<PartError>,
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
