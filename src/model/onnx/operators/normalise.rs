//! Normalisation layers and softmax.

use super::arithmetic::plus_optional;
use super::reductions;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::limits;
use crate::model::onnx::shape::with_length;
use crate::model::onnx::value::Value;
use crate::model::{Binary, Op, Reduction, Unary, Window};

const DEFAULT_EPSILON: f32 = 1e-5;
/// From this opset on, a group normalisation scales each channel and not each group.
const SCALE_PER_CHANNEL_OPSET: i64 = 21;
/// From this opset on, a softmax works along one axis and not over all the later ones too.
const SINGLE_AXIS_SOFTMAX_OPSET: i64 = 13;

pub fn batch(builder: &mut Builder, call: &Call) -> Result<Value> {
    call.ignore("momentum");
    // Before opset 14, the outputs for the running statistics are the only sign of training.
    if call.flag("training_mode")? || call.output_count() > 1 {
        bail!("it is in training mode; export the model in evaluation mode");
    }
    if call.int("spatial", 1)? != 1 {
        bail!("spatial = 0 is not supported");
    }
    let x = call.input(0)?;
    let [_, channels] = count_and_channels(x)?;
    let scales = per_channel(call, 1, channels)?;
    let shifts = per_channel(call, 2, channels)?;
    let means = per_channel(call, 3, channels)?;
    let variances = per_channel(call, 4, channels)?;
    let epsilon = call.float("epsilon", DEFAULT_EPSILON)?;
    for variance in call.known(4)?.floats()?.iter() {
        if variance + epsilon <= 0.0 {
            bail!("a variance plus epsilon is not positive");
        }
    }
    let inputs = [x, scales, shifts, means, variances];
    builder.push(Op::BatchNorm { epsilon }, &inputs, x.shape())
}

pub fn layer(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let standardised = standardise(builder, x, call.axis(-1, x.rank())?, epsilon(call)?)?;
    let scaled = builder.binary(Binary::Mul, &standardised, call.input(1)?)?;
    plus_optional(builder, call, scaled, 2)
}

pub fn root_mean_square(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let axes = Vec::from_iter(call.axis(-1, x.rank())?..x.rank());
    let normalised = divide_by_root_mean_square(builder, x, &axes, epsilon(call)?)?;
    builder.binary(Binary::Mul, &normalised, call.input(1)?)
}

pub fn instance(builder: &mut Builder, call: &Call) -> Result<Value> {
    let [_, channels] = count_and_channels(call.input(0)?)?;
    in_groups(builder, call, channels)
}

pub fn group(builder: &mut Builder, call: &Call) -> Result<Value> {
    in_groups(builder, call, call.count("num_groups", None)?)
}

fn in_groups(builder: &mut Builder, call: &Call, groups: usize) -> Result<Value> {
    let x = call.input(0)?;
    let [count, channels] = count_and_channels(x)?;
    if !channels.is_multiple_of(groups) {
        bail!("{channels} channels do not make {groups} groups");
    }
    let image_size = x.size() / count;
    let grouped = builder.reshape(x, &[count, groups, image_size / groups])?;
    let standardised = standardise(builder, &grouped, 2, epsilon(call)?)?;

    // One row for each scale and shift.
    let rows = if call.opset >= SCALE_PER_CHANNEL_OPSET {
        channels
    } else {
        groups
    };
    let in_rows = builder.reshape(&standardised, &[count, rows, image_size / rows])?;
    let scales = builder.reshape(call.input(1)?, &[rows, 1])?;
    let scaled = builder.binary(Binary::Mul, &in_rows, &scales)?;
    let shifts = builder.reshape(call.input(2)?, &[rows, 1])?;
    let shifted = builder.binary(Binary::Add, &scaled, &shifts)?;
    builder.reshape(&shifted, x.shape())
}

/// `x / (bias + alpha * m)^beta`, where `m` is the mean square over neighbouring channels.
pub fn local_response(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let size = call.count("size", None)?;
    let [count, channels] = count_and_channels(x)?;
    let squares = builder.square(x)?;

    // The mean is a pool over an image that has a row for each channel.
    let rows = builder.reshape(&squares, &[count, 1, channels, x.size() / count / channels])?;
    limits::size_of(&with_length(rows.shape(), 2, channels + size))?;
    let window = Window {
        kernel: [size, 1],
        pad_before: [(size - 1) / 2, 0],
        pad_after: [size / 2, 0],
        ..Window::square(1, 1, 0)
    };
    let means = builder.push(Op::AveragePool(window), &[&rows], rows.shape())?;
    let means = builder.reshape(&means, x.shape())?;

    let scaled = builder.scale(&means, call.float("alpha", 1e-4)?)?;
    let bias = Value::scalar(call.float("bias", 1.0)?);
    let base = builder.binary(Binary::Add, &scaled, &bias)?;
    let exponent = call.float("beta", 0.75)?;
    let divisor = builder.unary(Unary::Power { exponent }, &base)?;
    builder.binary(Binary::Div, x, &divisor)
}

/// Divides by the sum of magnitudes or by the Euclidean length along an axis. Zeros stay zeros.
pub fn to_unit_norm(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let axes = [call.axis(-1, x.rank())?];
    let norm = match call.int("p", 2)? {
        1 => reductions::l1_norm(builder, x, &axes)?,
        2 => reductions::l2_norm(builder, x, &axes)?,
        p => bail!("p = {p} is not supported"),
    };
    let norm = builder.binary(Binary::Max, &norm, &Value::scalar(f32::MIN_POSITIVE))?;
    builder.binary(Binary::Div, x, &norm)
}

pub fn softmax(builder: &mut Builder, call: &Call) -> Result<Value> {
    softmax_of(builder, call, call.input(0)?, call.opset, false)
}

pub fn log_softmax(builder: &mut Builder, call: &Call) -> Result<Value> {
    softmax_of(builder, call, call.input(0)?, call.opset, true)
}

/// The softmax of `x` as `opset` defines it, or its logarithm if `log` is set.
pub fn softmax_of(
    builder: &mut Builder,
    call: &Call,
    x: &Value,
    opset: i64,
    log: bool,
) -> Result<Value> {
    if opset >= SINGLE_AXIS_SOFTMAX_OPSET {
        let axis = call.axis(-1, x.rank())?;
        return builder.push(Op::Softmax { axis, log }, &[x], x.shape());
    }
    let axis = call.axis(1, x.rank())?;
    let (kept, merged) = x.shape().split_at(axis);
    let rows = builder.reshape(x, &[kept, &[merged.iter().product()]].concat())?;
    let result = builder.push(Op::Softmax { axis, log }, &[&rows], rows.shape())?;
    builder.reshape(&result, x.shape())
}

/// The first two lengths of `[n, C, ..]`.
fn count_and_channels(x: &Value) -> Result<[usize; 2]> {
    match *x.shape() {
        [count, channels, ..] if x.size() > 0 => Ok([count, channels]),
        _ => bail!("an input of shape {:?} has no channels", x.shape()),
    }
}

/// An input that must be a constant with one value for each channel.
fn per_channel<'a>(call: &'a Call, index: usize, channels: usize) -> Result<&'a Value> {
    let weights = call.known_input(index)?;
    if weights.shape() != [channels] {
        bail!(
            "weights of shape {:?} do not suit {channels} channels",
            weights.shape()
        );
    }
    Ok(weights)
}

fn epsilon(call: &Call) -> Result<f32> {
    call.ignore("stash_type");
    call.float("epsilon", DEFAULT_EPSILON)
}

/// Gives `x` a mean of 0 and a variance of 1 over the axes from `first_axis` on.
pub fn standardise(
    builder: &mut Builder,
    x: &Value,
    first_axis: usize,
    epsilon: f32,
) -> Result<Value> {
    let axes = Vec::from_iter(first_axis..x.rank());
    let mean = builder.reduce(Reduction::Mean, x, &axes)?;
    let centred = builder.binary(Binary::Sub, x, &mean)?;
    divide_by_root_mean_square(builder, &centred, &axes, epsilon)
}

fn divide_by_root_mean_square(
    builder: &mut Builder,
    x: &Value,
    axes: &[usize],
    epsilon: f32,
) -> Result<Value> {
    let squares = builder.square(x)?;
    let mean_square = builder.reduce(Reduction::Mean, &squares, axes)?;
    let epsilon = Value::scalar(epsilon);
    let positive = builder.binary(Binary::Add, &mean_square, &epsilon)?;
    let root = builder.unary(Unary::Sqrt, &positive)?;
    builder.binary(Binary::Div, x, &root)
}
