//! The memory that a step needs besides its buffers, estimated before any of it is allocated.

use mutaug_kernels::Lanes;

use crate::model::{Node, Op};

pub const TILE_VALUE_BYTES: u64 = size_of::<Lanes>() as u64;
const OFFSET_BYTES: u64 = size_of::<usize>() as u64;

/// The bytes of a step's tables of offsets.
pub fn tables(nodes: &[Node], node: &Node) -> u64 {
    let positions = || node.shape[2] as u64 * node.shape[3] as u64;
    let bytes = match &node.op {
        Op::Conv { .. } => {
            OFFSET_BYTES * (positions() + (nodes[node.inputs[1]].size() / node.shape[1]) as u64)
        }
        Op::MaxPool(window) | Op::AveragePool(window) => {
            let area = window.kernel[0] as u64 * window.kernel[1] as u64;
            positions().saturating_mul(size_of::<u32>() as u64 * (area + 1))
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
    let padded_side =
        |axis: usize| (input[2 + axis] + window.pad_before[axis] + window.pad_after[axis]) as u64;
    let padded_input = ((input[1] / groups) as u64).saturating_mul(padded_side(0) * padded_side(1));
    // Winograd's method keeps 16 values for every 9 weights.
    let transformed_weights = 2 * (size_of::<f32>() * nodes[node.inputs[1]].size()) as u64;
    padded_input
        .saturating_mul(TILE_VALUE_BYTES)
        .max(transformed_weights)
}
