//! Moves a per-channel bias or scale that follows a layer into that layer's weights.

use std::sync::Arc;

use crate::model::onnx::shape::with_rank;
use crate::model::{Binary, Graph, NodeId, Op};

/// A node that adds a constant to a layer's result, or multiplies it by one.
struct Candidate {
    node: NodeId,
    function: Binary,
    layer: NodeId,
    constant: NodeId,
}

/// Moves each Add or Mul by a per-channel constant into the Conv or Dense that only it reads.
pub fn fold_into_layers(graph: &Graph) -> Graph {
    let readers = graph.readers();
    let mut folded = graph.clone();
    for (id, node) in graph.nodes.iter().enumerate() {
        let Op::Binary(function @ (Binary::Add | Binary::Mul)) = node.op else {
            continue;
        };
        let left = node.inputs[0];
        let right = node.inputs[1];
        for (layer, constant) in [(left, right), (right, left)] {
            let candidate = Candidate {
                node: id,
                function,
                layer,
                constant,
            };
            if !candidate.is_shared(&folded, &readers) && candidate.fold(&mut folded).is_some() {
                break;
            }
        }
    }
    folded
}

impl Candidate {
    /// Whether something else reads a node that folding would change. The steps of a recurrent
    /// layer, for example, share their weights.
    fn is_shared(&self, graph: &Graph, readers: &[Vec<NodeId>]) -> bool {
        let weights = graph.nodes[self.layer].inputs.iter().skip(1).copied();
        let mut changed = weights.chain([self.layer, self.constant]);
        changed.any(|id| readers[id].len() != 1)
    }

    /// Returns `None`, and leaves the graph as it is, if the candidate cannot be folded.
    fn fold(&self, graph: &mut Graph) -> Option<()> {
        let mut layer = graph.nodes[self.layer].clone();
        let axis = layer.neuron_axis()?;
        let channels = layer.shape[axis];
        let constant = &graph.nodes[self.constant];
        let values = constant.constant()?;
        if layer.shape != graph.nodes[self.node].shape
            || with_rank(&constant.shape, layer.shape.len())[axis] != values.len()
        {
            return None;
        }
        let per_channel: Arc<[f32]> = values.iter().copied().cycle().take(channels).collect();

        // The inputs are `x`, the weights and perhaps a bias. An Add changes only the bias.
        let first_affected = if self.function == Binary::Mul { 1 } else { 2 };
        let mut changes = Vec::new();
        for &id in &layer.inputs[first_affected..] {
            let old = graph.nodes[id].constant()?;
            changes.push((id, apply_per_channel(self.function, old, &per_channel)?));
        }
        if changes.is_empty() {
            let bias = &mut graph.nodes[self.constant];
            bias.op = Op::Constant(per_channel);
            bias.shape = vec![channels];
            layer.inputs.push(self.constant);
        }
        for (id, values) in changes {
            graph.nodes[id].op = Op::Constant(values);
        }
        // The layer takes the later place, because the constant may now be one of its inputs.
        graph.nodes[self.node] = layer;
        Some(())
    }
}

/// Combines each row of `weights` with its channel's value, unless a result is not finite.
fn apply_per_channel(function: Binary, weights: &[f32], per_channel: &[f32]) -> Option<Arc<[f32]>> {
    let width = weights.len() / per_channel.len();
    let results: Arc<[f32]> = weights
        .iter()
        .enumerate()
        .map(|(at, &weight)| function.apply(weight, per_channel[at / width]))
        .collect();
    results
        .iter()
        .all(|value| value.is_finite())
        .then_some(results)
}
