//! The sentences that explain a verdict, in all its forms.

use mutaug_datasets::system::terminal;

use super::{
    Cause, Decision, EstimateBasis, PoolComparison, ReleaseRule, Resemblance, Verification,
};
use crate::harm::Evidence;
use crate::report::harm::unresolved;
use crate::report::markup::{count, in_points, percent, points};
use crate::report::{ErrorRateSource, EstimatedDrop, without_tests};
use crate::subject::{class_names, classes_in_words};

/// Below this share of the old accuracy, predictions may simply be for other images.
const MAX_ACCURACY_IF_MISPLACED: f64 = 0.7;

impl Verification {
    /// The model's name follows it.
    pub(super) fn headline(&self) -> &'static str {
        match self.verdict {
            Decision::Pass => "No regression in",
            Decision::Undecided => "Undecided on",
            Decision::Fail => "Regression in",
        }
    }

    pub(super) fn measure(&self) -> &'static str {
        self.provenance
            .photos
            .as_ref()
            .map_or("accuracy", |own| own.measure)
    }

    /// What decided, the loss and its cause, which come before the tables.
    pub(super) fn findings(&self) -> Vec<String> {
        // The table shows the groups that are within their limits.
        let is_in_table =
            |name: &str| self.passed && self.groups.iter().any(|group| group.name == name);
        let checks = self.checks.iter();
        let deciding =
            checks.filter(|check| check.verdict == self.verdict && !is_in_table(&check.name));
        let mut findings = Vec::from_iter(deciding.map(|check| check.finding.clone()));
        if let Some(drop) = self.estimated_drop {
            let loss = loss_in_words(drop, self.measure());
            if !findings.iter().any(|finding| finding.contains(&loss)) {
                findings.push(match self.retrained {
                    true => format!("By the original tests alone, it {loss}."),
                    false => format!("This version {loss}."),
                });
            }
        }
        let has_looked = self.provenance.evidence.is_some() && !self.retrained;
        match &self.causes[..] {
            [first, others @ ..] => findings.push(self.causes_in_words(first, others)),
            [] if has_looked && self.verdict == Decision::Fail => {
                findings.push("The cause is unknown: no release fault behaves like this.".into());
            }
            [] => {}
        }
        findings
    }

    /// There are none unless the verdict is undecided.
    pub(super) fn steps_to_decide(&self) -> Vec<String> {
        let open = self
            .checks
            .iter()
            .filter(|check| check.verdict == self.verdict);
        open.flat_map(|check| check.next_steps.clone()).collect()
    }

    /// The sentences that follow the tables.
    pub(super) fn remarks(&self) -> Vec<String> {
        let photos = self.provenance.photos.iter();
        let mut remarks = Vec::from_iter(photos.flat_map(|own| self.remarks_on_photos(own)));
        remarks.extend(self.remark_on_classes());
        remarks.extend(self.remark_on_kind().map(String::from));
        remarks.extend(self.pool.iter().flat_map(PoolComparison::remarks));
        let is_measured = self.retrained || self.rule == ReleaseRule::Labels;
        if let (Some(drop), Some(basis), false) =
            (self.estimated_drop, &self.estimate_basis, is_measured)
        {
            remarks.extend(self.remarks_on_estimate(drop, basis));
        }
        remarks.extend(self.remark_on_limits());
        if self.rule.has_limits() && self.groups.iter().any(|group| group.untested) {
            let reason = match self.healthy_models {
                0 => "the old model passed none of its tests by more than its rounding noise.",
                _ => "its limit cannot be exceeded. More healthy models give narrower limits.",
            };
            remarks.push(format!("An untested group shows nothing: {reason}"));
        }
        let accuracy = self.accuracy;
        if self.provenance.is_by_position
            && accuracy.after < MAX_ACCURACY_IF_MISPLACED * accuracy.before
        {
            remarks.push(
                "Only their order says which image these predictions are for. Make sure that it is \
                 the set's, and that no loader has shuffled them."
                    .into(),
            );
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
        if self.retrained || self.estimated_drop.is_none() {
            remarks.extend(self.resembles.iter().map(remark_on_resemblance));
        }
        remarks
    }

    pub(super) fn remark_on_classes(&self) -> Option<String> {
        let sentence = without_tests(&class_names(
            &self.untested_classes,
            &self.provenance.old_tests,
        ))?;
        Some(
            sentence
                + match self.provenance.evidence {
                    _ if self.tested_classes_only => " The verdict leaves those out.",
                    Some(Evidence::Logits) if !self.retrained => {
                        " Their outputs show only on other classes' images."
                    }
                    _ => " Little or nothing is known of them.",
                },
        )
    }

    fn remark_on_kind(&self) -> Option<&'static str> {
        let provenance = &self.provenance;
        match self.retrained {
            true if provenance.has_retrained_weights => Some(
                "Its weights show that this model was trained anew. The loss of a retraining can \
                 only be measured, and not estimated.",
            ),
            true => Some(
                "This version was taken for a retraining, whose loss can only be measured, and not \
                 estimated.",
            ),
            false if provenance.may_be_retrained && !self.passed => Some(
                "If this version was trained anew, the estimate does not hold for it; give \
                 --retrained.",
            ),
            false => None,
        }
    }

    fn remarks_on_estimate(&self, drop: EstimatedDrop, basis: &EstimateBasis) -> Vec<String> {
        let mut remarks = Vec::new();
        if drop.low <= basis.allowed_drop && basis.allowed_drop < drop.value {
            remarks.push(
                "The interval holds the allowed drop, so the loss may be within it after all."
                    .into(),
            );
        }
        if !self.passed && drop.low <= basis.allowed_drop {
            remarks.extend(unresolved(basis.allowed_drop, basis.smallest_drop));
        }
        if basis.error_rate_source == ErrorRateSource::Assumed {
            remarks.push(format!(
                "The tests show too few errors to tell the model's error rate, so {} is assumed. \
                 Give --accuracy for a loss in points that you can rely on.",
                percent(Some(basis.error_rate)),
            ));
        }
        match self.provenance.evidence {
            _ if let Some(images) = basis.real_images => remarks.push(format!(
                "The loss comes from the changed answers on {}.",
                count(images, "real image")
            )),
            Some(Evidence::Order) => {
                remarks.push("The scores are no logits, so only their order was used.".into())
            }
            Some(Evidence::TopClasses) => {
                remarks.push("Only top classes were used. Logits give a closer estimate.".into())
            }
            _ => {}
        }
        remarks
    }

    fn remark_on_limits(&self) -> Option<String> {
        match self.rule {
            ReleaseRule::Harm | ReleaseRule::Labels | ReleaseRule::Paired => None,
            ReleaseRule::Healthy => {
                let models = count(self.healthy_models, "healthy model");
                let mut remark = format!("The limits come from the spread of {models}.");
                if self.passed && !self.groups.iter().all(|group| group.passed()) {
                    remark += " They do not decide here, since the tests measure the loss.";
                }
                Some(remark)
            }
            ReleaseRule::Strict if self.provenance.evidence.is_none() => Some(
                "This run has no record of its model's scores, so no loss can be estimated, and the \
                 rule is strict. A harmless quantisation can fail that, and a retrained model needs \
                 --healthy."
                    .into(),
            ),
            ReleaseRule::Strict => Some(
                "The strict rule holds it to the old model's answers, which a harmless quantisation \
                 or a sound retraining can fail."
                    .into(),
            ),
        }
    }

    fn causes_in_words(&self, first: &Cause, others: &[Cause]) -> String {
        let mut sentence = format!("It looks like {}", first.fault.in_words());
        if let Some(strength) = &first.strength {
            sentence += &format!(" (nearest: {})", terminal::name(strength));
        }
        if !first.classes.is_empty() {
            let names = class_names(&first.classes, &self.provenance.old_tests);
            sentence += &format!(": {}", classes_in_words(&names));
        }
        for other in others {
            sentence += &format!(", or else {}", other.fault.in_words());
        }
        sentence + "."
    }
}

/// Like `loses about 1 point of accuracy (0.4 to 2)`.
pub fn loss_in_words(drop: EstimatedDrop, measure: &str) -> String {
    let (verb, [value, low, high]) = match drop.value < 0.0 {
        true => ("gains", [-drop.value, -drop.high, -drop.low]),
        false => ("loses", [drop.value, drop.low, drop.high]),
    };
    format!(
        "{verb} about {} of {measure} ({} to {})",
        points(value),
        in_points(low),
        in_points(high),
    )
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
