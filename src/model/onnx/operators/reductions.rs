//! The `Reduce` operators.

use super::arithmetic::negate;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::shape::{axes_of, without_axes};
use crate::model::onnx::value::Value;
use crate::model::{Binary, Reduction, Unary};

/// Reduces a value over the given axes, and leaves them in place with length 1.
pub type Reducer = fn(&mut Builder, &Value, &[usize]) -> Result<Value>;

/// Handles the axes and the attributes, which are the same for all these operators.
pub fn reduce(builder: &mut Builder, call: &Call, reducer: Reducer) -> Result<Value> {
    let x = call.input(0)?;
    let mut axes = axes_of(call.list("axes", 1)?.unwrap_or_default(), x.rank())?;
    let empty_means_all = !call.flag("noop_with_empty_axes")?;
    if axes.is_empty() && empty_means_all {
        axes.extend(0..x.rank());
    }
    let result = reducer(builder, x, &axes)?;
    if call.int("keepdims", 1)? != 0 {
        return Ok(result);
    }
    builder.reshape(&result, &without_axes(x.shape(), &axes))
}

pub fn sum(builder: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    builder.reduce(Reduction::Sum, x, axes)
}

pub fn mean(builder: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    builder.reduce(Reduction::Mean, x, axes)
}

pub fn max(builder: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    builder.reduce(Reduction::Max, x, axes)
}

pub fn min(builder: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    if x.known().is_some() {
        return fold_known(builder, Binary::Min, x, axes);
    }
    let negated = negate(builder, x)?;
    let negated_min = builder.reduce(Reduction::Max, &negated, axes)?;
    negate(builder, &negated_min)
}

pub fn l1_norm(builder: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    let magnitudes = builder.unary(Unary::Abs, x)?;
    builder.reduce(Reduction::Sum, &magnitudes, axes)
}

pub fn sum_of_squares(builder: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    let squares = builder.square(x)?;
    builder.reduce(Reduction::Sum, &squares, axes)
}

pub fn l2_norm(builder: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    let sum = sum_of_squares(builder, x, axes)?;
    builder.unary(Unary::Sqrt, &sum)
}

pub fn product(builder: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    if x.known().is_none() && !axes.is_empty() {
        bail!("only a product of constants is supported");
    }
    fold_known(builder, Binary::Mul, x, axes)
}

/// Combines the slices of `x` along each of `axes`. If there are any, `x` must be known.
fn fold_known(builder: &mut Builder, function: Binary, x: &Value, axes: &[usize]) -> Result<Value> {
    let mut x = x.clone();
    for &axis in axes {
        let tensor = x.known().expect("operations on known tensors are folded");
        x = builder.fold(function, tensor, axis)?;
    }
    Ok(x)
}
