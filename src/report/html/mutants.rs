//! The tables of pre-training operators and of the mutants that still survive.

use askama::Template;

use crate::report::markup::filters;
use crate::report::{Family, MutantReport, OperatorReport, Report, Verdict};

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
        let survivors = report.survivors();
        Self { report, survivors }
    }

    fn starts_open(&self) -> bool {
        self.survivors.len() <= MAX_UNFOLDED_SURVIVORS
    }

    fn has_reasons(&self) -> bool {
        self.report.search.is_some() || self.report.scores.pre_training.is_some()
    }

    /// What the number of survivors is made of, family by family.
    fn totals(&self) -> String {
        let families = [
            (Family::PostTraining, "in the trained model"),
            (Family::Release, "of shipping"),
            (Family::PreTraining, "in training"),
        ];
        let parts = families.into_iter().filter_map(|(family, place)| {
            let counted = self.report.counted(family).count();
            let own = self.survivors.iter().filter(|own| own.family == family);
            (counted > 0).then(|| format!("{} of the {counted} faults {place}", own.count()))
        });
        Vec::from_iter(parts).join(", and ")
    }
}
