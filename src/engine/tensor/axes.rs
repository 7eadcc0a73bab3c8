//! Broadcasting and transposition, which need a node's own axes back out of its flat values.

use burn_tensor::{Int, Tensor, TensorData};

use super::value::Value;
use crate::model::strides;

/// The axes of a node that one launch can broadcast or permute; more go through an index table.
const MAX_AXES: usize = 4;

/// A value as `[member, image]` and [`MAX_AXES`] axes of its node.
pub type Unfolded = Tensor<6>;

/// Two operands with these `shapes`, laid out so that burn broadcasts them to `output`.
pub fn broadcast(operands: [Value; 2], shapes: [&[usize]; 2], output: &[usize]) -> [Unfolded; 2] {
    let axes = merged_axes(shapes, output);
    let [a, b] = operands;
    [unfold_operand(a, 0, &axes), unfold_operand(b, 1, &axes)]
}

/// The length of each operand along each axis of `output`. Axes of length 1 are left out, and
/// neighbouring axes that broadcast alike become one.
fn merged_axes(shapes: [&[usize]; 2], output: &[usize]) -> Vec<[usize; 2]> {
    let mut axes: Vec<[usize; 2]> = Vec::new();
    // Shapes line up at their last axes.
    for (from_end, &length) in output.iter().rev().enumerate() {
        if length <= 1 {
            continue;
        }
        let lengths = shapes.map(|shape| shape.iter().rev().nth(from_end).copied().unwrap_or(1));
        match axes.first_mut() {
            Some(next) if next.map(|length| length == 1) == lengths.map(|length| length == 1) => {
                *next = [next[0] * lengths[0], next[1] * lengths[1]]
            }
            _ => axes.insert(0, lengths),
        }
    }
    axes
}

fn unfold_operand(operand: Value, side: usize, axes: &[[usize; 2]]) -> Unfolded {
    let shape: Vec<usize> = axes.iter().map(|lengths| lengths[side]).collect();
    if axes.len() <= MAX_AXES {
        return unfold(operand, &shape);
    }
    let view = axes
        .iter()
        .zip(strides(&shape))
        .map(|(lengths, stride)| Axis {
            length: lengths[0].max(lengths[1]),
            stride: if lengths[side] == 1 { 0 } else { stride },
        });
    let repeated = select(operand, &offsets(view));
    let [_, _, size] = repeated.dims();
    unfold(repeated, &[size])
}

pub fn transpose(x: Value, shape: &[usize], order: &[usize]) -> Value {
    let kept: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    if kept.len() > MAX_AXES {
        let strides = strides(shape);
        let view = order.iter().map(|&axis| Axis {
            length: shape[axis],
            stride: strides[axis],
        });
        return select(x, &offsets(view));
    }
    // The member and image axes stay in front.
    let mut permutation = [0, 1, 2, 3, 4, 5];
    let kept_order = order
        .iter()
        .filter_map(|axis| kept.iter().position(|kept| kept == axis));
    for (axis, source) in permutation[2..].iter_mut().zip(kept_order) {
        *axis = 2 + source;
    }
    let flat = x.dims();
    let lengths: Vec<usize> = kept.iter().map(|&axis| shape[axis]).collect();
    unfold(x, &lengths).permute(permutation).reshape(flat)
}

/// The slices at `indices` along axis 2.
pub fn select<const D: usize>(x: Tensor<D>, indices: &[usize]) -> Tensor<D> {
    let data = TensorData::new(
        indices.iter().map(|&at| at as i32).collect(),
        [indices.len()],
    );
    let indices = Tensor::<1, Int>::from_data(data, &x.device());
    x.select(2, indices)
}

/// The value with its element axis split into axes of these lengths.
fn unfold(value: Value, lengths: &[usize]) -> Unfolded {
    let [members, images, _] = value.dims();
    let mut shape = [members, images, 1, 1, 1, 1];
    shape[2..][..lengths.len()].copy_from_slice(lengths);
    value.reshape(shape)
}

/// An axis of a view into flat values.
struct Axis {
    length: usize,
    stride: usize,
}

/// The offset of every element of a view, in order.
fn offsets(view: impl Iterator<Item = Axis>) -> Vec<usize> {
    let mut offsets = vec![0];
    for Axis { length, stride } in view {
        offsets = offsets
            .iter()
            .flat_map(|&start| (0..length).map(move |at| start + at * stride))
            .collect();
    }
    offsets
}
