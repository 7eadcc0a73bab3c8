//! Written models, read back.

use std::path::Path;

use prost::Message;

use super::{assert_close, convnet, outputs, port, random, recurrent_net, shuffler};
use crate::engine::Engine;
use crate::model::onnx::proto::{GraphProto, ModelProto};
use crate::model::onnx::{ReadOptions, read_bytes, write};
use crate::model::{Binary, Dim, Graph, Head, Model, Op, Reduction, Unary};

fn written(model: &Model) -> GraphProto {
    ModelProto::decode(&write(model).unwrap()[..])
        .unwrap()
        .graph
        .unwrap()
}

fn operators(model: &Model) -> Vec<String> {
    written(model)
        .node
        .into_iter()
        .map(|node| node.op_type)
        .collect()
}

/// With a batch of 3 the reader proves, too, that the file keeps its images apart.
#[track_caller]
fn assert_survives(model: &Model) {
    let inputs = random(2 * model.graph.input_size(), 1);
    for batch in [1, 3] {
        let mut model = model.clone();
        (model.input.dims[0], model.output.dims[0]) = (Dim::Fixed(batch), Dim::Fixed(batch));
        let back = read_bytes(
            &write(&model).unwrap(),
            Path::new("written.onnx"),
            &ReadOptions::default(),
        )
        .unwrap();
        assert_eq!((&back.input, &back.output), (&model.input, &model.output));
        assert_close(
            &outputs(&Engine::Cpu, &back, &inputs),
            &outputs(&Engine::Cpu, &model, &inputs),
        );
    }
}

/// A model of `[1, 2, 3, 4]` whose graph `build` continues from the input, node 0.
fn model_of(head: Head, build: impl FnOnce(&mut Graph) -> usize) -> Model {
    let mut graph = Graph::default();
    graph.push("x", Op::Input, &[], &[1, 2, 3, 4]);
    let last = build(&mut graph);
    let size = graph.nodes[last].size();
    graph.push("y", Op::Reshape, &[last], &[1, size]);
    Model {
        graph,
        head,
        input: port("x", &[0, 2, 3, 4]),
        output: port("y", &[0, size]),
        recurrent: Vec::new(),
    }
}

#[test]
fn a_plain_network_gains_no_nodes_and_keeps_its_names() {
    let model = convnet(0).read();
    assert_eq!(
        operators(&model),
        ["Conv", "Relu", "MaxPool", "Reshape", "Gemm", "Softmax"]
    );
    assert_eq!(written(&model).node[4].name, "dense");
}

#[test]
fn imported_models_survive_a_round_trip() {
    for sketch in [
        convnet(0),
        convnet(2),
        shuffler(),
        recurrent_net("LSTM"),
        recurrent_net("GRU"),
    ] {
        assert_survives(&sketch.read());
    }
}

#[test]
fn every_head_survives_a_round_trip() {
    for head in [Head::Logits, Head::Softmax, Head::LogSoftmax, Head::Sigmoid] {
        assert_survives(&model_of(head, |_| 0));
    }
}

#[test]
fn operations_on_every_axis_survive_a_round_trip() {
    for shape in [[1, 2, 3, 4], [2, 1, 4, 3]] {
        for axis in 0..4 {
            let with =
                |length: usize| [0, 1, 2, 3].map(|at| if at == axis { length } else { shape[at] });
            assert_survives(&model_of(Head::Logits, |graph| {
                let (x, length) = (graph.push("start", Op::Reshape, &[0], &shape), shape[axis]);
                let source = graph.constant(
                    "source",
                    Vec::from_iter((0..length).rev().map(|at| at as f32)),
                    &[length],
                );
                let factor = graph.constant("factor", random(length, 2), &[length]);
                let rewired =
                    graph.push("rewired", Op::Rewire { axis }, &[x, source, factor], &shape);
                let soft = graph.push(
                    "soft",
                    Op::Softmax {
                        axis,
                        log: axis % 2 == 0,
                    },
                    &[rewired],
                    &shape,
                );
                let top = graph.push(
                    "top",
                    Op::Reduce {
                        kind: Reduction::Max,
                        axis,
                    },
                    &[rewired],
                    &with(1),
                );
                let scaled = graph.push("scaled", Op::Binary(Binary::Mul), &[top, soft], &shape);
                let taken = graph.push(
                    "taken",
                    Op::Take {
                        axis,
                        indices: [length - 1, 0, 0].into(),
                    },
                    &[x],
                    &with(3),
                );
                let token = graph.constant("token", random(24 / length, 3), &with(1));
                let bent = graph.push(
                    "bent",
                    Op::Unary(Unary::Elu {
                        alpha: 0.5,
                        gamma: 2.0,
                    }),
                    &[token],
                    &with(1),
                );
                graph.push(
                    "joined",
                    Op::Concat { axis },
                    &[scaled, token, taken, bent],
                    &with(length + 5),
                )
            }));
        }
    }
}

#[test]
fn a_rewiring_is_written_as_only_what_it_changes() {
    let rewired = |source: [f32; 2], factor: [f32; 2]| {
        operators(&model_of(Head::Logits, |graph| {
            let weights = [
                graph.constant("source", source, &[2]),
                graph.constant("factor", factor, &[2]),
            ];
            graph.push(
                "rewired",
                Op::Rewire { axis: 1 },
                &[0, weights[0], weights[1]],
                &[1, 2, 3, 4],
            )
        }))
    };
    assert_eq!(rewired([0.0, 1.0], [1.0, 1.0]), ["Reshape"]);
    assert_eq!(rewired([1.0, 0.0], [1.0, 1.0]), ["Gather", "Reshape"]);
    assert_eq!(rewired([0.0, 1.0], [1.0, 0.0]), ["Mul", "Reshape"]);
}
