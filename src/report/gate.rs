//! How often the pass marks decide a release rightly.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::markup::{count, percent, points};
use super::{Finding, Report};
use crate::family::{HARMFUL, HARMLESS};
use crate::stats::wilson;

/// Marks that fail more of the harmless faults, or pass more of the harmful ones, get a warning.
const MAX_WRONG_DECISIONS: f64 = 0.1;

/// What the marks of pass-marks.json make of held-out post-training and release mutants, which had
/// no part in making the images or in setting the marks. Shares are fractions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GateScores {
    /// The number of mutants whose estimated loss is at least twice the allowed drop. Trivial ones
    /// are not counted, and a large model gets a sample.
    pub harmful: usize,
    /// The same for a loss of at most 0.4 times the allowed drop.
    pub harmless: usize,
    /// The share of the harmful ones that miss marks set in the same way on the original tests.
    pub before: Option<f64>,
    /// The share of them that miss the pass marks.
    pub after: Option<f64>,
    /// The same with as many random transformations in the place of the new images.
    pub random_after: Option<f64>,
    /// The same with as many images at the decision boundary, from a search that saw no mutant.
    pub boundary_after: Option<f64>,
    /// The same with only the graded images, which are made without mutants too.
    pub graded_after: Option<f64>,
    /// The share of the harmless ones that miss the pass marks.
    pub false_alarms: Option<f64>,
}

/// The scores of a run whose marks could be judged.
pub struct JudgedGate<'a> {
    pub scores: &'a GateScores,
    allowed_drop: f64,
}

impl Report {
    pub(crate) fn judged_gate(&self) -> Option<JudgedGate<'_>> {
        Some(JudgedGate {
            scores: self.scores.gate.as_ref().filter(|gate| gate.harmful > 0)?,
            allowed_drop: self.harm.as_ref()?.allowed_drop,
        })
    }
}

impl JudgedGate<'_> {
    /// To follow "faults that".
    pub fn harmful_in_words(&self) -> String {
        format!("cost {} or more", points(HARMFUL * self.allowed_drop))
    }

    pub fn harmless_in_words(&self) -> String {
        format!("cost {} or less", points(HARMLESS * self.allowed_drop))
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        let doubts = [self.on_misses(), self.on_false_alarms(), self.on_gain()];
        let warnings = doubts.into_iter().flatten().map(|text| Finding {
            text,
            is_warning: true,
        });
        warnings.collect()
    }

    fn on_misses(&self) -> Option<String> {
        let missed = 1.0 - self.scores.after?;
        (missed > MAX_WRONG_DECISIONS).then(|| {
            format!(
                "The pass marks let {} of the harmful faults through. A higher --graded lowers \
                 that, and `mutaug verify` sees more, since it reads scores.",
                percent(Some(missed))
            )
        })
    }

    fn on_false_alarms(&self) -> Option<String> {
        let failed = self.scores.false_alarms?;
        (failed > MAX_WRONG_DECISIONS).then(|| {
            format!(
                "The pass marks fail {} of the harmless faults, so confirm a failure with `mutaug \
                 verify`.",
                percent(Some(failed))
            )
        })
    }

    fn on_gain(&self) -> Option<String> {
        let scores = self.scores;
        let [lowest, _] = wilson(scores.after?, scores.harmful);
        (scores.before? >= lowest).then(|| {
            format!(
                "On {}, the pass marks are not clearly better with the new images than without.",
                count(scores.harmful, "harmful mutant")
            )
        })
    }
}
