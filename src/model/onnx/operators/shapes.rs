//! Operators that move elements without changing them.

use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::limits::{self, MAX_WINDOW};
use crate::model::onnx::shape::{axes_of, from_start, position, without_axes};
use crate::model::onnx::tensor::Tensor;
use crate::model::onnx::value::Value;

pub fn identity(_: &mut Builder, call: &Call) -> Result<Value> {
    call.input(0).cloned()
}

pub fn reshape(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let mut lengths = call.known(1)?.ints()?.to_vec();
    if !call.flag("allowzero")? {
        // A length of 0 stands for the input's length on the same axis.
        for (length, &before) in lengths.iter_mut().zip(x.shape()) {
            if *length == 0 {
                *length = before as i64;
            }
        }
    }
    // A length of -1 stands for whatever the other axes leave over.
    let open_axis = lengths.iter().position(|&length| length == -1);
    if let Some(axis) = open_axis {
        lengths[axis] = 1;
    }
    let mut shape = limits::shape_of(&lengths)?;
    if let Some(axis) = open_axis {
        let others: usize = shape.iter().product();
        shape[axis] = x.size() / others.max(1);
    }
    builder.reshape(x, &shape)
}

pub fn flatten(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    // Here the axis may also be one past the last.
    let axis = if call.int("axis", 1)? == x.rank() as i64 {
        x.rank()
    } else {
        call.axis(1, x.rank())?
    };
    let (before, after) = x.shape().split_at(axis);
    builder.reshape(x, &[before.iter().product(), after.iter().product()])
}

pub fn squeeze(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let mut axes = axes_of(call.list("axes", 1)?.unwrap_or_default(), x.rank())?;
    if axes.is_empty() {
        axes.extend((0..x.rank()).filter(|&axis| x.shape()[axis] == 1));
    }
    builder.reshape(x, &without_axes(x.shape(), &axes))
}

pub fn unsqueeze(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let axes = call.required_list("axes", 1)?;
    let rank = x.rank() + axes.len();
    limits::check_rank(rank)?;
    let mut axes = axes_of(axes, rank)?;
    axes.sort_unstable();
    let mut shape = x.shape().to_vec();
    for axis in axes {
        shape.insert(axis, 1);
    }
    builder.reshape(x, &shape)
}

pub fn transpose(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let order = match call.ints("perm")? {
        Some(order) => axes_of(order, x.rank())?,
        None => (0..x.rank()).rev().collect(),
    };
    builder.transpose(x, &order)
}

pub fn concat(builder: &mut Builder, call: &Call) -> Result<Value> {
    concat_parts(builder, call, &call.all_inputs()?)
}

/// Joins `parts`, which must not be empty, along the axis that `call` names.
pub fn concat_parts(builder: &mut Builder, call: &Call, parts: &[Value]) -> Result<Value> {
    let axis = position(call.required_int("axis")?, parts[0].rank(), "axis")?;
    builder.concat(parts, axis)
}

pub fn split(builder: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let axis = call.axis(0, x.rank())?;
    let total = x.shape()[axis];
    let lengths = split_lengths(call, total)?;
    if lengths.len() != call.output_count() || lengths.iter().sum::<usize>() != total {
        bail!(
            "its parts do not make {} outputs with a total length of {total}",
            call.output_count()
        );
    }
    let mut parts = Vec::new();
    let mut start = 0;
    for length in lengths {
        parts.push(builder.slice(x, axis, start, length)?);
        start += length;
    }
    Ok(parts)
}

/// The lengths as given, or else equal ones, of which the last may fall short.
fn split_lengths(call: &Call, total: usize) -> Result<Vec<usize>> {
    let count = call.count("num_outputs", Some(call.output_count()))?;
    let mut lengths = Vec::new();
    if let Some(given) = call.list("split", 1)? {
        for &length in given {
            lengths.extend(limits::shape_of(&[length])?);
        }
    } else {
        let full_length = total.div_ceil(count);
        for part in 0..count {
            let left = total.saturating_sub(part * full_length);
            lengths.push(left.min(full_length));
        }
    }
    Ok(lengths)
}

pub fn slice(builder: &mut Builder, call: &Call) -> Result<Value> {
    let mut x = call.input(0)?.clone();
    let starts = call.required_list("starts", 1)?;
    let ends = call.required_list("ends", 2)?;
    let count = starts.len();
    let default_axes = Vec::from_iter(0..count as i64);
    let axes = axes_of(call.list("axes", 3)?.unwrap_or(&default_axes), x.rank())?;
    let default_steps = vec![1; count];
    let steps = call.list("steps", 4)?.unwrap_or(&default_steps);
    if ends.len() != count || axes.len() != count || steps.len() != count || steps.contains(&0) {
        bail!("its starts, ends, axes and steps differ in number, or a step is zero");
    }
    for (index, axis) in axes.into_iter().enumerate() {
        x = slice_axis(builder, &x, axis, starts[index], ends[index], steps[index])?;
    }
    Ok(x)
}

/// `x[start:end:step]` on one axis.
fn slice_axis(
    builder: &mut Builder,
    x: &Value,
    axis: usize,
    start: i64,
    end: i64,
    step: i64,
) -> Result<Value> {
    let length = x.shape()[axis];
    // A slice ends one position past the last that it takes, which going backwards may be -1.
    let min_end = if step > 0 { 0 } else { -1 };
    let max_bound = length as i64 + min_end;
    let start = from_start(start, length).max(0).min(max_bound);
    let end = from_start(end, length).clamp(min_end, max_bound);
    let distance = ((end - start) * step.signum()).max(0) as u64;
    let count = distance.div_ceil(step.unsigned_abs()) as usize;
    builder.take(x, axis, count, |at| (start + at as i64 * step) as usize)
}

pub fn gather(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let indices = call.known(1)?;
    let axis = call.axis(0, x.rank())?;
    let mut positions = Vec::new();
    for &index in indices.ints()?.iter() {
        positions.push(position(index, x.shape()[axis], "index")?);
    }
    let taken = builder.take(x, axis, positions.len(), |at| positions[at])?;
    let shape = [&x.shape()[..axis], &indices.shape, &x.shape()[axis + 1..]].concat();
    builder.reshape(&taken, &shape)
}

pub fn expand(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let shape = limits::shape_of(call.known(1)?.ints()?)?;
    builder.expand(x, &shape)
}

pub fn tile(builder: &mut Builder, call: &Call) -> Result<Value> {
    let mut x = call.input(0)?.clone();
    let repeats = limits::shape_of(call.known(1)?.ints()?)?;
    if repeats.len() != x.rank() {
        bail!(
            "the repeats {repeats:?} do not suit a tensor of shape {:?}",
            x.shape()
        );
    }
    for (axis, times) in repeats.into_iter().enumerate() {
        let length = x.shape()[axis];
        x = builder.take(&x, axis, length.saturating_mul(times), |at| at % length)?;
    }
    Ok(x)
}

#[derive(Clone, Copy)]
enum PadMode {
    Constant,
    /// The padding repeats the input. The function is given a position outside an axis and the
    /// length of that axis, and returns the position to copy.
    Copy(fn(i64, i64) -> i64),
}

const PAD_MODES: &[(&str, PadMode)] = &[
    ("constant", PadMode::Constant),
    ("edge", PadMode::Copy(nearest_edge)),
    ("reflect", PadMode::Copy(reflect)),
    ("wrap", PadMode::Copy(i64::rem_euclid)),
];

fn nearest_edge(at: i64, length: i64) -> i64 {
    at.clamp(0, length - 1)
}

/// Mirrors at the first and the last element, which are not repeated.
fn reflect(at: i64, length: i64) -> i64 {
    let period = (2 * length - 2).max(1);
    let phase = at.rem_euclid(period);
    phase.min(period - phase)
}

pub fn pad(builder: &mut Builder, call: &Call) -> Result<Value> {
    let mut x = call.input(0)?.clone();
    let mode = call.choice("mode", PAD_MODES)?;
    let pads = call.required_list("pads", 1)?;
    let axes = match call.list("axes", 3)? {
        Some(axes) => axes_of(axes, x.rank())?,
        None => (0..x.rank()).collect(),
    };
    let filler = pad_filler(call, &x)?;
    let too_large = pads
        .iter()
        .any(|pad| pad.unsigned_abs() > MAX_WINDOW as u64);
    if too_large || pads.len() != 2 * axes.len() {
        bail!(
            "its pads are too large, or do not suit a tensor of shape {:?}",
            x.shape()
        );
    }
    for (index, &axis) in axes.iter().enumerate() {
        // All the pads before the axes come first. A negative pad cuts.
        let sides = [pads[index], pads[index + axes.len()]];
        let [cut_before, cut_after] = sides.map(|pad| (-pad).max(0) as usize);
        let [before, after] = sides.map(|pad| pad.max(0) as usize);
        let length = x.shape()[axis].saturating_sub(cut_before + cut_after);
        if length == 0 {
            bail!("nothing is left of axis {axis}");
        }
        x = builder.slice(&x, axis, cut_before, length)?;
        x = match mode {
            PadMode::Constant => builder.pad(&x, axis, [before, after], &filler)?,
            PadMode::Copy(source) => builder.take(&x, axis, before + length + after, |at| {
                source(at as i64 - before as i64, length as i64) as usize
            })?,
        };
    }
    Ok(x)
}

/// The number that a constant padding of `x` consists of.
fn pad_filler(call: &Call, x: &Value) -> Result<Value> {
    if let Some(filler) = call.optional_known(2)?
        && !filler.element().is_float()
        && x.known().is_some()
    {
        return Ok(filler.clone().into());
    }
    // An infinite padding only serves to lose in a max pool, as the most negative number does.
    let filler = call.number("value", 2, 0.0)?.clamp(f32::MIN, f32::MAX);
    Ok(Tensor::of_floats([filler], &[]).cast(x.element()).into())
}

pub fn depth_to_space(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let side = call.count("blocksize", None)?;
    let &[count, channels, height, width] = x.shape() else {
        bail!("a tensor of shape {:?} does not have four axes", x.shape());
    };
    let depth = channels / side / side;
    let (shape, order) = match call.choice("mode", &[("DCR", true), ("CRD", false)])? {
        true => (
            [count, side, side, depth, height, width],
            [0, 3, 4, 1, 5, 2],
        ),
        false => (
            [count, depth, side, side, height, width],
            [0, 1, 4, 2, 5, 3],
        ),
    };
    let blocks = builder.reshape(x, &shape)?;
    let blocks = builder.transpose(&blocks, &order)?;
    builder.reshape(&blocks, &[count, depth, height * side, width * side])
}

pub fn space_to_depth(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let side = call.count("blocksize", None)?;
    let &[count, channels, height, width] = x.shape() else {
        bail!("a tensor of shape {:?} does not have four axes", x.shape());
    };
    let [rows, columns] = [height / side, width / side];
    let order = [("DCR", [0, 3, 5, 1, 2, 4]), ("CRD", [0, 1, 3, 5, 2, 4])];
    let blocks = builder.reshape(x, &[count, channels, rows, side, columns, side])?;
    let blocks = builder.transpose(&blocks, &call.choice("mode", &order)?)?;
    builder.reshape(&blocks, &[count, channels * side * side, rows, columns])
}
