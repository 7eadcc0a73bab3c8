//! The kernels of [`Fused`] chains, forward and backward.

use mutaug_kernels::{Lanes, flat, flat_mut, vectorised};

use super::fusion::Fused;
use super::specialise::specialise_unary;

impl Fused {
    pub(super) fn forward(self, x: &[Lanes], constants: &[impl AsRef<[f32]>], y: &mut [Lanes]) {
        match self {
            Self::Gated(gate) => specialise_unary(
                gate,
                #[inline(always)]
                |gate| {
                    for (y, &x) in flat_mut(y).iter_mut().zip(flat(x)) {
                        *y = x * gate.apply(x);
                    }
                },
            ),
            Self::LayerNorm {
                epsilon,
                scale,
                shift,
            } => {
                let weights = [scale, shift].map(|id| constants[id].as_ref());
                layer_norm(x, weights, epsilon, y);
            }
        }
    }

    /// Turns the gradient by the result into that by `x`.
    pub(super) fn backward(
        self,
        x: &[Lanes],
        constants: &[impl AsRef<[f32]>],
        gradient: &mut [Lanes],
    ) {
        match self {
            Self::Gated(gate) => specialise_unary(
                gate,
                #[inline(always)]
                |gate| {
                    for (gradient, &x) in flat_mut(gradient).iter_mut().zip(flat(x)) {
                        let opening = gate.apply(x);
                        *gradient *= opening + x * gate.derivative(x, opening);
                    }
                },
            ),
            Self::LayerNorm { epsilon, scale, .. } => {
                back_through_layer_norm(x, constants[scale].as_ref(), epsilon, gradient);
            }
        }
    }
}

fn layer_norm(x: &[Lanes], [scale, shift]: [&[f32]; 2], epsilon: f32, y: &mut [Lanes]) {
    let length = scale.len();
    vectorised(
        #[inline(always)]
        || {
            for (x, y) in x.chunks_exact(length).zip(y.chunks_exact_mut(length)) {
                let [mean, gain] = mean_and_gain(x, epsilon);
                for ((y, &x), (&scale, &shift)) in y.iter_mut().zip(x).zip(scale.iter().zip(shift))
                {
                    *y = (x - mean) * gain * Lanes::splat(scale) + Lanes::splat(shift);
                }
            }
        },
    );
}

fn back_through_layer_norm(x: &[Lanes], scale: &[f32], epsilon: f32, gradient: &mut [Lanes]) {
    let length = scale.len();
    let share = Lanes::splat(1.0 / length as f32);
    vectorised(
        #[inline(always)]
        || {
            for (x, gradient) in x
                .chunks_exact(length)
                .zip(gradient.chunks_exact_mut(length))
            {
                let [mean, gain] = mean_and_gain(x, epsilon);
                let mut total = Lanes::ZERO;
                let mut along_x = Lanes::ZERO;
                for ((slope, &x), &scale) in gradient.iter_mut().zip(x).zip(scale) {
                    *slope = *slope * Lanes::splat(scale);
                    total += *slope;
                    along_x += *slope * (x - mean);
                }
                // Shifting or stretching the whole row changes nothing, so those parts go.
                let shift = total * share;
                let stretch = along_x * share * gain * gain;
                for (slope, &x) in gradient.iter_mut().zip(x) {
                    *slope = (*slope - shift - (x - mean) * stretch) * gain;
                }
            }
        },
    );
}

/// The mean of a row, and the factor that gives it a variance of 1.
#[inline(always)]
fn mean_and_gain(row: &[Lanes], epsilon: f32) -> [Lanes; 2] {
    let count = row.len() as f32;
    let mut total = Lanes::ZERO;
    for &x in row {
        total += x;
    }
    let mean = total.map(|total| total / count);
    let mut squares = Lanes::ZERO;
    for &x in row {
        squares += (x - mean) * (x - mean);
    }
    [
        mean,
        squares.map(|sum| (sum / count + epsilon).sqrt().recip()),
    ]
}
