//! The optimisers, each written once for single numbers and for tensors.
//!
//! The formulas are PyTorch's; the decay rates and epsilon are Keras's defaults.

use std::ops::{Add, Div, Mul, Sub};

use burn_tensor::Tensor;
use serde::{Deserialize, Serialize};

const EPSILON: f32 = 1e-7;
const BETA1: f32 = 0.9;
const BETA2: f32 = 0.999;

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
    fn root(self) -> Self;
    fn magnitude(self) -> Self;
    fn direction(self) -> Self;
    fn larger(self, other: Self) -> Self;
    fn within(self, bound: f32) -> Self;
    /// Zero if below `floor`. What decays for long enough turns denormal, which many CPUs take
    /// a hundred times longer to multiply.
    fn flushed(self, floor: f32) -> Self;
}

impl Number for f32 {
    #[inline(always)]
    fn root(self) -> Self {
        self.sqrt()
    }
    #[inline(always)]
    fn magnitude(self) -> Self {
        self.abs()
    }
    #[inline(always)]
    fn direction(self) -> Self {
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
    fn within(self, bound: f32) -> Self {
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
    fn root(self) -> Self {
        self.sqrt()
    }
    fn magnitude(self) -> Self {
        self.abs()
    }
    fn direction(self) -> Self {
        self.sign()
    }
    fn larger(self, other: Self) -> Self {
        self.max_pair(other)
    }
    fn within(self, bound: f32) -> Self {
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
    weight.clone().direction() * l1 + weight * (2.0 * l2)
}

/// A rule, with the factors that change from step to step.
#[derive(Clone, Copy)]
pub(super) struct Stepper {
    pub rule: Rule,
    steps: i32,
    rate: f32,
    /// Undo the moments' bias towards their start at zero.
    first_correction: f32,
    second_correction: f32,
    /// Nadam's weight on the current gradient, and the product of its momenta so far.
    gradient_share: f32,
    momenta: f64,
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
            momenta: 1.0,
        }
    }

    pub fn advance(&mut self, rate: f32) {
        self.steps = self.steps.saturating_add(1);
        self.rate = rate;
        let correction = |beta: f32| (1.0 - f64::from(beta).powi(self.steps)).recip() as f32;
        (self.first_correction, self.second_correction) = (correction(BETA1), correction(BETA2));
        if self.rule.optimiser == Optimiser::Nadam {
            let momentum = |step: f64| f64::from(BETA1) * (1.0 - 0.5 * 0.96f64.powf(0.004 * step));
            let (now, next) = (
                momentum(f64::from(self.steps)),
                momentum(f64::from(self.steps) + 1.0),
            );
            self.momenta *= now;
            self.gradient_share = ((1.0 - now) / (1.0 - self.momenta)) as f32;
            self.first_correction = (next / (1.0 - self.momenta * next)) as f32;
        }
    }

    /// The next weight and moments. `optimiser` repeats the rule's, so that a loop that is given
    /// a constant has no branch left in it.
    #[inline(always)]
    pub fn update<N: Number>(
        &self,
        optimiser: Optimiser,
        [weight, first, second]: [N; 3],
        gradient: N,
    ) -> [N; 3] {
        const SMALL: f32 = 1e-15;
        let gradient = gradient.flushed(SMALL);
        let blend =
            |old: N, new: N, keep: f32| (old * keep + new * (1.0 - keep)).flushed(SMALL * SMALL);
        let square = |value: &N| value.clone() * value.clone();
        let (change, first, second) = match optimiser {
            Optimiser::Sgd => {
                let velocity = (first * self.rule.momentum + gradient).flushed(SMALL);
                (velocity.clone(), velocity, second)
            }
            Optimiser::Rmsprop => {
                let second = blend(second, square(&gradient), 0.9);
                (gradient / (second.clone().root() + EPSILON), first, second)
            }
            Optimiser::Adagrad => {
                let second = second + square(&gradient);
                (gradient / (second.clone().root() + EPSILON), first, second)
            }
            Optimiser::Adadelta => {
                let second = blend(second, square(&gradient), 0.95);
                let change =
                    ((first.clone() + EPSILON) / (second.clone() + EPSILON)).root() * gradient;
                (change.clone(), blend(first, square(&change), 0.95), second)
            }
            Optimiser::Adamax => {
                let second = (second * BETA2).larger(gradient.clone().magnitude() + EPSILON);
                let first = blend(first, gradient, BETA1);
                (
                    first.clone() * self.first_correction / second.clone(),
                    first,
                    second,
                )
            }
            Optimiser::Adam | Optimiser::Nadam => {
                let second = blend(second, square(&gradient), BETA2);
                let first = blend(first, gradient.clone(), BETA1);
                let mut heading = first.clone() * self.first_correction;
                if optimiser == Optimiser::Nadam {
                    heading = heading + gradient * self.gradient_share;
                }
                (
                    heading / ((second.clone() * self.second_correction).root() + EPSILON),
                    first,
                    second,
                )
            }
        };
        let weight = weight * (1.0 - self.rate * self.rule.weight_decay) - change * self.rate;
        [weight.flushed(SMALL), first, second]
    }
}
