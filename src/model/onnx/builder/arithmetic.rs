//! The primitives that compute new values.

use std::sync::Arc;

use super::Builder;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::shape::{broadcast, check_not_empty, with_length};
use crate::model::onnx::tensor::{Data, MASKED, Tensor, is_mask};
use crate::model::onnx::value::Value;
use crate::model::{Binary, Op, Reduction, Unary};

impl Builder {
    pub fn unary(&mut self, function: Unary, x: &Value) -> Result<Value> {
        match x {
            Value::Known(tensor) => self.map(tensor, |value| function.apply(value)),
            Value::Node { .. } => self.push(Op::Unary(function), &[x], x.shape()),
        }
    }

    pub fn square(&mut self, x: &Value) -> Result<Value> {
        self.unary(Unary::Power { exponent: 2.0 }, x)
    }

    /// Applies `function` to each value of a known tensor.
    pub fn map(&mut self, tensor: &Tensor, function: impl Fn(f32) -> f32) -> Result<Value> {
        self.totals.add_derived(&tensor.shape)?;
        let values: Arc<[f32]> = tensor
            .floats()?
            .iter()
            .map(|&value| function(value))
            .collect();
        Ok(Tensor::of_floats(values, &tensor.shape).into())
    }

    /// Two known tensors, broadcast to one shape.
    pub fn align(&mut self, a: &Tensor, b: &Tensor) -> Result<[Tensor; 2]> {
        let shape = broadcast(&a.shape, &b.shape)?;
        self.totals.add_derived(&shape)?;
        Ok([a.expand(&shape), b.expand(&shape)])
    }

    fn finite_if_mask(&mut self, x: &Value) -> Result<Value> {
        match x.known() {
            Some(mask) if mask.size() > 1 && mask.floats().is_ok_and(|values| is_mask(values)) => {
                self.map(mask, |offset| offset.max(MASKED))
            }
            _ => Ok(x.clone()),
        }
    }

    pub fn binary(&mut self, function: Binary, a: &Value, b: &Value) -> Result<Value> {
        let (Some(left), Some(right)) = (a.known(), b.known()) else {
            let shape = broadcast(a.shape(), b.shape())?;
            if function == Binary::Add {
                let [a, b] = [self.finite_if_mask(a)?, self.finite_if_mask(b)?];
                return self.push(Op::Binary(function), &[&a, &b], &shape);
            }
            return self.push(Op::Binary(function), &[a, b], &shape);
        };
        let [left, right] = self.align(left, right)?;
        let data = match &left.data {
            Data::Float(values) => {
                let pairs = values.iter().zip(right.floats()?.iter());
                Data::Float(pairs.map(|(&a, &b)| function.apply(a, b)).collect())
            }
            Data::Int(values, element) => {
                let mut results = Vec::with_capacity(values.len());
                for (&a, &b) in values.iter().zip(right.ints()?.iter()) {
                    let Some(result) = on_integers(function, a, b) else {
                        bail!("an integer overflows or is divided by zero");
                    };
                    results.push(element.wrap(result));
                }
                Data::Int(results.into(), *element)
            }
        };
        Ok(Tensor::new(data, &left.shape).into())
    }

    /// `x * factor`, without a node if the factor is 1.
    pub fn scale(&mut self, x: &Value, factor: f32) -> Result<Value> {
        if factor == 1.0 {
            return Ok(x.clone());
        }
        self.binary(Binary::Mul, x, &Value::scalar(factor))
    }

    /// Reduces over `axes`, and leaves them in place with length 1.
    pub fn reduce(&mut self, kind: Reduction, x: &Value, axes: &[usize]) -> Result<Value> {
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        let mut x = x.clone();
        // Neighbouring axes are merged, so that one node reduces them all.
        for neighbours in axes.chunk_by(|a, b| a + 1 == *b) {
            let start = neighbours[0];
            let end = start + neighbours.len();
            let mut shape = x.shape().to_vec();
            let length = shape[start..end].iter().product();
            let merged = [&shape[..start], &[length], &shape[end..]].concat();
            x = self.reshape(&x, &merged)?;
            x = self.reduce_axis(kind, &x, start)?;
            shape[start..end].fill(1);
            x = self.reshape(&x, &shape)?;
        }
        Ok(x)
    }

    fn reduce_axis(&mut self, kind: Reduction, x: &Value, axis: usize) -> Result<Value> {
        let length = x.shape()[axis];
        match (x.known(), kind) {
            (Some(tensor), Reduction::Max) => self.fold(Binary::Max, tensor, axis),
            (Some(tensor), Reduction::Sum) => self.fold(Binary::Add, tensor, axis),
            (Some(tensor), Reduction::Mean) => {
                let sum = self.fold(Binary::Add, tensor, axis)?;
                self.binary(Binary::Div, &sum, &Value::scalar(length as f32))
            }
            (None, _) if length == 1 => Ok(x.clone()),
            (None, _) => {
                let shape = with_length(x.shape(), axis, 1);
                self.push(Op::Reduce { kind, axis }, &[x], &shape)
            }
        }
    }

    /// Combines the slices of a known tensor along `axis`, which is left in place with length 1.
    pub fn fold(&mut self, function: Binary, tensor: &Tensor, axis: usize) -> Result<Value> {
        self.totals.add_derived(&tensor.shape)?;
        check_not_empty(&tensor.shape)?;
        let x = Value::from(tensor.clone());
        let length = tensor.shape[axis];
        if length == 1 {
            return Ok(x);
        }
        // Halving keeps the number of steps, and the rounding error of a sum, small.
        let half = length / 2;
        let front = self.slice(&x, axis, 0, half)?;
        let back = self.slice(&x, axis, half, half)?;
        let combined = self.binary(function, &front, &back)?;
        let rest = self.slice(&x, axis, 2 * half, length % 2)?;
        match self.concat(&[combined, rest], axis)? {
            Value::Known(shorter) => self.fold(function, &shorter, axis),
            Value::Node { .. } => unreachable!("operations on known tensors are folded"),
        }
    }

    /// A dense layer. `weights` is `[M, K]`. It and `bias` must be known, or made by
    /// [`Self::shared`].
    pub fn dense(&mut self, x: &Value, weights: &Value, bias: Option<&Value>) -> Result<Value> {
        if let [units, width] = *weights.shape()
            && x.shape().last() == Some(&width)
            && bias.is_none_or(|bias| bias.shape() == [units])
        {
            let mut inputs = vec![x, weights];
            inputs.extend(bias);
            let shape = with_length(x.shape(), x.rank() - 1, units);
            return self.push(Op::Dense, &inputs, &shape);
        }
        bail!(
            "weights of shape {:?} do not suit an input of shape {:?}",
            weights.shape(),
            x.shape()
        )
    }
}

fn on_integers(function: Binary, a: i64, b: i64) -> Option<i64> {
    match function {
        Binary::Add => a.checked_add(b),
        Binary::Sub => a.checked_sub(b),
        Binary::Mul => a.checked_mul(b),
        Binary::Div => a.checked_div(b),
        Binary::Max => Some(a.max(b)),
        Binary::Min => Some(a.min(b)),
        Binary::Less => Some((a < b).into()),
        Binary::Equal => Some((a == b).into()),
        Binary::Mask => Some(if b == 0 { 0 } else { a }),
    }
}
