//! The mutants that the enlarged set still misses: whether they matter, and why they survive.

use super::markup::{count, points};
use super::{Family, Finding, MutantReport, OtherImage, Report, Role, Verdict};

impl Report {
    /// Of all families, targeted or held out. The costliest come first.
    pub(crate) fn survivors(&self) -> Vec<&MutantReport> {
        let families = [Family::PreTraining, Family::PostTraining, Family::Release];
        let mutants = families.into_iter().flat_map(|family| self.of(family));
        let mut survivors = Vec::from_iter(mutants.filter(|own| own.after == Verdict::Survived));
        // Pre-training mutants have no estimate, and stay at the top.
        let loss = |mutant: &MutantReport| mutant.estimated_drop.unwrap_or(f64::INFINITY);
        survivors.sort_by(|a, b| loss(b).total_cmp(&loss(a)));
        survivors
    }

    /// Whether any survivor costs more than the allowed drop, as far as their losses are estimated.
    pub(crate) fn on_survivors(&self) -> Option<Finding> {
        let allowed = self.harm.as_ref()?.allowed_drop;
        let survivors = self.survivors();
        let losses = Vec::from_iter(survivors.iter().filter_map(|own| own.estimated_drop));
        let (worst, limit) = (points(*losses.first()?), points(allowed));
        let mut all = count(losses.len(), "surviving mutant");
        if losses.len() < survivors.len() {
            all += " whose loss is estimated";
        }
        let text = match losses.iter().filter(|&&loss| loss > allowed).count() {
            0 => format!("Of the {all}, none would cost more than the allowed {limit}."),
            harmful => format!(
                "Of the {all}, {harmful} would cost more than the allowed {limit}: up to {worst}."
            ),
        };
        Some(Finding {
            text,
            is_warning: false,
        })
    }

    pub(crate) fn why_it_survives(&self, mutant: &MutantReport) -> String {
        if let Some(evidence) = mutant.evidence_after {
            let mut reason = format!(
                "Its retrainings are not clearly worse than healthy ones: p = {:.2}, d = {:.2}.",
                evidence.p_value, evidence.effect_size
            );
            if mutant.before == Verdict::Killed {
                reason += " The original tests alone did kill it.";
            }
            return reason;
        }
        let reason = match (&self.search, mutant.exposed_by) {
            (None, _) => "It is right on every test that the model passes.",
            (_, Some(OtherImage::Check)) => {
                "Only an image from the pool exposes it, and that is no test yet."
            }
            (_, Some(OtherImage::Rejected)) => "Only images that a review has dropped expose it.",
            _ if mutant.role == Role::HeldOut => {
                "It is held out, and no new image happens to expose it."
            }
            (Some(search), _) if search.cut_short => {
                "Time ran out before a valid image exposed it."
            }
            _ => "The search found no valid image that it fails and the model clearly passes.",
        };
        reason.into()
    }
}
