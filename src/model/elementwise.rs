//! Functions applied to each element, with their derivatives.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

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
            Self::Exp => y,
            Self::Log => x.recip(),
            Self::Sqrt => 0.5 / y,
            Self::Abs => f32::from(x > 0.0) - f32::from(x < 0.0),
            Self::Power { exponent } => exponent * x.powf(exponent - 1.0),
            Self::Round => 1.0,
        }
    }

    /// Whether networks use this function as a layer's activation.
    pub fn is_activation(self) -> bool {
        !matches!(
            self,
            Self::Erf | Self::Log | Self::Sqrt | Self::Abs | Self::Power { .. } | Self::Round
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

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

/// Abramowitz and Stegun's formula 7.1.26, whose error is below 1.5e-7.
fn erf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let coefficients = [
        1.061_405_4,
        -1.453_152,
        1.421_413_7,
        -0.284_496_72,
        0.254_829_6,
    ];
    let polynomial = coefficients.iter().fold(0.0, |sum, term| (sum + term) * t);
    let tail = polynomial * (-x * x).exp();
    (1.0 - tail).copysign(x)
}

#[inline(always)]
fn erf_derivative(x: f32) -> f32 {
    FRAC_2_SQRT_PI * (-x * x).exp()
}
