//! Matrix products and dropout.

use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::shape::broadcast;
use crate::model::onnx::value::Value;
use crate::model::{Binary, Op};

pub fn matmul(builder: &mut Builder, call: &Call) -> Result<Value> {
    product(builder, call.input(0)?, call.input(1)?)
}

/// NumPy's `matmul`. A constant matrix on the right makes it a dense layer.
pub fn product(builder: &mut Builder, left: &Value, right: &Value) -> Result<Value> {
    match (left.shape(), right.shape()) {
        ([.., width], [height, _]) if right.known().is_some() && width == height => {
            let weights = builder.transpose(right, &[1, 0])?;
            builder.dense(left, &weights, None)
        }
        ([leading @ .., _], &[height]) => {
            let column = builder.reshape(right, &[height, 1])?;
            let result = product(builder, left, &column)?;
            builder.reshape(&result, leading)
        }
        (&[width], [leading @ .., _, columns]) => {
            let row = builder.reshape(left, &[1, width])?;
            let result = product(builder, &row, right)?;
            builder.reshape(&result, &[leading, &[*columns]].concat())
        }
        ([left_leading @ .., rows, width], [right_leading @ .., height, columns])
            if width == height =>
        {
            let leading = broadcast(left_leading, right_leading)?;
            let left = builder.expand(left, &matrices(&leading, *rows, *width))?;
            let right = builder.expand(right, &matrices(&leading, *height, *columns))?;
            let shape = matrices(&leading, *rows, *columns);
            builder.push(Op::MatMul, &[&left, &right], &shape)
        }
        (left, right) => bail!("the shapes {left:?} and {right:?} cannot be multiplied"),
    }
}

/// The shape of a tensor that has a matrix at each position on its `leading` axes.
fn matrices(leading: &[usize], rows: usize, columns: usize) -> Vec<usize> {
    [leading, &[rows, columns]].concat()
}

pub fn gemm(builder: &mut Builder, call: &Call) -> Result<Value> {
    let beta = call.float("beta", 1.0)?;
    let offset = call.optional_input(2).map(|x| builder.scale(x, beta));
    let offset = offset.transpose()?;
    let (left, right) = (call.input(0)?, call.input(1)?);
    general_product(builder, call, left, right, offset.as_ref())
}

/// `alpha * left * right + offset`, with the transpositions that `call` asks for.
pub fn general_product(
    builder: &mut Builder,
    call: &Call,
    left: &Value,
    right: &Value,
    offset: Option<&Value>,
) -> Result<Value> {
    let alpha = call.float("alpha", 1.0)?;
    let transpose_right = call.flag("transB")?;
    let transpose_left = call.flag("transA")?;
    let left = builder.transpose(left, &matrix_order(left.rank(), transpose_left))?;

    let result = if right.known().is_some() {
        // A dense layer has a row for each output, which is the transpose of a right operand.
        let weights = builder.transpose(right, &matrix_order(2, !transpose_right))?;
        let weights = builder.scale(&weights, alpha)?;
        if let Some(bias) = offset
            && bias.known().is_some()
            && bias.shape() == &weights.shape()[..1]
        {
            return builder.dense(&left, &weights, Some(bias));
        }
        builder.dense(&left, &weights, None)?
    } else {
        let right = builder.transpose(right, &matrix_order(2, transpose_right))?;
        let unscaled = product(builder, &left, &right)?;
        builder.scale(&unscaled, alpha)?
    };
    match offset {
        Some(offset) => builder.binary(Binary::Add, &result, offset),
        None => Ok(result),
    }
}

/// The axes of a tensor of this rank, with the last two swapped if it is to be `transposed`.
fn matrix_order(rank: usize, transposed: bool) -> Vec<usize> {
    let mut order = Vec::from_iter(0..rank);
    if transposed && rank >= 2 {
        order.swap(rank - 2, rank - 1);
    }
    order
}

pub fn dropout(builder: &mut Builder, call: &Call) -> Result<Value> {
    call.ignore("seed");
    let x = call.input(0)?;
    let rate = call.number("ratio", 1, 0.5)?;
    if !(0.0..=1.0).contains(&rate) {
        bail!("the ratio {rate} is not between 0 and 1");
    }
    if let Some(training_mode) = call.optional_known(2)?
        && training_mode.scalar()? != 0.0
    {
        bail!("it is in training mode; export the model in evaluation mode");
    }
    if x.known().is_some() {
        return Ok(x.clone());
    }
    builder.push(Op::Dropout { rate }, &[x], x.shape())
}
