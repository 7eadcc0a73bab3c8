//! The AP50 or mIoU that the next version of a detector or segmenter loses.
//!
//! Both versions meet the same labelled photos, which measures the loss. A changed copy of a detector
//! also loses about as much as it disagrees with the old one, and that needs no labels.

use rand::RngExt;
use rayon::prelude::*;

use super::drop::EstimatedDrop;
use crate::averages::mean;
use crate::seeding::generator;
use crate::task::{Tally, pooled_quality, quality};

const RESAMPLINGS: usize = 200;
/// The standard errors on each side of a 90% interval.
const INTERVAL_ERRORS: f64 = 1.645;
/// Resampling sees little where few answers change. Yet on a large set, changes as slight as that
/// move the measure by about this much.
const LEAST_ERROR: f64 = 0.002;
/// Nor does it see that ranking all classes together is off by about this share of a loss.
const RELATIVE_ERROR: f64 = 0.2;
/// A disagreement that exceeds the measured loss by this many standard errors is that of another
/// model, which errs in other places.
const ERRORS_FOR_CONTRADICTION: f64 = 2.6;

pub struct PhotoEvidence<'a> {
    /// Of each real test, against its label.
    pub before: &'a [Tally],
    pub after: &'a [Tally],
    /// The new version's detections against the old one's, on those tests and then on any pool. It
    /// is empty where it says nothing.
    pub against_old: &'a [Tally],
    /// The old model's measure on real data, if it is known.
    pub known: Option<f64>,
}

pub struct PhotoLoss {
    pub drop: EstimatedDrop,
    /// Whether the disagreement has had a say in it.
    pub is_estimated: bool,
}

impl PhotoEvidence<'_> {
    /// Rare classes hardly count when all are ranked together. So the mean over the classes, which
    /// varies more, stands wherever it surely shows a greater loss.
    pub fn loss(&self) -> PhotoLoss {
        let of = |all: &[Tally], drawn: &[usize]| quality(drawn.iter().map(|&at| &all[at]));
        let by_class = with_interval(&resampled([self.before.len(), 0], |drawn| {
            of(self.before, drawn) - of(self.after, drawn)
        }));
        let pooled = self.pooled_loss();
        match by_class.low > pooled.drop.value {
            true => PhotoLoss {
                drop: by_class,
                is_estimated: false,
            },
            false => pooled,
        }
    }

    fn pooled_loss(&self) -> PhotoLoss {
        let tests = self.before.len();
        let old = self.known.unwrap_or_else(|| pooled_quality(self.before));
        let of = |all: &[Tally], drawn: &[usize]| pooled_quality(drawn.iter().map(|&at| &all[at]));
        let measured = resampled([tests, 0], |drawn| {
            of(self.before, drawn) - of(self.after, drawn)
        });
        if !self.against_old.is_empty() {
            let pool = self.against_old.len() - tests;
            let estimated = resampled([tests, pool], |drawn| {
                old * (1.0 - of(self.against_old, drawn))
            });
            let error = standard_error(&measured).hypot(standard_error(&estimated));
            if estimated[0] - measured[0] <= ERRORS_FOR_CONTRADICTION * error {
                let means = measured.iter().zip(estimated).map(|(a, b)| (a + b) / 2.0);
                return PhotoLoss {
                    drop: with_interval(&Vec::from_iter(means)),
                    is_estimated: true,
                };
            }
        }
        PhotoLoss {
            drop: with_interval(&measured),
            is_estimated: false,
        }
    }

    /// The rise in the objects that are missed or invented at this `confidence`, as a share of those
    /// that are labelled. AP50 is blind to a drift of all scores, and this is not.
    pub fn further_errors(&self, confidence: f32) -> EstimatedDrop {
        with_interval(&resampled([self.before.len(), 0], |drawn| {
            let counts =
                |all: &[Tally]| Tally::counts(drawn.iter().map(|&at| &all[at]), confidence);
            let [before, after] = [self.before, self.after].map(counts);
            (after.errors() as f64 - before.errors() as f64) / before.wanted.max(1) as f64
        }))
    }
}

/// The `figure` of all the tests and the pool's images after them, and then of resamplings of each.
/// Every figure gets the same tests.
fn resampled([tests, pool]: [usize; 2], figure: impl Fn(&[usize]) -> f64 + Sync) -> Vec<f64> {
    let of_draw = |draw: usize| {
        let mut random = generator(draw as u64, "resampled photos");
        let pick = |at: usize| match draw {
            0 => at,
            _ if at < tests => random.random_range(0..tests),
            _ => random.random_range(tests..tests + pool),
        };
        figure(&Vec::from_iter((0..tests + pool).map(pick)))
    };
    (0..=RESAMPLINGS).into_par_iter().map(of_draw).collect()
}

fn standard_error(figures: &[f64]) -> f64 {
    let centre = mean(figures.iter().copied()).unwrap_or(0.0);
    let variance = mean(figures.iter().map(|figure| (figure - centre).powi(2)));
    match figures.iter().all(|&figure| figure == 0.0) {
        true => 0.0,
        false => variance.unwrap_or(0.0).sqrt().hypot(LEAST_ERROR),
    }
}

fn with_interval(figures: &[f64]) -> EstimatedDrop {
    let reach = INTERVAL_ERRORS * standard_error(figures).hypot(RELATIVE_ERROR * figures[0]);
    EstimatedDrop {
        value: figures[0],
        low: figures[0] - reach,
        high: figures[0] + reach,
    }
}
