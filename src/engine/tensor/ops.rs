//! Each operation of a graph on burn tensors.

use burn_tensor::{Tensor, activation};

use super::axes::{Unfolded, broadcast, select, transpose};
use super::fusion::Fusion;
use super::shaders::Shaders;
use super::value::{TANH_SATURATION, Value, spread};
use super::windows::{Convolution, ImageAxes, average_pool, max_pool};
use crate::model::{Binary, Graph, Node, Op, Reduction, Unary};

/// The values of the last node of a `fusion`, from those that it reads. Only `shaders` can compute
/// more than one node.
pub fn apply(
    graph: &Graph,
    fusion: &Fusion,
    mut inputs: Vec<Value>,
    axes: ImageAxes,
    shaders: Option<&Shaders>,
) -> Value {
    if let Some(value) = shaders.and_then(|own| own.apply(graph, fusion, &inputs, axes)) {
        return value;
    }
    let node = &graph.nodes[fusion.last()];
    // burn writes over a value that nothing else holds.
    if let Op::Unary(function) = node.op {
        return unary(function, inputs.remove(0));
    }
    let longest = |axis: usize| inputs.iter().map(|input| input.dims()[axis]).max();
    let operation = Operation {
        axes,
        graph,
        node,
        members: longest(0).unwrap_or(1),
        images: longest(1).unwrap_or(1),
        inputs,
    };
    operation.apply()
}

/// A node with the values of its inputs.
struct Operation<'a> {
    graph: &'a Graph,
    node: &'a Node,
    inputs: Vec<Value>,
    axes: ImageAxes,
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
            &Op::Conv { ref window, groups } => {
                let convolution = Convolution {
                    window,
                    groups,
                    axes: self.axes,
                    input_shape: &self.source(0).shape,
                    filter_shape: &self.source(1).shape,
                };
                self.fold(convolution.apply(x, self.input(1), self.inputs.get(2).cloned()))
            }
            Op::Dense => self.dense(x),
            Op::MatMul => self.fold(self.matrices(0).matmul(self.matrices(1))),
            Op::MaxPool(window) => self.pool(x, |planes| max_pool(planes, window)),
            Op::AveragePool(window) => self.pool(x, |planes| average_pool(planes, window)),
            Op::BatchNorm { epsilon } => {
                let [scale, shift, mean, variance] = [1, 2, 3, 4].map(|nth| self.input(nth));
                let gain = scale / variance.add_scalar(*epsilon).sqrt();
                let offset = shift - mean * gain.clone();
                let x = self.around(x, node, self.axes.channel_axis(node.shape.len()));
                self.fold(x * per_channel(gain) + per_channel(offset))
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

    fn pool(&self, x: Value, pool: impl FnOnce(Tensor<4>) -> Tensor<4>) -> Value {
        let planes = self.axes.planes(x, &self.source(0).shape);
        self.fold(self.axes.restored(pool(planes)))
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
}

/// Weights with one value for each channel, laid out to meet the result of [`Operation::around`].
fn per_channel(weights: Value) -> Tensor<4> {
    weights.unsqueeze_dim(3)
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
        Unary::Atan => x.atan(),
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
        Binary::Max | Binary::Min | Binary::Less | Binary::Equal | Binary::Mask => {
            let shape: [usize; 6] = std::array::from_fn(|at| a.dims()[at].max(b.dims()[at]));
            let [a, b] = [a, b].map(|operand| operand.expand(shape));
            match function {
                Binary::Max => a.clone().mask_where(a.lower(b.clone()), b),
                Binary::Min => a.clone().mask_where(a.greater(b.clone()), b),
                Binary::Less => a.lower(b).float(),
                Binary::Equal => a.equal(b).float(),
                _ => a.mask_fill(b.equal_scalar(0.0), 0.0),
            }
        }
    }
}
