//! Arithmetic on shapes and axes.

use super::error::{Result, bail};
pub use crate::model::{strides, with_length};

/// `shape` with ones in front, up to `rank` axes.
pub fn with_rank(shape: &[usize], rank: usize) -> Vec<usize> {
    let mut padded = vec![1; rank.saturating_sub(shape.len())];
    padded.extend(shape);
    padded
}

/// The shape in which `length` values broadcast along `axis` of a tensor of this rank.
pub fn along_axis(length: usize, axis: usize, rank: usize) -> Vec<usize> {
    let mut shape = vec![1; rank - axis];
    shape[0] = length;
    shape
}

/// The shape that NumPy gives to the sum of two tensors.
pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let rank = a.len().max(b.len());
    let mut shape = Vec::new();
    for lengths in with_rank(a, rank).into_iter().zip(with_rank(b, rank)) {
        shape.push(match lengths {
            (1, length) | (length, 1) => length,
            (left, right) if left == right => left,
            _ => bail!("the shapes {a:?} and {b:?} do not broadcast"),
        });
    }
    Ok(shape)
}

/// Refuses a shape that has no elements.
pub fn check_not_empty(shape: &[usize]) -> Result<()> {
    if shape.contains(&0) {
        bail!("a tensor of shape {shape:?} is empty");
    }
    Ok(())
}

/// Resolves a negative index, which counts from the end of `count` items.
pub fn from_start(index: i64, count: usize) -> i64 {
    if index < 0 {
        index + count as i64
    } else {
        index
    }
}

/// Like [`from_start`], but refuses an index that is out of range. `what` names it in the message.
pub fn position(index: i64, count: usize, what: &str) -> Result<usize> {
    match usize::try_from(from_start(index, count)) {
        Ok(position) if position < count => Ok(position),
        _ => bail!("{what} {index} is out of range, as there are {count}"),
    }
}

/// Distinct axes of a tensor of this rank, in the order given.
pub fn axes_of(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut distinct = Vec::new();
    for &axis in axes {
        let axis = position(axis, rank, "axis")?;
        if distinct.contains(&axis) {
            bail!("axis {axis} is given twice");
        }
        distinct.push(axis);
    }
    Ok(distinct)
}

/// `shape` without the given axes.
pub fn without_axes(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
    kept.map(|axis| shape[axis]).collect()
}
