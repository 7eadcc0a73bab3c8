//! The score after each new image in turn. Only the curve stretches with the page, so that its
//! text keeps its size on a phone.

use askama::Template;

use crate::report::markup::filters;
use crate::report::{Family, Report};

#[derive(Template)]
#[template(path = "page/growth.html")]
pub struct Growth {
    curves: Vec<Curve>,
    images: usize,
}

struct Curve {
    title: &'static str,
    /// For an SVG polyline on a square of 100 by 100.
    points: String,
    random: Option<f64>,
    boundary: Option<f64>,
}

impl Growth {
    pub fn of(report: &Report) -> Option<Self> {
        let images = report.tests.generated;
        let search = report.search.as_ref().filter(|_| images > 0)?;
        let curves = report.judged_families().into_iter().map(|family| {
            let (title, curve) = match family.family {
                Family::PostTraining => ("Held-out mutants killed", &search.curve),
                Family::PreTraining => ("Pre-training score, at least", &search.pre_training_curve),
                Family::Release => ("Held-out release faults killed", &search.release_curve),
            };
            let scores = family.before.iter().chain(curve).enumerate();
            let points = scores.map(|(added, score)| {
                let across = 100.0 * added as f64 / images as f64;
                format!("{across:.1},{:.1}", Self::depth_of(score))
            });
            Curve {
                title,
                points: Vec::from_iter(points).join(" "),
                random: family.scores.random_after,
                boundary: family.scores.boundary_after,
            }
        });
        Some(Self {
            curves: curves.collect(),
            images,
        })
    }

    fn depth_of(score: &f64) -> f64 {
        100.0 * (1.0 - score)
    }
}
