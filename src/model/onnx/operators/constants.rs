//! Constants, casts, and the arithmetic on shapes that is done while reading.

use super::logic;
use crate::model::Binary;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::limits;
use crate::model::onnx::proto::Element;
use crate::model::onnx::shape::from_start;
use crate::model::onnx::tensor::{Data, Tensor};
use crate::model::onnx::value::Value;

pub fn constant(builder: &mut Builder, call: &Call) -> Result<Value> {
    let tensor = if let Some(tensor) = call.tensor("value")? {
        tensor
    } else if let Some(values) = call.ints("value_ints")? {
        Tensor::of_ints(values, &[values.len()])
    } else if let Some(values) = call.floats("value_floats")? {
        Tensor::of_floats(values, &[values.len()])
    } else if let Some(value) = call.optional_int("value_int")? {
        Tensor::of_ints([value], &[])
    } else if let Some(value) = call.optional_float("value_float")? {
        Tensor::of_floats([value], &[])
    } else {
        bail!("only dense numbers are supported");
    };
    builder.totals.add_stored(limits::size_of(&tensor.shape)?)?;
    Ok(tensor.into())
}

pub fn of_shape(builder: &mut Builder, call: &Call) -> Result<Value> {
    let value = call
        .tensor("value")?
        .map_or(Value::scalar(0.0), Value::from);
    let value = builder.reshape(&value, &[])?;
    let shape = limits::shape_of(call.known(0)?.ints()?)?;
    builder.expand(&value, &shape)
}

pub fn shape(_: &mut Builder, call: &Call) -> Result<Value> {
    let shape = call.input(0)?.shape();
    let rank = shape.len();
    let start = clamped_axis(call.int("start", 0)?, rank);
    let end = clamped_axis(call.int("end", rank as i64)?, rank);
    let lengths: Vec<_> = (start..end).map(|axis| shape[axis] as i64).collect();
    let count = lengths.len();
    Ok(Tensor::of_ints(lengths, &[count]).into())
}

fn clamped_axis(axis: i64, rank: usize) -> usize {
    from_start(axis, rank).clamp(0, rank as i64) as usize
}

pub fn size(_: &mut Builder, call: &Call) -> Result<Value> {
    let size = call.input(0)?.size();
    Ok(Tensor::of_ints([size as i64], &[]).into())
}

pub fn range(builder: &mut Builder, call: &Call) -> Result<Value> {
    call.ignore("stash_type");
    let start = call.known(0)?;
    let end = call.known(1)?;
    let step = precise_scalar(call.known(2)?)?;
    if step == 0.0 {
        bail!("its step is zero");
    }
    let distance = precise_scalar(end)? - precise_scalar(start)?;
    let count = (distance / step).ceil() as usize;
    builder.totals.add_derived(&[count])?;

    // `start + step * index`, in the type of the inputs.
    let indices = Tensor::of_ints(Vec::from_iter(0..count as i64), &[count]);
    let indices = Value::from(indices.cast(start.element()));
    let offsets = builder.binary(Binary::Mul, &indices, call.input(2)?)?;
    builder.binary(Binary::Add, &offsets, call.input(0)?)
}

/// Like [`Tensor::scalar`], but does not round an integer to float32.
fn precise_scalar(tensor: &Tensor) -> Result<f64> {
    let rounded = tensor.scalar()?;
    match &tensor.data {
        Data::Int(values, _) => Ok(values[0] as f64),
        Data::Float(_) => Ok(rounded.into()),
    }
}

pub fn cast(builder: &mut Builder, call: &Call) -> Result<Value> {
    let to = Element::from_code(call.required_int("to")?)?;
    cast_to(builder, call, to)
}

pub fn cast_like(builder: &mut Builder, call: &Call) -> Result<Value> {
    cast_to(builder, call, call.input(1)?.element())
}

fn cast_to(builder: &mut Builder, call: &Call, to: Element) -> Result<Value> {
    // These concern floats of 8 bits.
    call.ignore("saturate");
    call.ignore("round_mode");
    match call.input(0)? {
        Value::Known(tensor) => builder.cast(tensor, to),
        x if to.is_float() => Ok(x.clone()),
        x if to == Element::Bool => logic::is_nonzero(builder, x),
        _ => bail!("casting a value computed from the image to {to:?} is not supported"),
    }
}

pub fn remainder(builder: &mut Builder, call: &Call) -> Result<Value> {
    let takes_sign_of_divisor = !call.flag("fmod")?;
    let [dividends, divisors] = builder.align(call.known(0)?, call.known(1)?)?;
    if let Data::Float(values) = &dividends.data {
        let pairs = values.iter().zip(divisors.floats()?.iter());
        let remainders = pairs.map(|(dividend, divisor)| match dividend % divisor {
            rest if takes_sign_of_divisor && rest * divisor < 0.0 => rest + divisor,
            rest => rest,
        });
        return Ok(Tensor::of_floats(Vec::from_iter(remainders), &dividends.shape).into());
    }
    let mut remainders = Vec::new();
    for (&dividend, &divisor) in dividends.ints()?.iter().zip(divisors.ints()?.iter()) {
        let Some(mut remainder) = dividend.checked_rem(divisor) else {
            bail!("an integer overflows or is divided by zero");
        };
        if takes_sign_of_divisor && remainder.signum() == -divisor.signum() {
            remainder += divisor;
        }
        remainders.push(remainder);
    }
    let data = Data::Int(remainders.into(), dividends.element());
    Ok(Tensor::new(data, &dividends.shape).into())
}
