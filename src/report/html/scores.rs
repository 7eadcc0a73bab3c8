//! The top of the page: the scores beside their controls, and how they grew.

use askama::Template;

use crate::report::chart::{Bar, Bars, Lines, Series};
use crate::report::markup::{filters, percent};
use crate::report::{Family, FamilyScores, HarmReport, Report, Role, SearchReport};
use crate::stats::wilson;

// The chart's groups that have these colours.
const BLUE: usize = 0;
const ORANGE: usize = 1;
const GREY: usize = 6;

#[derive(Template)]
#[template(path = "page/scores.html")]
pub struct Scores<'a> {
    report: &'a Report,
    families: Vec<JudgedFamily<'a>>,
}

/// A family that has a score in which the search had no part.
struct JudgedFamily<'a> {
    family: Family,
    scores: &'a FamilyScores,
    before: Option<f64>,
    after: Option<f64>,
    /// The number of held-out mutants, or of pre-training operators, behind that score.
    size: usize,
}

impl<'a> Scores<'a> {
    pub fn of(report: &'a Report) -> Self {
        let held_out = |family| report.count_scored(family, Role::HeldOut);
        let operators = report
            .operators
            .iter()
            .filter(|operator| operator.before.is_some())
            .count();
        let post_training = report.scores.post_training.as_ref();
        let pre_training = report.scores.pre_training.as_ref();
        let families = [
            JudgedFamily::new(
                Family::PostTraining,
                post_training,
                held_out(Family::PostTraining),
            ),
            JudgedFamily::new(
                Family::Release,
                report.scores.release.as_ref(),
                held_out(Family::Release),
            ),
            JudgedFamily::new(Family::PreTraining, pre_training, operators),
        ];
        Self {
            report,
            families: families.into_iter().flatten().collect(),
        }
    }
}

impl<'a> JudgedFamily<'a> {
    fn new(family: Family, scores: Option<&'a FamilyScores>, size: usize) -> Option<Self> {
        let scores = scores?;
        let [before, after] = scores.judged();
        (size > 0).then_some(Self {
            family,
            scores,
            before,
            after,
            size,
        })
    }

    fn has_held_out(&self) -> bool {
        self.family != Family::PreTraining
    }

    fn where_faults_are(&self) -> &'static str {
        match self.family {
            Family::PostTraining => "put into the trained model",
            Family::PreTraining => "put into training",
            Family::Release => "of shipping it, such as quantisation or a wrong crop",
        }
    }

    fn bars(&self, report: &Report) -> Bars<'static> {
        let scores = self.scores;
        let values = [
            self.before,
            self.after,
            scores.random_after,
            scores.boundary_after,
        ];
        bars(report, values, self.size)
    }

    /// The score after each new image in turn, with a dot for each control.
    fn growth(&self, report: &Report, search: &SearchReport) -> Lines<'static> {
        let (y_name, curve) = match self.family {
            Family::PostTraining => ("Held-out mutants killed", &search.curve),
            Family::PreTraining => ("Pre-training score, at least", &search.pre_training_curve),
            Family::Release => ("Held-out release faults killed", &search.release_curve),
        };
        let scores = self.before.iter().chain(curve);
        let points = scores
            .enumerate()
            .map(|(added, &score)| [added as f64, score]);
        let new_images = Series {
            name: "the new images".into(),
            points: points.collect(),
            joined: true,
        };
        let images = report.control_images();
        Lines {
            y_name,
            x_name: "Images added",
            series: vec![
                new_images,
                control("random changes", images, self.scores.random_after),
                control("found without mutants", images, self.scores.boundary_after),
            ],
        }
    }
}

fn control(name: &str, images: usize, score: Option<f64>) -> Series {
    Series {
        name: name.into(),
        points: Vec::from_iter(score.map(|score| [images as f64, score])),
        joined: false,
    }
}

#[derive(Template)]
#[template(path = "page/harm.html")]
struct Harm<'a> {
    report: &'a Report,
    harm: &'a HarmReport,
}

impl<'a> Harm<'a> {
    fn of(report: &'a Report) -> Option<Self> {
        let harm = report.harm.as_ref().filter(|harm| harm.harmful > 0)?;
        Some(Self { report, harm })
    }

    fn error_rate(&self) -> String {
        percent(Some(self.harm.error_rate))
    }

    fn bars(&self) -> Bars<'static> {
        let harm = self.harm;
        let values = [
            harm.before,
            harm.after,
            harm.random_after,
            harm.boundary_after,
        ];
        bars(self.report, values, harm.harmful)
    }
}

/// The scores on `size` mutants or operators.
fn bars(
    report: &Report,
    [before, after, random, boundary]: [Option<f64>; 4],
    size: usize,
) -> Bars<'static> {
    let after = after.filter(|_| report.search.is_some());
    let mut bars = Vec::new();
    for (name, score, group) in [
        ("Original tests", before, ORANGE),
        ("With the new images", after, BLUE),
        ("Control: random changes", random, GREY),
        ("Control: found without mutants", boundary, GREY),
    ] {
        bars.extend(score.map(|value| Bar {
            name: name.into(),
            value,
            interval: Some(wilson(value, size)),
            group,
        }));
    }
    Bars {
        title: "Scores and controls",
        bars,
    }
}
