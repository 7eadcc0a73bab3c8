//! Operators that move elements without changing them.

use crate::model::onnx::Outcome;
use crate::model::onnx::builder::{Builder, Value};
use crate::model::onnx::call::{Call, missing};
use crate::model::onnx::limits;
use crate::model::onnx::proto::Element;
use crate::model::onnx::tensor::{Tensor, axes_of, position, with_length};

pub fn reshape(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, wanted) = (call.input(0)?, call.known(1)?.ints()?);
    let zero_is_a_length = call.flag("allowzero")?;
    let open = wanted.iter().position(|&length| length == -1);
    let length = |(axis, &length): (usize, &i64)| match x.shape().get(axis) {
        Some(&kept) if length == 0 && !zero_is_a_length => kept as i64,
        _ if open == Some(axis) => 1,
        _ => length,
    };
    let mut shape = limits::shape_of(&wanted.iter().enumerate().map(length).collect::<Vec<_>>())?;
    if let Some(axis) = open {
        shape[axis] = x.size() / shape.iter().product::<usize>().max(1);
    }
    b.reshape(x, &shape)
}

pub fn flatten(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.input(0)?;
    let axis = if call.int("axis", 1)? == x.rank() as i64 {
        x.rank()
    } else {
        call.axis(1, x.rank())?
    };
    let (before, after) = x.shape().split_at(axis);
    b.reshape(x, &[before.iter().product(), after.iter().product()])
}

pub fn squeeze(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.input(0)?;
    let axes = axes_of(call.list("axes", 1)?.unwrap_or_default(), x.rank())?;
    let goes = |axis: usize| {
        if axes.is_empty() {
            x.shape()[axis] == 1
        } else {
            axes.contains(&axis)
        }
    };
    b.reshape(
        x,
        &(0..x.rank())
            .filter(|&axis| !goes(axis))
            .map(|axis| x.shape()[axis])
            .collect::<Vec<_>>(),
    )
}

pub fn unsqueeze(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, axes) = (
        call.input(0)?,
        call.list("axes", 1)?.ok_or_else(|| missing("axes"))?,
    );
    limits::size_of(&vec![1; x.rank() + axes.len()])?;
    let mut axes = axes_of(axes, x.rank() + axes.len())?;
    axes.sort_unstable();
    let mut shape = x.shape().to_vec();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    b.reshape(x, &shape)
}

pub fn transpose(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.input(0)?;
    let order = call
        .ints("perm")?
        .map_or(Ok((0..x.rank()).rev().collect()), |order| {
            axes_of(order, x.rank())
        })?;
    b.transpose(x, &order)
}

/// `parts` must not be empty.
pub fn concat(b: &mut Builder, call: &Call, parts: &[Value]) -> Outcome<Value> {
    let axis = call.optional_int("axis")?.ok_or_else(|| missing("axis"))?;
    b.concat(parts, position(axis, parts[0].rank(), "axis")?)
}

pub fn split(b: &mut Builder, call: &Call) -> Outcome<Vec<Value>> {
    let x = call.input(0)?;
    let (axis, count) = (
        call.axis(0, x.rank())?,
        call.count("num_outputs", Some(call.output_count()))?,
    );
    let (total, most) = (x.shape()[axis], x.shape()[axis].div_ceil(count));
    let lengths: Vec<usize> = match call.list("split", 1)? {
        Some(lengths) => lengths
            .iter()
            .map(|&length| Ok(limits::shape_of(&[length])?[0]))
            .collect::<Outcome<_>>()?,
        None => (0..count)
            .map(|part| total.saturating_sub(part * most).min(most))
            .collect(),
    };
    if lengths.len() != call.output_count() || lengths.iter().sum::<usize>() != total {
        return Err(format!(
            "its parts do not make {} outputs with a total length of {total}",
            call.output_count()
        ));
    }
    let mut end = 0;
    let part = |length| {
        end += length;
        b.slice(x, axis, end - length, length)
    };
    lengths.into_iter().map(part).collect()
}

pub fn slice(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let mut x = call.input(0)?.clone();
    let starts = call.list("starts", 1)?.ok_or_else(|| missing("starts"))?;
    let ends = call.list("ends", 2)?.ok_or_else(|| missing("ends"))?;
    let (leading, ones) = (
        Vec::from_iter(0..starts.len() as i64),
        vec![1; starts.len()],
    );
    let axes = axes_of(call.list("axes", 3)?.unwrap_or(&leading), x.rank())?;
    let steps = call.list("steps", 4)?.unwrap_or(&ones);
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
        return Err("its starts, ends, axes and steps differ in number, or a step is zero".into());
    }
    for (index, axis) in axes.into_iter().enumerate() {
        let (length, step) = (x.shape()[axis] as i64, steps[index]);
        let last = if step > 0 { length } else { length - 1 };
        let bound = |bound: i64, first: i64| {
            (if bound < 0 { bound + length } else { bound })
                .max(first)
                .min(last)
        };
        let (start, end) = (
            bound(starts[index], 0),
            bound(ends[index], if step > 0 { 0 } else { -1 }),
        );
        let count = (((end - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        x = b.take(&x, axis, count as usize, |at| {
            (start + at as i64 * step) as usize
        })?;
    }
    Ok(x)
}

pub fn gather(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, wanted) = (call.input(0)?, call.known(1)?);
    let axis = call.axis(0, x.rank())?;
    let indices = wanted
        .ints()?
        .iter()
        .map(|&index| position(index, x.shape()[axis], "index"));
    let indices = indices.collect::<Outcome<Vec<_>>>()?;
    let taken = b.take(x, axis, indices.len(), |at| indices[at])?;
    b.reshape(
        &taken,
        &[&x.shape()[..axis], &wanted.shape, &x.shape()[axis + 1..]].concat(),
    )
}

pub fn expand(b: &mut Builder, call: &Call) -> Outcome<Value> {
    b.expand(call.input(0)?, &limits::shape_of(call.known(1)?.ints()?)?)
}

pub fn tile(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, repeats) = (call.input(0)?, limits::shape_of(call.known(1)?.ints()?)?);
    if repeats.len() != x.rank() {
        return Err(format!(
            "the repeats {repeats:?} do not suit a tensor of shape {:?}",
            x.shape()
        ));
    }
    x.shape()
        .iter()
        .enumerate()
        .try_fold(x.clone(), |x, (axis, &length)| {
            b.take(&x, axis, length.saturating_mul(repeats[axis]), |at| {
                at % length
            })
        })
}

pub fn pad(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let mut x = call.input(0)?.clone();
    let mode = call.choice("mode", &["constant", "edge", "reflect", "wrap"])?;
    let pads = call.list("pads", 1)?.ok_or_else(|| missing("pads"))?;
    let axes = call
        .list("axes", 3)?
        .map_or(Ok((0..x.rank()).collect()), |axes| axes_of(axes, x.rank()))?;
    // An infinite padding only serves to lose in a max pool, as the most negative number does.
    let filler = match call.optional_known(2)? {
        Some(filler) if !filler.element().is_float() && x.known().is_some() => filler.clone(),
        _ => Tensor::of_floats(
            [call.number("value", 2, 0.0)?.clamp(f32::MIN, f32::MAX)],
            &[],
        )
        .cast(x.known().map_or(Element::Float, Tensor::element)),
    };
    if pads.len() != 2 * axes.len()
        || pads
            .iter()
            .any(|pad| pad.unsigned_abs() > limits::WINDOW as u64)
    {
        return Err(format!(
            "its pads are too large, or do not suit a tensor of shape {:?}",
            x.shape()
        ));
    }
    for (index, &axis) in axes.iter().enumerate() {
        let sides = [pads[index], pads[index + axes.len()]];
        let ([cut_before, cut_after], added) = (
            sides.map(|pad| (-pad).max(0) as usize),
            sides.map(|pad| pad.max(0) as usize),
        );
        let length = x.shape()[axis].saturating_sub(cut_before + cut_after);
        if length == 0 {
            return Err(format!("nothing is left of axis {axis}"));
        }
        x = b.slice(&x, axis, cut_before, length)?;
        x = match mode {
            "constant" => pad_with(b, &x, axis, added, &filler.clone().into())?,
            _ => b.take(&x, axis, added[0] + length + added[1], |at| {
                fold_back(mode, at as i64 - added[0] as i64, length as i64)
            })?,
        };
    }
    Ok(x)
}

/// The position inside an axis that one outside it copies.
fn fold_back(mode: &str, at: i64, length: i64) -> usize {
    let period = (2 * length - 2).max(1);
    (match mode {
        "edge" => at.clamp(0, length - 1),
        "wrap" => at.rem_euclid(length),
        _ => at.rem_euclid(period).min(period - at.rem_euclid(period)),
    }) as usize
}

/// Adds slices of `filler` before and after `x`.
pub fn pad_with(
    b: &mut Builder,
    x: &Value,
    axis: usize,
    added: [usize; 2],
    filler: &Value,
) -> Outcome<Value> {
    if added == [0, 0] {
        return Ok(x.clone());
    }
    let filler = b.reshape(filler, &[])?;
    let [before, after] =
        added.map(|count| b.expand(&filler, &with_length(x.shape(), axis, count)));
    b.concat(&[before?, x.clone(), after?], axis)
}
