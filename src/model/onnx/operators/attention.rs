//! Attention in one operator, as the standard and onnxruntime's optimiser write it.

use super::arithmetic::plus_optional;
use super::layers::product;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::limits;
use crate::model::onnx::proto::Element;
use crate::model::onnx::shape::{check_not_empty, with_length};
use crate::model::onnx::tensor::{MASKED, Tensor};
use crate::model::onnx::value::Value;
use crate::model::{Binary, Op, Unary};

/// The inputs of the standard operator that hold the keys and the values of earlier tokens.
const PAST_INPUTS: [usize; 2] = [4, 5];

/// Each operand is `[batch, heads, tokens, width]`.
struct Attention {
    queries: Value,
    keys: Value,
    values: Value,
    /// By default it is one over the root of the queries' width.
    scale: Option<f32>,
    /// The scores are squeezed below this, unless it is 0.
    cap: f32,
    /// They are added to the scores.
    masks: Vec<Value>,
}

pub fn standard(builder: &mut Builder, call: &Call) -> Result<Value> {
    // One concerns a secondary output, and we compute the softmax in float32 anyway.
    call.ignore("qk_matmul_output_mode");
    call.ignore("softmax_precision");
    let mut operand = |index: usize, heads: &str| {
        call.ignore(heads);
        match call.input(index)? {
            x if x.rank() == 4 => Ok(x.clone()),
            x => split_heads(builder, x, call.count(heads, None)?),
        }
    };
    let mut attention = Attention {
        queries: operand(0, "q_num_heads")?,
        keys: operand(1, "kv_num_heads")?,
        values: operand(2, "kv_num_heads")?,
        scale: call.optional_float("scale")?,
        cap: call.float("softcap", 0.0)?,
        masks: Vec::new(),
    };
    let own_keys = attention.keys.shape()[2];
    let operands = [&mut attention.keys, &mut attention.values];
    for (operand, input) in operands.into_iter().zip(PAST_INPUTS) {
        if let Some(past) = call.optional_input(input) {
            if past.rank() != operand.rank() {
                bail!("its past keys and values do not have four axes");
            }
            *operand = builder.concat(&[past.clone(), operand.clone()], 2)?;
        }
    }
    let tokens = [&attention.queries, &attention.keys].map(|x| x.shape()[2]);
    if call.flag("is_causal")? {
        attention
            .masks
            .push(causal_mask(builder, tokens, tokens[1] - own_keys)?);
    }
    if call.optional_input(3).is_some() {
        let mask = additive_mask(builder, call.known(3)?, tokens[1])?;
        attention.masks.push(mask);
    }
    let result = attention.apply(builder)?;
    if call.input(0)?.rank() == 4 {
        return Ok(result);
    }
    merge_heads(builder, &result)
}

/// onnxruntime's `Attention`, which has one dense layer for the queries, keys and values.
pub fn with_projection(builder: &mut Builder, call: &Call) -> Result<Value> {
    let projected = product(builder, call.input(0)?, call.known_input(1)?)?;
    let projected = plus_optional(builder, call, projected, 2)?;
    let &[_, _, total] = projected.shape() else {
        bail!("its input does not have three axes");
    };
    let widths = match call.ints("qkv_hidden_sizes")? {
        Some(widths) => limits::shape_of(widths)?,
        None => vec![total / 3; 3],
    };
    if widths.len() != 3 || widths.iter().sum::<usize>() != total {
        bail!("its weights do not make queries, keys and values");
    }
    let mut operands = Vec::new();
    for (nth, &width) in widths.iter().enumerate() {
        operands.push(builder.slice(&projected, 2, widths[..nth].iter().sum(), width)?);
    }
    of_onnxruntime(builder, call, &operands)
}

/// onnxruntime's `MultiHeadAttention`, which has one bias for the queries, keys and values.
pub fn multi_head(builder: &mut Builder, call: &Call) -> Result<Value> {
    let mut operands = Vec::new();
    let mut start = 0;
    for index in 0..3 {
        let mut x = call.input(index)?.clone();
        if let Some(biases) = call.optional_input(3) {
            let width = x.shape().last().copied().unwrap_or(0);
            if biases.rank() != 1 || start + width > biases.size() {
                bail!("its bias does not suit its inputs");
            }
            let bias = builder.slice(biases, 0, start, width)?;
            x = builder.binary(Binary::Add, &x, &bias)?;
            start += width;
        }
        operands.push(x);
    }
    of_onnxruntime(builder, call, &operands)
}

/// `operands` are the queries, keys and values, with their heads side by side.
fn of_onnxruntime(builder: &mut Builder, call: &Call, operands: &[Value]) -> Result<Value> {
    const SCORE_BIAS: usize = 5;
    call.require_zero("unidirectional")?;
    // It concerns a mask of padding, which is refused as an input.
    call.ignore("mask_filter_value");
    let heads = call.count("num_heads", None)?;
    let attention = Attention {
        queries: split_heads(builder, &operands[0], heads)?,
        keys: split_heads(builder, &operands[1], heads)?,
        values: split_heads(builder, &operands[2], heads)?,
        scale: call.optional_float("scale")?.filter(|&scale| scale != 0.0),
        cap: 0.0,
        masks: Vec::from_iter(call.optional_input(SCORE_BIAS).cloned()),
    };
    let result = attention.apply(builder)?;
    merge_heads(builder, &result)
}

impl Attention {
    fn apply(&self, builder: &mut Builder) -> Result<Value> {
        let shape = self.queries.shape();
        let keys = for_each_head(builder, &self.keys, shape[1])?;
        let values = for_each_head(builder, &self.values, shape[1])?;
        let scale = self.scale.unwrap_or((shape[3] as f32).sqrt().recip());
        let queries = builder.scale(&self.queries, scale)?;
        let keys = builder.transpose(&keys, &[0, 1, 3, 2])?;
        let mut scores = product(builder, &queries, &keys)?;
        if self.cap != 0.0 {
            scores = builder.scale(&scores, self.cap.recip())?;
            scores = builder.unary(Unary::Tanh, &scores)?;
            scores = builder.scale(&scores, self.cap)?;
        }
        if let [first, others @ ..] = &self.masks[..] {
            let mut mask = first.clone();
            for other in others {
                mask = builder.binary(Binary::Add, &mask, other)?;
            }
            refuse_empty_rows(&mask)?;
            scores = builder.binary(Binary::Add, &scores, &mask)?;
        }
        let softmax = Op::Softmax {
            axis: scores.rank() - 1,
            log: false,
        };
        let weights = builder.push(softmax, &[&scores], scores.shape())?;
        product(builder, &weights, &values)
    }
}

/// Repeats each head of `x` for the queries' `heads` that share it.
fn for_each_head(builder: &mut Builder, x: &Value, heads: usize) -> Result<Value> {
    check_not_empty(x.shape())?;
    let own = x.shape()[1];
    if !heads.is_multiple_of(own) {
        bail!("{heads} heads of queries cannot share {own} of keys and values");
    }
    builder.take(x, 1, heads, |head| head * own / heads)
}

fn split_heads(builder: &mut Builder, x: &Value, heads: usize) -> Result<Value> {
    let &[batch, tokens, width] = x.shape() else {
        bail!("a tensor of shape {:?} does not have three axes", x.shape());
    };
    let split = builder.reshape(x, &[batch, tokens, heads, width / heads])?;
    builder.transpose(&split, &[0, 2, 1, 3])
}

fn merge_heads(builder: &mut Builder, x: &Value) -> Result<Value> {
    let by_token = builder.transpose(x, &[0, 2, 1, 3])?;
    let shape = by_token.shape();
    builder.reshape(&by_token, &[shape[0], shape[1], shape[2] * shape[3]])
}

/// Hides the later keys from each query. The first `past` keys come before all queries.
fn causal_mask(builder: &mut Builder, shape @ [_, keys]: [usize; 2], past: usize) -> Result<Value> {
    let size = builder.totals.add_derived(&shape)?;
    let mask = (0..size).map(|at| {
        if at % keys > at / keys + past {
            MASKED
        } else {
            0.0
        }
    });
    Ok(Tensor::of_floats(Vec::from_iter(mask), &shape).into())
}

/// A mask of truths or of numbers as numbers. It hides any of the `keys` that it does not reach.
fn additive_mask(builder: &mut Builder, mask: &Tensor, keys: usize) -> Result<Value> {
    let numbers = mask.cast(Element::Float);
    let additive = match mask.element() {
        Element::Bool => builder.map(&numbers, |is_seen| (1.0 - is_seen) * MASKED)?,
        _ => builder.map(&numbers, |offset| offset.max(MASKED))?,
    };
    let Some(axis) = mask.shape.len().checked_sub(1) else {
        return Ok(additive);
    };
    if mask.shape[axis] == 1 {
        return builder.expand(&additive, &with_length(&mask.shape, axis, keys));
    }
    let missing = keys.saturating_sub(mask.shape[axis]);
    builder.pad(&additive, axis, [0, missing], &Value::scalar(MASKED))
}

/// Runtimes disagree about a query that sees no key.
fn refuse_empty_rows(mask: &Value) -> Result<()> {
    if let Some(mask) = mask.known() {
        let keys = mask.shape.last().map_or(1, |&keys| keys.max(1));
        let is_empty = |row: &[f32]| row.iter().all(|&offset| offset <= MASKED);
        if mask.floats()?.chunks(keys).any(is_empty) {
            bail!("its mask hides all keys from a query");
        }
    }
    Ok(())
}
