//! What a version's scores are. A runtime may add or drop the model's final function, or quantise
//! its result, so only their values can tell.

use crate::averages::{median, share};

/// Stands for a lead whose size is unknown. No rounding noise excuses it.
pub const FAR: f32 = 1e6;
/// Probabilities that were rounded, or quantised to a byte, add up to within this share of their
/// total.
const SUM_TOLERANCE: f64 = 0.05;
/// The other rows may be what is wrong with the version.
const MIN_SHARE_OF_ROWS: f64 = 0.75;
/// The largest float32 below 1 is this far from it.
const SIGMOID_RESOLUTION: f32 = f32::EPSILON / 2.0;
const PERCENT: f32 = 100.0;
const BYTE: f32 = u8::MAX as f32;

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Logits,
    /// The rows have the same `total`. `least` is the smallest score above 0.
    Softmax {
        total: f32,
        least: f32,
    },
    /// Each score is a probability of its own, on a scale from `low` to `high`.
    Sigmoid {
        low: f32,
        high: f32,
    },
}

impl Scale {
    pub fn of(rows: &[Vec<f32>]) -> Self {
        let finite = rows
            .iter()
            .filter(|row| row.iter().all(|score| score.is_finite()));
        let scores = finite.clone().flatten().copied();
        let lowest = scores.clone().fold(f32::INFINITY, f32::min);
        let highest = scores.clone().fold(f32::NEG_INFINITY, f32::max);
        let from_to = |low, high| Self::Sigmoid { low, high };
        let is_single = rows.iter().all(|row| row.len() == 1);
        if lowest < 0.0 {
            let [low, high] = [i8::MIN, i8::MAX].map(f32::from);
            // A probability in int8 is at one of its ends on any sure image.
            let is_int8 = scores.clone().all(|score| score.fract() == 0.0)
                && (low..=high).contains(&lowest)
                && (lowest == low || highest == high);
            return if is_single && is_int8 {
                from_to(low, high)
            } else {
                Self::Logits
            };
        }
        let sums = finite.map(|row| f64::from(row.iter().sum::<f32>()));
        let total = median(sums.clone()).unwrap_or(0.0);
        let alike = share(sums.map(|sum| (sum - total).abs() < SUM_TOLERANCE * total));
        match highest {
            _ if !is_single && alike > Some(MIN_SHARE_OF_ROWS) => Self::Softmax {
                total: total as f32,
                least: scores.filter(|&score| score > 0.0).fold(highest, f32::min),
            },
            ..=1.0 => from_to(0.0, 1.0),
            ..=PERCENT if is_single => from_to(0.0, PERCENT),
            ..=BYTE if is_single => from_to(0.0, BYTE),
            _ => Self::Logits,
        }
    }

    /// For scores that each stand for a class of their own, whatever they add up to.
    pub fn of_separate(rows: &[Vec<f32>]) -> Self {
        Self::of(&Vec::from_iter(
            rows.iter().flatten().map(|&score| vec![score]),
        ))
    }

    pub fn logit(self, score: f32) -> f32 {
        match self {
            _ if !score.is_finite() => score,
            Self::Logits => score,
            Self::Softmax { total, least } if score == 0.0 => least.ln() - (2.0 * total).ln(),
            Self::Softmax { total, .. } => score.ln() - total.ln(),
            Self::Sigmoid { low, high } => logit_of((score - low) / (high - low)),
        }
    }

    /// The logit of a `--threshold`, which is a probability unless the scores are logits.
    pub fn cut_at(self, threshold: f32) -> f32 {
        match self {
            Self::Logits => threshold,
            _ => logit_of(threshold),
        }
    }

    pub fn convert(self, rows: &mut [Vec<f32>]) {
        for score in rows.iter_mut().flatten() {
            *score = self.logit(*score);
        }
    }
}

fn logit_of(probability: f32) -> f32 {
    let complement = (1.0 - probability).max(SIGMOID_RESOLUTION / 2.0);
    probability.max(f32::MIN_POSITIVE).ln() - complement.ln()
}
