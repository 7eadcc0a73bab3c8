//! The tables of pre-training operators and of the mutants that still survive.

use askama::Template;

use crate::report::markup::filters;
use crate::report::{Family, MutantReport, OperatorReport, Report, Role, Verdict};

/// A longer list starts folded, so that it does not push the gallery far down the page.
const MAX_UNFOLDED_SURVIVORS: usize = 25;

#[derive(Template)]
#[template(path = "page/operators.html")]
pub struct Operators<'a> {
    operators: &'a [OperatorReport],
    /// Those for which the rate of `verify` is known.
    mutants: Vec<&'a MutantReport>,
}

impl<'a> Operators<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mutants = report.of(Family::PreTraining);
        Self {
            operators: &report.operators,
            mutants: mutants
                .filter(|mutant| mutant.gate_after.is_some())
                .collect(),
        }
    }

    fn in_words(verdict: &Verdict) -> &'static str {
        match verdict {
            Verdict::Killed => "yes",
            Verdict::Survived => "no",
            _ => "not counted",
        }
    }

    fn fault_of(operator: &OperatorReport) -> &'static str {
        crate::mutate::pre::summary(&operator.operator)
    }
}

#[derive(Template)]
#[template(path = "page/survivors.html")]
pub struct Survivors<'a> {
    report: &'a Report,
    survivors: Vec<&'a MutantReport>,
}

impl<'a> Survivors<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut survivors: Vec<&MutantReport> = report
            .of(Family::PreTraining)
            .chain(report.of(Family::PostTraining))
            .chain(report.of(Family::Release))
            .filter(|mutant| mutant.after == Verdict::Survived)
            .collect();
        // The costliest come first. Pre-training mutants have no estimate, and stay at the top.
        let loss = |mutant: &MutantReport| mutant.estimated_drop.unwrap_or(f64::INFINITY);
        survivors.sort_by(|a, b| loss(b).total_cmp(&loss(a)));
        Self { report, survivors }
    }

    fn starts_open(&self) -> bool {
        self.survivors.len() <= MAX_UNFOLDED_SURVIVORS
    }

    fn has_reasons(&self) -> bool {
        self.report.search.is_some() || self.report.scores.pre_training.is_some()
    }

    /// Why `mutant` survives.
    fn reason(&self, mutant: &MutantReport) -> String {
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
        let Some(search) = &self.report.search else {
            return "It is right on every test that the model passes.".into();
        };
        if mutant.role == Role::HeldOut {
            "It is held out, and no new image happens to expose it.".into()
        } else if search.cut_short {
            "Time ran out before a valid image exposed it.".into()
        } else if search.rejected > 0 {
            "No image that is left exposes it; `augment` looks for more.".into()
        } else {
            "The search found no valid image that it fails and the model clearly passes.".into()
        }
    }
}
