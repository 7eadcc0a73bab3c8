//! The AP50 or mIoU that the next version of a detector or segmenter loses.
//!
//! Both versions meet the same labelled photos, which measures the loss. A changed copy of a detector
//! also loses about as much as it disagrees with the old one, and that needs no labels.

use super::drop::EstimatedDrop;
use crate::task::{Tally, deviation, pooled_quality, quality, resampled};

/// The standard errors on each side of a 90% interval.
const INTERVAL_ERRORS: f64 = 1.645;
/// Resampling sees little where few answers change. Yet on a large set, changes as slight as that
/// move the measure by about this much.
const LEAST_ERROR: f64 = 0.002;
/// Nor does it see that ranking all classes together is off by about this share of a loss.
const RELATIVE_ERROR: f64 = 0.2;
/// Two figures of one loss that are this many standard errors apart are not so by chance. Such a
/// disagreement with the old model is that of another, which errs in other places.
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
        let figures = resampled([self.before.len(), 0], |drawn| {
            of(self.before, drawn) - of(self.after, drawn)
        });
        let (by_class, pooled) = (with_interval(&figures), self.pooled_loss());
        if by_class.low <= pooled.drop.value {
            return pooled;
        }
        let is_sure =
            by_class.value - pooled.drop.value > ERRORS_FOR_CONTRADICTION * error_of(&figures);
        // One set in twenty shows such a gap by chance, so then only the least that it allows stands.
        let least = EstimatedDrop {
            value: by_class.low,
            low: pooled.drop.low,
            high: by_class.high,
        };
        PhotoLoss {
            drop: if is_sure { by_class } else { least },
            is_estimated: false,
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
            let error = error_of(&measured).hypot(error_of(&estimated));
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

/// The standard error of the first of the `figures`, whose resamplings the others are.
fn error_of(figures: &[f64]) -> f64 {
    match figures.iter().all(|&figure| figure == 0.0) {
        true => 0.0,
        false => deviation(figures)
            .hypot(LEAST_ERROR)
            .hypot(RELATIVE_ERROR * figures[0]),
    }
}

fn with_interval(figures: &[f64]) -> EstimatedDrop {
    let reach = INTERVAL_ERRORS * error_of(figures);
    EstimatedDrop {
        value: figures[0],
        low: figures[0] - reach,
        high: (figures[0] + reach).min(1.0),
    }
}
