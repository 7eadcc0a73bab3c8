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
    /// The same with only the graded images and the sample of any pool, which owe nothing to mutants.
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
        let doubts = [self.on_misses(), self.on_false_alarms()];
        let warnings = doubts.into_iter().flatten().map(|text| Finding {
            text,
            is_warning: true,
        });
        self.on_controls().into_iter().chain(warnings).collect()
    }

    fn on_misses(&self) -> Option<String> {
        let missed = 1.0 - self.scores.after?;
        (missed > MAX_WRONG_DECISIONS).then(|| {
            format!(
                "The pass marks let {} of the harmful faults through. A higher --graded lowers that, \
                 as a --pool does for a classifier, and `mutaug verify` sees more, since it reads scores.",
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

    /// It names the cheapest way to a score within the 95% interval of this one.
    fn on_controls(&self) -> Option<Finding> {
        let scores = self.scores;
        let [lowest, _] = wilson(scores.after?, scores.harmful);
        let is_as_good = |control: Option<f64>| control >= Some(lowest);
        let (meaning, is_warning) = if is_as_good(scores.before) {
            (
                "are not clearly better with the new images than without",
                true,
            )
        } else if is_as_good(scores.random_after) {
            ("gain about as much from randomly changed tests", true)
        } else if is_as_good(scores.graded_after) || is_as_good(scores.boundary_after) {
            (
                "gain from harder images, but not clearly from aiming at faults",
                false,
            )
        } else {
            (
                "gain more from aiming at faults than from any control",
                false,
            )
        };
        let basis = count(scores.harmful, "harmful mutant");
        Some(Finding {
            text: format!("On {basis}, the pass marks {meaning}."),
            is_warning,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn findings([before, after, random, graded, false_alarms]: [f64; 5]) -> String {
        let scores = GateScores {
            harmful: 60,
            harmless: 100,
            before: Some(before),
            after: Some(after),
            random_after: Some(random),
            boundary_after: Some(before),
            graded_after: Some(graded),
            false_alarms: Some(false_alarms),
        };
        let gate = JudgedGate {
            scores: &scores,
            allowed_drop: 0.005,
        };
        Vec::from_iter(gate.findings().into_iter().map(|finding| finding.text)).join(" ")
    }

    #[test]
    fn a_control_that_does_as_well_and_wrong_decisions_are_said() {
        for (scores, words) in [
            ([0.92, 0.95, 0.92, 0.95, 0.0], "not clearly better"),
            ([0.5, 0.95, 0.92, 0.95, 0.0], "as much from randomly"),
            ([0.5, 0.95, 0.6, 0.95, 0.0], "not clearly from aiming"),
            ([0.5, 0.95, 0.6, 0.7, 0.0], "than from any control"),
            ([0.2, 0.8, 0.3, 0.8, 0.0], "let 20.0% of the harmful"),
            ([0.2, 0.95, 0.3, 0.8, 0.3], "fail 30.0% of the harmless"),
        ] {
            assert!(findings(scores).contains(words), "{}", findings(scores));
        }
    }
}
