//! Small random graphs with every operation, and mutants of them.

use std::ops::{Range, RangeInclusive};

use proptest::prelude::{Strategy, any};
use proptest::sample::select;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::model::{
    Binary, Connection, Edit, Graph, NodeId, Op, Reduction, Unary, Window, with_length,
};
use crate::seeding::Random;

/// One full tile and a part of another.
pub const IMAGES: usize = 11;
const CHANNELS: RangeInclusive<usize> = 1..=8;
const SIDE: RangeInclusive<usize> = 4..=9;
const OUTPUTS: usize = 5;

/// One or a few nodes that take a `[1, C, H, W]` value and give another.
#[derive(Clone, Copy, Debug)]
pub enum Layer {
    Conv,
    MaxPool,
    AveragePool,
    Relu,
    Activation,
    /// A function that needs a positive input.
    FunctionOfExp,
    BatchNorm,
    Binary,
    /// Multiplies by the sigmoid of a reduction.
    Gate,
    /// Multiplies each value by its own sigmoid.
    SelfGate,
    /// A layer norm.
    RowNorm,
    /// Adds a function of the value to it, and clips the sum.
    Residual,
    Transpose,
    TakeAndConcat,
    Softmax,
    Dense,
    MatMul,
    /// From a sum, a clip and two products, as TensorFlow exports it.
    HardSwish,
    /// Two weighted sets of slices, as a linear `Resize` has them.
    Blend,
    LargeMaxPool,
}

impl Layer {
    pub const ALL: [Self; 20] = [
        Self::Conv,
        Self::MaxPool,
        Self::AveragePool,
        Self::Relu,
        Self::Activation,
        Self::FunctionOfExp,
        Self::BatchNorm,
        Self::Binary,
        Self::Gate,
        Self::Transpose,
        Self::TakeAndConcat,
        Self::Softmax,
        Self::Dense,
        Self::MatMul,
        Self::SelfGate,
        Self::RowNorm,
        Self::Residual,
        Self::HardSwish,
        Self::Blend,
        Self::LargeMaxPool,
    ];

    /// The layers of an ordinary convolutional network, which the CPU path fuses.
    const COMMON: [Self; 4] = [Self::Conv, Self::MaxPool, Self::AveragePool, Self::Relu];
}

/// The outline of a graph: a convolution, the `layers`, and a dense layer.
#[derive(Debug)]
pub struct Outline {
    input_shape: [usize; 4],
    layers: [Layer; 3],
    /// Decides everything else, such as windows, weights and images.
    random: Random,
}

/// Graphs to load as one ensemble, and [`IMAGES`] inputs for them.
pub struct Case {
    /// The base, a copy of it, and then its mutants.
    pub graphs: Vec<Graph>,
    pub inputs: Vec<f32>,
}

impl Outline {
    /// Any outline whose first layer is `layer`.
    pub fn starting_with(layer: Layer) -> impl Strategy<Value = Self> {
        let input_shape = (CHANNELS, SIDE, SIDE)
            .prop_map(|(channels, height, width)| [1, channels, height, width]);
        let layers = (select(&Layer::ALL), select(&Layer::COMMON))
            .prop_map(move |(second, third)| [layer, second, third]);
        (input_shape, layers, any::<u64>()).prop_map(|(input_shape, layers, seed)| Self {
            input_shape,
            layers,
            random: Random::seed_from_u64(seed),
        })
    }

    /// One of a fixed series, in which each kind of layer comes first in turn.
    pub fn numbered(number: usize) -> Self {
        let mut random = Random::seed_from_u64(number as u64);
        let [channels, height, width] =
            [CHANNELS, SIDE, SIDE].map(|range| random.random_range(range));
        let layers = [
            Layer::ALL[number % Layer::ALL.len()],
            Layer::ALL[random.random_range(0..Layer::ALL.len())],
            Layer::COMMON[random.random_range(0..Layer::COMMON.len())],
        ];
        Self {
            input_shape: [1, channels, height, width],
            layers,
            random,
        }
    }

    pub fn build(self) -> Case {
        let mut builder = Builder {
            graph: Graph::default(),
            random: self.random,
        };
        let input = builder.add(Op::Input, &[], &self.input_shape);
        let mut x = builder.layer(Layer::Conv, input);
        for layer in self.layers {
            x = builder.layer(layer, x);
        }
        let size = builder.graph.nodes[x].size();
        let flat = builder.add(Op::Reshape, &[x], &[1, size]);
        builder.linear(Op::Dense, flat, &[OUTPUTS, size], &[1, OUTPUTS]);

        let Builder { graph, mut random } = builder;
        let base = graph.pruned();
        let mut graphs = vec![base.clone(), base.clone()];
        for (id, node) in base.nodes.iter().enumerate() {
            if node.op.is_linear() {
                // Two of each, so that there are mutants of one structure to stack.
                for _ in 0..2 {
                    graphs.push(with_one_weight_changed(&base, node.inputs[1], &mut random));
                    graphs.push(with_one_neuron_rewired(&base, id, &mut random));
                }
            }
        }
        let inputs = (0..IMAGES * base.input_size())
            .map(|_| random.random_range(-1.0..1.0))
            .collect();
        Case { graphs, inputs }
    }
}

const ACTIVATIONS: [Unary; 10] = [
    Unary::LeakyRelu { slope: 0.1 },
    Unary::Elu {
        alpha: 1.6,
        gamma: 1.1,
    },
    Unary::HardSigmoid {
        slope: 0.9,
        offset: 0.5,
    },
    Unary::Clip {
        min: -0.5,
        max: 0.7,
    },
    Unary::Sigmoid,
    Unary::Tanh,
    Unary::Softplus,
    Unary::Softsign,
    Unary::Gelu,
    Unary::Erf,
];
const FUNCTIONS_OF_EXP: [Unary; 4] = [
    Unary::Log,
    Unary::Sqrt,
    Unary::Abs,
    Unary::Power { exponent: 1.5 },
];
const BINARIES: [Binary; 6] = [
    Binary::Add,
    Binary::Sub,
    Binary::Mul,
    Binary::Div,
    Binary::Max,
    Binary::Min,
];
const REDUCTIONS: [Reduction; 3] = [Reduction::Sum, Reduction::Mean, Reduction::Max];

struct Builder {
    graph: Graph,
    random: Random,
}

impl Builder {
    fn layer(&mut self, layer: Layer, x: NodeId) -> NodeId {
        let shape: [usize; 4] = self.graph.nodes[x].shape[..].try_into().unwrap();
        let [_, channels, height, width] = shape;
        let axis = self.random.random_range(1..4);
        match layer {
            Layer::Conv => self.conv(x, shape),
            Layer::MaxPool => self.pool(Op::MaxPool, x, shape),
            Layer::AveragePool => self.pool(Op::AveragePool, x, shape),
            Layer::Relu => self.unary(Unary::Relu, x),
            Layer::Activation => {
                let function = self.choose(&ACTIVATIONS);
                self.unary(function, x)
            }
            Layer::FunctionOfExp => {
                let function = self.choose(&FUNCTIONS_OF_EXP);
                let positive = self.unary(Unary::Exp, x);
                self.unary(function, positive)
            }
            Layer::BatchNorm => {
                let scale = self.weights(&[channels], 0.5..1.5);
                let shift = self.weights(&[channels], -0.5..0.5);
                let mean = self.weights(&[channels], -0.5..0.5);
                let variance = self.weights(&[channels], 0.5..1.5);
                let op = Op::BatchNorm { epsilon: 1e-3 };
                self.add(op, &[x, scale, shift, mean, variance], &shape)
            }
            Layer::Binary => {
                let function = self.choose(&BINARIES);
                let other = self.weights(&with_length(&shape, axis, 1)[1..], 0.5..1.5);
                self.add(Op::Binary(function), &[x, other], &shape)
            }
            Layer::Gate => {
                let kind = self.choose(&REDUCTIONS);
                let reduced = self.add(
                    Op::Reduce { kind, axis },
                    &[x],
                    &with_length(&shape, axis, 1),
                );
                let gate = self.unary(Unary::Sigmoid, reduced);
                self.add(Op::Binary(Binary::Mul), &[gate, x], &shape)
            }
            Layer::SelfGate => {
                let hard = Unary::HardSigmoid {
                    slope: 0.7,
                    offset: 0.5,
                };
                let function = self.choose(&[Unary::Sigmoid, hard]);
                let gate = self.unary(function, x);
                self.add(Op::Binary(Binary::Mul), &[x, gate], &shape)
            }
            Layer::HardSwish => self.hard_swish(x, shape),
            Layer::Blend => self.blend(axis, x, shape),
            Layer::LargeMaxPool => {
                let window = Window::square(5, self.random.random_range(1..=2), 2);
                let [rows, columns] = window.output([height, width]).unwrap();
                self.add(Op::MaxPool(window), &[x], &[1, channels, rows, columns])
            }
            Layer::RowNorm => self.layer_norm(x, shape),
            Layer::Residual => {
                let pointwise = Op::Conv {
                    window: Window::square(1, 1, 0),
                    groups: 1,
                };
                let branch = match self.random.random_range(0..3) {
                    0 => self.layer(Layer::BatchNorm, x),
                    1 => self.linear(pointwise, x, &[channels, channels, 1, 1], &shape),
                    _ => self.linear(Op::Dense, x, &[width, width], &shape),
                };
                let sum = self.add(Op::Binary(Binary::Add), &[branch, x], &shape);
                self.unary(Unary::Relu, sum)
            }
            Layer::Transpose => {
                let mut order = vec![0, 1, 2, 3];
                order[1..].shuffle(&mut self.random);
                self.transpose(order, x, shape)
            }
            Layer::TakeAndConcat => self.take_and_concat(axis, x, shape),
            Layer::Softmax => {
                let log = self.random.random();
                self.add(Op::Softmax { axis, log }, &[x], &shape)
            }
            Layer::Dense => {
                let units = 7;
                self.linear(Op::Dense, x, &[units, width], &[1, channels, height, units])
            }
            Layer::MatMul => {
                let transposed = self.transpose(vec![0, 1, 3, 2], x, shape);
                let product =
                    self.add(Op::MatMul, &[x, transposed], &[1, channels, height, height]);
                self.unary(Unary::Softsign, product)
            }
        }
    }

    fn hard_swish(&mut self, x: NodeId, shape: [usize; 4]) -> NodeId {
        // With the last factor it is none, and must not be taken for one.
        let factor = self.choose(&[1.25, 1.25, 0.5]);
        let [shift, factor] =
            [0.4, factor].map(|own| self.add(Op::Constant([own].into()), &[], &[1]));
        let shifted = self.add(Op::Binary(Binary::Add), &[x, shift], &shape);
        let clipped = self.unary(Unary::Clip { min: 0.0, max: 0.8 }, shifted);
        let [first, second] = self.choose(&[[x, factor], [factor, x]]);
        let product = self.add(Op::Binary(Binary::Mul), &[first, clipped], &shape);
        self.add(Op::Binary(Binary::Mul), &[product, second], &shape)
    }

    fn blend(&mut self, axis: usize, x: NodeId, shape: [usize; 4]) -> NodeId {
        let length = shape[axis] + 2;
        let blended = with_length(&shape, axis, length);
        let terms = [(); 2].map(|_| {
            let indices = (0..length)
                .map(|_| self.random.random_range(0..shape[axis]))
                .collect();
            let taken = self.add(Op::Take { axis, indices }, &[x], &blended);
            let weights = self.weights(&with_length(&[1; 4], axis, length), 0.1..0.9);
            self.add(Op::Binary(Binary::Mul), &[taken, weights], &blended)
        });
        self.add(Op::Binary(Binary::Add), &terms, &blended)
    }

    fn layer_norm(&mut self, x: NodeId, shape: [usize; 4]) -> NodeId {
        let mean = Op::Reduce {
            kind: Reduction::Mean,
            axis: 3,
        };
        let reduced = with_length(&shape, 3, 1);
        let centre = self.add(mean.clone(), &[x], &reduced);
        let centred = self.add(Op::Binary(Binary::Sub), &[x, centre], &shape);
        let squares = self.add(Op::Binary(Binary::Mul), &[centred, centred], &shape);
        let variance = self.add(mean, &[squares], &reduced);
        let epsilon = self.weights(&[1], 0.05..0.1);
        let positive = self.add(Op::Binary(Binary::Add), &[variance, epsilon], &reduced);
        let root = self.unary(Unary::Sqrt, positive);
        let standardised = self.add(Op::Binary(Binary::Div), &[centred, root], &shape);
        let scale = self.weights(&shape[3..], 0.5..1.5);
        let scaled = self.add(Op::Binary(Binary::Mul), &[standardised, scale], &shape);
        let shift = self.weights(&shape[3..], -0.5..0.5);
        self.add(Op::Binary(Binary::Add), &[scaled, shift], &shape)
    }

    fn conv(&mut self, x: NodeId, [_, channels, height, width]: [usize; 4]) -> NodeId {
        let groups = self.choose(&[1, 1, channels]);
        let max_filters_per_group = if groups == 1 { 9 } else { 2 };
        let filters = groups * self.random.random_range(1..=max_filters_per_group);
        let (window, [rows, columns]) = self.window([height, width], 2);
        let weights = [
            filters,
            channels / groups,
            window.kernel[0],
            window.kernel[1],
        ];
        self.linear(
            Op::Conv { window, groups },
            x,
            &weights,
            &[1, filters, rows, columns],
        )
    }

    fn pool(
        &mut self,
        op: fn(Window) -> Op,
        x: NodeId,
        [_, channels, height, width]: [usize; 4],
    ) -> NodeId {
        let (window, [rows, columns]) = self.window([height, width], 1);
        self.add(op(window), &[x], &[1, channels, rows, columns])
    }

    /// A window that fits an image of `size`, and the size of its output.
    fn window(&mut self, size: [usize; 2], max_dilation: usize) -> (Window, [usize; 2]) {
        loop {
            let kernel = self.pair_up_to(4);
            let window = Window {
                kernel,
                stride: self.pair_up_to(2),
                dilation: self.pair_up_to(max_dilation),
                pad_before: kernel.map(|length| self.random.random_range(0..=length / 2)),
                pad_after: kernel.map(|length| self.random.random_range(0..=length / 2)),
            };
            if let Some(output) = window.output(size) {
                return (window, output);
            }
        }
    }

    /// A convolution or dense node, with or without a bias.
    fn linear(&mut self, op: Op, x: NodeId, weight_shape: &[usize], shape: &[usize]) -> NodeId {
        let fan_in: usize = weight_shape[1..].iter().product();
        let bound = 1.5 / (fan_in as f32).sqrt();
        let weights = self.weights(weight_shape, -bound..bound);
        let bias = self.weights(&weight_shape[..1], -0.2..0.2);
        let count = self.random.random_range(2..=3);
        self.add(op, &[x, weights, bias][..count], shape)
    }

    /// Three slices of `x`, then `x`, then a constant slice.
    fn take_and_concat(&mut self, axis: usize, x: NodeId, shape: [usize; 4]) -> NodeId {
        let indices = (0..3)
            .map(|_| self.random.random_range(0..shape[axis]))
            .collect();
        let taken = self.add(
            Op::Take { axis, indices },
            &[x],
            &with_length(&shape, axis, 3),
        );
        let constant = self.weights(&with_length(&shape, axis, 1), -1.0..1.0);
        let joined_shape = with_length(&shape, axis, 3 + shape[axis] + 1);
        self.add(Op::Concat { axis }, &[taken, x, constant], &joined_shape)
    }

    fn transpose(&mut self, order: Vec<usize>, x: NodeId, shape: [usize; 4]) -> NodeId {
        let moved: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
        self.add(Op::Transpose { order }, &[x], &moved)
    }

    fn unary(&mut self, function: Unary, x: NodeId) -> NodeId {
        let shape = self.graph.nodes[x].shape.clone();
        self.add(Op::Unary(function), &[x], &shape)
    }

    fn weights(&mut self, shape: &[usize], range: Range<f32>) -> NodeId {
        let values = (0..shape.iter().product())
            .map(|_| self.random.random_range(range.clone()))
            .collect();
        self.add(Op::Constant(values), &[], shape)
    }

    fn add(&mut self, op: Op, inputs: &[NodeId], shape: &[usize]) -> NodeId {
        let name = format!("n{}", self.graph.nodes.len());
        self.graph.push(name, op, inputs, shape)
    }

    fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        *options.choose(&mut self.random).unwrap()
    }

    fn pair_up_to(&mut self, max: usize) -> [usize; 2] {
        std::array::from_fn(|_| self.random.random_range(1..=max))
    }
}

fn with_one_weight_changed(graph: &Graph, weights: NodeId, random: &mut Random) -> Graph {
    let mut values = graph.nodes[weights].constant().unwrap().to_vec();
    let at = random.random_range(0..values.len());
    values[at] += 0.5;
    let mut mutant = graph.clone();
    mutant.nodes[weights].op = Op::Constant(values.into());
    mutant
}

/// One neuron of `layer` gives a multiple of another's value.
fn with_one_neuron_rewired(graph: &Graph, layer: NodeId, random: &mut Random) -> Graph {
    let node = &graph.nodes[layer];
    let axis = node.neuron_axis().unwrap();
    let connection = Connection {
        neuron: random.random_range(0..node.shape[axis]),
        source: random.random_range(0..node.shape[axis]),
        factor: -0.7,
    };
    let edit = Edit::Rewire {
        after: node.name.clone(),
        axis,
        neurons: vec![connection],
    };
    graph.patched(&[edit]).unwrap()
}
