//! The memory that a step needs besides its buffers, estimated before any of it is allocated.

use mutaug_kernels::Lanes;

use crate::model::{Node, Op};

pub const TILE_VALUE_BYTES: u64 = size_of::<Lanes>() as u64;
const OFFSET_BYTES: u64 = size_of::<usize>() as u64;

/// The bytes of a step's tables of offsets.
pub fn tables(nodes: &[Node], node: &Node) -> u64 {
    let bytes = match &node.op {
        Op::Conv { .. } => {
            let weights_per_filter = nodes[node.inputs[1]].size() / node.shape[1];
            OFFSET_BYTES * (positions(node) + weights_per_filter as u64)
        }
        Op::MaxPool(window) | Op::AveragePool(window) => {
            let area = window.kernel[0] as u64 * window.kernel[1] as u64;
            positions(node).saturating_mul(size_of::<u32>() as u64 * (area + 1))
        }
        // A walk has two offsets for each run, and a run has at least two values.
        Op::Transpose { .. } | Op::Binary(_) => OFFSET_BYTES * node.size() as u64,
        _ => 0,
    };
    // A growing table can take twice its final size.
    bytes.saturating_mul(2)
}

/// The bytes of the scratch space that a step uses in each workspace.
pub fn scratch(nodes: &[Node], node: &Node) -> u64 {
    let Op::Conv { window, groups } = &node.op else {
        return 0;
    };
    let input = &nodes[node.inputs[0]].shape;
    let padded_height = (input[2] + window.pad_before[0] + window.pad_after[0]) as u64;
    let padded_width = (input[3] + window.pad_before[1] + window.pad_after[1]) as u64;
    let channels_per_group = (input[1] / groups) as u64;
    let padded_input = channels_per_group.saturating_mul(padded_height * padded_width);
    // Winograd's method keeps 16 values for every 9 weights.
    let transformed_weights = 2 * (size_of::<f32>() * nodes[node.inputs[1]].size()) as u64;
    padded_input
        .saturating_mul(TILE_VALUE_BYTES)
        .max(transformed_weights)
}

/// The bytes of a step's output, tables or scratch space, whichever is the largest.
pub fn largest_allocation(nodes: &[Node], node: &Node) -> u64 {
    let output = node.size() as u64 * TILE_VALUE_BYTES;
    output.max(tables(nodes, node)).max(scratch(nodes, node))
}

/// The number of places at which a convolution or pooling puts its window.
fn positions(node: &Node) -> u64 {
    node.shape[2] as u64 * node.shape[3] as u64
}
