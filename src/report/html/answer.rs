//! The first screen: the answer, what to make of it, and what to do next.

use askama::Template;

use crate::report::gate::JudgedGate;
use crate::report::judgement::JudgedFamily;
use crate::report::markup::filters;
use crate::report::{Report, Verdict};

#[derive(Template)]
#[template(path = "page/answer.html")]
pub struct Answer<'a> {
    report: &'a Report,
    gate: Option<JudgedGate<'a>>,
    /// The family that the answer is about.
    main: Option<JudgedFamily<'a>>,
}

impl<'a> Answer<'a> {
    pub fn of(report: &'a Report) -> Self {
        let main = report.judged_families().into_iter().next();
        Self {
            report,
            gate: report.judged_gate(),
            main,
        }
    }

    fn has_survivors(&self) -> bool {
        let mut mutants = self.report.mutants.iter();
        mutants.any(|mutant| mutant.is_faulty() && mutant.before == Verdict::Survived)
    }

    /// Whether new images were made to kill mutants, so that the usual next steps say it all.
    fn has_killing_images(&self) -> bool {
        self.report.tests.generated > self.report.graded_count() || self.report.pool.is_some()
    }

    fn knows_retrainings(&self) -> bool {
        self.report.healthy_pass_rate().is_some()
    }
}
