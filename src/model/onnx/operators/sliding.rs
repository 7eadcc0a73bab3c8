//! The geometry of a sliding window, which convolution and pooling share.
//!
//! A one-dimensional operator runs on images of a single row. Pairs are `[vertical, horizontal]`.

use crate::model::Window;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::limits::{self, MAX_WINDOW};
use crate::model::onnx::shape::check_not_empty;
use crate::model::onnx::value::Value;

/// What happens to the end of an axis that does not fill a last window.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    /// It is left out.
    Down,
    /// It gets a window of its own, for which more padding is added.
    Up,
}

/// The attribute `auto_pad`.
#[derive(Clone, Copy)]
enum Padding {
    /// As the attribute `pads` says.
    Explicit,
    None,
    /// Just enough for one output at every stride. An odd element goes after the input.
    SameUpper,
    /// The same, but an odd element goes before the input.
    SameLower,
}

const PADDINGS: &[(&str, Padding)] = &[
    ("NOTSET", Padding::Explicit),
    ("", Padding::Explicit),
    ("VALID", Padding::None),
    ("SAME_UPPER", Padding::SameUpper),
    ("SAME_LOWER", Padding::SameLower),
];

/// A window on an input, and the size of the result.
pub struct Sliding {
    /// The input as `[n, C, H, W]`.
    pub x: Value,
    pub window: Window,
    /// The part of the padding after the input that is there only for [`Rounding::Up`].
    pub rounding_pad: [usize; 2],
    pub output: [usize; 2],
    one_dimensional: bool,
}

impl Sliding {
    pub fn new(
        builder: &mut Builder,
        call: &Call,
        x: &Value,
        kernel: &[i64],
        rounding: Rounding,
    ) -> Result<Self> {
        let shape = two_dimensional(x.shape())?;
        let [count, channels, height, width] = shape;
        let spatial_axes = x.rank() - 2;
        let mut window = read_window(call, kernel, spatial_axes)?;
        let padding = call.choice("auto_pad", PADDINGS)?;

        let mut rounding_pad = [0; 2];
        let mut padded_shape = vec![count, channels];
        for (axis, length) in [height, width].into_iter().enumerate() {
            let [before, after] = pads(&window, padding, axis, length);
            if rounding == Rounding::Up {
                rounding_pad[axis] = pad_to_round_up(&window, axis, before + length, after);
            }
            window.pad_before[axis] = before;
            window.pad_after[axis] = after + rounding_pad[axis];
            padded_shape.push(before + length + window.pad_after[axis]);
        }
        limits::size_of(&padded_shape)?;
        let Some(output) = window.output([height, width]) else {
            bail!("the kernel {kernel:?} does not fit {:?}", x.shape());
        };
        Ok(Self {
            x: builder.reshape(x, &shape)?,
            window,
            rounding_pad,
            output,
            one_dimensional: spatial_axes == 1,
        })
    }

    /// The shape of a result with this many channels.
    pub fn output_shape(&self, channels: usize) -> [usize; 4] {
        let [height, width] = self.output;
        [self.x.shape()[0], channels, height, width]
    }

    /// Gives a result the rank that the input had.
    pub fn restore_rank(&self, builder: &mut Builder, result: Value) -> Result<Value> {
        if !self.one_dimensional {
            return Ok(result);
        }
        let [count, channels, _, width] = self.output_shape(result.shape()[1]);
        builder.reshape(&result, &[count, channels, width])
    }
}

/// The shape of an input or of weights, with a height of 1 if it has only one spatial axis.
pub fn two_dimensional(shape: &[usize]) -> Result<[usize; 4]> {
    check_not_empty(shape)?;
    match *shape {
        [count, channels, width] => Ok([count, channels, 1, width]),
        [count, channels, height, width] => Ok([count, channels, height, width]),
        _ => bail!("a tensor of shape {shape:?} does not have one or two spatial axes"),
    }
}

/// The window as the attributes give it, for one or two spatial `axes`.
fn read_window(call: &Call, kernel: &[i64], axes: usize) -> Result<Window> {
    let pads = call.ints("pads")?;
    let pads_before = pads.map(|pads| &pads[..pads.len() / 2]);
    let pads_after = pads.map(|pads| &pads[pads.len() / 2..]);
    Ok(Window {
        kernel: pair("kernel_shape", Some(kernel), axes, 1)?,
        stride: pair("strides", call.ints("strides")?, axes, 1)?,
        dilation: pair("dilations", call.ints("dilations")?, axes, 1)?,
        pad_before: pair("pads", pads_before, axes, 0)?,
        pad_after: pair("pads", pads_after, axes, 0)?,
    })
}

/// Checks an attribute with a value for each of the `axes`. `min` is also the default.
fn pair(name: &str, values: Option<&[i64]>, axes: usize, min: usize) -> Result<[usize; 2]> {
    let Some(values) = values else {
        return Ok([min; 2]);
    };
    let allowed = min as i64..=MAX_WINDOW as i64;
    let in_range = values.iter().all(|value| allowed.contains(value));
    match *values {
        [horizontal] if in_range && axes == 1 => Ok([min, horizontal as usize]),
        [vertical, horizontal] if in_range && axes == 2 => {
            Ok([vertical as usize, horizontal as usize])
        }
        _ => bail!("{name} = {values:?} is out of range or does not suit {axes} axes"),
    }
}

/// How many elements the window spans along `axis`, with the gaps of its dilation.
fn span(window: &Window, axis: usize) -> usize {
    (window.kernel[axis] - 1) * window.dilation[axis] + 1
}

/// The padding before and after an axis of this length.
fn pads(window: &Window, padding: Padding, axis: usize, length: usize) -> [usize; 2] {
    let stride = window.stride[axis];
    let last_start = (length.div_ceil(stride) - 1) * stride;
    let for_same = (last_start + span(window, axis)).saturating_sub(length);
    match padding {
        Padding::Explicit => [window.pad_before[axis], window.pad_after[axis]],
        Padding::None => [0, 0],
        Padding::SameUpper => [for_same / 2, for_same.div_ceil(2)],
        Padding::SameLower => [for_same.div_ceil(2), for_same / 2],
    }
}

/// The further padding that a last, incomplete window needs. Along the padded axis, the input ends
/// at `input_end`, and `pad_after` elements follow it.
fn pad_to_round_up(window: &Window, axis: usize, input_end: usize, pad_after: usize) -> usize {
    let stride = window.stride[axis];
    let span = span(window, axis);
    let padded_length = input_end + pad_after;
    let last_start = padded_length.saturating_sub(span).next_multiple_of(stride);
    // The window must start before the input ends, and stick out by less than a stride.
    if last_start < input_end && span < padded_length + stride {
        (last_start + span).saturating_sub(padded_length)
    } else {
        0
    }
}

/// The geometry of a transposed convolution.
pub struct Spreading {
    /// As the attributes give it, with the padding that is cut off before the output.
    given: Window,
    pub output: [usize; 2],
}

impl Spreading {
    /// `shape` is the input's.
    pub fn new(call: &Call, kernel: &[i64], shape: &[usize]) -> Result<Self> {
        let [_, _, height, width] = two_dimensional(shape)?;
        let axes = shape.len() - 2;
        let mut given = read_window(call, kernel, axes)?;
        let padding = call.choice("auto_pad", PADDINGS)?;
        let extra = pair("output_padding", call.ints("output_padding")?, axes, 0)?;
        // It may also have the batch and the channels.
        let declared = call.ints("output_shape")?;
        let declared = declared.map(|lengths| &lengths[lengths.len().saturating_sub(axes)..]);
        let wanted = pair("output_shape", declared, axes, 1)?;

        let mut output = [0; 2];
        for (axis, length) in [height, width].into_iter().enumerate() {
            let stride = given.stride[axis];
            let whole = (length - 1) * stride + span(&given, axis) + extra[axis];
            output[axis] = match padding {
                _ if declared.is_some() => wanted[axis],
                Padding::SameUpper | Padding::SameLower => length * stride,
                Padding::Explicit | Padding::None => {
                    whole.saturating_sub(given.pad_before[axis] + given.pad_after[axis])
                }
            };
            let cut = whole.saturating_sub(output[axis]);
            given.pad_before[axis] = match padding {
                Padding::SameUpper => cut / 2,
                Padding::Explicit | Padding::None if declared.is_none() => given.pad_before[axis],
                _ => cut.div_ceil(2),
            };
        }
        Ok(Self { given, output })
    }

    /// The window that slides over the spread input.
    pub fn window(&self) -> Window {
        Window {
            kernel: self.given.kernel,
            dilation: self.given.dilation,
            ..Window::square(1, 1, 0)
        }
    }

    /// Puts the pixels of `x`, which is `[n, C, H, W]`, a stride apart, with zeros between and
    /// around.
    pub fn spread(&self, builder: &mut Builder, x: &Value) -> Result<Value> {
        let mut x = x.clone();
        for axis in 0..2 {
            let length = x.shape()[2 + axis];
            let stride = self.given.stride[axis];
            let margin = span(&self.given, axis) - 1;
            let with_zeros = builder.pad(&x, 2 + axis, [0, 1], &Value::scalar(0.0))?;
            x = builder.take(
                &with_zeros,
                2 + axis,
                self.output[axis] + margin,
                |at| match (at + self.given.pad_before[axis]).checked_sub(margin) {
                    Some(offset) if offset.is_multiple_of(stride) => (offset / stride).min(length),
                    _ => length,
                },
            )?;
        }
        Ok(x)
    }
}
