//! The edits that operators make.

use serde::{Deserialize, Serialize};

use super::data::DataFault;
use crate::engine::learner::Optimiser;
use crate::train::{Activation, Initialiser, Kind, Layer, Loss, Recipe, TrainingSet};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Data(DataFault),
    Layer(String, LayerFault),
    LearningRate(f32),
    Epochs(usize),
    BatchSize(usize),
    Loss(Loss),
    Optimiser(Optimiser),
    Clipping {
        norm: Option<f32>,
        value: Option<f32>,
    },
    NoValidation,
    Patience(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LayerFault {
    Activation(Activation),
    Penalty { l1: f32, l2: f32 },
    DropoutRate(f32),
    Initialiser(Initialiser),
    Bias(bool),
    Remove,
    FollowWithActivation(Activation),
    FollowWithBatchNorm,
}

impl Fault {
    /// Edits `recipe`, and returns the data to train on.
    pub fn inject(&self, recipe: &mut Recipe, data: &TrainingSet, seed: u64) -> TrainingSet {
        match *self {
            Self::Data(fault) => return fault.inject(data, seed),
            Self::Layer(ref name, fault) => {
                if let Some(position) = recipe.layers.iter().position(|layer| layer.name == *name) {
                    fault.inject(&mut recipe.layers, position);
                }
            }
            Self::LearningRate(rate) => recipe.learning_rate = rate,
            Self::Epochs(epochs) => recipe.epochs = epochs,
            Self::BatchSize(size) => recipe.batch_size = size,
            Self::Loss(loss) => recipe.loss = loss,
            // As when a Keras user changes the optimiser's name: it comes with its own defaults.
            Self::Optimiser(optimiser) => {
                (recipe.optimiser, recipe.learning_rate, recipe.momentum) =
                    (optimiser, optimiser.default_rate(), 0.0);
            }
            Self::Clipping { norm, value } => (recipe.clip_norm, recipe.clip_value) = (norm, value),
            Self::NoValidation => (recipe.validation_split, recipe.patience) = (0.0, None),
            Self::Patience(patience) => recipe.patience = Some(patience),
        }
        data.clone()
    }

    pub fn layer(&self) -> Option<&str> {
        if let Self::Layer(name, _) = self {
            Some(name)
        } else {
            None
        }
    }
}

impl LayerFault {
    fn inject(self, layers: &mut Vec<Layer>, position: usize) {
        let layer = &mut layers[position];
        let added = |kind| Layer::new(format!("{}.added", layer.name), kind);
        match self {
            Self::Activation(activation) => layer.activation = activation,
            Self::Penalty { l1, l2 } => layer
                .weights
                .iter_mut()
                .for_each(|weights| (weights.l1, weights.l2) = (l1, l2)),
            Self::DropoutRate(rate) => layer.kind = Kind::Dropout { rate },
            Self::Initialiser(initialiser) => layer
                .weights
                .iter_mut()
                .for_each(|weights| weights.initialiser = initialiser),
            Self::Bias(bias) => layer
                .weights
                .iter_mut()
                .for_each(|weights| weights.bias = bias),
            Self::Remove => drop(layers.remove(position)),
            Self::FollowWithActivation(activation) => {
                let added = Layer {
                    activation,
                    ..added(Kind::Activation)
                };
                layers.insert(position + 1, added);
            }
            Self::FollowWithBatchNorm => {
                let added = added(Kind::BatchNorm);
                layers.insert(position + 1, added);
            }
        }
    }
}
