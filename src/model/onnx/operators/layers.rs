//! Matrix products and dropout.

use crate::model::onnx::Outcome;
use crate::model::onnx::builder::{Builder, Value};
use crate::model::onnx::call::Call;
use crate::model::onnx::tensor::broadcast;
use crate::model::{Binary, Op};

/// NumPy's `matmul`. A constant matrix on the right makes it a dense layer.
pub fn product(b: &mut Builder, left: &Value, right: &Value) -> Outcome<Value> {
    let mismatch = || {
        format!(
            "the shapes {:?} and {:?} cannot be multiplied",
            left.shape(),
            right.shape()
        )
    };
    match (left.shape(), right.shape()) {
        ([.., width], [height, _]) if right.known().is_some() && width == height => {
            let weights = b.transpose(right, &[1, 0])?;
            b.dense(left, &weights, None)
        }
        ([leading @ .., _], &[height]) => {
            let column = b.reshape(right, &[height, 1])?;
            let result = product(b, left, &column)?;
            b.reshape(&result, leading)
        }
        (&[width], [leading @ .., _, columns]) => {
            let row = b.reshape(left, &[1, width])?;
            let result = product(b, &row, right)?;
            b.reshape(&result, &[leading, &[*columns]].concat())
        }
        ([left_leading @ .., rows, width], [right_leading @ .., height, columns])
            if width == height =>
        {
            let leading = broadcast(left_leading, right_leading)?;
            let stack = |rows: usize, columns: usize| [&leading[..], &[rows, columns]].concat();
            let (left, right) = (
                b.expand(left, &stack(*rows, *width))?,
                b.expand(right, &stack(*height, *columns))?,
            );
            b.push(Op::MatMul, &[&left, &right], &stack(*rows, *columns))
        }
        _ => Err(mismatch()),
    }
}

pub fn gemm(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let beta = call.float("beta", 1.0)?;
    let offset = call
        .optional(2)
        .map(|offset| b.scale(offset, beta))
        .transpose()?;
    general_product(b, call, call.input(0)?, call.input(1)?, offset.as_ref())
}

/// `alpha * left * right + offset`, with the transpositions that `call` asks for.
pub fn general_product(
    b: &mut Builder,
    call: &Call,
    left: &Value,
    right: &Value,
    offset: Option<&Value>,
) -> Outcome<Value> {
    let order = |swapped| if swapped { [1, 0] } else { [0, 1] };
    let (alpha, swapped) = (call.float("alpha", 1.0)?, call.flag("transB")?);
    let mut axes = Vec::from_iter(0..left.rank());
    if let (true, [.., rows, columns]) = (call.flag("transA")?, &mut axes[..]) {
        std::mem::swap(rows, columns);
    }
    let left = b.transpose(left, &axes)?;
    let result = if right.known().is_some() {
        let weights = b.transpose(right, &order(!swapped))?;
        let weights = b.scale(&weights, alpha)?;
        if offset.is_some_and(|offset| {
            offset.known().is_some() && offset.shape() == &weights.shape()[..1]
        }) {
            return b.dense(&left, &weights, offset);
        }
        b.dense(&left, &weights, None)?
    } else {
        let right = b.transpose(right, &order(swapped))?;
        let result = product(b, &left, &right)?;
        b.scale(&result, alpha)?
    };
    offset.map_or(Ok(result.clone()), |offset| {
        b.binary(Binary::Add, &result, offset)
    })
}

pub fn dropout(b: &mut Builder, call: &Call) -> Outcome<Value> {
    call.irrelevant(&["seed"]);
    let (x, rate) = (call.input(0)?, call.number("ratio", 1, 0.5)?);
    if !(0.0..=1.0).contains(&rate) {
        return Err(format!("the ratio {rate} is not between 0 and 1"));
    }
    if call.optional(2).is_some() && call.known(2)?.scalar()? != 0.0 {
        return Err("it is in training mode; export the model in evaluation mode".into());
    }
    if x.known().is_some() {
        Ok(x.clone())
    } else {
        b.push(Op::Dropout { rate }, &[x], x.shape())
    }
}
