//! Each operation of a graph on burn tensors.

use burn_tensor::ops::{AvgPoolOptions, ConvOptions, MaxPoolOptions, PadMode};
use burn_tensor::{Int, Tensor, TensorData, activation, module};

use super::Value;
use crate::model::{Binary, Graph, Node, Op, Reduction, Unary, Window};

/// The axes of a node that one launch can broadcast or permute; more go through an index table.
const FREE_AXES: usize = 4;

pub fn apply(graph: &Graph, node: &Node, inputs: Vec<Value>) -> Value {
    let source = |nth: usize| &graph.nodes[node.inputs[nth]];
    let [members, images] = [0, 1].map(|axis| {
        inputs
            .iter()
            .map(|input| input.dims()[axis])
            .max()
            .unwrap_or(1)
    });
    let x = inputs[0].clone();
    let flat = [members, images, node.size()];
    // The input with `axis` as axis 2.
    let along = |x: Value, [outer, length, inner]: [usize; 3]| {
        spread(x, members, images).reshape([members, images * outer, length, inner])
    };
    let per_channel = |weights: Value| weights.unsqueeze_dim::<4>(3);
    match &node.op {
        Op::Input | Op::Constant(_) | Op::Reshape | Op::Dropout { .. } => x,
        Op::Conv { window, groups } => {
            let y = conv(
                x,
                &source(0).shape,
                inputs[1].clone(),
                &source(1).shape,
                window,
                *groups,
            );
            match inputs.get(2) {
                Some(bias) => (along(y, node.around(1)) + per_channel(bias.clone())).reshape(flat),
                None => y,
            }
        }
        Op::Dense => {
            let ([outputs, width], [stacked, ..]) =
                ([source(1).shape[0], source(1).shape[1]], inputs[1].dims());
            let weights = inputs[1]
                .clone()
                .reshape([stacked, outputs, width])
                .swap_dims(1, 2);
            let (blocks, total) = (x.dims()[0].min(stacked), x.shape().num_elements());
            let y = x
                .reshape([blocks, total / blocks / width, width])
                .matmul(weights);
            let rows = images * node.size() / outputs;
            let y = y
                .clone()
                .reshape([y.shape().num_elements() / (rows * outputs), rows, outputs]);
            inputs
                .get(2)
                .into_iter()
                .fold(y, |y, bias| y + bias.clone())
                .reshape(flat)
        }
        Op::MatMul => {
            let matrices = |nth: usize| {
                let (shape, rank) = (&source(nth).shape, source(nth).shape.len());
                let count = members * images * source(nth).around(rank - 2)[0];
                spread(inputs[nth].clone(), members, images).reshape([
                    count,
                    shape[rank - 2],
                    shape[rank - 1],
                ])
            };
            matrices(0).matmul(matrices(1)).reshape(flat)
        }
        Op::MaxPool(window) | Op::AveragePool(window) => {
            let shape = &source(0).shape;
            let planes = x.reshape([members * images * shape[0], shape[1], shape[2], shape[3]]);
            pool(planes, window, matches!(node.op, Op::MaxPool(_))).reshape(flat)
        }
        Op::BatchNorm { epsilon } => {
            let gain = inputs[1].clone() / inputs[4].clone().add_scalar(*epsilon).sqrt();
            let offset = inputs[2].clone() - inputs[3].clone() * gain.clone();
            (along(x, node.around(1)) * per_channel(gain) + per_channel(offset)).reshape(flat)
        }
        Op::Unary(function) => unary(*function, x),
        Op::Binary(function) => binary(
            *function,
            [x, inputs[1].clone()],
            [&source(0).shape, &source(1).shape],
            &node.shape,
        )
        .reshape(flat),
        Op::Transpose { order } => transpose(x, &source(0).shape, order),
        Op::Take { axis, indices } => {
            let x = along(x, source(0).around(*axis));
            let is_range = indices.windows(2).all(|pair| pair[1] == pair[0] + 1);
            if is_range {
                x.narrow(2, indices[0], indices.len())
            } else {
                select(x, indices)
            }
            .reshape(flat)
        }
        Op::Concat { axis } => {
            let parts = inputs
                .iter()
                .enumerate()
                .map(|(nth, input)| along(input.clone(), source(nth).around(*axis)));
            Tensor::cat(parts.collect(), 2).reshape(flat)
        }
        Op::Reduce { kind, axis } => {
            let x = along(x, source(0).around(*axis));
            match kind {
                Reduction::Sum => x.sum_dim(2),
                Reduction::Mean => x.mean_dim(2),
                Reduction::Max => x.max_dim(2),
            }
            .reshape(flat)
        }
        Op::Softmax { axis, log: true } => {
            activation::log_softmax(along(x, node.around(*axis)), 2).reshape(flat)
        }
        Op::Softmax { axis, log: false } => {
            activation::softmax(along(x, node.around(*axis)), 2).reshape(flat)
        }
        Op::Rewire { axis } => {
            let x = along(x, node.around(*axis));
            let sources = per_channel(inputs[1].clone()).int().expand(x.dims());
            (x.gather(2, sources) * per_channel(inputs[2].clone())).reshape(flat)
        }
    }
}

/// The value repeated along the axes that it does not vary on.
pub fn spread(value: Value, members: usize, images: usize) -> Value {
    let shape = [members, images, value.dims()[2]];
    if value.dims() == shape {
        value
    } else {
        value.expand(shape)
    }
}

fn padding(window: &Window) -> [(usize, usize); 2] {
    [0, 1].map(|axis| (window.pad_before[axis], window.pad_after[axis]))
}

/// Members with filters of their own become groups of one convolution or, where they all read the
/// same input, just more filters.
fn conv(
    x: Value,
    shape: &[usize],
    weights: Value,
    filters: &[usize],
    window: &Window,
    groups: usize,
) -> Value {
    let ([members, images, _], [stacked, ..]) = (x.dims(), weights.dims());
    let weights = weights.reshape([stacked * filters[0], filters[1], filters[2], filters[3]]);
    let options = |groups| {
        ConvOptions::new_with_padding(window.stride, padding(window), window.dilation, groups)
    };
    let (planes, volume) = (images * shape[0], shape[1] * shape[2] * shape[3]);
    if stacked == 1 {
        let y = module::conv2d(
            x.reshape([members * planes, shape[1], shape[2], shape[3]]),
            weights,
            None,
            options(groups),
        );
        return y.reshape([members as isize, images as isize, -1]);
    }
    let copies = if members == 1 && groups == 1 {
        1
    } else {
        stacked
    };
    let x = spread(x, copies, images)
        .reshape([copies, planes, volume])
        .swap_dims(0, 1);
    let y = module::conv2d(
        x.reshape([planes, copies * shape[1], shape[2], shape[3]]),
        weights,
        None,
        options(copies * groups),
    );
    y.reshape([planes as isize, stacked as isize, -1])
        .swap_dims(0, 1)
        .reshape([stacked as isize, images as isize, -1])
}

fn pool(planes: Tensor<4>, window: &Window, max: bool) -> Tensor<4> {
    let padding = padding(window);
    let fill = PadMode::Constant(if max { f32::MIN } else { 0.0 });
    let planes = if padding == [(0, 0); 2] {
        planes
    } else {
        planes.pad(padding, fill)
    };
    if max {
        module::max_pool2d(
            planes,
            MaxPoolOptions {
                stride: window.stride,
                dilation: window.dilation,
                ..MaxPoolOptions::new(window.kernel)
            },
        )
    } else {
        module::avg_pool2d(
            planes,
            AvgPoolOptions {
                stride: window.stride,
                ..AvgPoolOptions::new(window.kernel)
            },
        )
    }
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
        Unary::Tanh => x.clamp(-15.0, 15.0).tanh(),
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
        Unary::Round => x.clone() + (x.clone().round() - x).detach(),
    }
}

fn binary(
    function: Binary,
    inputs: [Value; 2],
    shapes: [&[usize]; 2],
    shape: &[usize],
) -> Tensor<6> {
    // Neighbouring axes that broadcast alike become one.
    let mut axes: Vec<[usize; 2]> = Vec::new();
    for (back, _) in shape
        .iter()
        .rev()
        .enumerate()
        .filter(|(_, length)| **length > 1)
    {
        let lengths = shapes.map(|own| own.len().checked_sub(back + 1).map_or(1, |axis| own[axis]));
        match axes.first_mut() {
            Some(next) if next.map(|length| length == 1) == lengths.map(|length| length == 1) => {
                *next = [next[0] * lengths[0], next[1] * lengths[1]]
            }
            _ => axes.insert(0, lengths),
        }
    }
    let [a, b] = [0, 1].map(|side| {
        let (mut input, mut own): (Value, Vec<usize>) = (
            inputs[side].clone(),
            axes.iter().map(|lengths| lengths[side]).collect(),
        );
        if axes.len() > FREE_AXES {
            let steps = strides(&own)
                .into_iter()
                .zip(&own)
                .map(|(stride, &length)| if length == 1 { 0 } else { stride });
            input = select(
                input,
                &offsets(
                    axes.iter()
                        .map(|lengths| lengths[0].max(lengths[1]))
                        .zip(steps),
                ),
            );
            own = vec![input.dims()[2]];
        }
        unfolded(input, &own)
    });
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Max => a.clone() + activation::relu(b - a),
        Binary::Min => a.clone() - activation::relu(a - b),
    }
}

fn transpose(x: Value, shape: &[usize], order: &[usize]) -> Value {
    let kept: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    if kept.len() > FREE_AXES {
        let strides = strides(shape);
        return select(
            x,
            &offsets(order.iter().map(|&axis| (shape[axis], strides[axis]))),
        );
    }
    let mut axes = [0, 1, 2, 3, 4, 5];
    let moved = order
        .iter()
        .filter_map(|axis| kept.iter().position(|kept| kept == axis));
    axes[2..]
        .iter_mut()
        .zip(moved)
        .for_each(|(axis, from)| *axis = from + 2);
    let flat = x.dims();
    unfolded(x, &kept.iter().map(|&axis| shape[axis]).collect::<Vec<_>>())
        .permute(axes)
        .reshape(flat)
}

/// The value with its element axis split into up to [`FREE_AXES`] axes.
fn unfolded(value: Value, lengths: &[usize]) -> Tensor<6> {
    let mut shape = [value.dims()[0], value.dims()[1], 1, 1, 1, 1];
    shape[2..][..lengths.len()].copy_from_slice(lengths);
    value.reshape(shape)
}

fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len())
        .map(|axis| shape[axis + 1..].iter().product())
        .collect()
}

/// The offset of every element of a view, from the length and stride of each of its axes.
fn offsets(axes: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    axes.fold(vec![0], |starts, (length, stride)| {
        starts
            .iter()
            .flat_map(|&start| (0..length).map(move |at| start + at * stride))
            .collect()
    })
}

fn select<const D: usize>(x: Tensor<D>, indices: &[usize]) -> Tensor<D> {
    let data = TensorData::new(
        indices.iter().map(|&at| at as i32).collect(),
        [indices.len()],
    );
    let indices = Tensor::<1, Int>::from_data(data, &x.device());
    x.select(2, indices)
}
