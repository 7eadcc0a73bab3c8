//! Activation functions that have attributes or are more than one primitive.

use std::f32::consts::PI;

use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::value::Value;
use crate::model::{Binary, Unary};

// The standard's defaults, which also hold for the activations inside a recurrent layer.
pub const LEAKY_RELU_SLOPE: f32 = 0.01;
pub const ELU_ALPHA: f32 = 1.0;
pub const SELU_ALPHA: f32 = 1.673_263_2;
pub const HARD_SIGMOID_SLOPE: f32 = 0.2;
pub const HARD_SIGMOID_OFFSET: f32 = 0.5;

/// The weight of `x^3` in the standard's approximation of GELU by tanh.
const GELU_CUBIC_WEIGHT: f32 = 0.044_715;

pub fn leaky_relu(builder: &mut Builder, call: &Call) -> Result<Value> {
    let slope = call.float("alpha", LEAKY_RELU_SLOPE)?;
    builder.unary(Unary::LeakyRelu { slope }, call.input(0)?)
}

pub fn parametric_relu(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let slopes = call.input(1)?;
    if let Some(slopes) = slopes.known()
        && slopes.size() == 1
        && slopes.shape.len() <= x.rank()
    {
        let slope = slopes.scalar()?;
        return builder.unary(Unary::LeakyRelu { slope }, x);
    }
    let negative = builder.binary(Binary::Min, x, &Value::scalar(0.0))?;
    let scaled = builder.binary(Binary::Mul, &negative, slopes)?;
    let positive = builder.unary(Unary::Relu, x)?;
    builder.binary(Binary::Add, &positive, &scaled)
}

pub fn elu(builder: &mut Builder, call: &Call) -> Result<Value> {
    let alpha = call.float("alpha", ELU_ALPHA)?;
    builder.unary(Unary::Elu { alpha, gamma: 1.0 }, call.input(0)?)
}

pub fn selu(builder: &mut Builder, call: &Call) -> Result<Value> {
    let alpha = call.float("alpha", SELU_ALPHA)?;
    let gamma = call.float("gamma", 1.050_701)?;
    builder.unary(Unary::Elu { alpha, gamma }, call.input(0)?)
}

pub fn celu(builder: &mut Builder, call: &Call) -> Result<Value> {
    let gamma = call.float("alpha", 1.0)?;
    if gamma <= 0.0 {
        bail!("its alpha is not positive");
    }
    let scaled = builder.scale(call.input(0)?, gamma.recip())?;
    builder.unary(Unary::Elu { alpha: 1.0, gamma }, &scaled)
}

pub fn hard_sigmoid(builder: &mut Builder, call: &Call) -> Result<Value> {
    let slope = call.float("alpha", HARD_SIGMOID_SLOPE)?;
    let offset = call.float("beta", HARD_SIGMOID_OFFSET)?;
    builder.unary(Unary::HardSigmoid { slope, offset }, call.input(0)?)
}

pub fn swish(builder: &mut Builder, call: &Call) -> Result<Value> {
    swish_of(builder, call.input(0)?, call.float("alpha", 1.0)?)
}

pub fn swish_of(builder: &mut Builder, x: &Value, steepness: f32) -> Result<Value> {
    let scaled = builder.scale(x, steepness)?;
    let gate = builder.unary(Unary::Sigmoid, &scaled)?;
    builder.binary(Binary::Mul, x, &gate)
}

pub fn hard_swish(builder: &mut Builder, call: &Call) -> Result<Value> {
    hard_swish_of(builder, call.input(0)?)
}

pub fn hard_swish_of(builder: &mut Builder, x: &Value) -> Result<Value> {
    let hard_sigmoid = Unary::HardSigmoid {
        slope: 1.0 / 6.0,
        offset: 0.5,
    };
    let gate = builder.unary(hard_sigmoid, x)?;
    builder.binary(Binary::Mul, x, &gate)
}

pub fn mish(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let softplus = builder.unary(Unary::Softplus, x)?;
    let gate = builder.unary(Unary::Tanh, &softplus)?;
    builder.binary(Binary::Mul, x, &gate)
}

pub fn gelu(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let approximate = call.choice("approximate", &[("none", false), ("tanh", true)])?;
    if !approximate {
        return builder.unary(Unary::Gelu, x);
    }
    tanh_gelu_of(builder, x)
}

pub fn tanh_gelu_of(builder: &mut Builder, x: &Value) -> Result<Value> {
    let cube = builder.unary(Unary::Power { exponent: 3.0 }, x)?;
    let cubic_term = builder.scale(&cube, GELU_CUBIC_WEIGHT)?;
    let sum = builder.binary(Binary::Add, x, &cubic_term)?;
    // The gate is (1 + tanh(u)) / 2 with u = sqrt(2 / pi) * sum, which equals sigmoid(2u).
    let twice_u = builder.scale(&sum, (8.0 / PI).sqrt())?;
    let gate = builder.unary(Unary::Sigmoid, &twice_u)?;
    builder.binary(Binary::Mul, x, &gate)
}

pub fn clip(builder: &mut Builder, call: &Call) -> Result<Value> {
    let min = call.number("min", 1, f32::MIN)?;
    let max = call.number("max", 2, f32::MAX)?;
    if min.is_nan() || max.is_nan() {
        bail!("a bound is not a number");
    }
    let mut x = call.input(0)?.clone();
    if x.element().is_float() {
        // If the bounds cross, every value becomes `max`.
        let min = min.min(max);
        return builder.unary(Unary::Clip { min, max }, &x);
    }
    // Integers are compared with the bounds as given, since a float may not hold those exactly.
    if let Some(min) = call.optional_input(1) {
        x = builder.binary(Binary::Max, &x, min)?;
    }
    if let Some(max) = call.optional_input(2) {
        x = builder.binary(Binary::Min, &x, max)?;
    }
    Ok(x)
}
