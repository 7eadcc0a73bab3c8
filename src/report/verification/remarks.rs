//! The sentences that explain a verdict, in all its forms.

use mutaug_datasets::system::terminal;

use super::{Cause, EstimateBasis, NoEstimate, ReleaseRule, Resemblance, Verification};
use crate::harm::MIN_GRADED_IMAGES;
use crate::report::harm::unresolved;
use crate::report::markup::{count, in_points, percent, points};
use crate::report::{ErrorRateSource, EstimatedDrop};

/// The original and the generated tests come first. Any later group is a part of those.
const DISJOINT_GROUPS: usize = 2;

impl Verification {
    pub(super) fn headline(&self) -> &'static str {
        if self.passed {
            "No regression"
        } else {
            "Regression"
        }
    }

    /// The loss and its cause, which come before the tables.
    pub(super) fn findings(&self) -> Vec<String> {
        let mut findings = Vec::new();
        if let (Some(drop), Some(basis)) = (self.estimated_drop, &self.estimate_basis) {
            findings.push(loss_in_words(drop, basis));
        }
        match &self.causes[..] {
            [] if self.passed || self.provenance.no_estimate.is_some() => {}
            [] => findings.push("The cause is unknown: no release fault behaves like this.".into()),
            [first, others @ ..] => findings.push(causes_in_words(first, others)),
        }
        findings
    }

    /// The sentences that follow the tables.
    pub(super) fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        let disjoint = self.groups.iter().take(DISJOINT_GROUPS);
        let non_finite: usize = disjoint.map(|group| group.non_finite).sum();
        if non_finite > 0 {
            remarks.push(format!(
                "The model gives NaN or infinity on {}, which always fails.",
                count(non_finite, "test")
            ));
        }
        remarks.extend(self.provenance.no_estimate.map(why_no_estimate));
        if let (Some(drop), Some(basis)) = (self.estimated_drop, &self.estimate_basis) {
            remarks.extend(self.remarks_on_estimate(drop, basis));
        }
        remarks.extend(self.remark_on_limits());
        if self.rule != ReleaseRule::Harm && self.groups.iter().any(|group| group.untested) {
            let reason = match self.healthy_models {
                0 => "the old model passed none of its tests by more than its rounding noise.",
                _ => "its limit cannot be exceeded. More healthy models give narrower limits.",
            };
            remarks.push(format!("An untested group shows nothing: {reason}"));
        }
        if self.provenance.is_quantised {
            remarks.push(
                "This model is quantised. mutaug computes it exactly, and your runtime may not: some \
                 saturate their byte products. Test that runtime with --predictions or \
                 --predict-command."
                    .into(),
            );
        }
        // The causes rest on more than which images fail, so they take the place of these.
        if self.estimated_drop.is_none() {
            remarks.extend(self.resembles.iter().map(remark_on_resemblance));
        }
        remarks
    }

    fn remarks_on_estimate(&self, drop: EstimatedDrop, basis: &EstimateBasis) -> Vec<String> {
        let mut remarks = Vec::new();
        if drop.low <= basis.allowed_drop && basis.allowed_drop < drop.high {
            remarks.push(
                "The interval holds the allowed drop, so it cannot tell for sure on which side this \
                 version is."
                    .into(),
            );
        }
        remarks.extend(unresolved(basis.allowed_drop, basis.smallest_drop));
        if basis.error_rate_source == ErrorRateSource::Assumed {
            remarks.push(format!(
                "The tests show too few errors to tell the model's error rate, so {} is assumed. \
                 Whatever it is, this version makes about {:.0}% more errors. Give --accuracy for \
                 a loss in points that you can rely on.",
                percent(Some(basis.error_rate)),
                100.0 * drop.value.max(0.0) / basis.error_rate
            ));
        }
        if !basis.has_scores {
            remarks.push("Only top classes were used. Scores give a closer estimate.".into());
        }
        if self.provenance.may_be_retrained && !self.passed {
            remarks.push(
                "If this version was trained anew, the estimate does not hold for it; give --healthy."
                    .into(),
            );
        }
        remarks
    }

    fn remark_on_limits(&self) -> Option<String> {
        let is_retrained = self.provenance.no_estimate == Some(NoEstimate::Retrained);
        match self.rule {
            ReleaseRule::Harm => None,
            ReleaseRule::Healthy => {
                let models = count(self.healthy_models, "healthy model");
                Some(format!("The limits come from the spread of {models}."))
            }
            ReleaseRule::Strict if is_retrained => Some(
                "Without healthy models it is held to the old model's answers, which a good \
                 retraining fails too. Give --healthy."
                    .into(),
            ),
            ReleaseRule::Strict => Some(
                "The spread of healthy models is unknown, so this model was taken for a conversion \
                 of the old one, which must keep its answers. A harmless quantisation or pruning \
                 can fail that. A retrained model needs --healthy."
                    .into(),
            ),
        }
    }
}

pub(super) fn loss_in_words(drop: EstimatedDrop, basis: &EstimateBasis) -> String {
    format!(
        "This version loses about {} of accuracy ({} to {}), and {} is allowed.",
        points(drop.value),
        in_points(drop.low),
        in_points(drop.high),
        in_points(basis.allowed_drop)
    )
}

fn causes_in_words(first: &Cause, others: &[Cause]) -> String {
    let mut sentence = format!("It looks like {}", first.fault.in_words());
    if let Some(strength) = &first.strength {
        sentence += &format!(" (nearest: {})", terminal::name(strength));
    }
    for other in others {
        sentence += &format!(", or else {}", other.fault.in_words());
    }
    sentence + "."
}

fn why_no_estimate(reason: NoEstimate) -> String {
    match reason {
        NoEstimate::TooFewGraded(graded) => format!(
            "The run has {}, and an estimate of the loss takes {MIN_GRADED_IMAGES}, so the rule is \
             strict. `augment` makes them if --graded, --max-new and --time-limit leave room.",
            count(graded, "graded image")
        ),
        NoEstimate::Retrained => {
            "Its weights show that this model was trained anew, and the loss of a retraining \
             cannot be estimated."
                .into()
        }
        NoEstimate::TakenForRetraining => {
            "There are healthy models to compare it with, so this version was taken for a \
             retraining, whose loss cannot be estimated."
                .into()
        }
    }
}

fn remark_on_resemblance(resemblance: &Resemblance) -> String {
    let mut remark = format!(
        "The failures overlap {:.0}% with those of mutant {}",
        100.0 * resemblance.overlap,
        terminal::name(&resemblance.mutant)
    );
    if !resemblance.fault.is_empty() {
        remark += &format!(" ({})", resemblance.fault);
    }
    remark + "."
}
