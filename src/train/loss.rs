//! Losses and their gradients, as Keras defines them: on the model's own output, after its softmax
//! or sigmoid, against a one-hot or numeric target.

use serde::{Deserialize, Serialize};

use super::label::SingleLabel;
use crate::model::Head;

/// Keeps logarithms and quotients finite.
const EPSILON: f32 = 1e-7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    CrossEntropy,
    BinaryCrossEntropy,
    KlDivergence,
    Poisson,
    Hinge,
    SquaredHinge,
    CategoricalHinge,
    SquaredError,
    AbsoluteError,
    PercentageError,
    SquaredLogError,
    LogCosh,
    Huber,
}

impl Loss {
    pub const ALL: [Self; 13] = [
        Self::CrossEntropy,
        Self::BinaryCrossEntropy,
        Self::KlDivergence,
        Self::Poisson,
        Self::Hinge,
        Self::SquaredHinge,
        Self::CategoricalHinge,
        Self::SquaredError,
        Self::AbsoluteError,
        Self::PercentageError,
        Self::SquaredLogError,
        Self::LogCosh,
        Self::Huber,
    ];

    /// Whether the loss wants targets of -1 and 1. Keras turns 0 into -1 for it, but only in a
    /// batch whose targets are all 0 or 1.
    pub(super) fn wants_signs(self) -> bool {
        matches!(self, Self::Hinge | Self::SquaredHinge)
    }

    /// Returns one image's loss, and replaces its logits in `row` with the loss's gradient by them.
    /// `head` is `Logits`, `Softmax` or `Sigmoid`; `gradient` is scratch space as long as `row`.
    pub(super) fn differentiate(
        self,
        head: Head,
        row: &mut [f32],
        target: &[f32],
        gradient: &mut [f32],
    ) -> f32 {
        match (self, head) {
            // These two work on logits, where a confidently wrong answer still has a gradient.
            (Self::CrossEntropy, Head::Softmax) => softmax_cross_entropy(row, target),
            (Self::CrossEntropy | Self::BinaryCrossEntropy, Head::Sigmoid) => {
                sigmoid_cross_entropy(row, target)
            }
            _ => {
                head.apply(row);
                let loss = self.of_outputs(row, target, gradient);
                // The chain rule, from the outputs back through the head to the logits.
                let mean: f32 = row.iter().zip(&*gradient).map(|(y, g)| y * g).sum();
                for (y, &g) in row.iter_mut().zip(&*gradient) {
                    *y = match head {
                        Head::Softmax => *y * (g - mean),
                        Head::Sigmoid => *y * (1.0 - *y) * g,
                        _ => g,
                    };
                }
                loss
            }
        }
    }

    /// Returns the loss of one image's outputs, and puts its gradient by them into `gradient`.
    fn of_outputs(self, outputs: &[f32], target: &[f32], gradient: &mut [f32]) -> f32 {
        if self == Self::CategoricalHinge {
            return categorical_hinge(outputs, target, gradient);
        }
        let summed = matches!(self, Self::CrossEntropy | Self::KlDivergence);
        let weight = if summed {
            1.0
        } else {
            1.0 / outputs.len() as f32
        };
        let mut total = 0.0;
        for ((&y, &t), gradient) in outputs.iter().zip(target).zip(gradient) {
            let (loss, slope) = self.of_output(y, t);
            total += weight * loss;
            *gradient = weight * slope;
        }
        total
    }

    /// The loss of output `y` for target `t`, and its derivative.
    fn of_output(self, y: f32, t: f32) -> (f32, f32) {
        let error = y - t;
        let sign = f32::from(error > 0.0) - f32::from(error < 0.0);
        // The output as a probability. Where it had to be clipped, it has no gradient.
        let p = y.clamp(EPSILON, 1.0 - EPSILON);
        let unclipped = f32::from(p == y);
        let shortfall = (1.0 - t * y).max(0.0);
        match self {
            Self::CrossEntropy => (-t * p.ln(), -unclipped * t / p),
            Self::BinaryCrossEntropy => (
                -t * p.ln() - (1.0 - t) * (1.0 - p).ln(),
                unclipped * (p - t) / (p * (1.0 - p)),
            ),
            Self::KlDivergence => {
                let t = t.clamp(EPSILON, 1.0);
                (t * (t / p).ln(), -unclipped * t / p)
            }
            Self::Poisson => (y - t * (y + EPSILON).ln(), 1.0 - t / (y + EPSILON)),
            Self::Hinge | Self::CategoricalHinge => (shortfall, -t * f32::from(shortfall > 0.0)),
            Self::SquaredHinge => (shortfall * shortfall, -2.0 * t * shortfall),
            Self::SquaredError => (error * error, 2.0 * error),
            Self::AbsoluteError => (error.abs(), sign),
            Self::PercentageError => {
                let scale = 100.0 / t.abs().max(EPSILON);
                (scale * error.abs(), scale * sign)
            }
            Self::SquaredLogError => {
                let gap = y.max(EPSILON).ln_1p() - t.max(EPSILON).ln_1p();
                let slope = if y > EPSILON {
                    2.0 * gap / (1.0 + y)
                } else {
                    0.0
                };
                (gap * gap, slope)
            }
            Self::LogCosh => (
                error.abs() + (-2.0 * error.abs()).exp().ln_1p() - std::f32::consts::LN_2,
                error.tanh(),
            ),
            Self::Huber if error.abs() <= 1.0 => (0.5 * error * error, error),
            Self::Huber => (error.abs() - 0.5, sign),
        }
    }
}

/// Whether a label's targets are all 0 or 1, as those of a class are.
pub(super) fn is_binary(label: SingleLabel) -> bool {
    label.class().is_some() || [0.0, 1.0].contains(&label.number())
}

/// Returns the loss, and replaces the logits in `row` with its gradient by them.
fn softmax_cross_entropy(row: &mut [f32], target: &[f32]) -> f32 {
    Head::LogSoftmax.apply(row);
    let loss = -row.iter().zip(target).map(|(log, t)| log * t).sum::<f32>();
    for (x, t) in row.iter_mut().zip(target) {
        *x = x.exp() - t;
    }
    loss
}

/// Returns the mean loss of the outputs, and replaces the logits in `row` with its gradient.
fn sigmoid_cross_entropy(row: &mut [f32], target: &[f32]) -> f32 {
    let count = row.len() as f32;
    // In this form no exponential can overflow.
    let losses = row
        .iter()
        .zip(target)
        .map(|(x, t)| x.max(0.0) - x * t + (-x.abs()).exp().ln_1p());
    let loss = losses.sum::<f32>() / count;
    Head::Sigmoid.apply(row);
    for (y, t) in row.iter_mut().zip(target) {
        *y = (*y - t) / count;
    }
    loss
}

/// How far the right class falls short of leading the best other one by 1.
fn categorical_hinge(outputs: &[f32], target: &[f32], gradient: &mut [f32]) -> f32 {
    let wrong_scores = outputs.iter().zip(target).map(|(y, t)| (1.0 - t) * y);
    let (best_wrong, wrong_score) = wrong_scores
        .enumerate()
        .max_by(|(_, a), (_, b)| a.total_cmp(b))
        .expect("a network has an output");
    let right_score: f32 = outputs.iter().zip(target).map(|(y, t)| y * t).sum();
    let loss = 1.0 + wrong_score - right_score;
    if loss <= 0.0 {
        gradient.fill(0.0);
        return 0.0;
    }
    for (gradient, t) in gradient.iter_mut().zip(target) {
        *gradient = -t;
    }
    gradient[best_wrong] += 1.0 - target[best_wrong];
    loss
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gradients_match_finite_differences() {
        let cases = [
            (Head::Softmax, [0.0, 1.0, 0.0]),
            (Head::Sigmoid, [1.0, 0.0, 0.0]),
            (Head::Logits, [0.5, 2.0, 0.1]),
        ];
        for loss in Loss::ALL {
            for (head, target) in cases {
                assert_gradient_matches(loss, head, &target);
            }
        }
    }

    fn assert_gradient_matches(loss: Loss, head: Head, target: &[f32]) {
        const LOGITS: [f32; 3] = [0.3, 0.6, 0.8];
        const STEP: f32 = 0.01;
        let mut gradient = LOGITS;
        let value = loss.differentiate(head, &mut gradient, target, &mut [0.0; 3]);
        for (index, found) in gradient.into_iter().enumerate() {
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut row = LOGITS;
                row[index] += step;
                loss.differentiate(head, &mut row, target, &mut [0.0; 3])
            });
            let expected = (above - below) / (2.0 * STEP);
            assert!(
                (found - expected).abs() < 2e-3 * value.abs().max(1.0),
                "{loss:?} {head:?}: {found} {expected}"
            );
        }
    }
}
