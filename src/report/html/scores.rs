//! Each score beside its controls, as bars.

use askama::Template;

use crate::report::gate::JudgedGate;
use crate::report::judgement::JudgedFamily;
use crate::report::markup::{filters, percent};
use crate::report::{HarmReport, Report};
use crate::stats::wilson;

#[derive(Template)]
#[template(path = "page/scores.html")]
pub struct Scores<'a> {
    report: &'a Report,
    gate: Option<JudgedGate<'a>>,
    families: Vec<JudgedFamily<'a>>,
    harm: Option<&'a HarmReport>,
}

#[derive(Template)]
#[template(path = "page/bars.html")]
struct Bars {
    bars: Vec<Bar>,
}

/// Its figures are in percent.
struct Bar {
    name: &'static str,
    /// In the style sheet.
    class: &'static str,
    value: f64,
    low: f64,
    high: f64,
}

impl<'a> Scores<'a> {
    pub fn of(report: &'a Report) -> Self {
        Self {
            report,
            gate: report.judged_gate(),
            families: report.judged_families(),
            harm: (report.harm.as_ref())
                .filter(|harm| harm.harmful > 0 && report.judged_gate().is_none()),
        }
    }

    fn family_bars(&self, family: &JudgedFamily) -> Bars {
        let controls = [family.scores.random_after, family.scores.boundary_after];
        self.bars([family.before, family.after], controls, family.size)
    }

    fn gate_bars(&self, gate: &JudgedGate) -> Bars {
        let scores = gate.scores;
        let controls = [scores.random_after, scores.boundary_after];
        self.bars([scores.before, scores.after], controls, scores.harmful)
    }

    fn harm_bars(&self, harm: &HarmReport) -> Bars {
        let controls = [harm.random_after, harm.boundary_after];
        self.bars([harm.before, harm.after], controls, harm.harmful)
    }

    fn error_rate(harm: &HarmReport) -> String {
        percent(Some(harm.error_rate))
    }

    /// The scores on `size` mutants or operators.
    fn bars(
        &self,
        [before, after]: [Option<f64>; 2],
        [random, boundary]: [Option<f64>; 2],
        size: usize,
    ) -> Bars {
        let after = after.filter(|_| self.report.search.is_some());
        let rows = [
            ("Original tests", before, "before"),
            ("With the new images", after, "after"),
            ("Control: random changes", random, "control"),
            ("Control: borderline images", boundary, "control"),
        ];
        let bars = rows.into_iter().filter_map(|(name, score, class)| {
            let [low, high] = wilson(score?, size).map(|end| 100.0 * end);
            Some(Bar {
                name,
                class,
                value: 100.0 * score?,
                low,
                high,
            })
        });
        Bars {
            bars: bars.collect(),
        }
    }
}
