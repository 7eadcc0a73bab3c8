//! The edits that operators make.

use serde::{Deserialize, Serialize};

use super::data::DataFault;
use crate::engine::learner::Optimiser;
use crate::model::Preprocessing;
use crate::train::{Activation, Initialiser, Kind, Layer, Loss, Recipe, TrainingSet};

/// One change to a training program. Most variants hold a new value for a setting of the recipe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Data(DataFault),
    /// In training alone.
    Preprocessing(Preprocessing),
    /// In the layer of this name.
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
            Self::Preprocessing(ref wrong) => return data.with_preprocessing(wrong.clone()),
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
                recipe.optimiser = optimiser;
                recipe.learning_rate = optimiser.default_rate();
                recipe.momentum = 0.0;
            }
            Self::Clipping { norm, value } => {
                recipe.clip_norm = norm;
                recipe.clip_value = value;
            }
            Self::NoValidation => {
                recipe.validation_split = 0.0;
                // Early stopping needs a validation set.
                recipe.patience = None;
            }
            Self::Patience(patience) => recipe.patience = Some(patience),
        }
        data.clone()
    }

    /// The name of the layer that the fault is in, if it is in one.
    pub fn layer(&self) -> Option<&str> {
        match self {
            Self::Layer(name, _) => Some(name),
            _ => None,
        }
    }
}

impl LayerFault {
    fn inject(self, layers: &mut Vec<Layer>, position: usize) {
        let layer = &mut layers[position];
        match (self, &mut layer.weights) {
            (Self::Activation(activation), _) => layer.activation = activation,
            (Self::DropoutRate(rate), _) => layer.kind = Kind::Dropout { rate },
            (Self::Penalty { l1, l2 }, Some(weights)) => {
                weights.l1 = l1;
                weights.l2 = l2;
            }
            (Self::Initialiser(initialiser), Some(weights)) => weights.initialiser = initialiser,
            (Self::Bias(bias), Some(weights)) => weights.bias = bias,
            (Self::Penalty { .. } | Self::Initialiser(_) | Self::Bias(_), None) => {}
            (Self::Remove, _) => {
                layers.remove(position);
            }
            (Self::FollowWithActivation(activation), _) => {
                let mut added = added_after(layer, Kind::Activation);
                added.activation = activation;
                layers.insert(position + 1, added);
            }
            (Self::FollowWithBatchNorm, _) => {
                let added = added_after(layer, Kind::BatchNorm);
                layers.insert(position + 1, added);
            }
        }
    }
}

fn added_after(layer: &Layer, kind: Kind) -> Layer {
    Layer::new(format!("{}.added", layer.name), kind)
}
