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
        let weights = matches!(kind, Kind::Conv { .. } | Kind::Dense { .. }).then(Weights::default);
        Self {
            name: name.into(),
            kind,
            activation: Activation::Linear,
            weights,
        }
    }
}

/// A `[[layers]]` table as the user wrote it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LayerTable {
    pub name: Option<String>,
    kind: Option<KindName>,
    filters: Option<usize>,
    units: Option<usize>,
    kernel: Option<usize>,
    stride: Option<usize>,
    padding: Option<Padding>,
    rate: Option<f32>,
    activation: Option<Activation>,
    bias: Option<bool>,
    initialiser: Option<Initialiser>,
    l1: Option<f32>,
    l2: Option<f32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum KindName {
    Conv,
    Dense,
    MaxPool,
    AveragePool,
    GlobalAveragePool,
    BatchNorm,
    Dropout,
    Activation,
}

impl LayerTable {
    pub fn has_kind(&self) -> bool {
        self.kind.is_some()
    }

    /// The layer that follows `earlier`. Unnamed layers are numbered by kind: conv1, pool1, conv2.
    pub fn into_layer(mut self, earlier: &[Layer]) -> Result<Layer, String> {
        let kind = self.take_kind()?;
        let number = 1 + earlier
            .iter()
            .filter(|layer| stem(layer.kind) == stem(kind))
            .count();
        let name = self
            .name
            .take()
            .unwrap_or_else(|| format!("{}{number}", stem(kind)));
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return Err(format!(
                "the name {name:?} must be made of letters, digits and underscores"
            ));
        }
        if earlier.iter().any(|layer| layer.name == name) {
            return Err(format!(
                "an earlier layer is also called {name}; give one of them another `name`"
            ));
        }
        let mut layer = Layer::new(name, kind);
        self.adjust(&mut layer)?;
        Ok(layer)
    }

    fn take_kind(&mut self) -> Result<Kind, String> {
        let size = |key: &str, value: &mut Option<usize>, default: Option<usize>| match value
            .take()
            .or(default)
        {
            Some(size @ 1..=1_000_000) => Ok(size),
            Some(size) => Err(format!(
                "`{key}` is {size}; it must be between 1 and 1000000"
            )),
            None => Err(format!("`{key}` is missing")),
        };
        Ok(match self.kind.ok_or("`kind` is missing")? {
            KindName::Conv => Kind::Conv {
                filters: size("filters", &mut self.filters, None)?,
                kernel: size("kernel", &mut self.kernel, None)?,
                stride: size("stride", &mut self.stride, Some(1))?,
                padding: self.padding.take().unwrap_or(Padding::Valid),
            },
            KindName::Dense => Kind::Dense {
                units: size("units", &mut self.units, None)?,
            },
            name @ (KindName::MaxPool | KindName::AveragePool) => {
                let kernel = size("kernel", &mut self.kernel, Some(2))?;
                let stride = size("stride", &mut self.stride, Some(kernel))?;
                match name {
                    KindName::MaxPool => Kind::MaxPool { kernel, stride },
                    _ => Kind::AveragePool { kernel, stride },
                }
            }
            KindName::GlobalAveragePool => Kind::GlobalAveragePool,
            KindName::BatchNorm => Kind::BatchNorm,
            KindName::Dropout => Kind::Dropout {
                rate: self.rate.ok_or("`rate` is missing")?,
            },
            KindName::Activation if self.activation.is_none() => {
                return Err("`activation` is missing".into());
            }
            KindName::Activation => Kind::Activation,
        })
    }

    /// Applies the keys that leave the layer's shape alone, and refuses any other.
    pub fn adjust(mut self, layer: &mut Layer) -> Result<(), String> {
        layer.activation = self.activation.unwrap_or(layer.activation);
        if let Kind::Dropout { rate } = &mut layer.kind {
            *rate = self.rate.take().unwrap_or(*rate);
            if !(0.0..=1.0).contains(rate) {
                return Err(format!("`rate` is {rate}; it must be between 0 and 1"));
            }
        }
        if let Some(weights) = &mut layer.weights {
            *weights = Weights {
                bias: self.bias.take().unwrap_or(weights.bias),
                initialiser: self.initialiser.take().unwrap_or(weights.initialiser),
                l1: self.l1.take().unwrap_or(weights.l1),
                l2: self.l2.take().unwrap_or(weights.l2),
            };
            if ![weights.l1, weights.l2]
                .iter()
                .all(|penalty| (0.0..f32::INFINITY).contains(penalty))
            {
                return Err("`l1` and `l2` must be 0 or more".into());
            }
        }
        let unused = [
            ("filters", self.filters.is_some()),
            ("units", self.units.is_some()),
            ("kernel", self.kernel.is_some()),
            ("stride", self.stride.is_some()),
            ("padding", self.padding.is_some()),
            ("rate", self.rate.is_some()),
            ("bias", self.bias.is_some()),
            ("initialiser", self.initialiser.is_some()),
            ("l1", self.l1.is_some()),
            ("l2", self.l2.is_some()),
        ];
        match unused.iter().find(|(_, given)| *given) {
            Some((key, _)) => Err(format!(
                "`{key}` does not apply to {}; remove it",
                layer.name
            )),
            None => Ok(()),
        }
    }
}

fn stem(kind: Kind) -> &'static str {
    match kind {
        Kind::Conv { .. } => "conv",
        Kind::Dense { .. } => "dense",
        Kind::MaxPool { .. } | Kind::AveragePool { .. } | Kind::GlobalAveragePool => "pool",
        Kind::BatchNorm => "norm",
        Kind::Dropout { .. } => "dropout",
        Kind::Activation => "activation",
    }
}
