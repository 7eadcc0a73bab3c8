//! Quantised operators, as float layers between nodes that round. Floats hold the integers exactly.
//!
//! These operators take each quantised operand as three inputs in a row: the integers, their scale
//! and their zero point. The result's scale and zero point are two more inputs.

use super::activations::LEAKY_RELU_SLOPE;
use super::{convolution, layers, normalise, pooling, shapes};
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::proto::Element;
use crate::model::onnx::shape::{along_axis, position, with_length};
use crate::model::onnx::tensor::Tensor;
use crate::model::onnx::value::Value;
use crate::model::{Binary, Reduction, Unary};

const INPUTS_PER_OPERAND: usize = 3;

// Where the operands start among the inputs, and the input after the last of them.
const FIRST: usize = 0;
const SECOND: usize = INPUTS_PER_OPERAND;
const AFTER_ONE_OPERAND: usize = INPUTS_PER_OPERAND;
const AFTER_TWO_OPERANDS: usize = 2 * INPUTS_PER_OPERAND;

/// The axis along which several scales run, unless the operator says otherwise.
const CHANNEL_AXIS: i64 = 1;

/// The map `real = scale * (integer - zero)`, shaped to broadcast over the tensor that it is for.
struct Quantisation {
    scale: Value,
    /// `None` if it is 0.
    zero: Option<Value>,
    /// The type of the integers, if a zero point shows it.
    element: Option<Element>,
}

impl Quantisation {
    /// Reads the scale at input `index` and the zero point after it. If there are several of each,
    /// they run along `axis` of `x`.
    fn read(
        builder: &mut Builder,
        call: &Call,
        index: usize,
        x: &Value,
        axis: i64,
    ) -> Result<Self> {
        let given_zero = call.optional_known(index + 1)?;
        let nonzero = match given_zero {
            Some(zero) if zero.ints()?.iter().any(|&value| value != 0) => Some(zero),
            _ => None,
        };
        let block = call.int("block_size", 0)?;
        let mut spread = |tensor| match usize::try_from(block) {
            Ok(block @ 1..) => in_blocks(builder, tensor, x, axis, block),
            _ => broadcastable(builder, tensor, x, axis),
        };
        let scale = spread(call.known(index)?)?;
        let zero = nonzero.map(spread).transpose()?;
        Ok(Self {
            scale,
            zero,
            element: given_zero.map(Tensor::element),
        })
    }

    fn to_real(&self, builder: &mut Builder, x: &Value) -> Result<Value> {
        let mut x = match x.known() {
            Some(tensor) => builder.cast(tensor, Element::Float)?,
            None => x.clone(),
        };
        if let Some(zero) = &self.zero {
            x = builder.binary(Binary::Sub, &x, zero)?;
        }
        builder.binary(Binary::Mul, &x, &self.scale)
    }

    /// `default` is the type of the integers if there is no zero point to show it.
    fn to_integers(&self, builder: &mut Builder, x: &Value, default: Element) -> Result<Value> {
        let element = self.element.unwrap_or(default);
        let Some([min, max]) = element.quantised_range() else {
            bail!("quantising to {element:?} is not supported");
        };
        if let Some(scales) = self.scale.known()
            && scales.floats()?.contains(&0.0)
        {
            bail!("its scale is zero");
        }
        let steps = builder.binary(Binary::Div, x, &self.scale)?;
        let mut rounded = builder.unary(Unary::Round, &steps)?;
        if let Some(zero) = &self.zero {
            rounded = builder.binary(Binary::Add, &rounded, zero)?;
        }
        builder.unary(Unary::Clip { min, max }, &rounded)
    }
}

/// Scales or zero points as floats, shaped to broadcast along `axis` of `x`.
pub fn broadcastable(
    builder: &mut Builder,
    tensor: &Tensor,
    x: &Value,
    axis: i64,
) -> Result<Value> {
    let values = builder.cast(tensor, Element::Float)?;
    if tensor.size() == 1 {
        return builder.reshape(&values, &[]);
    }
    let axis = position(axis, x.rank(), "axis")?;
    builder.reshape(&values, &along_axis(x.shape()[axis], axis, x.rank()))
}

/// Repeats each scale or zero point for the `block` values along `axis` of `x` that it is for.
fn in_blocks(
    builder: &mut Builder,
    tensor: &Tensor,
    x: &Value,
    axis: i64,
    block: usize,
) -> Result<Value> {
    let axis = position(axis, x.rank(), "axis")?;
    let length = x.shape()[axis];
    if tensor.shape != with_length(x.shape(), axis, length.div_ceil(block)) {
        bail!("its scales do not suit blocks of {block}");
    }
    let values = builder.cast(tensor, Element::Float)?;
    builder.take(&values, axis, length, |at| at / block)
}

/// The real values of the operand that starts at input `index`.
fn operand(builder: &mut Builder, call: &Call, index: usize, axis: i64) -> Result<Value> {
    let x = call.input(index)?;
    Quantisation::read(builder, call, index + 1, x, axis)?.to_real(builder, x)
}

/// The real values of the bias at input `index`, whose scale is the product of the operands'.
fn bias(builder: &mut Builder, call: &Call, index: usize) -> Result<Option<Value>> {
    let Some(integers) = call.optional_known(index)? else {
        return Ok(None);
    };
    let scale = builder.binary(Binary::Mul, call.input(FIRST + 1)?, call.input(SECOND + 1)?)?;
    let values = builder.cast(integers, Element::Float)?;
    builder.binary(Binary::Mul, &values, &scale).map(Some)
}

/// Quantises a result by the scale at input `index` and the zero point after it.
fn requantise(builder: &mut Builder, call: &Call, result: &Value, index: usize) -> Result<Value> {
    if call.optional_input(index + 1).is_none() {
        bail!("without the output's zero point its type is unknown");
    }
    let quantisation = Quantisation::read(builder, call, index, result, CHANNEL_AXIS)?;
    quantisation.to_integers(builder, result, Element::Uint8)
}

pub fn quantize(builder: &mut Builder, call: &Call) -> Result<Value> {
    // It concerns floats of 8 bits.
    call.ignore("saturate");
    call.require_zero("precision")?;
    let element = match call.int("output_dtype", 0)? {
        0 => Element::Uint8,
        code => Element::from_code(code)?,
    };
    let x = call.input(0)?;
    let axis = call.int("axis", CHANNEL_AXIS)?;
    Quantisation::read(builder, call, 1, x, axis)?.to_integers(builder, x, element)
}

pub fn dequantize(builder: &mut Builder, call: &Call) -> Result<Value> {
    // It chooses among the floats, which we all hold as float32.
    call.ignore("output_dtype");
    operand(builder, call, FIRST, call.int("axis", CHANNEL_AXIS)?)
}

pub fn conv(builder: &mut Builder, call: &Call) -> Result<Value> {
    let result_scale = AFTER_TWO_OPERANDS;
    let x = operand(builder, call, FIRST, CHANNEL_AXIS)?;
    // The weights must be constant, and may have a scale for each filter.
    call.known(SECOND)?;
    let weights = operand(builder, call, SECOND, 0)?;
    // The bias follows the result's scale and zero point.
    let bias = bias(builder, call, result_scale + 2)?;
    let result = convolution::convolve(builder, call, &x, &weights, bias.as_ref())?;
    requantise(builder, call, &result, result_scale)
}

pub fn matmul(builder: &mut Builder, call: &Call) -> Result<Value> {
    let result_scale = AFTER_TWO_OPERANDS;
    // Several scales for the result would be one for each row, which is not supported.
    call.known(result_scale)?.scalar()?;
    // The left operand may have a scale for each row, and the right one for each column.
    let left = operand(builder, call, FIRST, -2)?;
    let right = operand(builder, call, SECOND, -1)?;
    let result = layers::product(builder, &left, &right)?;
    requantise(builder, call, &result, result_scale)
}

pub fn gemm(builder: &mut Builder, call: &Call) -> Result<Value> {
    let left = operand(builder, call, FIRST, 0)?;
    let column_axis = if call.flag("transB")? { 0 } else { 1 };
    let right = operand(builder, call, SECOND, column_axis)?;
    let alpha = call.float("alpha", 1.0)?;
    let bias = match bias(builder, call, AFTER_TWO_OPERANDS)? {
        Some(bias) => Some(builder.scale(&bias, alpha)?),
        None => None,
    };
    let result = layers::general_product(builder, call, &left, &right, bias.as_ref())?;
    // The result's scale follows the bias. Without one, the result stays real.
    let result_scale = AFTER_TWO_OPERANDS + 1;
    if call.optional_input(result_scale).is_none() {
        return Ok(result);
    }
    requantise(builder, call, &result, result_scale)
}

pub fn add(builder: &mut Builder, call: &Call) -> Result<Value> {
    binary(builder, call, Binary::Add)
}

pub fn mul(builder: &mut Builder, call: &Call) -> Result<Value> {
    binary(builder, call, Binary::Mul)
}

fn binary(builder: &mut Builder, call: &Call, function: Binary) -> Result<Value> {
    let left = operand(builder, call, FIRST, CHANNEL_AXIS)?;
    let right = operand(builder, call, SECOND, CHANNEL_AXIS)?;
    let result = builder.binary(function, &left, &right)?;
    requantise(builder, call, &result, AFTER_TWO_OPERANDS)
}

pub fn concat(builder: &mut Builder, call: &Call) -> Result<Value> {
    // Here the result's scale and zero point come first, and at least one part must follow.
    let result_scale = 0;
    let first_part = 2;
    let end = call.input_count().max(first_part + 1);
    let mut parts = Vec::new();
    for index in (first_part..end).step_by(INPUTS_PER_OPERAND) {
        parts.push(operand(builder, call, index, CHANNEL_AXIS)?);
    }
    let result = shapes::concat_parts(builder, call, &parts)?;
    requantise(builder, call, &result, result_scale)
}

pub fn sigmoid(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = operand(builder, call, FIRST, CHANNEL_AXIS)?;
    let result = builder.unary(Unary::Sigmoid, &x)?;
    requantise(builder, call, &result, AFTER_ONE_OPERAND)
}

pub fn leaky_relu(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = operand(builder, call, FIRST, CHANNEL_AXIS)?;
    let slope = call.float("alpha", LEAKY_RELU_SLOPE)?;
    let result = builder.unary(Unary::LeakyRelu { slope }, &x)?;
    requantise(builder, call, &result, AFTER_ONE_OPERAND)
}

pub fn softmax(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = operand(builder, call, FIRST, CHANNEL_AXIS)?;
    let opset = call.int("opset", call.opset)?;
    let result = normalise::softmax_of(builder, call, &x, opset, false)?;
    requantise(builder, call, &result, AFTER_ONE_OPERAND)
}

pub fn average_pool(builder: &mut Builder, call: &Call) -> Result<Value> {
    call.require_zero("channels_last")?;
    let x = operand(builder, call, FIRST, CHANNEL_AXIS)?;
    let result = pooling::average_of(builder, call, &x)?;
    requantise(builder, call, &result, AFTER_ONE_OPERAND)
}

pub fn global_average_pool(builder: &mut Builder, call: &Call) -> Result<Value> {
    call.require_zero("channels_last")?;
    let x = operand(builder, call, FIRST, CHANNEL_AXIS)?;
    let result = pooling::global(builder, Reduction::Mean, &x)?;
    requantise(builder, call, &result, AFTER_ONE_OPERAND)
}
