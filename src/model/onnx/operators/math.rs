//! Activations, arithmetic and reductions that are more than one primitive or have attributes.

use crate::model::onnx::Outcome;
use crate::model::onnx::builder::{Builder, Value};
use crate::model::onnx::call::Call;
use crate::model::onnx::proto::Element;
use crate::model::onnx::tensor::{Tensor, axes_of, broadcast};
use crate::model::{Binary, Reduction, Unary};

pub fn selu(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (alpha, gamma) = (
        call.float("alpha", 1.673_263_2)?,
        call.float("gamma", 1.050_701)?,
    );
    b.unary(Unary::Elu { alpha, gamma }, call.input(0)?)
}

pub fn hard_sigmoid(b: &mut Builder, call: &Call) -> Outcome<Value> {
    b.unary(
        Unary::HardSigmoid {
            slope: call.float("alpha", 0.2)?,
            offset: call.float("beta", 0.5)?,
        },
        call.input(0)?,
    )
}

pub fn parametric_relu(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, slope) = (call.input(0)?, call.input(1)?);
    if let Some(slope) = slope
        .known()
        .filter(|slope| slope.size() == 1 && slope.shape.len() <= x.rank())
    {
        return b.unary(
            Unary::LeakyRelu {
                slope: slope.scalar()?,
            },
            x,
        );
    }
    let negative = b.binary(Binary::Min, x, &Value::scalar(0.0))?;
    let (leak, positive) = (
        b.binary(Binary::Mul, &negative, slope)?,
        b.unary(Unary::Relu, x)?,
    );
    b.binary(Binary::Add, &positive, &leak)
}

pub fn swish(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let scaled = b.scale(call.input(0)?, call.float("alpha", 1.0)?)?;
    let gate = b.unary(Unary::Sigmoid, &scaled)?;
    b.binary(Binary::Mul, call.input(0)?, &gate)
}

pub fn hard_swish(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let gate = b.unary(
        Unary::HardSigmoid {
            slope: 1.0 / 6.0,
            offset: 0.5,
        },
        call.input(0)?,
    )?;
    b.binary(Binary::Mul, call.input(0)?, &gate)
}

pub fn mish(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let soft = b.unary(Unary::Softplus, call.input(0)?)?;
    let gate = b.unary(Unary::Tanh, &soft)?;
    b.binary(Binary::Mul, call.input(0)?, &gate)
}

pub fn gelu(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.input(0)?;
    if call.choice("approximate", &["none", "tanh"])? == "none" {
        return b.unary(Unary::Gelu, x);
    }
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    let cube = b.unary(Unary::Power { exponent: 3.0 }, x)?;
    let bend = b.scale(&cube, 0.044_715)?;
    let sum = b.binary(Binary::Add, x, &bend)?;
    let scaled = b.scale(&sum, (8.0 / std::f32::consts::PI).sqrt())?;
    let gate = b.unary(Unary::Sigmoid, &scaled)?;
    b.binary(Binary::Mul, x, &gate)
}

pub fn clip(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (min, max) = (
        call.number("min", 1, f32::MIN)?,
        call.number("max", 2, f32::MAX)?,
    );
    if min.is_nan() || max.is_nan() {
        return Err("a bound is not a number".into());
    }
    let mut x = call.input(0)?.clone();
    if x.known().is_none_or(|tensor| tensor.element().is_float()) {
        return b.unary(
            Unary::Clip {
                min: min.min(max),
                max,
            },
            &x,
        );
    }
    for (function, bound) in [
        (Binary::Max, call.optional(1)),
        (Binary::Min, call.optional(2)),
    ] {
        x = bound.map_or(Ok(x.clone()), |bound| b.binary(function, &x, bound))?;
    }
    Ok(x)
}

pub fn combine(b: &mut Builder, call: &Call, function: Binary) -> Outcome<Value> {
    let inputs = call.all()?;
    inputs[1..]
        .iter()
        .try_fold(inputs[0].clone(), |total, input| {
            b.binary(function, &total, input)
        })
}

pub fn mean(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let total = combine(b, call, Binary::Add)?;
    b.scale(&total, 1.0 / call.input_count() as f32)
}

pub fn power(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, exponents) = (call.input(0)?, call.known(1)?);
    if let Some(bases) = x.known() {
        let [bases, exponents] = b.align(bases, exponents)?;
        let exponents = exponents.cast(Element::Float);
        let powers: Vec<_> = bases
            .floats()?
            .iter()
            .zip(exponents.floats()?.iter())
            .map(|(x, &y)| x.powf(y))
            .collect();
        return Ok(Tensor::of_floats(powers, &bases.shape).into());
    }
    let power = b.unary(
        Unary::Power {
            exponent: exponents.scalar()?,
        },
        x,
    )?;
    b.expand(&power, &exponents.shape)
}

pub fn negate(b: &mut Builder, x: &Value) -> Outcome<Value> {
    let element = x.known().map_or(Element::Float, Tensor::element);
    b.binary(
        Binary::Mul,
        x,
        &Tensor::of_ints([-1], &[]).cast(element).into(),
    )
}

/// `Where`, with a constant condition. It picks from both branches joined, so the other one cannot leak a NaN.
pub fn select(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (condition, yes, no) = (call.known(0)?, call.input(1)?, call.input(2)?);
    let shape = broadcast(&condition.shape, &broadcast(yes.shape(), no.shape())?)?;
    let size = b.allot(&shape)?;
    let truths = condition.expand(&shape).ints()?.clone();
    if truths.windows(2).all(|pair| pair[0] == pair[1]) {
        return b.expand(if truths.first() == Some(&0) { no } else { yes }, &shape);
    }
    let mut flat = |branch| {
        b.expand(branch, &shape)
            .and_then(|branch| b.reshape(&branch, &[size]))
    };
    let branches = [flat(no)?, flat(yes)?];
    let joined = b.concat(&branches, 0)?;
    let picked = b.take(&joined, 0, size, |at| {
        at + size * usize::from(truths[at] != 0)
    })?;
    b.reshape(&picked, &shape)
}

/// Reads the axes of a `Reduce` operator. `reduction` leaves them in place with length 1.
pub fn reduce(
    b: &mut Builder,
    call: &Call,
    reduction: fn(&mut Builder, &Value, &[usize]) -> Outcome<Value>,
) -> Outcome<Value> {
    let x = call.input(0)?;
    let mut axes = axes_of(call.list("axes", 1)?.unwrap_or_default(), x.rank())?;
    if !call.flag("noop_with_empty_axes")? && axes.is_empty() {
        axes.extend(0..x.rank());
    }
    let result = reduction(b, x, &axes)?;
    if call.int("keepdims", 1)? != 0 {
        return Ok(result);
    }
    let kept: Vec<_> = (0..x.rank())
        .filter(|axis| !axes.contains(axis))
        .map(|axis| x.shape()[axis])
        .collect();
    b.reshape(&result, &kept)
}

pub fn minimum(b: &mut Builder, x: &Value, axes: &[usize]) -> Outcome<Value> {
    if x.known().is_some() {
        return axes.iter().try_fold(x.clone(), |x, &axis| {
            x.known()
                .map_or(Ok(x.clone()), |x| b.fold(Binary::Min, x, axis))
        });
    }
    let negated = negate(b, x)?;
    let top = b.reduce(Reduction::Max, &negated, axes)?;
    negate(b, &top)
}

/// The Euclidean length.
pub fn length(b: &mut Builder, x: &Value, axes: &[usize]) -> Outcome<Value> {
    let squares = b.unary(Unary::Power { exponent: 2.0 }, x)?;
    let total = b.reduce(Reduction::Sum, &squares, axes)?;
    b.unary(Unary::Sqrt, &total)
}
