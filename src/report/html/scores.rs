//! The top of the page: the scores beside their controls, and how they grew.

use askama::Template;

use crate::report::chart::{Bar, Bars, Lines, Series};
use crate::report::markup::filters;
use crate::report::{Family, FamilyScores, Report, Role, SearchReport};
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
        let held_out = report
            .of(Family::PostTraining)
            .filter(|mutant| mutant.role == Role::HeldOut && mutant.before.counts())
            .count();
        let operators = report
            .operators
            .iter()
            .filter(|operator| operator.before.is_some())
            .count();
        let post_training = report.scores.post_training.as_ref();
        let pre_training = report.scores.pre_training.as_ref();
        let families = [
            JudgedFamily::new(Family::PostTraining, post_training, held_out),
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

    fn is_post_training(&self) -> bool {
        self.family == Family::PostTraining
    }

    fn bars(&self, report: &Report) -> Bars<'static> {
        let mut bars = Vec::new();
        bars.extend(self.bar("Original tests", self.before, ORANGE));
        if report.search.is_some() {
            bars.extend(self.bar("With the new images", self.after, BLUE));
        }
        let random = self.scores.random_after;
        bars.extend(self.bar("Control: random changes", random, GREY));
        let boundary = self.scores.boundary_after;
        bars.extend(self.bar("Control: found without mutants", boundary, GREY));
        Bars {
            title: "Scores and controls",
            bars,
        }
    }

    fn bar(&self, name: &str, score: Option<f64>, group: usize) -> Option<Bar> {
        let value = score?;
        Some(Bar {
            name: name.into(),
            value,
            interval: Some(wilson(value, self.size)),
            group,
        })
    }

    /// The score after each new image in turn, with a dot for each control.
    fn growth(&self, report: &Report, search: &SearchReport) -> Lines<'static> {
        let (y_name, curve) = if self.is_post_training() {
            ("Held-out mutants killed", &search.curve)
        } else {
            ("Pre-training score, at least", &search.pre_training_curve)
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
