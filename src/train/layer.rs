//! The layers of a recipe.

use serde::{Deserialize, Serialize};

use super::initialiser::Initialiser;
use crate::model::{Op, Unary};

/// One layer, with every default filled in.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Layer {
    pub name: String,
    #[serde(flatten)]
    pub kind: Kind,
    pub activation: Activation,
    /// Present for convolutions and dense layers.
    #[serde(flatten)]
    pub weights: Option<Weights>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Kind {
    Conv {
        filters: usize,
        kernel: usize,
        stride: usize,
        padding: Padding,
    },
    /// Flattens its input first.
    Dense {
        units: usize,
    },
    MaxPool {
        kernel: usize,
        stride: usize,
    },
    AveragePool {
        kernel: usize,
        stride: usize,
    },
    GlobalAveragePool,
    BatchNorm,
    Dropout {
        rate: f32,
    },
    /// Nothing but the layer's activation.
    Activation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Padding {
    Valid,
    Same,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Weights {
    pub bias: bool,
    pub initialiser: Initialiser,
    /// The loss gains `l1 * sum(|w|) + l2 * sum(w^2)`.
    pub l1: f32,
    pub l2: f32,
}

impl Default for Weights {
    fn default() -> Self {
        Self {
            bias: true,
            initialiser: Initialiser::GlorotUniform,
            l1: 0.0,
            l2: 0.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Linear,
    Relu,
    LeakyRelu,
    Elu,
    Selu,
    Gelu,
    Softplus,
    Softsign,
    Tanh,
    Sigmoid,
    HardSigmoid,
    Exponential,
    Softmax,
    /// An imported model's own function, where it has none of these names.
    #[serde(skip_deserializing)]
    Imported,
}

/// The activations that are one element-wise function.
const FUNCTIONS: [(Activation, Unary); 11] = [
    (Activation::Relu, Unary::Relu),
    (Activation::LeakyRelu, Unary::LeakyRelu { slope: 0.01 }),
    (
        Activation::Elu,
        Unary::Elu {
            alpha: 1.0,
            gamma: 1.0,
        },
    ),
    (
        Activation::Selu,
        Unary::Elu {
            alpha: 1.673_263_2,
            gamma: 1.050_701,
        },
    ),
    (Activation::Gelu, Unary::Gelu),
    (Activation::Softplus, Unary::Softplus),
    (Activation::Softsign, Unary::Softsign),
    (Activation::Tanh, Unary::Tanh),
    (Activation::Sigmoid, Unary::Sigmoid),
    (
        Activation::HardSigmoid,
        Unary::HardSigmoid {
            slope: 0.2,
            offset: 0.5,
        },
    ),
    (Activation::Exponential, Unary::Exp),
];

impl Activation {
    pub(super) fn of(function: Unary) -> Self {
        FUNCTIONS
            .iter()
            .find(|(_, known)| *known == function)
            .map_or(Self::Imported, |(name, _)| *name)
    }

    /// The operation, for values whose neurons lie along `axis`.
    pub(super) fn op(self, axis: usize) -> Option<Op> {
        if self == Self::Softmax {
            return Some(Op::Softmax { axis, log: false });
        }
        FUNCTIONS
            .iter()
            .find(|(name, _)| *name == self)
            .map(|(_, function)| Op::Unary(*function))
    }
}

impl Layer {
    /// A layer with no activation and the default settings.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        let weights = match kind {
            Kind::Conv { .. } | Kind::Dense { .. } => Some(Weights::default()),
            _ => None,
        };
        Self {
            name: name.into(),
            kind,
            activation: Activation::Linear,
            weights,
        }
    }
}
