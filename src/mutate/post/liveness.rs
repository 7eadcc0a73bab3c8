//! Finds the neurons that are ever active. A fault in any other neuron would change nothing.

use super::layers::{Layer, Site};
use crate::Result;
use crate::engine::Engine;
use crate::model::{Graph, NodeId, Op, Reduction, Unary};

/// For each unit of each site, whether it is ever active on `inputs`. Time steps always are.
pub fn liveness(
    engine: &Engine,
    graph: &Graph,
    sites: &[Site],
    inputs: &[f32],
) -> Result<Vec<Vec<bool>>> {
    let mut neurons = active_neurons(engine, graph, sites, inputs)?.into_iter();
    let mut live = Vec::new();
    for site in sites {
        live.push(match site {
            Site::Layer(layer) => neurons.by_ref().take(layer.neurons).collect(),
            Site::Recurrent { .. } => vec![true; site.units()],
        });
    }
    Ok(live)
}

/// For the neurons of all convolutions and dense layers in turn, whether each is ever nonzero.
fn active_neurons(
    engine: &Engine,
    graph: &Graph,
    sites: &[Site],
    inputs: &[f32],
) -> Result<Vec<bool>> {
    let mut probe = graph.clone();
    let mut peaks = Vec::new();
    for site in sites {
        if let Site::Layer(layer) = site {
            peaks.push(push_peaks(&mut probe, layer));
        }
    }
    if peaks.is_empty() {
        return Ok(Vec::new());
    }
    let count: usize = peaks.iter().map(|&node| probe.nodes[node].size()).sum();
    probe.push("", Op::Concat { axis: 1 }, &peaks, &[1, count, 1]);

    let outputs = engine.load(&[probe])?.forward(inputs)?;
    let mut active = vec![false; count];
    for image in outputs.values.chunks_exact(count) {
        for (active, &peak) in active.iter_mut().zip(image) {
            *active |= peak > 0.0;
        }
    }
    Ok(active)
}

/// Adds a node of shape `[1, neurons, 1]` that holds the largest magnitude of each neuron.
fn push_peaks(probe: &mut Graph, layer: &Layer) -> NodeId {
    let mut shape = probe.nodes[layer.output].around(layer.axis);
    let mut node = probe.push("", Op::Reshape, &[layer.output], &shape);
    node = probe.push("", Op::Unary(Unary::Abs), &[node], &shape);
    for axis in [2, 0] {
        shape[axis] = 1;
        let kind = Reduction::Max;
        node = probe.push("", Op::Reduce { kind, axis }, &[node], &shape);
    }
    node
}
