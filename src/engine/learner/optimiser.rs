//! The optimisers, each written once for single numbers and for tensors.
//!
//! The formulas are PyTorch's; the decay rates and epsilon are Keras's defaults.

use std::ops::{Add, Div, Mul, Sub};

use burn_tensor::Tensor;
use serde::{Deserialize, Serialize};

/// Keeps divisors above zero.
const EPSILON: f32 = 1e-7;
/// The share of the first moment that Adam and its variants keep at each step.
const BETA1: f32 = 0.9;
/// The same for the second moment.
const BETA2: f32 = 0.999;
/// The same for RMSprop's mean square.
const RMSPROP_RHO: f32 = 0.9;
/// The same for Adadelta's two mean squares.
const ADADELTA_RHO: f32 = 0.95;

/// Smaller weights and gradients become zero. The square of this is still a normal `f32`.
pub(super) const NEGLIGIBLE: f32 = 1e-15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Optimiser {
    Sgd,
    Rmsprop,
    Adagrad,
    Adadelta,
    Adam,
    Adamax,
    Nadam,
}

impl Optimiser {
    pub const ALL: [Self; 7] = [
        Self::Sgd,
        Self::Rmsprop,
        Self::Adagrad,
        Self::Adadelta,
        Self::Adam,
        Self::Adamax,
        Self::Nadam,
    ];

    pub fn default_rate(self) -> f32 {
        match self {
            Self::Sgd | Self::Adagrad => 0.01,
            Self::Rmsprop | Self::Adam => 0.001,
            Self::Adadelta => 1.0,
            Self::Adamax | Self::Nadam => 0.002,
        }
    }
}

/// How gradients become changes to weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    pub optimiser: Optimiser,
    /// For SGD.
    pub momentum: f32,
    /// Decoupled from the gradient, as in AdamW.
    pub weight_decay: f32,
    /// A bound on the length of an instance's whole gradient.
    pub clip_norm: Option<f32>,
    /// A bound on each element of the gradient.
    pub clip_value: Option<f32>,
}

/// What the formulas need of a number, or of a tensor of them.
pub(super) trait Number:
    Clone
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f32, Output = Self>
    + Mul<f32, Output = Self>
{
    fn square_root(self) -> Self;
    fn magnitude(self) -> Self;
    fn sign_or_zero(self) -> Self;
    fn larger(self, other: Self) -> Self;
    /// The nearest value between `-bound` and `bound`.
    fn clipped(self, bound: f32) -> Self;
    /// Zero if below `floor`. What decays for long enough turns denormal, which many CPUs take
    /// a hundred times longer to multiply.
    fn flushed(self, floor: f32) -> Self;
}

impl Number for f32 {
    #[inline(always)]
    fn square_root(self) -> Self {
        self.sqrt()
    }
    #[inline(always)]
    fn magnitude(self) -> Self {
        self.abs()
    }
    #[inline(always)]
    fn sign_or_zero(self) -> Self {
        if self == 0.0 {
            0.0
        } else {
            1f32.copysign(self)
        }
    }
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if self > other { self } else { other }
    }
    #[inline(always)]
    fn clipped(self, bound: f32) -> Self {
        if self.abs() > bound {
            bound.copysign(self)
        } else {
            self
        }
    }
    #[inline(always)]
    fn flushed(self, floor: f32) -> Self {
        if self.abs() < floor { 0.0 } else { self }
    }
}

impl Number for Tensor<2> {
    fn square_root(self) -> Self {
        self.sqrt()
    }
    fn magnitude(self) -> Self {
        self.abs()
    }
    fn sign_or_zero(self) -> Self {
        self.sign()
    }
    fn larger(self, other: Self) -> Self {
        self.max_pair(other)
    }
    fn clipped(self, bound: f32) -> Self {
        self.clamp(-bound, bound)
    }
    /// GPUs have no slow numbers.
    fn flushed(self, _: f32) -> Self {
        self
    }
}

/// The gradient of `l1 * |weight| + l2 * weight^2`.
#[inline(always)]
pub(super) fn penalty_gradient<N: Number>(weight: N, l1: f32, l2: f32) -> N {
    weight.clone().sign_or_zero() * l1 + weight * (2.0 * l2)
}

/// What an optimiser keeps for a weight. SGD keeps its velocity in `first`, and Adadelta the
/// mean square of its changes.
#[derive(Clone)]
pub(super) struct State<N> {
    pub weight: N,
    pub first: N,
    pub second: N,
}

/// A rule, with the factors that change from step to step.
#[derive(Clone, Copy)]
pub(super) struct Stepper {
    pub rule: Rule,
    steps: i32,
    rate: f32,
    /// These two undo the moments' bias towards their start at zero.
    first_correction: f32,
    second_correction: f32,
    /// Nadam's weight on the current gradient.
    gradient_share: f32,
    /// The product of Nadam's momenta so far.
    momentum_product: f64,
}

impl Stepper {
    pub fn new(rule: Rule) -> Self {
        Self {
            rule,
            steps: 0,
            rate: 0.0,
            first_correction: 1.0,
            second_correction: 1.0,
            gradient_share: 0.0,
            momentum_product: 1.0,
        }
    }

    /// Starts a step with this learning rate.
    pub fn advance(&mut self, rate: f32) {
        self.steps = self.steps.saturating_add(1);
        self.rate = rate;
        self.first_correction = bias_correction(BETA1, self.steps);
        self.second_correction = bias_correction(BETA2, self.steps);
        if self.rule.optimiser == Optimiser::Nadam {
            let now = nadam_momentum(f64::from(self.steps));
            let next = nadam_momentum(f64::from(self.steps) + 1.0);
            self.momentum_product *= now;
            self.gradient_share = ((1.0 - now) / (1.0 - self.momentum_product)) as f32;
            self.first_correction = (next / (1.0 - self.momentum_product * next)) as f32;
        }
    }

    /// The next weight and moments. `optimiser` repeats the rule's, so that a loop that is given
    /// a constant has no branch left in it.
    #[inline(always)]
    pub fn update<N: Number>(
        &self,
        optimiser: Optimiser,
        state: State<N>,
        gradient: N,
    ) -> State<N> {
        let State {
            weight,
            mut first,
            mut second,
        } = state;
        let gradient = gradient.flushed(NEGLIGIBLE);
        let change = match optimiser {
            Optimiser::Sgd => {
                first = (first * self.rule.momentum + gradient).flushed(NEGLIGIBLE);
                first.clone()
            }
            Optimiser::Rmsprop => {
                second = moving_average(second, square(&gradient), RMSPROP_RHO);
                gradient / (second.clone().square_root() + EPSILON)
            }
            Optimiser::Adagrad => {
                second = second + square(&gradient);
                gradient / (second.clone().square_root() + EPSILON)
            }
            Optimiser::Adadelta => {
                second = moving_average(second, square(&gradient), ADADELTA_RHO);
                let ratio = (first.clone() + EPSILON) / (second.clone() + EPSILON);
                let change = ratio.square_root() * gradient;
                first = moving_average(first, square(&change), ADADELTA_RHO);
                change
            }
            Optimiser::Adamax => {
                second = (second * BETA2).larger(gradient.clone().magnitude() + EPSILON);
                first = moving_average(first, gradient, BETA1);
                first.clone() * self.first_correction / second.clone()
            }
            Optimiser::Adam | Optimiser::Nadam => {
                second = moving_average(second, square(&gradient), BETA2);
                first = moving_average(first, gradient.clone(), BETA1);
                let mut direction = first.clone() * self.first_correction;
                if optimiser == Optimiser::Nadam {
                    direction = direction + gradient * self.gradient_share;
                }
                direction / ((second.clone() * self.second_correction).square_root() + EPSILON)
            }
        };
        let weight = weight * (1.0 - self.rate * self.rule.weight_decay) - change * self.rate;
        State {
            weight: weight.flushed(NEGLIGIBLE),
            first,
            second,
        }
    }
}

#[inline(always)]
fn square<N: Number>(value: &N) -> N {
    value.clone() * value.clone()
}

#[inline(always)]
fn moving_average<N: Number>(old: N, new: N, keep: f32) -> N {
    // The values may be squares of gradients.
    (old * keep + new * (1.0 - keep)).flushed(NEGLIGIBLE * NEGLIGIBLE)
}

fn bias_correction(beta: f32, steps: i32) -> f32 {
    (1.0 - f64::from(beta).powi(steps)).recip() as f32
}

/// PyTorch's schedule, which rises from half of [`BETA1`] towards all of it.
fn nadam_momentum(step: f64) -> f64 {
    const BASE: f64 = 0.96;
    const MOMENTUM_DECAY: f64 = 0.004;
    f64::from(BETA1) * (1.0 - 0.5 * BASE.powf(MOMENTUM_DECAY * step))
}
