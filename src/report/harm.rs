//! The score among the faults that would cost accuracy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::markup::{count, percent, points};
use super::{ErrorRateSource, Family, MutantReport, Report, Role};
use crate::harm::{Estimator, RealMargins, TestMargins};

/// What the tests catch of the held-out post-training and release mutants whose estimated loss is
/// above the allowed drop. Accuracies and shares are fractions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HarmReport {
    /// The accuracy that a version may lose.
    pub allowed_drop: f64,
    /// The smallest allowed drop that the estimates can tell from no loss.
    pub smallest_drop: f64,
    /// The model's error rate on real data, on which the estimates rest.
    pub error_rate: f64,
    /// Where that comes from.
    pub error_rate_source: ErrorRateSource,
    /// A version within the allowed drop hardly ever fails a graded image of this margin or more.
    pub safe_margin: f32,
    /// The number of those mutants. Trivial ones are not counted.
    pub harmful: usize,
    /// The share of them that the original tests kill.
    pub before: Option<f64>,
    /// The same with the enlarged set.
    pub after: Option<f64>,
    /// The same with as many random transformations instead: the mean of up to ten draws.
    pub random_after: Option<f64>,
    /// The same with as many images from a search that looked at no mutant.
    pub boundary_after: Option<f64>,
}

impl HarmReport {
    /// The scores are filled in later, from the outcomes of the images.
    pub(crate) fn new(real: &RealMargins, estimator: &Estimator, allowed_drop: f64) -> Self {
        Self {
            allowed_drop,
            smallest_drop: estimator.smallest_drop(),
            error_rate: real.error_rate,
            error_rate_source: real.source,
            safe_margin: real.safe_margin(allowed_drop),
            harmful: 0,
            before: None,
            after: None,
            random_after: None,
            boundary_after: None,
        }
    }

    /// What limits the estimates of this run.
    pub(crate) fn notes(&self, tests: &TestMargins) -> Vec<String> {
        let mut notes = Vec::new();
        if self.error_rate_source == ErrorRateSource::Assumed {
            notes.push(format!(
                "The tests show {}, too few to tell the model's error rate on real data, so losses \
                 are estimated for an error rate of {}. Give --accuracy if you know it roughly.",
                count(tests.errors, "error"),
                percent(Some(self.error_rate))
            ));
        }
        notes.extend(unresolved(self.allowed_drop, self.smallest_drop));
        notes
    }
}

/// A warning, if the estimates are too coarse for the allowed drop.
pub(crate) fn unresolved(allowed_drop: f64, smallest_drop: f64) -> Option<String> {
    (allowed_drop < smallest_drop).then(|| {
        format!(
            "This data cannot resolve a drop of {}, so `verify` may leave harmless versions \
             undecided. It can resolve --allowed-drop {smallest_drop}.",
            points(allowed_drop)
        )
    })
}

impl Report {
    /// The held-out mutants that count in a score and cost more than `allowed_drop`.
    pub(crate) fn harmful(&self, allowed_drop: f64) -> impl Iterator<Item = &MutantReport> + Clone {
        self.counted(Family::PostTraining)
            .chain(self.counted(Family::Release))
            .filter(|mutant| mutant.role == Role::HeldOut)
            .filter(move |mutant| mutant.estimated_drop > Some(allowed_drop))
    }
}
