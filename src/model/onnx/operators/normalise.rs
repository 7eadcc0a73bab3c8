//! Normalisation layers and softmax.

use crate::model::onnx::Outcome;
use crate::model::onnx::builder::{Builder, Value};
use crate::model::onnx::call::Call;
use crate::model::onnx::limits;
use crate::model::onnx::tensor::with_length;
use crate::model::{Binary, Op, Reduction, Unary, Window};

/// The first two lengths of `[n, C, ..]`.
fn leading(x: &Value) -> Outcome<[usize; 2]> {
    match *x.shape() {
        [count, channels, ..] if x.size() > 0 => Ok([count, channels]),
        _ => Err(format!("an input of shape {:?} has no channels", x.shape())),
    }
}

pub fn batch(b: &mut Builder, call: &Call) -> Outcome<Value> {
    call.irrelevant(&["momentum"]);
    // Before opset 14, the outputs for the running statistics are the only sign of training.
    if call.flag("training_mode")? || call.output_count() > 1 {
        return Err("it is in training mode; export the model in evaluation mode".into());
    }
    if call.int("spatial", 1)? != 1 {
        return Err("spatial = 0 is not supported".into());
    }
    let mut inputs = vec![call.input(0)?];
    let [_, channels] = leading(inputs[0])?;
    for index in 1..5 {
        let shape = &call.known(index)?.shape;
        if *shape != [channels] {
            return Err(format!(
                "weights of shape {shape:?} do not suit {channels} channels"
            ));
        }
        inputs.push(call.input(index)?);
    }
    let epsilon = call.float("epsilon", 1e-5)?;
    if call
        .known(4)?
        .floats()?
        .iter()
        .any(|variance| variance + epsilon <= 0.0)
    {
        return Err("a variance plus epsilon is not positive".into());
    }
    b.push(Op::BatchNorm { epsilon }, &inputs, inputs[0].shape())
}

/// Divides by the root mean square over the axes from `first` on, after subtracting the mean if `centred`.
fn standardise(
    b: &mut Builder,
    call: &Call,
    x: &Value,
    first: usize,
    centred: bool,
) -> Outcome<Value> {
    call.irrelevant(&["stash_type"]);
    let axes: Vec<_> = (first..x.rank()).collect();
    let mut x = x.clone();
    if centred {
        let mean = b.reduce(Reduction::Mean, &x, &axes)?;
        x = b.binary(Binary::Sub, &x, &mean)?;
    }
    let squares = b.unary(Unary::Power { exponent: 2.0 }, &x)?;
    let variance = b.reduce(Reduction::Mean, &squares, &axes)?;
    let padded = b.binary(
        Binary::Add,
        &variance,
        &Value::scalar(call.float("epsilon", 1e-5)?),
    )?;
    let deviation = b.unary(Unary::Sqrt, &padded)?;
    b.binary(Binary::Div, &x, &deviation)
}

pub fn layer(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.input(0)?;
    let standard = standardise(b, call, x, call.axis(-1, x.rank())?, true)?;
    let scaled = b.binary(Binary::Mul, &standard, call.input(1)?)?;
    call.optional(2).map_or(Ok(scaled.clone()), |shift| {
        b.binary(Binary::Add, &scaled, shift)
    })
}

pub fn root_mean_square(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.input(0)?;
    let standard = standardise(b, call, x, call.axis(-1, x.rank())?, false)?;
    b.binary(Binary::Mul, &standard, call.input(1)?)
}

pub fn instance(b: &mut Builder, call: &Call) -> Outcome<Value> {
    in_groups(b, call, leading(call.input(0)?)?[1])
}

pub fn group(b: &mut Builder, call: &Call) -> Outcome<Value> {
    in_groups(b, call, call.count("num_groups", None)?)
}

fn in_groups(b: &mut Builder, call: &Call, groups: usize) -> Outcome<Value> {
    let x = call.input(0)?;
    let [count, channels] = leading(x)?;
    // Opset 18 scales each group, and opset 21 each channel.
    let scaled = if call.opset < 21 { groups } else { channels };
    if !channels.is_multiple_of(groups) {
        return Err(format!("{channels} channels do not make {groups} groups"));
    }
    let grouped = b.reshape(x, &[count, groups, x.size() / count / groups])?;
    let standard = standardise(b, call, &grouped, 2, true)?;
    let mut result = b.reshape(&standard, &[count, scaled, x.size() / count / scaled])?;
    for (function, index) in [(Binary::Mul, 1), (Binary::Add, 2)] {
        let weights = b.reshape(call.input(index)?, &[scaled, 1])?;
        result = b.binary(function, &result, &weights)?;
    }
    b.reshape(&result, x.shape())
}

/// The mean over neighbouring channels is a pool over an image that has a row for each.
pub fn local_response(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, size) = (call.input(0)?, call.count("size", None)?);
    let [count, channels] = leading(x)?;
    let squares = b.unary(Unary::Power { exponent: 2.0 }, x)?;
    let rows = b.reshape(&squares, &[count, 1, channels, x.size() / count / channels])?;
    limits::size_of(&with_length(rows.shape(), 2, channels + size))?;
    let window = Window {
        kernel: [size, 1],
        pad_before: [(size - 1) / 2, 0],
        pad_after: [size / 2, 0],
        ..Window::square(1, 1, 0)
    };
    let means = b.push(Op::AveragePool(window), &[&rows], rows.shape())?;
    let means = b.reshape(&means, x.shape())?;
    let scaled = b.scale(&means, call.float("alpha", 1e-4)?)?;
    let base = b.binary(
        Binary::Add,
        &scaled,
        &Value::scalar(call.float("bias", 1.0)?),
    )?;
    let divisor = b.unary(
        Unary::Power {
            exponent: call.float("beta", 0.75)?,
        },
        &base,
    )?;
    b.binary(Binary::Div, x, &divisor)
}

pub fn softmax(b: &mut Builder, call: &Call, x: &Value, opset: i64, log: bool) -> Outcome<Value> {
    if opset >= 13 {
        return b.push(
            Op::Softmax {
                axis: call.axis(-1, x.rank())?,
                log,
            },
            &[x],
            x.shape(),
        );
    }
    // Older opsets normalise over all the axes from this one on.
    let axis = call.axis(1, x.rank())?;
    let rows = b.reshape(
        x,
        &[&x.shape()[..axis], &[x.shape()[axis..].iter().product()]].concat(),
    )?;
    let result = b.push(Op::Softmax { axis, log }, &[&rows], rows.shape())?;
    b.reshape(&result, x.shape())
}
