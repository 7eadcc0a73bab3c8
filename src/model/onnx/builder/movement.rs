//! The primitives that move elements without changing them.

use std::sync::Arc;

use super::Builder;
use crate::model::Op;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::limits;
use crate::model::onnx::shape::{broadcast, with_length, with_rank};
use crate::model::onnx::tensor::Tensor;
use crate::model::onnx::value::Value;

impl Builder {
    pub fn reshape(&mut self, x: &Value, shape: &[usize]) -> Result<Value> {
        if limits::size_of(shape)? != x.size() {
            bail!(
                "a tensor of shape {:?} cannot be reshaped to {shape:?}",
                x.shape()
            );
        }
        if x.shape() == shape {
            return Ok(x.clone());
        }
        match x {
            Value::Known(tensor) => Ok(tensor.reshape(shape).into()),
            // Two reshapes in a row need one node at most.
            Value::Node { id, .. } if self.graph.nodes[*id].op == Op::Reshape => {
                let source = self.value_of(self.graph.nodes[*id].inputs[0]);
                self.reshape(&source, shape)
            }
            Value::Node { .. } => self.push(Op::Reshape, &[x], shape),
        }
    }

    /// Axis `i` of the result is axis `order[i]` of `x`. `order` must hold no axis twice.
    pub fn transpose(&mut self, x: &Value, order: &[usize]) -> Result<Value> {
        if order.len() != x.rank() {
            bail!(
                "the axes {order:?} do not suit a tensor of shape {:?}",
                x.shape()
            );
        }
        let shape: Vec<_> = order.iter().map(|&axis| x.shape()[axis]).collect();
        // Moving only axes of length 1 leaves the elements in their order.
        let longer_axes = order.iter().filter(|&&axis| x.shape()[axis] != 1);
        if longer_axes.is_sorted() {
            return self.reshape(x, &shape);
        }
        if let Some(tensor) = x.known() {
            self.totals.add_derived(&shape)?;
            return Ok(tensor.transpose(order).into());
        }
        let order = order.to_vec();
        self.push(Op::Transpose { order }, &[x], &shape)
    }

    /// The slices at `index(0)` to `index(count - 1)`, which must all be in range.
    pub fn take(
        &mut self,
        x: &Value,
        axis: usize,
        count: usize,
        index: impl Fn(usize) -> usize,
    ) -> Result<Value> {
        let shape = with_length(x.shape(), axis, count);
        self.totals.add_derived(&[count])?;
        let indices: Arc<[usize]> = (0..count).map(index).collect();
        if indices.iter().copied().eq(0..x.shape()[axis]) {
            return Ok(x.clone());
        }
        if let Some(tensor) = x.known() {
            self.totals.add_derived(&shape)?;
            return Ok(tensor.take(axis, &indices).into());
        }
        if count == 0 {
            // An empty slice is harmless if all that reads it is a Concat.
            return Ok(Tensor::of_floats([], &shape).into());
        }
        self.push(Op::Take { axis, indices }, &[x], &shape)
    }

    /// `count` neighbouring slices along `axis`, from `start` on.
    pub fn slice(&mut self, x: &Value, axis: usize, start: usize, count: usize) -> Result<Value> {
        self.take(x, axis, count, |index| start + index)
    }

    /// Broadcasts `x` against `shape`.
    pub fn expand(&mut self, x: &Value, shape: &[usize]) -> Result<Value> {
        let shape = broadcast(x.shape(), shape)?;
        let mut x = self.reshape(x, &with_rank(x.shape(), shape.len()))?;
        for (axis, &length) in shape.iter().enumerate() {
            if x.shape()[axis] != length {
                x = self.take(&x, axis, length, |_| 0)?;
            }
        }
        Ok(x)
    }

    /// Joins `parts`, which must not be empty, along one of the first part's axes.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let first = parts[0].shape();
        let other_axes = with_length(first, axis, 0);
        for part in parts {
            if part.rank() != first.len() || with_length(part.shape(), axis, 0) != other_axes {
                bail!(
                    "the shapes {first:?} and {:?} do not join on axis {axis}",
                    part.shape()
                );
            }
        }
        let length = parts.iter().map(|part| part.shape()[axis]).sum();
        let shape = with_length(first, axis, length);

        let all_known: Option<Vec<_>> = parts.iter().map(Value::known).collect();
        if let Some(tensors) = all_known {
            self.totals.add_derived(&shape)?;
            return Ok(Tensor::concat(&tensors, axis, &shape)?.into());
        }
        let not_empty: Vec<_> = parts.iter().filter(|part| part.size() > 0).collect();
        match not_empty[..] {
            [only] => Ok(only.clone()),
            _ => self.push(Op::Concat { axis }, &not_empty, &shape),
        }
    }

    /// Adds as many slices of the number `filler` before and after `x` as `added` says.
    pub fn pad(
        &mut self,
        x: &Value,
        axis: usize,
        added: [usize; 2],
        filler: &Value,
    ) -> Result<Value> {
        if added == [0, 0] {
            return Ok(x.clone());
        }
        let [count_before, count_after] = added;
        let filler = self.reshape(filler, &[])?;
        let before = self.expand(&filler, &with_length(x.shape(), axis, count_before))?;
        let after = self.expand(&filler, &with_length(x.shape(), axis, count_after))?;
        self.concat(&[before, x.clone(), after], axis)
    }
}
