//! What a release record says beyond the verdict: the rule, its limits, and what to do next.

use super::{Accuracies, Decision, ReleaseRule, Verification};
use crate::family::HARMLESS;
use crate::harm::Evidence;
use crate::report::markup::{count, percent, points};

/// A fault that touches this many of the tests on average misses them all once in twenty times.
const TESTS_TO_BE_SEEN: f64 = 3.0;

impl Verification {
    pub(super) fn rule_in_words(&self) -> String {
        let allowed = points(self.provenance.allowed_drop);
        let by_loss = format!(
            "It passes if the whole 90% interval of its loss of accuracy is within {allowed}"
        );
        let by_sample = format!(
            "It passes if that is within {allowed}, and its 90% interval within twice that. It fails \
             if the loss is greater, and the interval stays above {}.",
            points(HARMLESS * self.provenance.allowed_drop)
        );
        let keeps_answers = "keep every right answer of the old model, but for rounding noise";
        match self.rule {
            ReleaseRule::Harm if self.retrained => {
                format!("{by_loss}, and fails if the tests show a greater loss.")
            }
            ReleaseRule::Harm => format!("{by_loss}, and fails if the estimate is above that."),
            ReleaseRule::Strict if self.provenance.evidence.is_none() => {
                format!("It must {keeps_answers}.")
            }
            ReleaseRule::Strict => format!("{by_loss}. It must also {keeps_answers}."),
            ReleaseRule::Labels => format!(
                "Its loss is measured on labelled images on which the two models disagree. {by_sample}"
            ),
            ReleaseRule::Paired => format!(
                "Its loss of {} comes from the real tests. {by_sample}",
                self.measure()
            ),
            ReleaseRule::Healthy => format!(
                "{by_loss}, or if it fails no more tests than {} plausibly do, by limits that would \
                 catch twice that loss.",
                count(self.healthy_models, "healthy model")
            ),
        }
    }

    pub(super) fn preprocessing_in_words(&self) -> &'static str {
        match &self.new_model.preprocessing {
            None => "The new version has prepared the images itself.",
            own if *own == self.old_model.preprocessing => {
                "Both models had the same preprocessing."
            }
            _ => "The new model had another preprocessing than the old one.",
        }
    }

    pub(super) fn accuracy_in_words(&self) -> String {
        let Accuracies {
            tests,
            before,
            after,
        } = self.accuracy;
        let [before, after] = [before, after].map(|share| percent(Some(share)));
        format!(
            "{before} before and {after} after, on {}.",
            count(tests, "original test")
        )
    }

    /// What even a pass says nothing about.
    pub(super) fn not_covered(&self) -> Vec<String> {
        let share = (TESTS_TO_BE_SEEN / self.accuracy.tests as f64).min(1.0);
        let mut gaps = vec![
            "Images unlike the tests, such as those of another camera or size.".into(),
            format!(
                "A fault that leaves all of these images alone. With {}, one that touches under {} \
                 of real images can do so.",
                count(self.accuracy.tests, "real test"),
                percent(Some(share))
            ),
        ];
        gaps.extend(self.remark_on_classes());
        if self.new_model.preprocessing.is_some() {
            gaps.push("Your own runtime, and your code that prepares images: mutaug has run the file itself.".into());
        }
        gaps.push(match self.provenance.evidence {
            _ if self.rule == ReleaseRule::Paired => "Boxes or edges that move a little.".into(),
            Some(Evidence::TopClasses) => "The scores, and anything that uses them.".into(),
            _ => "The scale of the scores, on which any threshold of yours depends.".into(),
        });
        gaps
    }

    pub(super) fn next_steps(&self) -> Vec<String> {
        let steps: &[&str] = match self.verdict {
            Decision::Undecided => return self.steps_to_decide(),
            Decision::Pass if self.new_model.preprocessing.is_some() => &[
                "Check the version as you ship it too, with --predictions or --predict-command.",
                "Keep this page with the release.",
            ],
            Decision::Pass => &["Keep this page with the release."],
            Decision::Fail => &[
                "Do not ship this version.",
                "Look at the broken tests and at any cause that is named, mend it, and verify again.",
            ],
        };
        steps.iter().map(|&step| step.into()).collect()
    }
}
