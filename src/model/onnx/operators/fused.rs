//! The operators into which onnxruntime's optimiser fuses several standard ones.

use super::activations::{HARD_SIGMOID_OFFSET, HARD_SIGMOID_SLOPE, LEAKY_RELU_SLOPE};
use super::arithmetic::plus_optional;
use super::{activations, convolution, layers, normalise};
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::value::Value;
use crate::model::{Binary, Unary};

pub fn conv(builder: &mut Builder, call: &Call) -> Result<Value> {
    let result = convolution::conv(builder, call)?;
    let result = plus_optional(builder, call, result, 3)?;
    let parameters = call.floats("activation_params")?.unwrap_or_default();
    let parameters = [0, 1].map(|nth| parameters.get(nth).copied());
    activate(builder, call, result, parameters)
}

pub fn gemm(builder: &mut Builder, call: &Call) -> Result<Value> {
    let result = layers::gemm(builder, call)?;
    let alpha = call.optional_float("activation_alpha")?;
    let beta = call.optional_float("activation_beta")?;
    if let Some(gamma) = call.optional_float("activation_gamma")?
        && call.text("activation")?.as_deref() == Some("Selu")
    {
        let alpha = alpha.unwrap_or(activations::SELU_ALPHA);
        return builder.unary(Unary::Elu { alpha, gamma }, &result);
    }
    activate(builder, call, result, [alpha, beta])
}

fn activate(
    builder: &mut Builder,
    call: &Call,
    x: Value,
    [first, second]: [Option<f32>; 2],
) -> Result<Value> {
    let function = match call.text("activation")?.as_deref() {
        None => return Ok(x),
        Some("Relu") => Unary::Relu,
        Some("Sigmoid") => Unary::Sigmoid,
        Some("Tanh") => Unary::Tanh,
        Some("Softplus") => Unary::Softplus,
        Some("Softsign") => Unary::Softsign,
        Some("HardSwish") => return activations::hard_swish_of(builder, &x),
        Some("LeakyRelu") => Unary::LeakyRelu {
            slope: first.unwrap_or(LEAKY_RELU_SLOPE),
        },
        Some("Elu") => Unary::Elu {
            alpha: first.unwrap_or(activations::ELU_ALPHA),
            gamma: 1.0,
        },
        Some("HardSigmoid") => Unary::HardSigmoid {
            slope: first.unwrap_or(HARD_SIGMOID_SLOPE),
            offset: second.unwrap_or(HARD_SIGMOID_OFFSET),
        },
        Some("Clip") => {
            let max = second.unwrap_or(f32::MAX);
            let min = first.unwrap_or(f32::MIN).min(max);
            Unary::Clip { min, max }
        }
        Some(name) => bail!("the activation {name:?} is not supported"),
    };
    builder.unary(function, &x)
}

pub fn matmul(builder: &mut Builder, call: &Call) -> Result<Value> {
    let mut operands = Vec::new();
    for (index, name) in ["A", "B"].into_iter().enumerate() {
        let x = call.input(index)?;
        let mut order = Vec::from_iter(0..x.rank());
        let last = x.rank().saturating_sub(1);
        // The first axis then holds the matrices' rows.
        if call.flag(&format!("transBatch{name}"))? && last > 0 {
            order[..last].rotate_left(1);
        }
        if call.flag(&format!("trans{name}"))? && last > 0 {
            order.swap(last - 1, last);
        }
        operands.push(builder.transpose(x, &order)?);
    }
    let product = layers::product(builder, &operands[0], &operands[1])?;
    builder.scale(&product, call.float("alpha", 1.0)?)
}

/// `Gelu`, and `BiasGelu` with its second input.
pub fn gelu(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = plus_optional(builder, call, call.input(0)?.clone(), 1)?;
    builder.unary(Unary::Gelu, &x)
}

pub fn fast_gelu(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = plus_optional(builder, call, call.input(0)?.clone(), 1)?;
    activations::tanh_gelu_of(builder, &x)
}

pub fn quick_gelu(builder: &mut Builder, call: &Call) -> Result<Value> {
    activations::swish_of(builder, call.input(0)?, call.float("alpha", 1.702)?)
}

/// A residual sum and a layer normalisation. The sum itself is the fourth output.
pub fn skip_layer_norm(builder: &mut Builder, call: &Call) -> Result<Vec<Option<Value>>> {
    // The bias is added first, so that it can be folded into the layer before.
    let x = plus_optional(builder, call, call.input(0)?.clone(), 4)?;
    let sum = builder.binary(Binary::Add, &x, call.input(1)?)?;
    let epsilon = call.float("epsilon", 1e-12)?;
    let standardised = normalise::standardise(builder, &sum, sum.rank().max(1) - 1, epsilon)?;
    let scaled = builder.binary(Binary::Mul, &standardised, call.input(2)?)?;
    let result = plus_optional(builder, call, scaled, 3)?;
    Ok(vec![Some(result), None, None, Some(sum)])
}
