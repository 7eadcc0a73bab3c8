//! One suite for every back end: random graphs against burn's CPU back end and finite differences.

use std::sync::Arc;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::model::{Binary, Node, NodeId, Op, Reduction, Unary, Window};

const IMAGES: usize = 11;

/// Builds a random graph one layer at a time, always ending in `[1, C, H, W]`.
struct Builder {
    graph: Graph,
    rng: Pcg64Mcg,
}

impl Builder {
    fn add(&mut self, op: Op, inputs: &[NodeId], shape: &[usize]) -> NodeId {
        self.graph
            .push(format!("n{}", self.graph.nodes.len()), op, inputs, shape)
    }

    fn weights(&mut self, shape: &[usize], range: std::ops::Range<f32>) -> NodeId {
        let values = (0..shape.iter().product())
            .map(|_| self.rng.random_range(range.clone()))
            .collect();
        self.add(Op::Constant(values), &[], shape)
    }

    fn linear(&mut self, op: Op, x: NodeId, filters: &[usize], shape: &[usize]) -> NodeId {
        let bound = 1.5 / (filters[1..].iter().product::<usize>() as f32).sqrt();
        let inputs = [
            x,
            self.weights(filters, -bound..bound),
            self.weights(&filters[..1], -0.2..0.2),
        ];
        let count = self.rng.random_range(2..=3);
        self.add(op, &inputs[..count], shape)
    }

    fn window(&mut self, size: [usize; 2], dilated: bool) -> (Window, [usize; 2]) {
        loop {
            let mut pair = |most: usize| [0; 2].map(|_| self.rng.random_range(1..=most));
            let (kernel, stride, dilation) = (pair(4), pair(2), pair(1 + usize::from(dilated)));
            let mut pad = || kernel.map(|length| self.rng.random_range(0..=length / 2));
            let window = Window {
                kernel,
                stride,
                dilation,
                pad_before: pad(),
                pad_after: pad(),
            };
            if let Some(output) = window.output(size) {
                return (window, output);
            }
        }
    }

    fn layer(&mut self, kind: usize, x: NodeId) -> NodeId {
        let shape = self.graph.nodes[x].shape.clone();
        let [_, channels, height, width] = shape[..] else {
            unreachable!()
        };
        let axis = self.rng.random_range(1..4);
        let with =
            |length: usize| [0, 1, 2, 3].map(|at| if at == axis { length } else { shape[at] });
        match kind {
            0 => {
                let groups = *[1, 1, channels].choose(&mut self.rng).unwrap();
                let filters = groups * self.rng.random_range(1..=if groups == 1 { 9 } else { 2 });
                let (window, size) = self.window([height, width], true);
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
                    &[1, filters, size[0], size[1]],
                )
            }
            1 | 2 => {
                let (window, size) = self.window([height, width], false);
                self.add(
                    if kind == 1 {
                        Op::MaxPool(window)
                    } else {
                        Op::AveragePool(window)
                    },
                    &[x],
                    &[1, channels, size[0], size[1]],
                )
            }
            3 => self.add(Op::Unary(Unary::Relu), &[x], &shape),
            4 => {
                let (leaky, elu) = (
                    Unary::LeakyRelu { slope: 0.1 },
                    Unary::Elu {
                        alpha: 1.6,
                        gamma: 1.1,
                    },
                );
                let (hard, clip) = (
                    Unary::HardSigmoid {
                        slope: 0.9,
                        offset: 0.5,
                    },
                    Unary::Clip {
                        min: -0.5,
                        max: 0.7,
                    },
                );
                let all = [
                    leaky,
                    elu,
                    hard,
                    clip,
                    Unary::Sigmoid,
                    Unary::Tanh,
                    Unary::Softplus,
                    Unary::Softsign,
                    Unary::Gelu,
                    Unary::Erf,
                ];
                let function = *all.choose(&mut self.rng).unwrap();
                self.add(Op::Unary(function), &[x], &shape)
            }
            5 => {
                let function = *[
                    Unary::Log,
                    Unary::Sqrt,
                    Unary::Abs,
                    Unary::Power { exponent: 1.5 },
                ]
                .choose(&mut self.rng)
                .unwrap();
                let positive = self.add(Op::Unary(Unary::Exp), &[x], &shape);
                self.add(Op::Unary(function), &[positive], &shape)
            }
            6 => {
                let weights = [0.5..1.5, -0.5..0.5, -0.5..0.5, 0.5..1.5]
                    .map(|range| self.weights(&[channels], range));
                self.add(
                    Op::BatchNorm { epsilon: 1e-3 },
                    &[&[x], &weights[..]].concat(),
                    &shape,
                )
            }
            7 => {
                let function = *[
                    Binary::Add,
                    Binary::Sub,
                    Binary::Mul,
                    Binary::Div,
                    Binary::Max,
                    Binary::Min,
                ]
                .choose(&mut self.rng)
                .unwrap();
                let other = self.weights(&with(1)[1..], 0.5..1.5);
                self.add(Op::Binary(function), &[x, other], &shape)
            }
            8 => {
                let kind = *[Reduction::Sum, Reduction::Mean, Reduction::Max]
                    .choose(&mut self.rng)
                    .unwrap();
                let reduced = self.add(Op::Reduce { kind, axis }, &[x], &with(1));
                let gate = self.add(Op::Unary(Unary::Sigmoid), &[reduced], &with(1));
                self.add(Op::Binary(Binary::Mul), &[gate, x], &shape)
            }
            9 => {
                let mut order = vec![0, 1, 2, 3];
                order[1..].shuffle(&mut self.rng);
                let moved: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
                self.add(Op::Transpose { order }, &[x], &moved)
            }
            10 => {
                let indices = (0..3)
                    .map(|_| self.rng.random_range(0..shape[axis]))
                    .collect();
                let parts = [
                    self.add(Op::Take { axis, indices }, &[x], &with(3)),
                    x,
                    self.weights(&with(1), -1.0..1.0),
                ];
                self.add(Op::Concat { axis }, &parts, &with(shape[axis] + 4))
            }
            11 => {
                let log = self.rng.random();
                self.add(Op::Softmax { axis, log }, &[x], &shape)
            }
            12 => self.linear(Op::Dense, x, &[7, width], &[1, channels, height, 7]),
            _ => {
                let turned = self.add(
                    Op::Transpose {
                        order: vec![0, 1, 3, 2],
                    },
                    &[x],
                    &[1, channels, width, height],
                );
                let product = self.add(Op::MatMul, &[x, turned], &[1, channels, height, height]);
                self.add(
                    Op::Unary(Unary::Softsign),
                    &[product],
                    &[1, channels, height, height],
                )
            }
        }
    }
}

/// A random graph with variants of it, and inputs.
fn case(seed: u64) -> (Vec<Graph>, Vec<f32>) {
    let mut builder = Builder {
        graph: Graph::default(),
        rng: Pcg64Mcg::seed_from_u64(seed),
    };
    let shape = [
        1,
        builder.rng.random_range(1..=8),
        builder.rng.random_range(4..=9),
        builder.rng.random_range(4..=9),
    ];
    let mut x = builder.add(Op::Input, &[], &shape);
    for kind in [
        0,
        seed as usize % 14,
        builder.rng.random_range(0..14),
        builder.rng.random_range(0..4),
    ] {
        x = builder.layer(kind, x);
    }
    let size = builder.graph.nodes[x].size();
    let flat = builder.add(Op::Reshape, &[x], &[1, size]);
    builder.linear(Op::Dense, flat, &[5, size], &[1, 5]);

    let Builder { graph, mut rng } = builder;
    let graph = graph.pruned();
    let mut graphs = vec![graph.clone(), graph.clone()];
    for (id, node) in graph
        .nodes
        .iter()
        .enumerate()
        .filter(|(_, node)| matches!(node.op, Op::Conv { .. } | Op::Dense))
    {
        for _ in 0..2 {
            graphs.push(with_one_weight_changed(&graph, node.inputs[1], &mut rng));
            graphs.push(rewired(&graph, id, &mut rng));
        }
    }
    (
        graphs,
        (0..IMAGES * graph.input_size())
            .map(|_| rng.random_range(-1.0..1.0))
            .collect(),
    )
}

fn with_one_weight_changed(graph: &Graph, weights: NodeId, rng: &mut Pcg64Mcg) -> Graph {
    let mut values = graph.nodes[weights].constant().unwrap().to_vec();
    let at = rng.random_range(0..values.len());
    values[at] += 0.5;
    let mut variant = graph.clone();
    variant.nodes[weights].op = Op::Constant(Arc::from(values));
    variant
}

fn rewired(graph: &Graph, after: NodeId, rng: &mut Pcg64Mcg) -> Graph {
    let shape = &graph.nodes[after].shape;
    let axis = if graph.nodes[after].op == Op::Dense {
        shape.len() - 1
    } else {
        1
    };
    let (mut sources, mut factors): (Vec<f32>, _) = (
        (0..shape[axis]).map(|at| at as f32).collect(),
        vec![1.0; shape[axis]],
    );
    let at = rng.random_range(0..shape[axis]);
    (sources[at], factors[at]) = (rng.random_range(0..shape[axis]) as f32, -0.7);
    let mut variant = Graph {
        nodes: graph.nodes[..=after].to_vec(),
        output: after,
    };
    let weights = [
        variant.constant("sources", sources, &[shape[axis]]),
        variant.constant("factors", factors, &[shape[axis]]),
    ];
    variant.push(
        "rewired",
        Op::Rewire { axis },
        &[after, weights[0], weights[1]],
        shape,
    );
    for node in &graph.nodes[after + 1..] {
        let inputs = node
            .inputs
            .iter()
            .map(|&input| if input >= after { input + 3 } else { input })
            .collect();
        variant.nodes.push(Node {
            inputs,
            ..node.clone()
        });
    }
    Graph {
        output: graph.output + 3,
        ..variant
    }
}

fn weight(image: usize, at: usize) -> f32 {
    ((image * 7 + at * 3) % 11) as f32 / 5.0 - 1.0
}

fn outputs_and_gradients(
    engine: &Engine,
    graphs: &[Graph],
    inputs: &[f32],
) -> (Vec<f32>, Vec<f32>) {
    let ensemble = engine.load(graphs).unwrap();
    let upstream = |image: usize, _: &[f32], seed: &mut [f32]| {
        seed.iter_mut()
            .enumerate()
            .for_each(|(at, seed)| *seed = weight(image, at))
    };
    let (outputs, gradients) = ensemble.input_gradients(inputs, &upstream).unwrap();
    assert_close(
        &ensemble.forward(inputs).unwrap().values,
        &outputs.values,
        "the two passes",
    );
    (outputs.values, gradients)
}

fn assert_close(ours: &[f32], theirs: &[f32], what: &str) {
    let scale = theirs
        .iter()
        .fold(1e-2f32, |top, value| top.max(value.abs()));
    assert_eq!(ours.len(), theirs.len());
    for (ours, theirs) in ours.iter().zip(theirs) {
        assert!(
            (ours - theirs).abs() <= 1e-4 * scale,
            "{what}: {ours} against {theirs}"
        );
    }
}

fn assert_matches_cpu(device: Device, seeds: std::ops::Range<u64>) {
    let engine = Engine::open(device).unwrap();
    for seed in seeds {
        let (graphs, inputs) = case(seed);
        let (ours, theirs) = (
            outputs_and_gradients(&Engine::Cpu, &graphs, &inputs),
            outputs_and_gradients(&engine, &graphs, &inputs),
        );
        assert_close(&ours.0, &theirs.0, &format!("outputs of case {seed}"));
        // Where a maximum is tied, either input may take the gradient; both are right.
        if !has_tied_maxima(&graphs[0]) {
            assert_close(&ours.1, &theirs.1, &format!("gradients of case {seed}"));
        }
    }
}

/// Whether a maximum follows a node that can make equal values out of different inputs.
fn has_tied_maxima(graph: &Graph) -> bool {
    let is_maximum = |node: &&Node| {
        matches!(
            node.op,
            Op::MaxPool(_)
                | Op::Reduce {
                    kind: Reduction::Max,
                    ..
                }
        )
    };
    let can_tie = |node: &&Node| {
        matches!(
            node.op,
            Op::MatMul | Op::Softmax { .. } | Op::AveragePool(_)
        )
    };
    graph
        .nodes
        .iter()
        .skip_while(|node| !can_tie(node))
        .any(|node| is_maximum(&node))
}

#[test]
fn tuned_kernels_match_burn_on_random_graphs() {
    assert_matches_cpu(Device::Flex, 0..280);
}

#[test]
#[cfg(feature = "wgpu")]
#[ignore = "needs a GPU or a software Vulkan driver"]
fn wgpu_matches_the_cpu_on_random_graphs() {
    assert_matches_cpu(Device::Wgpu, 0..14);
}

#[test]
fn sharing_work_does_not_change_a_members_outputs() {
    for seed in 0..140 {
        let (graphs, inputs) = case(seed);
        let together = Engine::Cpu.load(&graphs).unwrap().forward(&inputs).unwrap();
        for member in 0..graphs.len() {
            let alone = Engine::Cpu
                .load(&graphs[member..=member])
                .unwrap()
                .forward(&inputs)
                .unwrap();
            (0..IMAGES).for_each(|image| {
                assert_close(
                    together.row(image, member),
                    alone.row(image, 0),
                    &format!("case {seed}"),
                )
            });
        }
    }
}

#[test]
fn an_images_outputs_do_not_depend_on_its_batch() {
    let (graphs, inputs) = case(3);
    let ensemble = Engine::Cpu.load(&graphs).unwrap();
    let all = ensemble.forward(&inputs).unwrap();
    let last = ensemble
        .forward(&inputs[(IMAGES - 1) * graphs[0].input_size()..])
        .unwrap();
    assert_eq!(all.row(IMAGES - 1, 3), last.row(0, 3));
}

#[test]
fn gradients_match_finite_differences() {
    const STEP: f32 = 1e-3;
    let (mut agreeing, mut compared) = (0, 0);
    for seed in 0..56 {
        let (graphs, inputs) = case(seed);
        let (size, ensemble) = (graphs[0].input_size(), Engine::Cpu.load(&graphs).unwrap());
        let gradients = outputs_and_gradients(&Engine::Cpu, &graphs, &inputs).1;
        let loss = |at: usize, step: f32| {
            let mut moved = inputs[..size].to_vec();
            moved[at] += step;
            ensemble
                .forward(&moved)
                .unwrap()
                .values
                .iter()
                .enumerate()
                .map(|(at, &y)| f64::from(y * weight(0, at)))
                .sum::<f64>()
        };
        for at in (0..size).step_by(7) {
            let slope = ((loss(at, STEP) - loss(at, -STEP)) / f64::from(2.0 * STEP)) as f32;
            agreeing += usize::from((slope - gradients[at]).abs() <= 2e-3 + 0.02 * slope.abs());
            compared += 1;
        }
    }
    // A step across a kink of ReLU or of a maximum has no single slope.
    assert!(agreeing * 100 >= compared * 98, "{agreeing} of {compared}");
}
