//! A recipe's `[[layers]]` tables, checked and turned into layers.

use serde::Deserialize;

use super::initialiser::Initialiser;
use super::layer::{Activation, Kind, Layer, Padding, Weights};

/// A larger number of filters or units, or a larger kernel or stride, is taken for a mistake.
const MAX_SIZE: usize = 1_000_000;
const DEFAULT_POOL_KERNEL: usize = 2;

/// A `[[layers]]` table as the user wrote it. Each key is taken out when it is used, so any that
/// is left at the end does not apply to the layer.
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
        let name = self
            .name
            .take()
            .unwrap_or_else(|| default_name(kind, earlier));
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
        Ok(match self.kind.ok_or("`kind` is missing")? {
            KindName::Conv => Kind::Conv {
                filters: checked_size("filters", self.filters.take())?,
                kernel: checked_size("kernel", self.kernel.take())?,
                stride: checked_size("stride", self.stride.take().or(Some(1)))?,
                padding: self.padding.take().unwrap_or(Padding::Valid),
            },
            KindName::Dense => Kind::Dense {
                units: checked_size("units", self.units.take())?,
            },
            name @ (KindName::MaxPool | KindName::AveragePool) => {
                let kernel =
                    checked_size("kernel", self.kernel.take().or(Some(DEFAULT_POOL_KERNEL)))?;
                let stride = checked_size("stride", self.stride.take().or(Some(kernel)))?;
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
            if !is_valid_penalty(weights.l1) || !is_valid_penalty(weights.l2) {
                return Err("`l1` and `l2` must be 0 or more".into());
            }
        }
        match self.unused_key() {
            Some(key) => Err(format!(
                "`{key}` does not apply to {}; remove it",
                layer.name
            )),
            None => Ok(()),
        }
    }

    fn unused_key(&self) -> Option<&'static str> {
        let keys = [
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
        keys.into_iter()
            .find(|&(_, is_left)| is_left)
            .map(|(key, _)| key)
    }
}

fn checked_size(key: &str, value: Option<usize>) -> Result<usize, String> {
    match value {
        Some(size @ 1..=MAX_SIZE) => Ok(size),
        Some(size) => Err(format!(
            "`{key}` is {size}; it must be between 1 and {MAX_SIZE}"
        )),
        None => Err(format!("`{key}` is missing")),
    }
}

fn is_valid_penalty(penalty: f32) -> bool {
    (0.0..f32::INFINITY).contains(&penalty)
}

fn default_name(kind: Kind, earlier: &[Layer]) -> String {
    let alike = earlier
        .iter()
        .filter(|layer| stem(layer.kind) == stem(kind));
    format!("{}{}", stem(kind), alike.count() + 1)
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
