//! Each operation of a graph on burn tensors.

use burn_tensor::ops::{AvgPoolOptions, ConvOptions, MaxPoolOptions, PadMode};
use burn_tensor::{Tensor, activation, module};

use super::axes::{Unfolded, broadcast, select, transpose};
use super::value::{Value, spread};
use crate::model::{Binary, Graph, Node, Op, Reduction, Unary, Window};

/// Beyond this, tanh is 1 or -1 to the precision of an `f32`.
const TANH_SATURATION: f32 = 15.0;

/// The values of `node`, from those of its inputs.
pub fn apply(graph: &Graph, node: &Node, inputs: Vec<Value>) -> Value {
    let operation = Operation {
        graph,
        node,
        members: inputs
            .iter()
            .map(|input| input.dims()[0])
            .max()
            .unwrap_or(1),
        images: inputs
            .iter()
            .map(|input| input.dims()[1])
            .max()
            .unwrap_or(1),
        inputs,
    };
    operation.apply()
}

/// A node with the values of its inputs.
struct Operation<'a> {
    graph: &'a Graph,
    node: &'a Node,
    inputs: Vec<Value>,
    /// The result varies with the member, or with the image, if any input does.
    members: usize,
    images: usize,
}

impl Operation<'_> {
    fn apply(&self) -> Value {
        let node = self.node;
        let x = self.input(0);
        match &node.op {
            Op::Input | Op::Constant(_) | Op::Reshape | Op::Dropout { .. } => x,
            Op::Conv { window, groups } => {
                let y = self.conv(x, window, *groups);
                match self.inputs.get(2) {
                    Some(bias) => self.fold(self.around(y, node, 1) + per_channel(bias.clone())),
                    None => y,
                }
            }
            Op::Dense => self.dense(x),
            Op::MatMul => self.fold(self.matrices(0).matmul(self.matrices(1))),
            Op::MaxPool(window) => self.fold(max_pool(self.planes(x), window)),
            Op::AveragePool(window) => self.fold(average_pool(self.planes(x), window)),
            Op::BatchNorm { epsilon } => {
                let [scale, shift, mean, variance] = [1, 2, 3, 4].map(|nth| self.input(nth));
                let gain = scale / variance.add_scalar(*epsilon).sqrt();
                let offset = shift - mean * gain.clone();
                self.fold(self.around(x, node, 1) * per_channel(gain) + per_channel(offset))
            }
            Op::Unary(function) => unary(*function, x),
            Op::Binary(function) => {
                let shapes = [&self.source(0).shape[..], &self.source(1).shape[..]];
                let [a, b] = broadcast([x, self.input(1)], shapes, &node.shape);
                self.fold(binary(*function, a, b))
            }
            Op::Transpose { order } => transpose(x, &self.source(0).shape, order),
            Op::Take { axis, indices } => {
                let x = self.around(x, self.source(0), *axis);
                let is_range = indices.windows(2).all(|pair| pair[1] == pair[0] + 1);
                if is_range {
                    self.fold(x.narrow(2, indices[0], indices.len()))
                } else {
                    self.fold(select(x, indices))
                }
            }
            Op::Concat { axis } => {
                let parts = (0..self.inputs.len())
                    .map(|nth| self.around(self.input(nth), self.source(nth), *axis));
                self.fold(Tensor::cat(parts.collect(), 2))
            }
            Op::Reduce { kind, axis } => {
                let x = self.around(x, self.source(0), *axis);
                self.fold(match kind {
                    Reduction::Sum => x.sum_dim(2),
                    Reduction::Mean => x.mean_dim(2),
                    Reduction::Max => x.max_dim(2),
                })
            }
            Op::Softmax { axis, log: true } => {
                self.fold(activation::log_softmax(self.around(x, node, *axis), 2))
            }
            Op::Softmax { axis, log: false } => {
                self.fold(activation::softmax(self.around(x, node, *axis), 2))
            }
            Op::Rewire { axis } => {
                let x = self.around(x, node, *axis);
                let sources = per_channel(self.input(1)).int().expand(x.dims());
                self.fold(x.gather(2, sources) * per_channel(self.input(2)))
            }
        }
    }

    fn input(&self, nth: usize) -> Value {
        self.inputs[nth].clone()
    }

    /// The node that the `nth` input comes from.
    fn source(&self, nth: usize) -> &Node {
        &self.graph.nodes[self.node.inputs[nth]]
    }

    /// Values with the shape of `node`, laid out so that its `axis` is their axis 2.
    fn around(&self, x: Value, node: &Node, axis: usize) -> Tensor<4> {
        let [outer, length, inner] = node.around(axis);
        let shape = [self.members, self.images * outer, length, inner];
        spread(x, self.members, self.images).reshape(shape)
    }

    /// A result in any layout, as a [`Value`].
    fn fold<const D: usize>(&self, y: Tensor<D>) -> Value {
        y.reshape([self.members, self.images, self.node.size()])
    }

    /// The `nth` input as one matrix after another.
    fn matrices(&self, nth: usize) -> Tensor<3> {
        let source = self.source(nth);
        let [per_image, rows, columns] = source.around(source.shape.len() - 2);
        let count = self.members * self.images * per_image;
        spread(self.input(nth), self.members, self.images).reshape([count, rows, columns])
    }

    /// The first input as one batch of images, in which the members follow each other.
    fn planes(&self, x: Value) -> Tensor<4> {
        let shape = &self.source(0).shape;
        let count = self.members * self.images * shape[0];
        x.reshape([count, shape[1], shape[2], shape[3]])
    }

    fn dense(&self, x: Value) -> Value {
        let outputs = self.source(1).shape[0];
        let width = self.source(1).shape[1];
        let [weight_sets, ..] = self.inputs[1].dims();
        let weights = self
            .input(1)
            .reshape([weight_sets, outputs, width])
            .swap_dims(1, 2);

        // Members that share their weights are multiplied as one tall matrix.
        let matrices = x.dims()[0].min(weight_sets);
        let rows_per_matrix = x.shape().num_elements() / matrices / width;
        let y = x
            .reshape([matrices, rows_per_matrix, width])
            .matmul(weights);

        let rows_per_member = self.images * self.node.size() / outputs;
        let members = y.shape().num_elements() / (rows_per_member * outputs);
        let y = y.reshape([members, rows_per_member, outputs]);
        match self.inputs.get(2) {
            Some(bias) => self.fold(y + bias.clone()),
            None => self.fold(y),
        }
    }

    /// Members with filters of their own become groups of one convolution or, where they all read
    /// the same input, just more filters. The bias is left to the caller.
    fn conv(&self, x: Value, window: &Window, groups: usize) -> Value {
        let [outer, channels, height, width] = self.source(0).shape[..] else {
            unreachable!("a convolution reads images")
        };
        let [filters, depth, kernel_height, kernel_width] = self.source(1).shape[..] else {
            unreachable!("a convolution's weights have four axes")
        };
        let [members, images, _] = x.dims();
        let [weight_sets, ..] = self.inputs[1].dims();
        let weights =
            self.input(1)
                .reshape([weight_sets * filters, depth, kernel_height, kernel_width]);
        let planes = images * outer;
        if weight_sets == 1 {
            let x = x.reshape([members * planes, channels, height, width]);
            let y = conv2d(x, weights, window, groups);
            return y.reshape([members as isize, images as isize, -1]);
        }
        let copies = if members == 1 && groups == 1 {
            1
        } else {
            weight_sets
        };
        let x = spread(x, copies, images)
            .reshape([copies, planes, channels * height * width])
            .swap_dims(0, 1)
            .reshape([planes, copies * channels, height, width]);
        conv2d(x, weights, window, copies * groups)
            .reshape([planes as isize, weight_sets as isize, -1])
            .swap_dims(0, 1)
            .reshape([weight_sets as isize, images as isize, -1])
    }
}

/// Weights with one value for each channel, laid out to meet the result of [`Operation::around`].
fn per_channel(weights: Value) -> Tensor<4> {
    weights.unsqueeze_dim(3)
}

/// The padding before and after each axis.
fn padding(window: &Window) -> [(usize, usize); 2] {
    [0, 1].map(|axis| (window.pad_before[axis], window.pad_after[axis]))
}

fn conv2d(x: Tensor<4>, weights: Tensor<4>, window: &Window, groups: usize) -> Tensor<4> {
    let options =
        ConvOptions::new_with_padding(window.stride, padding(window), window.dilation, groups);
    module::conv2d(x, weights, None, options)
}

fn padded(planes: Tensor<4>, window: &Window, fill: f32) -> Tensor<4> {
    let padding = padding(window);
    if padding == [(0, 0); 2] {
        planes
    } else {
        planes.pad(padding, PadMode::Constant(fill))
    }
}

fn max_pool(planes: Tensor<4>, window: &Window) -> Tensor<4> {
    let options = MaxPoolOptions {
        stride: window.stride,
        dilation: window.dilation,
        ..MaxPoolOptions::new(window.kernel)
    };
    module::max_pool2d(padded(planes, window, f32::MIN), options)
}

fn average_pool(planes: Tensor<4>, window: &Window) -> Tensor<4> {
    let options = AvgPoolOptions {
        stride: window.stride,
        ..AvgPoolOptions::new(window.kernel)
    };
    module::avg_pool2d(padded(planes, window, 0.0), options)
}

fn unary(function: Unary, x: Value) -> Value {
    match function {
        Unary::Relu => activation::relu(x),
        Unary::LeakyRelu { slope } => activation::leaky_relu(x, slope.into()),
        Unary::Elu { alpha, gamma } => {
            let negative = x
                .clone()
                .clamp_max(0.0)
                .exp()
                .sub_scalar(1.0)
                .mul_scalar(alpha);
            (activation::relu(x) + negative).mul_scalar(gamma)
        }
        Unary::Sigmoid => activation::sigmoid(x),
        Unary::HardSigmoid { slope, offset } => {
            x.mul_scalar(slope).add_scalar(offset).clamp(0.0, 1.0)
        }
        // Some GPUs compute tanh from exponentials, which overflow.
        Unary::Tanh => x.clamp(-TANH_SATURATION, TANH_SATURATION).tanh(),
        Unary::Softplus => activation::relu(x.clone()) + x.abs().neg().exp().log1p(),
        Unary::Softsign => x.clone() / x.abs().add_scalar(1.0),
        Unary::Gelu => {
            x.clone()
                * x.mul_scalar(std::f32::consts::FRAC_1_SQRT_2)
                    .erf()
                    .add_scalar(1.0)
                    .mul_scalar(0.5)
        }
        Unary::Clip { min, max } => x.clamp(min.max(f32::MIN), max.min(f32::MAX)),
        Unary::Erf => x.erf(),
        Unary::Exp => x.exp(),
        Unary::Log => x.log(),
        Unary::Sqrt => x.sqrt(),
        Unary::Abs => x.abs(),
        Unary::Power { exponent } => x.powf_scalar(exponent),
        // The gradient passes straight through the rounding.
        Unary::Round => x.clone() + (x.clone().round() - x).detach(),
    }
}

fn binary(function: Binary, a: Unfolded, b: Unfolded) -> Unfolded {
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Max => a.clone() + activation::relu(b - a),
        Binary::Min => a.clone() - activation::relu(a - b),
    }
}
