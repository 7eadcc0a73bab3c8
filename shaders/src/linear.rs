//! Convolutions, dense layers and products of matrices, with both their gradients, as [`Product`]s.

use std::sync::Arc;

use mutaug_kernels::Window;

use crate::activation::{Activation, activate};
use crate::gradient::recorded;
use crate::launch::{Buffer, Value, buffer, dims, empty, value};
use crate::product::{Axis, Digit, Ending, Extent, Place, Product};
use crate::queue::Queue;

// The three tensors of a layer, or the gradients by them.
const X: usize = 0;
const FILTERS: usize = 1;
const Y: usize = 2;
const STILL: Place = [0; 4];

/// A weight gradient has few sums, and each goes over all images. They are split until there are
/// this many, which occupies a large GPU.
const ENOUGH_SUMS: usize = 1 << 20;
/// Shorter sums would spend their time on starting.
const MIN_SPLIT_DEPTH: usize = 64;

/// Where the channels are in an image or a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    ChannelsFirst,
    ChannelsLast,
}

/// The shape of a layer. Members may have filters of their own.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    window: Window,
    groups: usize,
    order: Order,
    input: [usize; 2],
    output: [usize; 2],
    channels: usize,
    filters: usize,
    /// Whether the filters are the columns of a matrix, and not its rows.
    is_transposed: bool,
}

/// What follows a layer, and can share its launch.
pub struct Finish {
    pub bias: Option<Value>,
    pub residual: Option<Value>,
    pub activation: Activation,
}

impl Finish {
    pub const NONE: Self = Self {
        bias: None,
        residual: None,
        activation: Activation::NONE,
    };
}

/// How the tensors of one call hold the members.
#[derive(Clone, Copy)]
struct Batch {
    /// The members that have filters or a bias of their own, or 1.
    sets: usize,
    /// For each set.
    images: usize,
    /// From one set to the next, in each tensor.
    steps: [Place; 3],
}

/// How far apart the neighbours in a tensor are. Its images may be filters.
struct Strides {
    image: isize,
    channel: isize,
    y: isize,
    x: isize,
}

impl Linear {
    /// `None` if the window does not fit, or has both a stride and a dilation, whose gradient is
    /// no such product.
    pub fn convolution(
        window: Window,
        groups: usize,
        order: Order,
        input: [usize; 2],
        [channels, filters]: [usize; 2],
    ) -> Option<Self> {
        let has_both = |axis: usize| window.stride[axis] > 1 && window.dilation[axis] > 1;
        (!has_both(0) && !has_both(1)).then_some(Self {
            window,
            groups,
            order,
            input,
            output: window.output(input)?,
            channels,
            filters,
            is_transposed: false,
        })
    }

    /// With weights `[outputs, inputs]`.
    pub fn dense(inputs: usize, outputs: usize) -> Self {
        Self {
            window: Window::square(1, 1, 0),
            groups: 1,
            order: Order::ChannelsLast,
            input: [1; 2],
            output: [1; 2],
            channels: inputs,
            filters: outputs,
            is_transposed: false,
        }
    }

    /// Times a matrix `[rows, columns]`.
    pub fn matrix(rows: usize, columns: usize) -> Self {
        Self {
            is_transposed: true,
            ..Self::dense(rows, columns)
        }
    }

    /// The `filters` and the bias are `[member, 1, element]`.
    pub fn apply(self, queue: &Arc<Queue>, x: Value, filters: Value, mut finish: Finish) -> Value {
        let [x_members, images, size] = x.dims();
        let tracked_bias = finish.bias.take_if(|bias| bias.is_autodiff());
        let bias_sets = finish.bias.as_ref().map_or(1, |bias| bias.dims()[0]);
        let sets = filters.dims()[0].max(bias_sets);
        let size = size / self.strides(X).image as usize * self.strides(Y).image as usize;
        let y_dims = [x_members.max(sets), images, size];
        // The gradients of what follows need the values between, or sum over members.
        let is_fused = !x.is_autodiff()
            && (finish.residual.as_ref()).is_none_or(|residual| residual.dims() == y_dims);
        let mut ending = Ending::NONE;
        ending.bias = finish.bias.take().map(buffer);
        if is_fused {
            ending.residual = finish.residual.take().map(buffer);
            ending.activation = std::mem::replace(&mut finish.activation, Activation::NONE);
        }

        let operands = [x.clone(), filters.clone()].map(buffer);
        let y = empty(&operands[X], y_dims);
        let batch = self.batch(sets, [&operands[X], &operands[FILTERS], &y], bias_sets);
        self.forward(batch)
            .run(queue, [&operands[X], &operands[FILTERS], &y], &ending);
        let queue = queue.clone();
        let mut y = recorded([x, filters], y, move |tensor, by_y| {
            self.gradient(&queue, batch, tensor, &operands, by_y)
        });

        if let Some(bias) = tracked_bias {
            y = self.with_bias(y, bias);
        }
        if let Some(residual) = finish.residual {
            y = y + residual;
        }
        match finish.activation {
            Activation::NONE => y,
            activation => activate(y, activation),
        }
    }

    fn with_bias(&self, y: Value, bias: Value) -> Value {
        let [members, images, size] = y.dims();
        let inner = self.strides(Y).channel as usize;
        let outer = images * size / (self.filters * inner);
        let sum = y.reshape([members, outer, self.filters, inner]) + bias.unsqueeze_dim(3);
        let members = sum.dims()[0];
        sum.reshape([members, images, size])
    }

    fn batch(&self, sets: usize, tensors: [&Buffer; 3], bias_sets: usize) -> Batch {
        let mut steps = tensors.map(|tensor| match dims(tensor) {
            [1, ..] => STILL,
            [_, images, size] => along((images * size) as isize),
        });
        if bias_sets > 1 {
            steps[Y][3] = self.filters as isize;
        }
        let values: usize = dims(tensors[Y]).iter().product();
        Batch {
            sets,
            images: values / sets / self.strides(Y).image as usize,
            steps,
        }
    }

    /// The gradient by one of the two `operands`.
    fn gradient(
        &self,
        queue: &Queue,
        mut batch: Batch,
        tensor: usize,
        operands: &[Buffer; 2],
        by_y: &Buffer,
    ) -> Buffer {
        let [members, images, size] = dims(&operands[tensor]);
        // Each set gives a gradient of its own, even by what the sets share.
        batch.steps[tensor] = along((images * size) as isize);
        let (product, splits) = match tensor {
            X => (self.input_gradient(batch), 1),
            _ => self.weight_gradient(batch),
        };
        let parts = members.max(batch.sets) * splits;
        let gradient = empty(by_y, [parts, images, size]);
        let mut tensors = [&operands[X], &operands[FILTERS], by_y];
        tensors[tensor] = &gradient;
        product.run(queue, tensors, &Ending::NONE);
        if parts == members {
            return gradient;
        }
        let parts = value(gradient).reshape([members, parts / members, images * size]);
        buffer(parts.sum_dim(1).reshape([members, images, size]))
    }

    fn forward(&self, batch: Batch) -> Product {
        let [rows, columns] = self.positions();
        Product {
            batch: Axis([batch.digit(), Digit::UNIT, self.group()]),
            rows: Axis::of(&[self.image(batch.images), rows, columns]),
            columns: Axis::of(&[self.filter()]),
            depth: self.patch(),
            extents: self.padded_extents(),
            roles: [X, FILTERS, Y],
        }
    }

    /// With the number of parts that its sums are split into.
    fn weight_gradient(&self, batch: Batch) -> (Product, usize) {
        let size = batch.steps[FILTERS][0];
        let depth = batch.images * self.output[0] * self.output[1];
        let wanted = (ENOUGH_SUMS / (batch.sets * size as usize)).min(depth / MIN_SPLIT_DEPTH);
        let mut fewer = (1..=wanted.min(batch.images)).rev();
        let splits = fewer.find(|&splits| batch.images.is_multiple_of(splits));
        let splits = splits.unwrap_or(1);

        let image = self.image(batch.images / splits);
        let mut split = Digit {
            length: splits,
            steps: image
                .steps
                .map(|step| along(step[0] * image.length as isize)),
        };
        split.steps[FILTERS] = along(size);
        let mut set = batch.digit();
        set.steps[FILTERS] = along(size * splits as isize);
        let [rows, columns] = self.positions();
        let product = Product {
            batch: Axis([set, split, self.group()]),
            rows: Axis::of(&[self.filter()]),
            columns: self.patch(),
            depth: Axis::of(&[image, rows, columns]),
            extents: self.padded_extents(),
            roles: [Y, X, FILTERS],
        };
        (product, splits)
    }

    /// A padded pixel lies at `cell * stride + phase`. It meets the taps `phase + turn * stride`,
    /// and through them the outputs `cell - turn * dilation`. So no sum has to skip any.
    fn input_gradient(&self, batch: Batch) -> Product {
        let Window {
            kernel,
            stride,
            dilation,
            pad_before,
            ..
        } = self.window;
        let [x, filters, y] = [X, FILTERS, Y].map(|tensor| self.strides(tensor));
        let first_cell = [0, 1].map(|axis| pad_before[axis] / stride[axis]);
        let cell = |axis: usize| Digit {
            length: (pad_before[axis] + self.input[axis]).div_ceil(stride[axis]) - first_cell[axis],
            steps: [x.by(axis, stride[axis]), STILL, y.by(axis, 1)],
        };
        let phase = |axis: usize| Digit {
            length: stride[axis],
            steps: [x.by(axis, 1), filters.by(axis, 1), STILL],
        };
        let turn = |axis: usize| Digit {
            length: kernel[axis].div_ceil(stride[axis]),
            steps: [
                STILL,
                filters.by(axis, stride[axis]),
                negated(y.by(axis, dilation[axis])),
            ],
        };
        let first_pixel = [0, 1].map(|axis| pad_before[axis] % stride[axis]);
        Product {
            batch: Axis([batch.digit(), Digit::UNIT, self.group()]),
            rows: Axis::of(&[self.image(batch.images), cell(0), cell(1)]),
            columns: Axis::of(&[phase(0), phase(1), self.channel()]),
            depth: Axis::of(&[turn(0), turn(1), self.filter()]),
            extents: self.extents([negated(x.at(first_pixel)), STILL, y.at(first_cell)]),
            roles: [Y, FILTERS, X],
        }
    }

    fn image(&self, length: usize) -> Digit {
        let [x, y] = [X, Y].map(|tensor| along(self.strides(tensor).image));
        Digit {
            length,
            steps: [x, STILL, y],
        }
    }

    /// The row and the column of an output.
    fn positions(&self) -> [Digit; 2] {
        let [x, y] = [X, Y].map(|tensor| self.strides(tensor));
        [0, 1].map(|axis| Digit {
            length: self.output[axis],
            steps: [x.by(axis, self.window.stride[axis]), STILL, y.by(axis, 1)],
        })
    }

    /// What one filter reads.
    fn patch(&self) -> Axis {
        let [x, filters] = [X, FILTERS].map(|tensor| self.strides(tensor));
        let [rows, columns] = [0, 1].map(|axis| Digit {
            length: self.window.kernel[axis],
            steps: [
                x.by(axis, self.window.dilation[axis]),
                filters.by(axis, 1),
                STILL,
            ],
        });
        Axis::of(&[rows, columns, self.channel()])
    }

    /// Within a group.
    fn channel(&self) -> Digit {
        let [x, filters] = [X, FILTERS].map(|tensor| along(self.strides(tensor).channel));
        Digit {
            length: self.channels / self.groups,
            steps: [x, filters, STILL],
        }
    }

    /// Within a group.
    fn filter(&self) -> Digit {
        let in_y = [self.strides(Y).channel, 0, 0, 1];
        Digit {
            length: self.filters / self.groups,
            steps: [STILL, along(self.strides(FILTERS).image), in_y],
        }
    }

    fn group(&self) -> Digit {
        let whole = |digit: Digit, tensor: usize| {
            digit.steps[tensor].map(|step| step * digit.length as isize)
        };
        let filter = self.filter();
        Digit {
            length: self.groups,
            steps: [
                whole(self.channel(), X),
                whole(filter, FILTERS),
                whole(filter, Y),
            ],
        }
    }

    fn padded_extents(&self) -> [Extent; 3] {
        let corner = negated(self.strides(X).at(self.window.pad_before));
        self.extents([corner, STILL, STILL])
    }

    fn extents(&self, origins: [Place; 3]) -> [Extent; 3] {
        [X, FILTERS, Y].map(|tensor| Extent {
            origin: origins[tensor],
            size: self.shape(tensor).1,
        })
    }

    /// The channels, and the height and width.
    fn shape(&self, tensor: usize) -> (usize, [usize; 2]) {
        match tensor {
            X => (self.channels, self.input),
            FILTERS => (self.channels / self.groups, self.window.kernel),
            _ => (self.filters, self.output),
        }
    }

    fn strides(&self, tensor: usize) -> Strides {
        let (channels, [height, width]) = self.shape(tensor);
        let image = channels * height * width;
        let strides = match self.order {
            _ if self.is_transposed && tensor == FILTERS => [1, self.filters, 0, 0],
            Order::ChannelsFirst => [image, height * width, width, 1],
            Order::ChannelsLast => [image, 1, width * channels, channels],
        };
        let [image, channel, y, x] = strides.map(|stride| stride as isize);
        Strides {
            image,
            channel,
            y,
            x,
        }
    }
}

impl Batch {
    fn digit(self) -> Digit {
        Digit {
            length: self.sets,
            steps: self.steps,
        }
    }
}

impl Strides {
    fn at(&self, pixel: [usize; 2]) -> Place {
        let [y, x] = pixel.map(|part| part as isize);
        [y * self.y + x * self.x, y, x, 0]
    }

    /// The step of this many `pixels` along one axis.
    fn by(&self, axis: usize, pixels: usize) -> Place {
        self.at(if axis == 0 { [pixels, 0] } else { [0, pixels] })
    }
}

/// A step that leaves y and x as they are.
fn along(offset: isize) -> Place {
    [offset, 0, 0, 0]
}

fn negated(place: Place) -> Place {
    place.map(|part| -part)
}
