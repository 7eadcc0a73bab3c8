//! Constants, casts, and the arithmetic on shapes that is done while reading.

use crate::model::Binary;
use crate::model::onnx::Outcome;
use crate::model::onnx::builder::{Builder, Value};
use crate::model::onnx::call::{Call, missing};
use crate::model::onnx::limits;
use crate::model::onnx::proto::Element;
use crate::model::onnx::tensor::{Data, Tensor};

pub fn constant(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let tensor = if let Some(tensor) = call.tensor("value")? {
        tensor
    } else if let Some(values) = call.ints("value_ints")? {
        Tensor::of_ints(values, &[values.len()])
    } else if let Some(values) = call.floats("value_floats")? {
        Tensor::of_floats(values, &[values.len()])
    } else if let Some(value) = call.optional_int("value_int")? {
        Tensor::of_ints([value], &[])
    } else {
        Tensor::of_floats(
            [call
                .optional_float("value_float")?
                .ok_or("only dense numbers are supported")?],
            &[],
        )
    };
    b.store(limits::size_of(&tensor.shape)?)?;
    Ok(tensor.into())
}

pub fn of_shape(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let value = call
        .tensor("value")?
        .map_or(Value::scalar(0.0), Value::from);
    let value = b.reshape(&value, &[])?;
    b.expand(&value, &limits::shape_of(call.known(0)?.ints()?)?)
}

pub fn shape(_: &mut Builder, call: &Call) -> Outcome<Value> {
    let shape = call.input(0)?.shape();
    let rank = shape.len() as i64;
    let bound = |bound: i64| (if bound < 0 { bound + rank } else { bound }).clamp(0, rank) as usize;
    let lengths = shape
        .get(bound(call.int("start", 0)?)..bound(call.int("end", rank)?))
        .unwrap_or_default();
    Ok(Tensor::of_ints(
        lengths
            .iter()
            .map(|&length| length as i64)
            .collect::<Vec<_>>(),
        &[lengths.len()],
    )
    .into())
}

pub fn size(_: &mut Builder, call: &Call) -> Outcome<Value> {
    Ok(Tensor::of_ints([call.input(0)?.size() as i64], &[]).into())
}

pub fn range(b: &mut Builder, call: &Call) -> Outcome<Value> {
    call.irrelevant(&["stash_type"]);
    let [start, end, step] = [call.known(0)?, call.known(1)?, call.known(2)?];
    let exact = |tensor: &Tensor| {
        tensor
            .scalar()
            .map(|x| tensor.ints().map_or(f64::from(x), |ints| ints[0] as f64))
    };
    if exact(step)? == 0.0 {
        return Err("its step is zero".into());
    }
    let count = ((exact(end)? - exact(start)?) / exact(step)?).ceil() as usize;
    b.allot(&[count])?;
    let counter =
        Tensor::of_ints((0..count as i64).collect::<Vec<_>>(), &[count]).cast(start.element());
    let offsets = b.binary(Binary::Mul, &counter.into(), call.input(2)?)?;
    b.binary(Binary::Add, &offsets, call.input(0)?)
}

pub fn cast(b: &mut Builder, call: &Call) -> Outcome<Value> {
    convert(
        b,
        call,
        Element::from_code(call.optional_int("to")?.ok_or_else(|| missing("to"))?)?,
    )
}

pub fn cast_like(b: &mut Builder, call: &Call) -> Outcome<Value> {
    convert(
        b,
        call,
        call.input(1)?
            .known()
            .map_or(Element::Float, Tensor::element),
    )
}

fn convert(b: &mut Builder, call: &Call, to: Element) -> Outcome<Value> {
    // These concern floats of 8 bits.
    call.irrelevant(&["saturate", "round_mode"]);
    match call.input(0)? {
        Value::Known(tensor) => b.allot(&tensor.shape).map(|_| tensor.cast(to).into()),
        x if to.is_float() => Ok(x.clone()),
        _ => Err(format!(
            "casting a value computed from the image to {to:?} is not supported"
        )),
    }
}

pub fn remainder(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let sign_of_dividend = call.flag("fmod")?;
    let [left, right] = b.align(call.known(0)?, call.known(1)?)?;
    let remainder = |(&dividend, &divisor): (&i64, &i64)| {
        let rest = dividend.checked_rem(divisor)?;
        Some(
            if !sign_of_dividend && rest != 0 && (rest < 0) != (divisor < 0) {
                rest + divisor
            } else {
                rest
            },
        )
    };
    let values = left
        .ints()?
        .iter()
        .zip(right.ints()?.iter())
        .map(remainder)
        .collect::<Option<_>>();
    let data = Data::Int(
        values.ok_or("an integer overflows or is divided by zero")?,
        left.element(),
    );
    Ok(Tensor {
        shape: left.shape,
        data,
    }
    .into())
}

pub fn product(b: &mut Builder, x: &Value, axes: &[usize]) -> Outcome<Value> {
    axes.iter().try_fold(x.clone(), |x, &axis| {
        b.fold(
            Binary::Mul,
            x.known()
                .ok_or("only a product of constants is supported")?,
            axis,
        )
    })
}

pub fn compare(
    b: &mut Builder,
    call: &Call,
    holds: fn(std::cmp::Ordering) -> bool,
) -> Outcome<Value> {
    let [left, right] = b.align(call.known(0)?, call.known(1)?)?;
    let truths = match &left.data {
        Data::Int(values, _) => values
            .iter()
            .zip(right.ints()?.iter())
            .map(|(a, b)| holds(a.cmp(b)).into())
            .collect(),
        Data::Float(values) => values
            .iter()
            .zip(right.floats()?.iter())
            .map(|(a, b)| a.partial_cmp(b).is_some_and(holds).into())
            .collect(),
    };
    Ok(Tensor {
        shape: left.shape,
        data: Data::Int(truths, Element::Bool),
    }
    .into())
}

pub fn not(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let truth = Tensor::of_ints([1], &[]).cast(Element::Bool);
    b.binary(Binary::Sub, &truth.into(), &call.known(0)?.clone().into())
}
