//! What compressing a model does to the weights of its convolutions and dense layers.

use std::collections::BTreeSet;
use std::sync::Arc;

use mutaug_kernels::vectorised;

use super::graph::{Graph, NodeId, Op};
use super::stream::Stream;

/// The bits of a mantissa that are stored.
pub const BFLOAT16_BITS: u32 = 7;
pub const FLOAT16_BITS: u32 = 10;
const FLOAT32_BITS: u32 = 23;
/// No power of two, so weights that are multiplied by it no longer lie on their precision's grid.
const OFF_GRID: f32 = std::f32::consts::SQRT_2;

/// Rounds the weights and biases to `bits` of mantissa, if float32 has more.
///
/// Weights that are stored at that precision would not change, although running at it does round.
/// So they are rounded on a scaled grid, as happens when a converter folds a factor into them.
pub fn round_mantissas(mut graph: Graph, bits: u32, mut stream: Stream) -> Option<Graph> {
    let dropped = FLOAT32_BITS
        .checked_sub(bits)
        .filter(|&dropped| dropped > 0)?;
    let low_bits = (1 << dropped) - 1;
    let weights_and_biases: BTreeSet<NodeId> = graph
        .nodes
        .iter()
        .filter(|node| node.op.is_linear())
        .flat_map(|node| node.inputs[1..].iter().copied())
        .collect();
    for id in weights_and_biases {
        if let Op::Constant(values) = &mut graph.nodes[id].op {
            let is_on_grid = values.iter().all(|value| value.to_bits() & low_bits == 0);
            let scale = if is_on_grid { OFF_GRID } else { 1.0 };
            // With random low bits added, the nearer neighbour is the likelier, and there is no bias.
            let round = |&value: &f32| {
                let noise = (stream.next() >> (u64::BITS - dropped)) as u32;
                f32::from_bits(((scale * value).to_bits() + noise) & !low_bits) / scale
            };
            *values = values.iter().map(round).collect();
        }
    }
    Some(graph)
}

/// Rounds to whole multiples of a step, with the largest weight at the end of a signed range of
/// `bits`. The step is that of the whole tensor, or one for each output channel.
pub fn quantise_weights(graph: Graph, bits: u32, per_channel: bool) -> Graph {
    let levels = 2f32.powi(bits as i32 - 1) - 1.0;
    edit_weights(graph, |values, channels| {
        let groups = if per_channel { channels } else { 1 };
        let group_len = (values.len() / groups).max(1);
        for group in values.chunks_mut(group_len) {
            let peak = group.iter().map(|value| value.abs()).fold(0.0, f32::max);
            if peak > 0.0 {
                let step = peak / levels;
                // Without the processor's own rounding, each value would be a call.
                vectorised(
                    #[inline(always)]
                    || {
                        for value in group {
                            *value = (*value / step).round_ties_even() * step;
                        }
                    },
                );
            }
        }
    })
}

/// Sets this `share` of each layer's weights to zero, the smallest first.
pub fn prune_weights(graph: Graph, share: f32) -> Graph {
    edit_weights(graph, |values, _| {
        let mut sizes: Vec<f32> = values.iter().map(|value| value.abs()).collect();
        let Some(last) = sizes.len().checked_sub(1) else {
            return;
        };
        let rank = ((share * last as f32) as usize).min(last);
        let (_, &mut largest_pruned, _) = sizes.select_nth_unstable_by(rank, f32::total_cmp);
        for value in values {
            if value.abs() <= largest_pruned {
                *value = 0.0;
            }
        }
    })
}

/// Lets `change` edit a copy of each weight tensor. It also gets the number of output channels.
fn edit_weights(mut graph: Graph, change: impl Fn(&mut [f32], usize)) -> Graph {
    let weights: BTreeSet<NodeId> = graph
        .nodes
        .iter()
        .filter(|node| node.op.is_linear())
        .map(|node| node.inputs[1])
        .collect();
    for id in weights {
        let tensor = &mut graph.nodes[id];
        if let Op::Constant(values) = &mut tensor.op {
            change(Arc::make_mut(values), tensor.shape[0]);
        }
    }
    graph
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dense(weights: [f32; 4]) -> Graph {
        let mut graph = Graph::default();
        let input = graph.push("x", Op::Input, &[], &[1, 2]);
        let weights = graph.constant("w", weights, &[2, 2]);
        graph.push("y", Op::Dense, &[input, weights], &[1, 2]);
        graph
    }

    #[test]
    fn weights_are_rounded_by_tensor_or_by_channel_and_pruned_by_size() {
        let graph = dense([6.0, 2.9, -0.75, 0.3]);
        let by_tensor = quantise_weights(graph.clone(), 3, false);
        assert_eq!(by_tensor, dense([6.0, 2.0, 0.0, 0.0]));
        let by_channel = quantise_weights(graph.clone(), 3, true);
        assert_eq!(by_channel, dense([6.0, 2.0, -0.75, 0.25]));
        assert_eq!(prune_weights(graph, 0.5), dense([6.0, 2.9, 0.0, 0.0]));
    }
}
