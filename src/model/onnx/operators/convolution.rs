//! Convolution in one or two dimensions.

use super::sliding::{Rounding, Sliding, Spreading, two_dimensional};
use crate::model::Op;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::value::Value;

pub fn conv(builder: &mut Builder, call: &Call) -> Result<Value> {
    let bias = call.optional_known(2)?.cloned().map(Value::from);
    let x = call.input(0)?;
    let weights = call.known_input(1)?;
    convolve(builder, call, x, weights, bias.as_ref())
}

/// Convolves `x` as the attributes of `call` say. `weights` and `bias` must be known.
pub fn convolve(
    builder: &mut Builder,
    call: &Call,
    x: &Value,
    weights: &Value,
    bias: Option<&Value>,
) -> Result<Value> {
    let weights_shape = two_dimensional(weights.shape())?;
    let [filters, channels_per_group, _, _] = weights_shape;
    let groups = call.count("group", Some(1))?;
    let kernel = kernel_of(weights);
    let sliding = Sliding::new(builder, call, x, &kernel, Rounding::Down)?;
    let shapes_agree = channels_per_group * groups == x.shape()[1]
        && filters.is_multiple_of(groups)
        && bias.is_none_or(|bias| bias.shape() == [filters]);
    check_weights(call, x, weights, shapes_agree)?;

    let weights = builder.reshape(weights, &weights_shape)?;
    let mut inputs = vec![&sliding.x, &weights];
    inputs.extend(bias);
    let op = Op::Conv {
        window: sliding.window,
        groups,
    };
    let result = builder.push(op, &inputs, &sliding.output_shape(filters))?;
    sliding.restore_rank(builder, result)
}

/// `ConvTranspose`, as a convolution with mirrored weights over an input that is spread out.
pub fn transposed(builder: &mut Builder, call: &Call) -> Result<Value> {
    let given = call.input(0)?;
    let weights = call.known_input(1)?;
    let bias = call.optional_known(2)?.cloned().map(Value::from);
    let shape @ [count, channels, ..] = two_dimensional(given.shape())?;
    let [weight_channels, per_group, height, width] = two_dimensional(weights.shape())?;
    let groups = call.count("group", Some(1))?;
    let filters = per_group * groups;
    let kernel = kernel_of(weights);
    let shapes_agree = weight_channels == channels
        && channels.is_multiple_of(groups)
        && bias.as_ref().is_none_or(|bias| bias.shape() == [filters]);
    check_weights(call, given, weights, shapes_agree)?;
    let spreading = Spreading::new(call, &kernel, given.shape())?;
    let x = builder.reshape(given, &shape)?;
    let x = spreading.spread(builder, &x)?;

    let area = height * width;
    let grouped = builder.reshape(weights, &[groups, channels / groups, per_group, area])?;
    let by_filter = builder.transpose(&grouped, &[0, 2, 1, 3])?;
    let mirrored = builder.take(&by_filter, 3, area, |at| area - 1 - at)?;
    let weights = builder.reshape(&mirrored, &[filters, channels / groups, height, width])?;

    let mut inputs = vec![&x, &weights];
    inputs.extend(&bias);
    let window = spreading.window();
    let [rows, columns] = spreading.output;
    let output = [count, filters, rows, columns];
    let result = builder.push(Op::Conv { window, groups }, &inputs, &output)?;
    if given.rank() == 4 {
        return Ok(result);
    }
    builder.reshape(&result, &[count, filters, columns])
}

fn kernel_of(weights: &Value) -> Vec<i64> {
    Vec::from_iter(weights.shape()[2..].iter().map(|&length| length as i64))
}

/// Fails unless the `shapes_agree`, and the weights have any kernel shape that `call` declares.
fn check_weights(call: &Call, x: &Value, weights: &Value, shapes_agree: bool) -> Result<()> {
    let declared = call.ints("kernel_shape")?;
    if !shapes_agree || declared.is_some_and(|declared| declared != kernel_of(weights)) {
        bail!(
            "weights of shape {:?} do not suit an input of shape {:?}, the bias or the attributes",
            weights.shape(),
            x.shape()
        );
    }
    Ok(())
}
