//! Comparisons, logic and `Where`. A node holds a truth value as the float 0 or 1.

use std::cmp::Ordering;

use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::Result;
use crate::model::onnx::proto::Element;
use crate::model::onnx::shape::broadcast;
use crate::model::onnx::tensor::{Data, Tensor};
use crate::model::onnx::value::Value;
use crate::model::{Binary, Graph, NodeId, Op};

/// Whether `holds` for the order of each pair of values. It never holds for a NaN.
pub fn compare(
    builder: &mut Builder,
    a: &Value,
    b: &Value,
    holds: fn(Ordering) -> bool,
) -> Result<Value> {
    if let (Some(a), Some(b)) = (a.known(), b.known()) {
        let [left, right] = builder.align(a, b)?;
        let truths = match &left.data {
            Data::Int(values, _) => compare_values(values, right.ints()?, holds),
            Data::Float(values) => compare_values(values, right.floats()?, holds),
        };
        return Ok(Tensor::new(truths, &left.shape).into());
    }
    let (a, b) = (as_floats(builder, a)?, as_floats(builder, b)?);
    let strictly = match holds(Ordering::Less) {
        true => builder.binary(Binary::Less, &a, &b)?,
        false if holds(Ordering::Greater) => builder.binary(Binary::Less, &b, &a)?,
        false => return builder.binary(Binary::Equal, &a, &b),
    };
    if !holds(Ordering::Equal) {
        return Ok(strictly);
    }
    let equal = builder.binary(Binary::Equal, &a, &b)?;
    builder.binary(Binary::Add, &strictly, &equal)
}

fn compare_values<T: PartialOrd>(left: &[T], right: &[T], holds: fn(Ordering) -> bool) -> Data {
    let truths = left
        .iter()
        .zip(right)
        .map(|(a, b)| a.partial_cmp(b).is_some_and(holds));
    Data::Int(truths.map(i64::from).collect(), Element::Bool)
}

pub fn as_floats(builder: &mut Builder, x: &Value) -> Result<Value> {
    match x.known() {
        Some(tensor) if !tensor.element().is_float() => builder.cast(tensor, Element::Float),
        _ => Ok(x.clone()),
    }
}

pub fn is_nan(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let is_number = compare(builder, x, x, Ordering::is_eq)?;
    negation(builder, &is_number)
}

pub fn is_infinite(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let mut found = builder.expand(&truth(false), x.shape())?;
    let [lowest, highest] = [f32::MIN, f32::MAX].map(Value::scalar);
    let sides = [
        ("detect_negative", x, &lowest),
        ("detect_positive", &highest, x),
    ];
    for (attribute, smaller, larger) in sides {
        if call.int(attribute, 1)? != 0 {
            let is_beyond = compare(builder, smaller, larger, Ordering::is_lt)?;
            found = combine(builder, Binary::Max, &found, &is_beyond)?;
        }
    }
    Ok(found)
}

pub fn is_nonzero(builder: &mut Builder, x: &Value) -> Result<Value> {
    let is_zero = compare(builder, x, &Value::scalar(0.0), Ordering::is_eq)?;
    negation(builder, &is_zero)
}

pub fn sign(builder: &mut Builder, call: &Call) -> Result<Value> {
    let given = call.input(0)?;
    let x = as_floats(builder, given)?;
    let zero = Value::scalar(0.0);
    let positive = builder.binary(Binary::Less, &zero, &x)?;
    let negative = builder.binary(Binary::Less, &x, &zero)?;
    match builder.binary(Binary::Sub, &positive, &negative)? {
        Value::Known(signs) => builder.cast(&signs, given.element()),
        signs => Ok(signs),
    }
}

pub fn and(builder: &mut Builder, call: &Call) -> Result<Value> {
    combine(builder, Binary::Min, call.input(0)?, call.input(1)?)
}

pub fn or(builder: &mut Builder, call: &Call) -> Result<Value> {
    combine(builder, Binary::Max, call.input(0)?, call.input(1)?)
}

pub fn xor(builder: &mut Builder, call: &Call) -> Result<Value> {
    let is_equal = compare(builder, call.input(0)?, call.input(1)?, Ordering::is_eq)?;
    negation(builder, &is_equal)
}

pub fn not(builder: &mut Builder, call: &Call) -> Result<Value> {
    negation(builder, call.input(0)?)
}

fn truth(holds: bool) -> Value {
    let number = Tensor::of_ints([i64::from(holds)], &[]);
    number.cast(Element::Bool).into()
}

fn negation(builder: &mut Builder, x: &Value) -> Result<Value> {
    combine(builder, Binary::Sub, &truth(true), x)
}

/// Arithmetic on truth values.
fn combine(builder: &mut Builder, function: Binary, a: &Value, b: &Value) -> Result<Value> {
    if a.known().is_some() && b.known().is_some() {
        return builder.binary(function, a, b);
    }
    let (a, b) = (as_floats(builder, a)?, as_floats(builder, b)?);
    builder.binary(function, &a, &b)
}

/// `Where`.
pub fn select(builder: &mut Builder, call: &Call) -> Result<Value> {
    let condition = call.input(0)?;
    let if_true = call.input(1)?;
    let if_false = call.input(2)?;
    let branch_shape = broadcast(if_true.shape(), if_false.shape())?;
    let shape = broadcast(condition.shape(), &branch_shape)?;
    match condition {
        Value::Known(condition) => pick(builder, condition, [if_false, if_true], &shape),
        Value::Node { id, .. } if is_nan_of_softmax(&builder.graph, *id) => {
            builder.expand(if_false, &shape)
        }
        Value::Node { .. } => {
            let otherwise = negation(builder, condition)?;
            let first = builder.binary(Binary::Mask, if_true, condition)?;
            let second = builder.binary(Binary::Mask, if_false, &otherwise)?;
            builder.binary(Binary::Add, &first, &second)
        }
    }
}

/// Exporters guard attention against a row that is masked with infinities. No constant here is
/// infinite, so such a NaN could only come from a diverged network, and that should show.
fn is_nan_of_softmax(graph: &Graph, id: NodeId) -> bool {
    let negated = &graph.nodes[id];
    if negated.op != Op::Binary(Binary::Sub) {
        return false;
    }
    let is_number = &graph.nodes[negated.inputs[1]];
    is_number.op == Op::Binary(Binary::Equal)
        && is_number.inputs[0] == is_number.inputs[1]
        && matches!(graph.nodes[is_number.inputs[0]].op, Op::Softmax { .. })
}

/// Chooses between the `branches` for false and for true by a constant `condition`.
fn pick(
    builder: &mut Builder,
    condition: &Tensor,
    branches: [&Value; 2],
    shape: &[usize],
) -> Result<Value> {
    let size = builder.totals.add_derived(shape)?;
    let truths = condition.expand(shape).ints()?.clone();
    if truths.windows(2).all(|pair| pair[0] == pair[1]) {
        let branch = branches[usize::from(truths.first() != Some(&0))];
        return builder.expand(branch, shape);
    }

    // Join the branches and pick from them. Multiplying by a mask would let a NaN through from the
    // branch that is not chosen.
    let mut rows = Vec::new();
    for branch in branches {
        let expanded = builder.expand(branch, shape)?;
        rows.push(builder.reshape(&expanded, &[size])?);
    }
    let joined = builder.concat(&rows, 0)?;
    let picked = builder.take(&joined, 0, size, |at| {
        if truths[at] == 0 { at } else { size + at }
    })?;
    builder.reshape(&picked, shape)
}
