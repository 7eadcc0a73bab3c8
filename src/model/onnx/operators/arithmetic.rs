//! Arithmetic on each element that is more than one primitive.

use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::Result;
use crate::model::onnx::proto::Element;
use crate::model::onnx::tensor::Tensor;
use crate::model::onnx::value::Value;
use crate::model::{Binary, Unary};

/// Combines all inputs by `function`, from left to right.
pub fn combine(builder: &mut Builder, call: &Call, function: Binary) -> Result<Value> {
    let inputs = call.all_inputs()?;
    let mut result = inputs[0].clone();
    for input in &inputs[1..] {
        result = builder.binary(function, &result, input)?;
    }
    Ok(result)
}

pub fn mean(builder: &mut Builder, call: &Call) -> Result<Value> {
    let sum = combine(builder, call, Binary::Add)?;
    builder.scale(&sum, 1.0 / call.input_count() as f32)
}

pub fn power(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let exponents = call.known(1)?;
    if let Some(bases) = x.known() {
        let [bases, exponents] = builder.align(bases, exponents)?;
        let exponents = exponents.cast(Element::Float);
        let pairs = bases.floats()?.iter().zip(exponents.floats()?.iter());
        let powers: Vec<_> = pairs.map(|(base, &exponent)| base.powf(exponent)).collect();
        return Ok(Tensor::of_floats(powers, &bases.shape).into());
    }
    let exponent = exponents.scalar()?;
    let power = builder.unary(Unary::Power { exponent }, x)?;
    builder.expand(&power, &exponents.shape)
}

pub fn neg(builder: &mut Builder, call: &Call) -> Result<Value> {
    negate(builder, call.input(0)?)
}

/// `-x`, in the element type of `x`.
pub fn negate(builder: &mut Builder, x: &Value) -> Result<Value> {
    let minus_one = Tensor::of_ints([-1], &[]).cast(x.element());
    builder.binary(Binary::Mul, x, &minus_one.into())
}

pub fn reciprocal(builder: &mut Builder, call: &Call) -> Result<Value> {
    builder.binary(Binary::Div, &Value::scalar(1.0), call.input(0)?)
}

/// `x` plus the input `index`, if there is one.
pub fn plus_optional(builder: &mut Builder, call: &Call, x: Value, index: usize) -> Result<Value> {
    match call.optional_input(index) {
        Some(term) => builder.binary(Binary::Add, &x, term),
        None => Ok(x),
    }
}
