//! Operators on convolutions and dense layers, after DeepMutation.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::layers::{Layer, Site};
use super::{Draw, Drawn};
use crate::model::{Activation, Edit, NodeId, Op};

impl<'a> Draw<'a> {
    fn layer(&self) -> Result<&'a Layer, &'static str> {
        match self.site {
            Site::Layer(layer) => Ok(layer),
            Site::Recurrent { .. } => Err("it needs a convolution or dense layer"),
        }
    }

    fn hidden_layer(&self) -> Result<&'a Layer, &'static str> {
        Some(self.layer()?)
            .filter(|layer| !layer.is_last)
            .ok_or("it needs a hidden layer")
    }

    fn name(&self, node: NodeId) -> Arc<str> {
        self.graph.nodes[node].name.clone()
    }

    fn neurons(&mut self, count: usize) -> Result<Vec<usize>, &'static str> {
        let chosen: Vec<usize> = self.units.sample(self.random, count).copied().collect();
        if chosen.len() == count {
            Ok(chosen)
        } else {
            Err("the layer has too few neurons")
        }
    }

    fn scale_weights(&mut self, factor: f32, deviation: f32) -> Drawn {
        let weights = self.graph.nodes[self.layer()?.linear].inputs[1];
        let count = ((self.graph.nodes[weights].size() as f32 * self.strength.share).round()
            as usize)
            .max(1);
        Ok(Edit::ScaleWeights {
            weights: self.name(weights),
            rows: self.units.to_vec(),
            count,
            factor,
            deviation,
            seed: self.random.random(),
        })
    }

    fn scale_neurons(&mut self, layer: &Layer, after: NodeId, factor: f32) -> Drawn {
        let mut neurons = self.neurons(self.neuron_count)?;
        neurons.sort_unstable();
        Ok(Edit::Rewire {
            after: self.name(after),
            axis: layer.axis,
            neurons: neurons.into_iter().map(|at| (at, at, factor)).collect(),
        })
    }

    fn keeps_shape(&self, layer: &Layer) -> bool {
        let linear = &self.graph.nodes[layer.linear];
        self.graph.nodes[linear.inputs[0]].shape == linear.shape
    }
}

pub fn gaussian_fuzz(draw: &mut Draw) -> Drawn {
    draw.scale_weights(1.0, 0.5)
}

pub fn inhibit_weights(draw: &mut Draw) -> Drawn {
    draw.scale_weights(1.0 - draw.strength.degree, 0.0)
}

pub fn shuffle_weights(draw: &mut Draw) -> Drawn {
    let weights = draw.name(draw.graph.nodes[draw.layer()?.linear].inputs[1]);
    Ok(Edit::ShuffleWeights {
        weights,
        rows: draw.neurons(draw.neuron_count)?,
        seed: draw.random.random(),
    })
}

pub fn block_neurons(draw: &mut Draw) -> Drawn {
    let layer = draw.hidden_layer()?;
    draw.scale_neurons(layer, layer.output, 0.0)
}

pub fn invert_neurons(draw: &mut Draw) -> Drawn {
    let layer = draw.hidden_layer()?;
    draw.scale_neurons(layer, layer.summed, -1.0)
}

pub fn inhibit_neurons(draw: &mut Draw) -> Drawn {
    let layer = draw.layer()?;
    draw.scale_neurons(layer, layer.output, 1.0 - draw.strength.degree)
}

pub fn switch_neurons(draw: &mut Draw) -> Drawn {
    let layer = draw.hidden_layer()?;
    let chosen = draw.neurons(2 * draw.neuron_count.div_ceil(2))?;
    let mut neurons: Vec<_> = chosen
        .chunks_exact(2)
        .flat_map(|pair| [(pair[0], pair[1], 1.0), (pair[1], pair[0], 1.0)])
        .collect();
    neurons.sort_unstable_by_key(|&(neuron, ..)| neuron);
    Ok(Edit::Rewire {
        after: draw.name(layer.output),
        axis: layer.axis,
        neurons,
    })
}

pub fn bypass_layer(draw: &mut Draw) -> Drawn {
    let layer = draw.hidden_layer()?;
    let mut choices = Vec::new();
    if draw.keeps_shape(layer) {
        choices.push([layer.output, draw.graph.nodes[layer.linear].inputs[0]]);
    }
    if matches!(draw.graph.nodes[layer.summed].op, Op::BatchNorm { .. }) {
        choices.push([layer.summed, layer.linear]);
    }
    let &[node, with] = choices
        .choose(draw.random)
        .ok_or("no hidden layer keeps the shape of its input")?;
    Ok(Edit::Replace {
        node: draw.name(node),
        with: draw.name(with),
    })
}

pub fn add_layer(draw: &mut Draw) -> Drawn {
    let layer = draw.hidden_layer()?;
    let activate = |activation| Edit::Activate {
        after: draw.name(layer.output),
        activation,
    };
    let mut choices = vec![activate(Activation::Tanh), activate(Activation::Softplus)];
    if layer.output == layer.summed && layer.activation.is_none() {
        choices.push(activate(Activation::Relu));
    }
    if draw.keeps_shape(layer) {
        choices.push(Edit::Repeat {
            first: draw.name(layer.linear),
            last: draw.name(layer.output),
        });
    }
    Ok(choices.swap_remove(draw.random.random_range(0..choices.len())))
}

pub fn remove_activation(draw: &mut Draw) -> Drawn {
    let [input, output] = draw
        .hidden_layer()?
        .activation
        .ok_or("no hidden layer has an activation")?;
    Ok(Edit::Replace {
        node: draw.name(output),
        with: draw.name(input),
    })
}
