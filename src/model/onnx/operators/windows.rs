//! Convolution and pooling. One-dimensional ones run on images of a single row.

use super::shapes::pad_with;
use crate::model::onnx::Outcome;
use crate::model::onnx::builder::{Builder, Value};
use crate::model::onnx::call::{Call, missing};
use crate::model::onnx::limits;
use crate::model::onnx::tensor::Tensor;
use crate::model::{Binary, Op, Reduction, Window};

/// A window on an input, and the shape of the result.
struct Sliding {
    /// The input as `[n, C, H, W]`.
    x: Value,
    window: Window,
    /// The part of the padding after the input that is there only to round the output's size up.
    overhang: [usize; 2],
    output: [usize; 2],
    one_dimensional: bool,
}

impl Sliding {
    fn new(
        b: &mut Builder,
        call: &Call,
        x: &Value,
        kernel: &[i64],
        round_up: bool,
    ) -> Outcome<Self> {
        let shape = planar(x.shape())?;
        let axes = x.rank() - 2;
        let pair = |name: &str, values: Option<&[i64]>, least: usize| match values {
            None => Ok([least; 2]),
            Some(values)
                if values.len() == axes
                    && values
                        .iter()
                        .all(|v| (least as i64..=limits::WINDOW as i64).contains(v)) =>
            {
                Ok([
                    if axes == 1 { least } else { values[0] as usize },
                    values[axes - 1] as usize,
                ])
            }
            Some(values) => Err(format!(
                "{name} = {values:?} is out of range or does not suit {axes} axes"
            )),
        };
        let pads = call.ints("pads")?.map(|pads| pads.split_at(pads.len() / 2));
        let mut window = Window {
            kernel: pair("kernel_shape", Some(kernel), 1)?,
            stride: pair("strides", call.ints("strides")?, 1)?,
            dilation: pair("dilations", call.ints("dilations")?, 1)?,
            pad_before: pair("pads", pads.map(|pads| pads.0), 0)?,
            pad_after: pair("pads", pads.map(|pads| pads.1), 0)?,
        };
        let automatic = call.choice(
            "auto_pad",
            &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""],
        )?;
        let (input, mut overhang) = ([shape[2], shape[3]], [0; 2]);
        for axis in 0..2 {
            let (length, stride) = (input[axis], window.stride[axis]);
            let span = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
            let same = ((length.div_ceil(stride) - 1) * stride + span).saturating_sub(length);
            let (before, after) = match automatic {
                "VALID" => (0, 0),
                "SAME_UPPER" => (same / 2, same - same / 2),
                "SAME_LOWER" => (same - same / 2, same / 2),
                _ => (window.pad_before[axis], window.pad_after[axis]),
            };
            // The added window must start before the padding that follows the input.
            let last_start = (before + length + after)
                .saturating_sub(span)
                .next_multiple_of(stride);
            if round_up && last_start < before + length && span < before + length + after + stride {
                overhang[axis] = (last_start + span).saturating_sub(before + length + after);
            }
            (window.pad_before[axis], window.pad_after[axis]) = (before, after + overhang[axis]);
        }
        let padded = |axis: usize| window.pad_before[axis] + input[axis] + window.pad_after[axis];
        limits::size_of(&[shape[0], shape[1], padded(0), padded(1)])?;
        let output = window
            .output(input)
            .ok_or_else(|| format!("the kernel {kernel:?} does not fit {:?}", x.shape()))?;
        Ok(Self {
            x: b.reshape(x, &shape)?,
            window,
            overhang,
            output,
            one_dimensional: axes == 1,
        })
    }

    fn shape(&self, channels: usize) -> [usize; 4] {
        [self.x.shape()[0], channels, self.output[0], self.output[1]]
    }

    /// Gives a result the rank that the input had.
    fn restore(&self, b: &mut Builder, result: Value) -> Outcome<Value> {
        let [count, channels, _, width] = self.shape(result.shape()[1]);
        if self.one_dimensional {
            b.reshape(&result, &[count, channels, width])
        } else {
            Ok(result)
        }
    }

    /// Pads by nodes of its own if a window could miss the input, which back ends disagree about.
    fn pool(&self, b: &mut Builder, op: fn(Window) -> Op, filler: f32) -> Outcome<Value> {
        let (mut x, mut window) = (self.x.clone(), self.window);
        for axis in 0..2 {
            let added = [window.pad_before[axis], window.pad_after[axis]];
            if window.dilation[axis] > 1 || added[0].max(added[1]) >= window.kernel[axis] {
                x = pad_with(b, &x, 2 + axis, added, &Value::scalar(filler))?;
                (window.pad_before[axis], window.pad_after[axis]) = (0, 0);
            }
        }
        b.push(op(window), &[&x], &self.shape(x.shape()[1]))
    }
}

fn planar(shape: &[usize]) -> Outcome<[usize; 4]> {
    match *shape {
        _ if shape.contains(&0) => Err(format!("a tensor of shape {shape:?} is empty")),
        [count, channels, width] => Ok([count, channels, 1, width]),
        [count, channels, height, width] => Ok([count, channels, height, width]),
        _ => Err(format!(
            "a tensor of shape {shape:?} does not have one or two spatial axes"
        )),
    }
}

pub fn conv(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let bias = call.optional_known(2)?.cloned().map(Value::from);
    convolve(
        b,
        call,
        call.input(0)?,
        &call.known(1)?.clone().into(),
        bias.as_ref(),
    )
}

/// `weights` and `bias` must be known.
pub fn convolve(
    b: &mut Builder,
    call: &Call,
    x: &Value,
    weights: &Value,
    bias: Option<&Value>,
) -> Outcome<Value> {
    let (shape, groups) = (planar(weights.shape())?, call.count("group", Some(1))?);
    let kernel: Vec<_> = weights.shape()[2..]
        .iter()
        .map(|&length| length as i64)
        .collect();
    let sliding = Sliding::new(b, call, x, &kernel, false)?;
    if shape[1] * groups != x.shape()[1]
        || !shape[0].is_multiple_of(groups)
        || bias.is_some_and(|bias| bias.shape() != [shape[0]])
        || call
            .ints("kernel_shape")?
            .is_some_and(|declared| declared != kernel)
    {
        let (weights, input) = (weights.shape(), x.shape());
        return Err(format!(
            "weights of shape {weights:?} do not suit an input of shape {input:?}, the bias or the attributes"
        ));
    }
    let weights = b.reshape(weights, &shape)?;
    let inputs: Vec<_> = [&sliding.x, &weights].into_iter().chain(bias).collect();
    let result = b.push(
        Op::Conv {
            window: sliding.window,
            groups,
        },
        &inputs,
        &sliding.shape(shape[0]),
    )?;
    sliding.restore(b, result)
}

fn pooling(b: &mut Builder, call: &Call, x: &Value) -> Outcome<Sliding> {
    let kernel = call
        .ints("kernel_shape")?
        .ok_or_else(|| missing("kernel_shape"))?;
    Sliding::new(b, call, x, kernel, call.flag("ceil_mode")?)
}

pub fn max_pool(b: &mut Builder, call: &Call) -> Outcome<Value> {
    // It orders the indices, an output that is refused where it is read.
    call.irrelevant(&["storage_order"]);
    let sliding = pooling(b, call, call.input(0)?)?;
    let result = sliding.pool(b, Op::MaxPool, f32::MIN)?;
    sliding.restore(b, result)
}

/// Our pool counts all padding, so a factor corrects the windows whose padding should not count.
pub fn average_pool(b: &mut Builder, call: &Call, x: &Value) -> Outcome<Value> {
    let (sliding, padding_counts) = (pooling(b, call, x)?, call.flag("count_include_pad")?);
    let mut result = sliding.pool(b, Op::AveragePool, 0.0)?;
    let Sliding {
        window,
        output,
        overhang,
        ..
    } = sliding;
    b.allot(&output)?;
    let [rows, columns] = [0, 1].map(|axis| {
        let (before, kernel) = (window.pad_before[axis], window.kernel[axis]);
        let end = before + sliding.x.shape()[2 + axis];
        let (first, end) = if padding_counts {
            (0, end + window.pad_after[axis] - overhang[axis])
        } else {
            (before, end)
        };
        let taps_before = |bound: usize, start| {
            bound
                .saturating_sub(start)
                .div_ceil(window.dilation[axis])
                .min(kernel)
        };
        let factor = |start| {
            kernel as f32 / (taps_before(end, start) - taps_before(first, start)).max(1) as f32
        };
        (0..output[axis])
            .map(|at| factor(at * window.stride[axis]))
            .collect::<Vec<_>>()
    });
    let factors: Vec<_> = rows
        .iter()
        .flat_map(|row| columns.iter().map(move |column| row * column))
        .collect();
    if factors.iter().any(|&factor| factor != 1.0) {
        result = b.binary(
            Binary::Mul,
            &result,
            &Tensor::of_floats(factors, &output).into(),
        )?;
    }
    sliding.restore(b, result)
}

pub fn global_pool(b: &mut Builder, kind: Reduction, x: &Value) -> Outcome<Value> {
    b.reduce(kind, x, &Vec::from_iter(2..x.rank()))
}
