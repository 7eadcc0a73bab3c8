//! Functions applied to each element, with their derivatives.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Relu,
    LeakyRelu {
        slope: f32,
    },
    /// `gamma * (x > 0 ? x : alpha * (e^x - 1))`: ELU when `gamma` is 1, otherwise SELU.
    Elu {
        alpha: f32,
        gamma: f32,
    },
    Sigmoid,
    /// `slope * x + offset`, clipped to [0, 1].
    HardSigmoid {
        slope: f32,
        offset: f32,
    },
    Tanh,
    Softplus,
    Softsign,
    /// The exact GELU, by the error function.
    Gelu,
    Clip {
        min: f32,
        max: f32,
    },
    Erf,
    Atan,
    Exp,
    Log,
    Sqrt,
    Abs,
    Power {
        exponent: f32,
    },
    /// To the nearest integer, ties to even. Gradients pass straight through.
    Round,
}

/// A function of two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    /// 1 where the first value is less, and otherwise 0.
    Less,
    /// 1 where they are equal, and otherwise 0.
    Equal,
    /// The first value, or 0 where the second is 0. Unlike a product, it drops a NaN there.
    Mask,
}

impl Unary {
    #[inline(always)]
    pub fn apply(self, x: f32) -> f32 {
        match self {
            Self::Relu => at_least(x, 0.0),
            Self::LeakyRelu { slope } => {
                if x < 0.0 {
                    slope * x
                } else {
                    x
                }
            }
            Self::Elu { alpha, gamma } => gamma * if x < 0.0 { alpha * x.exp_m1() } else { x },
            Self::Sigmoid => sigmoid(x),
            Self::HardSigmoid { slope, offset } => (slope * x + offset).clamp(0.0, 1.0),
            Self::Tanh => x.tanh(),
            Self::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::Softsign => x / (1.0 + x.abs()),
            Self::Gelu => 0.5 * x * (1.0 + erf(x * FRAC_1_SQRT_2)),
            Self::Clip { min, max } => at_most(at_least(x, min), max),
            Self::Erf => erf(x),
            Self::Atan => x.atan(),
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Sqrt => x.sqrt(),
            Self::Abs => x.abs(),
            Self::Power { exponent: 2.0 } => x * x,
            Self::Power { exponent } => x.powf(exponent),
            Self::Round => x.round_ties_even(),
        }
    }

    /// The derivative at `x`, given `y = self.apply(x)`.
    #[inline(always)]
    pub fn derivative(self, x: f32, y: f32) -> f32 {
        match self {
            Self::Relu => f32::from(x > 0.0),
            Self::LeakyRelu { slope } => {
                if x < 0.0 {
                    slope
                } else {
                    1.0
                }
            }
            Self::Elu { alpha, gamma } => {
                if x > 0.0 {
                    gamma
                } else {
                    y + gamma * alpha
                }
            }
            Self::Sigmoid => y * (1.0 - y),
            Self::HardSigmoid { slope, .. } => slope * f32::from(y > 0.0 && y < 1.0),
            Self::Tanh => 1.0 - y * y,
            Self::Softplus => sigmoid(x),
            Self::Softsign => (1.0 + x.abs()).powi(-2),
            Self::Gelu => {
                let scaled = x * FRAC_1_SQRT_2;
                0.5 * (1.0 + erf(scaled) + scaled * erf_derivative(scaled))
            }
            Self::Clip { min, max } => f32::from(x >= min && x <= max),
            Self::Erf => erf_derivative(x),
            Self::Atan => (1.0 + x * x).recip(),
            Self::Exp => y,
            Self::Log => x.recip(),
            Self::Sqrt => 0.5 / y,
            Self::Abs => f32::from(x > 0.0) - f32::from(x < 0.0),
            Self::Power { exponent } => exponent * x.powf(exponent - 1.0),
            Self::Round => 1.0,
        }
    }

    /// Whether [`Self::derivative`] looks at `y`.
    pub fn derivative_reads_result(self) -> bool {
        matches!(
            self,
            Self::Elu { .. }
                | Self::Sigmoid
                | Self::HardSigmoid { .. }
                | Self::Tanh
                | Self::Exp
                | Self::Sqrt
        )
    }

    /// Whether networks use this function as a layer's activation.
    pub fn is_activation(self) -> bool {
        !matches!(
            self,
            Self::Erf
                | Self::Atan
                | Self::Log
                | Self::Sqrt
                | Self::Abs
                | Self::Power { .. }
                | Self::Round
        )
    }
}

impl Binary {
    #[inline(always)]
    pub fn apply(self, a: f32, b: f32) -> f32 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Max => at_least(a, b),
            Self::Min => at_most(a, b),
            Self::Less => f32::from(a < b),
            Self::Equal => f32::from(a == b),
            Self::Mask if b == 0.0 => 0.0,
            Self::Mask => a,
        }
    }

    /// The derivatives by `a` and by `b`.
    #[inline(always)]
    pub fn derivatives(self, a: f32, b: f32) -> [f32; 2] {
        match self {
            Self::Add => [1.0, 1.0],
            Self::Sub => [1.0, -1.0],
            Self::Mul => [b, a],
            Self::Div => [b.recip(), -a / (b * b)],
            Self::Max => [f32::from(a >= b), f32::from(a < b)],
            Self::Min => [f32::from(a <= b), f32::from(a > b)],
            Self::Less | Self::Equal => [0.0, 0.0],
            Self::Mask => [f32::from(b != 0.0), 0.0],
        }
    }
}

/// Unlike `f32::max`, this keeps a NaN in `x`, so that a diverged network shows in its outputs.
#[inline(always)]
fn at_least(x: f32, floor: f32) -> f32 {
    if x < floor { floor } else { x }
}

/// Unlike `f32::min`, this keeps a NaN in `x`.
#[inline(always)]
fn at_most(x: f32, ceiling: f32) -> f32 {
    -at_least(-x, -ceiling)
}

/// `e^x` in few steps that the compiler can vectorise, since a SiLU would otherwise take longer than
/// its layer. The relative error is below 3e-7 times `1 + |x|`.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Results stay within this power of two either way. Arithmetic on denormal ones is very slow.
    const MAX_TWOS: f32 = 100.0;
    // Adding this rounds to an integer, which then lies in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    // From the first power on, of the polynomial that is nearest to `2^rest`.
    const TERMS: [f32; 5] = [
        LN_2,
        0.240_222_42,
        0.055_507_336,
        0.009_671_513,
        0.001_326_472_7,
    ];
    const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

    let twos = at_most(at_least(x * LOG2_E, -MAX_TWOS), MAX_TWOS);
    let rounded = twos + ROUNDER;
    let rest = twos - (rounded - ROUNDER);
    // In pairs of terms, which do not wait for each other.
    let [a, b, c, d, e] = TERMS;
    let square = rest * rest;
    let series = (1.0 + a * rest) + ((b + c * rest) + (d + e * rest) * square) * square;
    let exponent = rounded.to_bits() << MANTISSA_BITS;
    series * f32::from_bits(exponent.wrapping_add(1f32.to_bits()))
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// Abramowitz and Stegun's formula 7.1.26, whose error is below 1.5e-7.
#[inline(always)]
fn erf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let coefficients = [
        1.061_405_4,
        -1.453_152,
        1.421_413_7,
        -0.284_496_72,
        0.254_829_6,
    ];
    let mut polynomial = 0.0;
    for term in coefficients {
        polynomial = (polynomial + term) * t;
    }
    let tail = polynomial * exp(-x * x);
    (1.0 - tail).copysign(x)
}

#[inline(always)]
fn erf_derivative(x: f32) -> f32 {
    FRAC_2_SQRT_PI * exp(-x * x)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_matches_the_standard_library() {
        for step in -6_900..=6_900 {
            let x = step as f32 / 100.0;
            let error = f64::from(exp(x)) / f64::from(x).exp() - 1.0;
            assert!(
                error.abs() < 3e-7 * f64::from(1.0 + x.abs()),
                "{x}: {error}"
            );
        }
        let extremes = [0.0, f32::NEG_INFINITY, f32::INFINITY].map(exp);
        assert_eq!(extremes, [1.0, 0.5f32.powi(100), 2f32.powi(100)]);
        assert!(exp(f32::NAN).is_nan());
    }
}
