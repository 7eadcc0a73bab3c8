//! The first screen: the answer, what to make of it, and what to do next.

use askama::Template;

use crate::report::judgement::{Finding, JudgedFamily};
use crate::report::markup::filters;
use crate::report::{Family, Report, Verdict};

#[derive(Template)]
#[template(path = "page/answer.html")]
pub struct Answer<'a> {
    report: &'a Report,
    /// The family that the answer is about.
    main: Option<JudgedFamily<'a>>,
    findings: Vec<Finding>,
}

impl<'a> Answer<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut families = report.judged_families().into_iter();
        let main = families.next();
        let mut findings = Vec::new();
        if report.tests.generated > 0 {
            findings.extend(main.iter().flat_map(JudgedFamily::findings));
            // False alarms cast doubt on the images, whichever family has raised them.
            let alarms = families.filter(|other| other.scores.placebos_killed > 0);
            findings.extend(alarms.filter_map(|other| other.on_placebos()));
        }
        Self {
            report,
            main,
            findings,
        }
    }

    fn has_survivors(&self) -> bool {
        let mut mutants = self.report.mutants.iter();
        mutants.any(|mutant| mutant.is_faulty() && mutant.before == Verdict::Survived)
    }

    /// Whether new images were made to kill mutants, so that the usual next steps say it all.
    fn has_killing_images(&self) -> bool {
        self.report.tests.generated > self.report.graded_count()
    }

    fn knows_retrainings(&self) -> bool {
        self.report.healthy_pass_rate().is_some()
    }
}

impl JudgedFamily<'_> {
    pub(super) fn where_faults_are(&self) -> &'static str {
        match self.family {
            Family::PostTraining => "put into the trained model",
            Family::PreTraining => "put into training",
            Family::Release => "of shipping the model, such as quantisation or a wrong crop",
        }
    }
}
