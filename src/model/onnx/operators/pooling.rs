//! Pooling, over a sliding window or over whole channels.

use super::sliding::{Rounding, Sliding};
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::Result;
use crate::model::onnx::tensor::Tensor;
use crate::model::onnx::value::Value;
use crate::model::{Binary, Op, Reduction, Window};

/// The axes before this one are the batch and the channels.
const FIRST_SPATIAL_AXIS: usize = 2;

pub fn max(builder: &mut Builder, call: &Call) -> Result<Value> {
    // It orders the indices, an output that is refused where it is read.
    call.ignore("storage_order");
    let sliding = read_sliding(builder, call, call.input(0)?)?;
    let result = pool(builder, &sliding, Op::MaxPool, f32::MIN)?;
    sliding.restore_rank(builder, result)
}

pub fn average(builder: &mut Builder, call: &Call) -> Result<Value> {
    average_of(builder, call, call.input(0)?)
}

/// The average pool of `x`, as the attributes of `call` say.
pub fn average_of(builder: &mut Builder, call: &Call, x: &Value) -> Result<Value> {
    let sliding = read_sliding(builder, call, x)?;
    let padding_counts = call.flag("count_include_pad")?;
    let mut result = pool(builder, &sliding, Op::AveragePool, 0.0)?;

    // Our pool counts all padding, so a factor corrects the windows whose padding should not count.
    builder.totals.add_derived(&sliding.output)?;
    let rows = corrections(&sliding, 0, padding_counts);
    let columns = corrections(&sliding, 1, padding_counts);
    let mut factors = Vec::new();
    for row in rows {
        factors.extend(columns.iter().map(|column| row * column));
    }
    if factors.iter().any(|&factor| factor != 1.0) {
        let factors = Tensor::of_floats(factors, &sliding.output);
        result = builder.binary(Binary::Mul, &result, &factors.into())?;
    }
    sliding.restore_rank(builder, result)
}

pub fn global_average(builder: &mut Builder, call: &Call) -> Result<Value> {
    global(builder, Reduction::Mean, call.input(0)?)
}

pub fn global_max(builder: &mut Builder, call: &Call) -> Result<Value> {
    global(builder, Reduction::Max, call.input(0)?)
}

/// Reduces each channel of `x` to one value.
pub fn global(builder: &mut Builder, kind: Reduction, x: &Value) -> Result<Value> {
    builder.reduce(kind, x, &Vec::from_iter(FIRST_SPATIAL_AXIS..x.rank()))
}

fn read_sliding(builder: &mut Builder, call: &Call, x: &Value) -> Result<Sliding> {
    let kernel = call.required_ints("kernel_shape")?;
    let rounding = if call.flag("ceil_mode")? {
        Rounding::Up
    } else {
        Rounding::Down
    };
    Sliding::new(builder, call, x, kernel, rounding)
}

/// Adds the pool `op`, whose padding stands for `filler`.
fn pool(
    builder: &mut Builder,
    sliding: &Sliding,
    op: fn(Window) -> Op,
    filler: f32,
) -> Result<Value> {
    let mut x = sliding.x.clone();
    let mut window = sliding.window;
    for axis in 0..2 {
        let before = window.pad_before[axis];
        let after = window.pad_after[axis];
        // Back ends disagree about a window that holds only padding, so then we pad the input.
        let may_miss_input = window.dilation[axis] > 1 || before.max(after) >= window.kernel[axis];
        if may_miss_input {
            let filler = Value::scalar(filler);
            x = builder.pad(&x, FIRST_SPATIAL_AXIS + axis, [before, after], &filler)?;
            window.pad_before[axis] = 0;
            window.pad_after[axis] = 0;
        }
    }
    let channels = x.shape()[1];
    builder.push(op(window), &[&x], &sliding.output_shape(channels))
}

/// For each window along `axis`, the kernel's length divided by the number of elements that count.
fn corrections(sliding: &Sliding, axis: usize, padding_counts: bool) -> Vec<f32> {
    let window = &sliding.window;
    let input_end = window.pad_before[axis] + sliding.x.shape()[FIRST_SPATIAL_AXIS + axis];
    // Positions on the padded axis. The padding for rounding up never counts.
    let counted = if padding_counts {
        0..input_end + window.pad_after[axis] - sliding.rounding_pad[axis]
    } else {
        window.pad_before[axis]..input_end
    };
    let mut factors = Vec::new();
    for at in 0..sliding.output[axis] {
        let start = at * window.stride[axis];
        let before_end = elements_before(window, axis, start, counted.end);
        let before_start = elements_before(window, axis, start, counted.start);
        let count = (before_end - before_start).max(1);
        factors.push(window.kernel[axis] as f32 / count as f32);
    }
    factors
}

/// How many of the elements that a window at `start` reads lie before the position `bound`.
fn elements_before(window: &Window, axis: usize, start: usize, bound: usize) -> usize {
    let distance = bound.saturating_sub(start);
    distance
        .div_ceil(window.dilation[axis])
        .min(window.kernel[axis])
}
