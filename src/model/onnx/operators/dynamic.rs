//! Dynamic quantisation, which fits its scale to each image, and weights of a few bits.

use super::arithmetic::plus_optional;
use super::logic::as_floats;
use super::quantised::broadcastable;
use super::{convolution, layers, reductions};
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::limits;
use crate::model::onnx::shape::with_length;
use crate::model::onnx::tensor::Tensor;
use crate::model::onnx::value::Value;
use crate::model::{Binary, Unary};

const BYTES: Unary = Unary::Clip {
    min: 0.0,
    max: u8::MAX as f32,
};

/// `DynamicQuantizeLinear`: the integers, their scale and their zero point.
pub fn quantize(builder: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    Ok(quantised(builder, call.input(0)?)?.into())
}

fn quantised(builder: &mut Builder, x: &Value) -> Result<[Value; 3]> {
    let zero = Value::scalar(0.0);
    let axes = Vec::from_iter(0..x.rank());
    let highest = reductions::max(builder, x, &axes)?;
    let highest = builder.binary(Binary::Max, &highest, &zero)?;
    let lowest = reductions::min(builder, x, &axes)?;
    let lowest = builder.binary(Binary::Min, &lowest, &zero)?;
    let range = builder.binary(Binary::Sub, &highest, &lowest)?;
    let scale = builder.binary(Binary::Div, &range, &Value::scalar(u8::MAX.into()))?;
    // Any scale will do for a tensor of zeros.
    let is_blank = builder.binary(Binary::Equal, &scale, &zero)?;
    let scale = builder.binary(Binary::Add, &scale, &is_blank)?;
    let scale = builder.reshape(&scale, &[])?;

    let depth = builder.binary(Binary::Sub, &zero, &lowest)?;
    let zero_point = builder.binary(Binary::Div, &depth, &scale)?;
    let zero_point = builder.unary(Unary::Round, &zero_point)?;
    let zero_point = builder.reshape(&zero_point, &[])?;
    if let Value::Node { id, .. } = zero_point {
        builder.dynamic_scales.insert(id, scale.clone());
    }

    let steps = builder.binary(Binary::Div, x, &scale)?;
    let rounded = builder.unary(Unary::Round, &steps)?;
    let shifted = builder.binary(Binary::Add, &rounded, &zero_point)?;
    Ok([builder.unary(BYTES, &shifted)?, scale, zero_point])
}

/// The integers of input `index`, less the zero points of input `zero`, which run along `axis`.
fn centred(
    builder: &mut Builder,
    call: &Call,
    index: usize,
    zero: usize,
    axis: i64,
) -> Result<Value> {
    let x = as_floats(builder, call.input(index)?)?;
    let zero = match call.optional_input(zero) {
        Some(Value::Known(zero)) => broadcastable(builder, zero, &x, axis)?,
        Some(zero) => zero.clone(),
        None => return Ok(x),
    };
    builder.binary(Binary::Sub, &x, &zero)
}

/// Applies a `layer` to the integers of the first input, whose zero point is the third.
///
/// The layer is given real values, and its result is divided by their scale. That cancels against
/// the product which follows in the file, and leaves a layer like the float model's.
fn on_integers(
    builder: &mut Builder,
    call: &Call,
    axis: i64,
    layer: impl FnOnce(&mut Builder, &Value) -> Result<Value>,
) -> Result<Value> {
    let x = centred(builder, call, 0, 2, axis)?;
    let scale = match call.optional_input(2) {
        Some(Value::Node { id, .. }) => builder.dynamic_scales.get(id).cloned(),
        _ => None,
    };
    let Some(scale) = scale else {
        return layer(builder, &x);
    };
    let real = builder.binary(Binary::Mul, &x, &scale)?;
    let result = layer(builder, &real)?;
    builder.binary(Binary::Div, &result, &scale)
}

pub fn conv(builder: &mut Builder, call: &Call) -> Result<Value> {
    call.known(1)?;
    call.optional_known(3)?;
    let weights = centred(builder, call, 1, 3, 0)?;
    on_integers(builder, call, 1, |builder, x| {
        convolution::convolve(builder, call, x, &weights, None)
    })
}

pub fn matmul(builder: &mut Builder, call: &Call) -> Result<Value> {
    let right = centred(builder, call, 1, 3, -1)?;
    on_integers(builder, call, -2, |builder, left| {
        layers::product(builder, left, &right)
    })
}

/// onnxruntime's `MatMulIntegerToFloat`: two operands, their scales, their zero points and a bias.
pub fn matmul_to_float(builder: &mut Builder, call: &Call) -> Result<Value> {
    let left = centred(builder, call, 0, 4, -2)?;
    let left = builder.binary(Binary::Mul, &left, call.input(2)?)?;
    let right = centred(builder, call, 1, 5, -1)?;
    let right = builder.binary(Binary::Mul, &right, call.input(3)?)?;
    let product = layers::product(builder, &left, &right)?;
    plus_optional(builder, call, product, 6)
}

/// onnxruntime's `DynamicQuantizeMatMul`: floats, and weights with their scale, zero point and
/// bias.
pub fn quantize_and_matmul(builder: &mut Builder, call: &Call) -> Result<Value> {
    let [integers, scale, zero_point] = quantised(builder, call.input(0)?)?;
    let left = builder.binary(Binary::Sub, &integers, &zero_point)?;
    let left = builder.binary(Binary::Mul, &left, &scale)?;
    let right = centred(builder, call, 1, 3, -1)?;
    let right = builder.binary(Binary::Mul, &right, call.input(2)?)?;
    let product = layers::product(builder, &left, &right)?;
    plus_optional(builder, call, product, 4)
}

/// onnxruntime's `MatMulNBits`. Each unit's weights come in blocks, which have a scale and a zero
/// point each.
pub fn matmul_with_few_bits(builder: &mut Builder, call: &Call) -> Result<Value> {
    // It lets a runtime round the activations too, which the model does not ask for.
    call.ignore("accuracy_level");
    let units = call.count("N", None)?;
    let depth = call.count("K", None)?;
    let block = call.count("block_size", None)?;
    let bits = call.count("bits", Some(4))?;
    if !matches!(bits, 2 | 4 | 8) {
        bail!("bits = {bits} is not supported");
    }
    let blocks = depth.div_ceil(block);
    let per_block = [units, blocks, 1];
    let zero_points = match call.optional_known(3)? {
        Some(real) if real.element().is_float() => real.clone().into(),
        Some(packed) => unpacked(builder, packed, bits, [units, blocks])?,
        None => builder.expand(&Value::scalar((1 << (bits - 1)) as f32), &per_block)?,
    };
    let zero_points = builder.reshape(&zero_points, &per_block)?;
    let scales = builder.reshape(call.known_input(2)?, &per_block)?;
    let weights = unpacked(builder, call.known(1)?, bits, [units, blocks * block])?;
    let weights = builder.reshape(&weights, &with_length(&per_block, 2, block))?;
    let weights = builder.binary(Binary::Sub, &weights, &zero_points)?;
    let weights = builder.binary(Binary::Mul, &weights, &scales)?;
    let weights = builder.reshape(&weights, &[units, blocks * block])?;
    let weights = builder.slice(&weights, 1, 0, depth)?;
    let product = builder.dense(call.input(0)?, &weights, None)?;
    plus_optional(builder, call, product, 5)
}

/// A matrix of integers of `bits` each. Each row starts a byte, and the lowest bits come first.
fn unpacked(
    builder: &mut Builder,
    packed: &Tensor,
    bits: usize,
    shape @ [rows, width]: [usize; 2],
) -> Result<Value> {
    let row_bytes = (width * bits).div_ceil(8);
    if packed.size() != limits::size_of(&[rows, row_bytes])? {
        bail!("{} bytes do not hold {shape:?} values", packed.size());
    }
    let mut values = Vec::with_capacity(builder.totals.add_derived(&shape)?);
    for row in packed.ints()?.chunks(row_bytes) {
        for first_bit in (0..width * bits).step_by(bits) {
            let value = (row[first_bit / 8] >> (first_bit % 8)) & ((1 << bits) - 1);
            values.push(value as f32);
        }
    }
    Ok(Tensor::of_floats(values, &shape).into())
}
