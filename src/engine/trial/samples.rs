//! Graphs with random weights, shaped like the models that people test.

use rand::RngExt;

use crate::model::{Binary, Graph, NodeId, Op, Reduction, Unary, Window, with_length};
use crate::seeding::{Random, generator};

const CLASSES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    LeNet,
    MobileNet,
    ResNet,
    Vit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// The same kinds of layers, but so few and so narrow that any adapter can check them.
    Small,
    Full,
}

impl Sample {
    pub const ALL: [Self; 4] = [Self::LeNet, Self::MobileNet, Self::ResNet, Self::Vit];

    pub fn name(self) -> &'static str {
        match self {
            Self::LeNet => "LeNet-5",
            Self::MobileNet => "MobileNet",
            Self::ResNet => "ResNet-18",
            Self::Vit => "ViT-Ti",
        }
    }

    pub fn graph(self, scale: Scale) -> Graph {
        let by_scale = |small, full| if scale == Scale::Small { small } else { full };
        let mut builder = Builder {
            graph: Graph::default(),
            random: generator(0, self.name()),
        };
        let side = by_scale(32, 128);
        let shape = match self {
            Self::LeNet => [1, 1, 28, 28],
            _ => [1, 3, side, side],
        };
        let image = builder.push(Op::Input, &[], &shape);
        let features = match self {
            Self::LeNet => builder.lenet(image),
            Self::MobileNet => builder.mobilenet(image, by_scale(1, 4), by_scale(2, 3)),
            Self::ResNet => builder.resnet(image, by_scale(2, 4), by_scale(20, 64)),
            Self::Vit => builder.vit(image, by_scale(1, 12), by_scale(48, 192)),
        };
        builder.dense(features, CLASSES);
        builder.graph
    }
}

struct Builder {
    graph: Graph,
    random: Random,
}

impl Builder {
    fn lenet(&mut self, mut x: NodeId) -> NodeId {
        for filters in [6, 16] {
            x = self.convolution(x, filters, Window::square(5, 1, 0), 1);
            x = self.unary(Unary::Relu, x);
            x = self.max_pool(x, Window::square(2, 2, 0));
        }
        x = self.push(Op::Reshape, &[x], &[1, self.graph.nodes[x].size()]);
        for (neurons, activation) in [(120, Unary::Relu), (84, Unary::Tanh)] {
            x = self.dense(x, neurons);
            x = self.unary(activation, x);
        }
        x
    }

    /// Inverted residual blocks with hard swish. Each stage halves the size.
    fn mobilenet(&mut self, mut x: NodeId, stages: usize, blocks: usize) -> NodeId {
        x = self.convolution(x, 16, Window::square(3, 2, 1), 1);
        for channels in [16, 24, 48, 96].into_iter().take(stages) {
            for block in 0..blocks {
                let wide = 4 * channels;
                let stride = if block == 0 { 2 } else { 1 };
                let mut y = self.convolution(x, wide, Window::square(1, 1, 0), 1);
                y = self.unary(Unary::Clip { min: 0.0, max: 6.0 }, y);
                y = self.convolution(y, wide, Window::square(3, stride, 1), wide);
                let gate = Unary::HardSigmoid {
                    slope: 1.0 / 6.0,
                    offset: 0.5,
                };
                let gate = self.unary(gate, y);
                y = self.binary(Binary::Mul, y, gate);
                y = self.convolution(y, channels, Window::square(1, 1, 0), 1);
                x = if block == 0 {
                    y
                } else {
                    self.binary(Binary::Add, x, y)
                };
            }
        }
        self.pooled(x)
    }

    fn resnet(&mut self, mut x: NodeId, stages: usize, width: usize) -> NodeId {
        x = self.convolution(x, width, Window::square(7, 2, 3), 1);
        x = self.unary(Unary::Relu, x);
        x = self.max_pool(x, Window::square(3, 2, 1));
        for block in 0..2 * stages {
            let channels = width << (block / 2);
            let stride = if channels > self.shape(x)[1] { 2 } else { 1 };
            let mut y = self.convolution(x, channels, Window::square(3, stride, 1), 1);
            y = self.unary(Unary::Relu, y);
            y = self.convolution(y, channels, Window::square(3, 1, 1), 1);
            if stride > 1 {
                x = self.convolution(x, channels, Window::square(1, stride, 0), 1);
            }
            x = self.binary(Binary::Add, x, y);
            x = self.unary(Unary::Relu, x);
        }
        self.pooled(x)
    }

    fn vit(&mut self, mut x: NodeId, blocks: usize, width: usize) -> NodeId {
        x = self.convolution(x, width, Window::square(16, 16, 0), 1);
        let tokens = self.graph.nodes[x].size() / width;
        x = self.push(Op::Reshape, &[x], &[1, width, tokens]);
        x = self.transposed(x, &[0, 2, 1]);
        for _ in 0..blocks {
            let y = self.normalised(x);
            let y = self.attention(y, [tokens, 3, width / 3]);
            x = self.binary(Binary::Add, x, y);
            let y = self.normalised(x);
            let y = self.dense(y, 4 * width);
            let y = self.unary(Unary::Gelu, y);
            let y = self.dense(y, width);
            x = self.binary(Binary::Add, x, y);
        }
        let x = self.mean(x, 1);
        self.push(Op::Reshape, &[x], &[1, width])
    }

    fn attention(&mut self, x: NodeId, [tokens, heads, size]: [usize; 3]) -> NodeId {
        let [queries, keys, values] = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|order| {
            let y = self.dense(x, heads * size);
            let y = self.push(Op::Reshape, &[y], &[1, tokens, heads, size]);
            self.transposed(y, &order)
        });
        let square = [1, heads, tokens, tokens];
        let y = self.push(Op::MatMul, &[queries, keys], &square);
        let scale = self.constant(vec![(size as f32).sqrt().recip()], &[1]);
        let y = self.binary(Binary::Mul, y, scale);
        let softmax = Op::Softmax {
            axis: 3,
            log: false,
        };
        let y = self.push(softmax, &[y], &square);
        let y = self.push(Op::MatMul, &[y, values], &[1, heads, tokens, size]);
        let y = self.transposed(y, &[0, 2, 1, 3]);
        let y = self.push(Op::Reshape, &[y], &[1, tokens, heads * size]);
        self.dense(y, heads * size)
    }

    /// Each token to a mean of 0 and a variance of 1.
    fn normalised(&mut self, x: NodeId) -> NodeId {
        let mean = self.mean(x, 2);
        let centred = self.binary(Binary::Sub, x, mean);
        let squares = self.binary(Binary::Mul, centred, centred);
        let variance = self.mean(squares, 2);
        let deviation = self.unary(Unary::Sqrt, variance);
        self.binary(Binary::Div, centred, deviation)
    }

    fn pooled(&mut self, x: NodeId) -> NodeId {
        let [_, channels, area] = self.graph.nodes[x].around(1);
        let x = self.push(Op::Reshape, &[x], &[1, channels, area]);
        let x = self.mean(x, 2);
        self.push(Op::Reshape, &[x], &[1, channels])
    }

    fn convolution(&mut self, x: NodeId, filters: usize, window: Window, groups: usize) -> NodeId {
        let [height, width] = window.kernel;
        let [weights, bias] = self.weights(&[filters, self.shape(x)[1] / groups, height, width]);
        let shape = with_length(&self.slid(x, window), 1, filters);
        self.push(Op::Conv { window, groups }, &[x, weights, bias], &shape)
    }

    fn max_pool(&mut self, x: NodeId, window: Window) -> NodeId {
        self.push(Op::MaxPool(window), &[x], &self.slid(x, window))
    }

    /// The shape of `x` after the `window` has slid over it.
    fn slid(&self, x: NodeId, window: Window) -> [usize; 4] {
        let shape = self.shape(x);
        let output = window.output([shape[2], shape[3]]);
        let [height, width] = output.expect("the samples' windows fit");
        [1, shape[1], height, width]
    }

    fn dense(&mut self, x: NodeId, neurons: usize) -> NodeId {
        let shape = self.shape(x);
        let last = shape.len() - 1;
        let [weights, bias] = self.weights(&[neurons, shape[last]]);
        let shape = with_length(&shape, last, neurons);
        self.push(Op::Dense, &[x, weights, bias], &shape)
    }

    /// With their bias. They keep the variance of what they read.
    fn weights(&mut self, shape: &[usize]) -> [NodeId; 2] {
        let bound = (3.0 / shape[1..].iter().product::<usize>() as f32).sqrt();
        [shape, &shape[..1]].map(|shape| {
            let draws =
                (0..shape.iter().product()).map(|_: usize| self.random.random_range(-bound..bound));
            let values = draws.collect();
            self.constant(values, shape)
        })
    }

    fn constant(&mut self, values: Vec<f32>, shape: &[usize]) -> NodeId {
        self.push(Op::Constant(values.into()), &[], shape)
    }

    fn mean(&mut self, x: NodeId, axis: usize) -> NodeId {
        let kind = Reduction::Mean;
        let shape = with_length(&self.shape(x), axis, 1);
        self.push(Op::Reduce { kind, axis }, &[x], &shape)
    }

    fn transposed(&mut self, x: NodeId, order: &[usize]) -> NodeId {
        let shape = Vec::from_iter(order.iter().map(|&axis| self.shape(x)[axis]));
        let order = order.to_vec();
        self.push(Op::Transpose { order }, &[x], &shape)
    }

    fn unary(&mut self, function: Unary, x: NodeId) -> NodeId {
        self.push(Op::Unary(function), &[x], &self.shape(x))
    }

    /// The result has the shape of `a`.
    fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> NodeId {
        self.push(Op::Binary(function), &[a, b], &self.shape(a))
    }

    fn shape(&self, x: NodeId) -> Vec<usize> {
        self.graph.nodes[x].shape.clone()
    }

    fn push(&mut self, op: Op, inputs: &[NodeId], shape: &[usize]) -> NodeId {
        let name = self.graph.nodes.len().to_string();
        self.graph.push(name, op, inputs, shape)
    }
}
