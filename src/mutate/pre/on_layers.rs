//! The faults that operators offer in single layers.

use super::choice::{Choice, word};
use super::fault::{Fault, LayerFault};
use super::program::{NamedLayer, Program};
use crate::train::{Activation, Initialiser, Kind, Weights};

const ACTIVATIONS: [Activation; 10] = [
    Activation::Elu,
    Activation::Softmax,
    Activation::Selu,
    Activation::Softplus,
    Activation::Softsign,
    Activation::Relu,
    Activation::Tanh,
    Activation::Sigmoid,
    Activation::HardSigmoid,
    Activation::Exponential,
];
const DROPOUT_RATES: [f32; 4] = [0.125, 0.25, 0.75, 1.0];
/// Keras's default.
const PENALTY_STRENGTH: f32 = 0.01;

/// The name of each kind of penalty, with its L1 and its L2 strength.
const PENALTIES: [(&str, f32, f32); 3] = [
    ("l1", PENALTY_STRENGTH, 0.0),
    ("l2", 0.0, PENALTY_STRENGTH),
    ("l1_l2", PENALTY_STRENGTH, PENALTY_STRENGTH),
];

pub fn remove_layer(program: &Program) -> Vec<Choice> {
    program
        .hidden_layers()
        .iter()
        .filter(|named| program.shape_preserving.contains(&named.layer.name))
        .map(|named| only_choice(named, LayerFault::Remove))
        .collect()
}

pub fn add_layer(program: &Program) -> Vec<Choice> {
    let mut choices = Vec::new();
    for (named, _) in with_weights(program.hidden_layers()) {
        // A second ReLU would change nothing.
        let activation = if named.layer.activation == Activation::Relu {
            Activation::Tanh
        } else {
            Activation::Relu
        };
        let fault = LayerFault::FollowWithActivation(activation);
        choices.push(choice(named, word(activation), fault));
        choices.push(choice(named, "batch_norm", LayerFault::FollowWithBatchNorm));
    }
    choices
}

pub fn remove_activation(program: &Program) -> Vec<Choice> {
    program
        .hidden_layers()
        .iter()
        .filter(|named| named.has_activation())
        .map(|named| only_choice(named, LayerFault::Activation(Activation::Linear)))
        .collect()
}

pub fn change_activation(program: &Program) -> Vec<Choice> {
    program
        .hidden_layers()
        .iter()
        .filter(|named| named.has_activation())
        .flat_map(other_activations)
        .collect()
}

pub fn add_activation(program: &Program) -> Vec<Choice> {
    with_weights(program.hidden_layers())
        .filter(|(named, _)| !named.has_activation())
        .flat_map(|(named, _)| other_activations(named))
        .collect()
}

fn other_activations(named: &NamedLayer) -> Vec<Choice> {
    ACTIVATIONS
        .into_iter()
        .filter(|&activation| activation != named.layer.activation)
        .map(|activation| choice(named, word(activation), LayerFault::Activation(activation)))
        .collect()
}

pub fn add_penalty(program: &Program) -> Vec<Choice> {
    with_weights(&program.layers)
        .filter(|&(_, weights)| !is_penalised(weights))
        .flat_map(|(named, weights)| other_penalties(named, weights))
        .collect()
}

pub fn change_penalty(program: &Program) -> Vec<Choice> {
    with_weights(&program.layers)
        .filter(|&(_, weights)| is_penalised(weights))
        .flat_map(|(named, weights)| other_penalties(named, weights))
        .collect()
}

pub fn remove_penalty(program: &Program) -> Vec<Choice> {
    with_weights(&program.layers)
        .filter(|&(_, weights)| is_penalised(weights))
        .map(|(named, _)| only_choice(named, LayerFault::Penalty { l1: 0.0, l2: 0.0 }))
        .collect()
}

fn is_penalised(weights: Weights) -> bool {
    weights.l1 > 0.0 || weights.l2 > 0.0
}

/// The penalties of another kind than the layer has, whatever the strength of that.
fn other_penalties(named: &NamedLayer, weights: Weights) -> Vec<Choice> {
    let mut choices = Vec::new();
    for (name, l1, l2) in PENALTIES {
        let is_same_kind = (l1 > 0.0) == (weights.l1 > 0.0) && (l2 > 0.0) == (weights.l2 > 0.0);
        if !is_same_kind {
            choices.push(choice(named, name, LayerFault::Penalty { l1, l2 }));
        }
    }
    choices
}

pub fn change_dropout(program: &Program) -> Vec<Choice> {
    let mut choices = Vec::new();
    for named in &program.layers {
        let Kind::Dropout { rate: current } = named.layer.kind else {
            continue;
        };
        for rate in DROPOUT_RATES {
            if rate != current {
                let fault = LayerFault::DropoutRate(rate);
                choices.push(choice(named, rate.to_string(), fault));
            }
        }
    }
    choices
}

pub fn change_initialiser(program: &Program) -> Vec<Choice> {
    let mut choices = Vec::new();
    for (named, weights) in with_weights(&program.layers) {
        for initialiser in Initialiser::ALL {
            if initialiser != weights.initialiser {
                let fault = LayerFault::Initialiser(initialiser);
                choices.push(choice(named, word(initialiser), fault));
            }
        }
    }
    choices
}

pub fn add_bias(program: &Program) -> Vec<Choice> {
    set_bias(program, true)
}

pub fn remove_bias(program: &Program) -> Vec<Choice> {
    set_bias(program, false)
}

fn set_bias(program: &Program, bias: bool) -> Vec<Choice> {
    with_weights(&program.layers)
        .filter(|(_, weights)| weights.bias != bias)
        .map(|(named, _)| only_choice(named, LayerFault::Bias(bias)))
        .collect()
}

/// The layers that have weights, each with the settings of those.
fn with_weights<'a>(
    layers: &'a [NamedLayer<'a>],
) -> impl Iterator<Item = (&'a NamedLayer<'a>, Weights)> {
    layers
        .iter()
        .filter_map(|named| Some((named, named.layer.weights?)))
}

/// A fault that is named by its layer and a `value`.
fn choice(named: &NamedLayer, value: impl Into<String>, fault: LayerFault) -> Choice {
    let mut choice = only_choice(named, fault);
    choice.words.push(value.into());
    choice
}

/// An operator's only fault in a layer, so that the layer's name is enough.
fn only_choice(named: &NamedLayer, fault: LayerFault) -> Choice {
    let fault = Fault::Layer(named.layer.name.clone(), fault);
    Choice::new([named.word.clone()], fault)
}
