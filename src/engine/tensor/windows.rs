//! Convolutions and poolings on burn tensors. burn gives images the shape `[n, C, H, W]`, but keeps
//! them channels-last in memory. Values that lie that way already only need another view.

use burn_tensor::ops::{AvgPoolOptions, ConvOptions, MaxPoolOptions, PadMode};
use burn_tensor::{Tensor, module};

use super::value::{Value, spread};
use crate::model::Window;

/// The order of the axes in a graph's images and filters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ImageAxes {
    ChannelsFirst,
    ChannelsLast,
}

impl ImageAxes {
    /// The axis of the channels in a value of this `rank`.
    pub fn channel_axis(self, rank: usize) -> usize {
        match (self, rank) {
            (Self::ChannelsLast, 4) => 3,
            _ => 1,
        }
    }

    /// All of `x`, whose images have this `shape`, as one batch for burn.
    pub fn planes<const D: usize>(self, x: Tensor<D>, shape: &[usize]) -> Tensor<4> {
        let count = x.shape().num_elements() / shape[1..].iter().product::<usize>();
        let planes = x.reshape([count, shape[1], shape[2], shape[3]]);
        match self {
            Self::ChannelsFirst => planes,
            Self::ChannelsLast => planes.permute([0, 3, 1, 2]),
        }
    }

    /// The reverse of [`Self::planes`].
    pub fn restored(self, planes: Tensor<4>) -> Tensor<4> {
        match self {
            Self::ChannelsFirst => planes,
            Self::ChannelsLast => planes.permute([0, 2, 3, 1]),
        }
    }
}

pub struct Convolution<'a> {
    pub window: &'a Window,
    pub groups: usize,
    pub axes: ImageAxes,
    pub input_shape: &'a [usize],
    pub filter_shape: &'a [usize],
}

impl Convolution<'_> {
    /// Members with filters of their own become groups of one convolution or, where they all read
    /// the same input, just more filters. The result has the elements of a [`Value`], in order.
    pub fn apply(&self, x: Value, filters: Value, bias: Option<Value>) -> Tensor<4> {
        let [members, images, _] = x.dims();
        let bias_sets = bias.as_ref().map_or(1, |bias| bias.dims()[0]);
        let sets = filters.dims()[0].max(bias_sets);
        let filters = self
            .axes
            .planes(spread(filters, sets, 1), self.filter_shape);
        let bias = bias.map(|bias| spread(bias, sets, 1).reshape([-1]));
        if sets == 1 {
            let x = self.axes.planes(x, self.input_shape);
            return self.convolve(x, filters, bias, self.groups);
        }
        let copies = if members == 1 && self.groups == 1 {
            1
        } else {
            sets
        };
        // The members go from the first axis to just before the channels, and afterwards back.
        let channel_axis = self.axes.channel_axis(self.input_shape.len());
        let from_channels_on: usize = self.input_shape[channel_axis..].iter().product();
        let mut shape = self.input_shape.to_vec();
        shape[channel_axis] *= copies;
        let x = spread(x, copies, images)
            .reshape([copies as isize, -1, from_channels_on as isize])
            .swap_dims(0, 1);
        let y = self.convolve(
            self.axes.planes(x, &shape),
            filters,
            bias,
            copies * self.groups,
        );
        let before_channels: usize = y.dims()[..channel_axis].iter().product();
        y.reshape([before_channels as isize, sets as isize, -1, 1])
            .swap_dims(0, 1)
    }

    fn convolve(
        &self,
        x: Tensor<4>,
        filters: Tensor<4>,
        bias: Option<Tensor<1>>,
        groups: usize,
    ) -> Tensor<4> {
        let window = self.window;
        let options =
            ConvOptions::new_with_padding(window.stride, padding(window), window.dilation, groups);
        self.axes
            .restored(module::conv2d(x, filters, bias, options))
    }
}

/// The padding before and after each axis.
fn padding(window: &Window) -> [(usize, usize); 2] {
    [0, 1].map(|axis| (window.pad_before[axis], window.pad_after[axis]))
}

fn padded(planes: Tensor<4>, window: &Window, fill: f32) -> Tensor<4> {
    let padding = padding(window);
    if padding == [(0, 0); 2] {
        planes
    } else {
        planes.pad(padding, PadMode::Constant(fill))
    }
}

pub fn max_pool(planes: Tensor<4>, window: &Window) -> Tensor<4> {
    let options = MaxPoolOptions {
        stride: window.stride,
        dilation: window.dilation,
        ..MaxPoolOptions::new(window.kernel)
    };
    // burn pads by itself without a copy, but only evenly and by up to half a window.
    let is_narrow = |axis: usize| 2 * window.pad_before[axis] <= window.kernel[axis];
    if window.pad_before == window.pad_after
        && window.dilation == [1; 2]
        && is_narrow(0)
        && is_narrow(1)
    {
        let padding = padding(window);
        return module::max_pool2d(planes, MaxPoolOptions { padding, ..options });
    }
    module::max_pool2d(padded(planes, window, f32::MIN), options)
}

pub fn average_pool(planes: Tensor<4>, window: &Window) -> Tensor<4> {
    let options = AvgPoolOptions {
        stride: window.stride,
        ..AvgPoolOptions::new(window.kernel)
    };
    module::avg_pool2d(padded(planes, window, 0.0), options)
}
