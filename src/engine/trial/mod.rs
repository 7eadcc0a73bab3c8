//! Short checks and timings of a graph on a device, on made-up images.

mod agreement;
mod pace;
mod samples;

pub use agreement::disagreement;
pub use pace::{Activity, seconds_each};
pub use samples::{Sample, Scale};

use super::learner::{Inputs, Instance, Optimiser, Parameter, Rule, Setup};
use crate::model::Graph;

/// A prime, so that images of any usual size all differ.
const PATTERN_LENGTH: usize = 10_007;

/// Irregular values between 0 and 1.
fn pattern(count: usize) -> Vec<f32> {
    let mut random = crate::seeding::generator(0, "trial");
    let values = (0..PATTERN_LENGTH).map(|_| rand::RngExt::random::<f32>(&mut random));
    let mut all = Vec::from_iter(values).repeat(count.div_ceil(PATTERN_LENGTH));
    all.truncate(count);
    all
}

/// The gradient of a loss that weighs the outputs by numbers between -1 and 1.
fn weighted(image: usize, _: &[f32], gradient: &mut [f32]) {
    for (output, slope) in gradient.iter_mut().enumerate() {
        *slope = ((image * 7 + output * 3) % 11) as f32 / 5.0 - 1.0;
    }
}

/// The same as a training's loss.
fn weighted_loss(image: usize, outputs: &mut [f32], _: &mut [f32]) -> f32 {
    weighted(image, &[], outputs);
    0.0
}

/// Trains the linear layers of this many copies of `graph`.
fn training(graph: &Graph, members: usize, images: usize, optimiser: Optimiser) -> Setup<'static> {
    let layers = graph.nodes.iter().filter(|node| node.op.is_linear());
    let mut weights = Vec::from_iter(layers.flat_map(|layer| &layer.inputs[1..]).copied());
    weights.sort_unstable();
    weights.dedup();
    let instance = || Instance {
        graph: graph.clone(),
        dropout_seed: 0,
    };
    let inputs = pattern(images * graph.input_size());
    Setup {
        members: std::iter::repeat_with(instance).take(members).collect(),
        parameters: Vec::from_iter(weights.into_iter().map(|node| Parameter {
            node,
            l1: 0.0,
            l2: 0.0,
        })),
        rule: Rule {
            optimiser,
            momentum: 0.0,
            weight_decay: 0.0,
            clip_norm: None,
            clip_value: None,
        },
        images: Inputs::Features(inputs.chunks(graph.input_size()).map(Into::into).collect()),
    }
}
