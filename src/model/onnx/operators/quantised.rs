//! Quantised operators, as float layers between nodes that round. Floats hold the integers exactly.

use super::{layers, normalise, shapes, windows};
use crate::model::onnx::Outcome;
use crate::model::onnx::builder::{Builder, Value};
use crate::model::onnx::call::Call;
use crate::model::onnx::proto::Element;
use crate::model::onnx::tensor::{Tensor, position, with_length};
use crate::model::{Binary, Reduction, Unary};

/// The map `real = scale * (integer - zero)`, shaped to broadcast over the tensor that it is for.
struct Grid {
    scale: Value,
    /// `None` if it is 0.
    zero: Option<Value>,
    element: Option<Element>,
}

impl Grid {
    /// From the scale at input `index` and the zero point after it. Several of them run along `axis` of `x`.
    fn new(b: &mut Builder, call: &Call, index: usize, x: &Value, axis: i64) -> Outcome<Self> {
        let mut along = |tensor: &Tensor| {
            b.allot(&tensor.shape)?;
            let values = tensor.cast(Element::Float).into();
            if tensor.size() == 1 {
                return b.reshape(&values, &[]);
            }
            let axis = position(axis, x.rank(), "axis")?;
            b.reshape(
                &values,
                &with_length(&vec![1; x.rank() - axis], 0, x.shape()[axis]),
            )
        };
        let zero = call.optional_known(index + 1)?;
        let shifts = zero
            .map(Tensor::ints)
            .transpose()?
            .is_some_and(|values| values.iter().any(|&value| value != 0));
        Ok(Self {
            scale: along(call.known(index)?)?,
            zero: zero.filter(|_| shifts).map(along).transpose()?,
            element: zero.map(Tensor::element),
        })
    }

    fn to_real(&self, b: &mut Builder, x: &Value) -> Outcome<Value> {
        let mut x = match x.known() {
            Some(tensor) => b
                .allot(&tensor.shape)
                .map(|_| tensor.cast(Element::Float).into())?,
            None => x.clone(),
        };
        if let Some(zero) = &self.zero {
            x = b.binary(Binary::Sub, &x, zero)?;
        }
        b.binary(Binary::Mul, &x, &self.scale)
    }

    /// `element` is the integers' type if there is no zero point to tell it.
    fn to_integers(&self, b: &mut Builder, x: &Value, element: Element) -> Outcome<Value> {
        let (min, max) = match self.element.unwrap_or(element) {
            Element::Uint8 => (0.0, 255.0),
            Element::Int8 => (-128.0, 127.0),
            Element::Uint16 => (0.0, 65535.0),
            Element::Int16 => (-32768.0, 32767.0),
            other => return Err(format!("quantising to {other:?} is not supported")),
        };
        if self
            .scale
            .known()
            .is_some_and(|scale| scale.floats().is_ok_and(|values| values.contains(&0.0)))
        {
            return Err("its scale is zero".into());
        }
        let steps = b.binary(Binary::Div, x, &self.scale)?;
        let mut rounded = b.unary(Unary::Round, &steps)?;
        if let Some(zero) = &self.zero {
            rounded = b.binary(Binary::Add, &rounded, zero)?;
        }
        b.unary(Unary::Clip { min, max }, &rounded)
    }
}

/// The real values of input `index`, which its scale and zero point follow.
fn real(b: &mut Builder, call: &Call, index: usize, axis: i64) -> Outcome<Value> {
    let x = call.input(index)?;
    Grid::new(b, call, index + 1, x, axis)?.to_real(b, x)
}

/// Quantises a result by the scale at input `index`.
fn rounded(b: &mut Builder, call: &Call, result: &Value, index: usize) -> Outcome<Value> {
    if call.optional(index + 1).is_none() {
        return Err("without the output's zero point its type is unknown".into());
    }
    Grid::new(b, call, index, result, 1)?.to_integers(b, result, Element::Uint8)
}

/// Like [`real`], for weights, which must be constant.
fn weights(b: &mut Builder, call: &Call, index: usize, axis: i64) -> Outcome<Value> {
    call.known(index)?;
    real(b, call, index, axis)
}

/// The bias at input `index`, whose scale is the product of the input's and the weights'.
fn bias(b: &mut Builder, call: &Call, index: usize) -> Outcome<Option<Value>> {
    let Some(integers) = call.optional_known(index)? else {
        return Ok(None);
    };
    let scale = b.binary(Binary::Mul, call.input(1)?, call.input(4)?)?;
    Grid {
        scale,
        zero: None,
        element: None,
    }
    .to_real(b, &integers.clone().into())
    .map(Some)
}

pub fn quantize(b: &mut Builder, call: &Call) -> Outcome<Value> {
    // It concerns floats of 8 bits.
    call.irrelevant(&["saturate"]);
    call.unset("block_size")?;
    call.unset("precision")?;
    let element = match call.int("output_dtype", 0)? {
        0 => Element::Uint8,
        code => Element::from_code(code)?,
    };
    let x = call.input(0)?;
    Grid::new(b, call, 1, x, call.int("axis", 1)?)?.to_integers(b, x, element)
}

pub fn dequantize(b: &mut Builder, call: &Call) -> Outcome<Value> {
    // It chooses among the floats, which we all hold as float32.
    call.irrelevant(&["output_dtype"]);
    call.unset("block_size")?;
    real(b, call, 0, call.int("axis", 1)?)
}

pub fn conv(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, weights, bias) = (
        real(b, call, 0, 1)?,
        weights(b, call, 3, 0)?,
        bias(b, call, 8)?,
    );
    let result = windows::convolve(b, call, &x, &weights, bias.as_ref())?;
    rounded(b, call, &result, 6)
}

pub fn product(b: &mut Builder, call: &Call) -> Outcome<Value> {
    // Several scales for the left operand or the result would be one for each row.
    call.known(6)?.scalar()?;
    let (left, right) = (real(b, call, 0, -2)?, real(b, call, 3, -1)?);
    let result = layers::product(b, &left, &right)?;
    rounded(b, call, &result, 6)
}

pub fn gemm(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let (left, right) = (
        real(b, call, 0, 0)?,
        real(b, call, 3, if call.flag("transB")? { 0 } else { 1 })?,
    );
    let alpha = call.float("alpha", 1.0)?;
    let bias = bias(b, call, 6)?
        .map(|bias| b.scale(&bias, alpha))
        .transpose()?;
    let result = layers::general_product(b, call, &left, &right, bias.as_ref())?;
    if call.optional(7).is_some() {
        rounded(b, call, &result, 7)
    } else {
        Ok(result)
    }
}

pub fn binary(b: &mut Builder, call: &Call, function: Binary) -> Outcome<Value> {
    let (left, right) = (real(b, call, 0, 1)?, real(b, call, 3, 1)?);
    let result = b.binary(function, &left, &right)?;
    rounded(b, call, &result, 6)
}

pub fn concat(b: &mut Builder, call: &Call) -> Outcome<Value> {
    let parts = (2..call.input_count().max(3))
        .step_by(3)
        .map(|index| real(b, call, index, 1));
    let parts = parts.collect::<Outcome<Vec<_>>>()?;
    let result = shapes::concat(b, call, &parts)?;
    rounded(b, call, &result, 0)
}

/// An operator with one quantised input.
pub fn around(
    b: &mut Builder,
    call: &Call,
    rule: impl FnOnce(&mut Builder, &Value) -> Outcome<Value>,
) -> Outcome<Value> {
    let x = real(b, call, 0, 1)?;
    let result = rule(b, &x)?;
    rounded(b, call, &result, 3)
}

pub fn leaky_relu(b: &mut Builder, call: &Call) -> Outcome<Value> {
    around(b, call, |b, x| {
        b.unary(
            Unary::LeakyRelu {
                slope: call.float("alpha", 0.01)?,
            },
            x,
        )
    })
}

pub fn softmax(b: &mut Builder, call: &Call) -> Outcome<Value> {
    around(b, call, |b, x| {
        normalise::softmax(b, call, x, call.int("opset", call.opset)?, false)
    })
}

pub fn average_pool(b: &mut Builder, call: &Call) -> Outcome<Value> {
    call.unset("channels_last")?;
    around(b, call, |b, x| windows::average_pool(b, call, x))
}

pub fn global_average_pool(b: &mut Builder, call: &Call) -> Outcome<Value> {
    call.unset("channels_last")?;
    around(b, call, |b, x| windows::global_pool(b, Reduction::Mean, x))
}
