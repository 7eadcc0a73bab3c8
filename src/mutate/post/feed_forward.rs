//! Operators on convolutions and dense layers, after DeepMutation.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::draw::{Draw, WeightRows};
use super::fault::{Fault, Misfit};
use super::layers::Layer;
use crate::model::{Activation, Connection, Edit, NodeId, Op};

/// Fuzzing multiplies a value by a draw from a normal distribution around 1 with this deviation.
/// The noise is relative, so that it means the same in layers of any scale.
pub const FUZZ_DEVIATION: f32 = 0.5;

pub fn gaussian_fuzz(draw: &mut Draw) -> Result<Fault, Misfit> {
    let weights = weights_of_role(draw)?;
    Ok(draw.scale_weights(weights, 1.0, FUZZ_DEVIATION))
}

pub fn inhibit_weights(draw: &mut Draw) -> Result<Fault, Misfit> {
    let weights = weights_of_role(draw)?;
    let factor = 1.0 - draw.strength().degree();
    Ok(draw.scale_weights(weights, factor, 0.0))
}

pub fn shuffle_weights(draw: &mut Draw) -> Result<Fault, Misfit> {
    let layer = draw.layer()?;
    Ok(Fault(Edit::ShuffleWeights {
        weights: draw.name_of(layer.weights),
        rows: draw.pick_neurons(draw.neurons_to_change)?,
        seed: draw.random().random(),
    }))
}

pub fn block_neurons(draw: &mut Draw) -> Result<Fault, Misfit> {
    hidden_layer(draw)?;
    draw.scale_outputs(0.0)
}

pub fn invert_neurons(draw: &mut Draw) -> Result<Fault, Misfit> {
    let layer = hidden_layer(draw)?;
    draw.scale_neurons(layer, layer.summed, -1.0)
}

pub fn inhibit_neurons(draw: &mut Draw) -> Result<Fault, Misfit> {
    draw.scale_outputs(1.0 - draw.strength().degree())
}

pub fn switch_neurons(draw: &mut Draw) -> Result<Fault, Misfit> {
    let layer = hidden_layer(draw)?;
    let picked = draw.pick_neurons(draw.neurons_to_change.next_multiple_of(2))?;
    let mut neurons = Vec::new();
    for pair in picked.chunks_exact(2) {
        neurons.push(copy_neuron(pair[0], pair[1]));
        neurons.push(copy_neuron(pair[1], pair[0]));
    }
    // In order, so that the same switch drawn twice is seen to be the same.
    neurons.sort_unstable_by_key(|connection| connection.neuron);
    Ok(Fault(Edit::Rewire {
        after: draw.name_of(layer.output),
        axis: layer.axis,
        neurons,
    }))
}

/// Skips the whole layer, or only its batch norm.
pub fn bypass_layer(draw: &mut Draw) -> Result<Fault, Misfit> {
    let layer = hidden_layer(draw)?;
    let mut choices = Vec::new();
    if keeps_shape(draw, layer) {
        choices.push(replace(draw, layer.output, layer.input));
    }
    if matches!(draw.graph.nodes[layer.summed].op, Op::BatchNorm { .. }) {
        choices.push(replace(draw, layer.summed, layer.linear));
    }
    match choices.choose(draw.random()) {
        Some(edit) => Ok(Fault(edit.clone())),
        None => Err(Misfit::about_hidden_layers(
            "no hidden layer keeps the shape of its input",
        )),
    }
}

/// Adds an activation behind the layer, or runs the layer twice.
pub fn add_layer(draw: &mut Draw) -> Result<Fault, Misfit> {
    let layer = hidden_layer(draw)?;
    let mut activations = vec![Activation::Tanh, Activation::Softplus];
    // Behind another activation, a ReLU would often change nothing.
    if layer.output == layer.summed && layer.activation.is_none() {
        activations.push(Activation::Relu);
    }
    let mut choices: Vec<Edit> = activations
        .into_iter()
        .map(|activation| Edit::Activate {
            after: draw.name_of(layer.output),
            activation,
        })
        .collect();
    if keeps_shape(draw, layer) {
        choices.push(Edit::Repeat {
            first: draw.name_of(layer.linear),
            last: draw.name_of(layer.output),
        });
    }
    let picked = draw.index_below(choices.len());
    Ok(Fault(choices.swap_remove(picked)))
}

pub fn remove_activation(draw: &mut Draw) -> Result<Fault, Misfit> {
    match hidden_layer(draw)?.activation {
        Some(activation) => Ok(Fault(replace(draw, activation.output, activation.input))),
        None => Err(Misfit::about_hidden_layers(
            "no hidden layer has an activation",
        )),
    }
}

fn hidden_layer<'a>(draw: &Draw<'a>) -> Result<&'a Layer, Misfit> {
    if draw.is_last_layer() {
        return Err(Misfit::about_hidden_layers("it needs a hidden layer"));
    }
    draw.layer()
}

fn weights_of_role<'a>(draw: &Draw<'a>) -> Result<WeightRows<'a>, Misfit> {
    Ok(WeightRows {
        tensor: draw.weight_tensor(draw.layer()?),
        rows: draw.units.to_vec(),
    })
}

fn keeps_shape(draw: &Draw, layer: &Layer) -> bool {
    draw.graph.nodes[layer.input].shape == draw.graph.nodes[layer.linear].shape
}

fn copy_neuron(neuron: usize, source: usize) -> Connection {
    Connection {
        neuron,
        source,
        factor: 1.0,
    }
}

fn replace(draw: &Draw, node: NodeId, with: NodeId) -> Edit {
    Edit::Replace {
        node: draw.name_of(node),
        with: draw.name_of(with),
    }
}
