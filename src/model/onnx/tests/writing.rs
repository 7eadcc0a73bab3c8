//! Written models, read back.

use std::path::Path;

use prost::Message;

use super::models::{OPEN, all_kinds, convnet, port};
use super::support::{assert_close, outputs, random};
use crate::model::onnx::proto::{GraphProto, ModelProto};
use crate::model::onnx::shape::with_length;
use crate::model::onnx::{ReadOptions, read_bytes, write};
use crate::model::{Binary, Dim, Graph, Head, Model, NodeId, Op, Reduction, Unary};

const INPUT: NodeId = 0;
const INPUT_SHAPE: [usize; 4] = [1, 2, 3, 4];

fn written(model: &Model) -> GraphProto {
    let bytes = write(model).unwrap();
    ModelProto::decode(&bytes[..]).unwrap().graph.unwrap()
}

fn written_operators(model: &Model) -> Vec<String> {
    let nodes = written(model).node;
    nodes.into_iter().map(|node| node.op_type).collect()
}

#[track_caller]
fn assert_round_trip(model: &Model) {
    let inputs = random(2 * model.graph.input_size(), 1);
    // With a batch of 3, the reader also checks that the file keeps its images apart.
    for batch in [1, 3] {
        let mut model = model.clone();
        model.input.dims[0] = Dim::Fixed(batch);
        model.output.dims[0] = Dim::Fixed(batch);
        let bytes = write(&model).unwrap();
        let back = read_bytes(&bytes, Path::new("written.onnx"), &ReadOptions::default()).unwrap();
        assert_eq!(back.input, model.input);
        assert_eq!(back.output, model.output);
        assert_close(&outputs(&back, &inputs), &outputs(&model, &inputs));
    }
}

/// A graph that has only the node [`INPUT`].
fn input_only() -> Graph {
    let mut graph = Graph::default();
    graph.push("x", Op::Input, &[], &INPUT_SHAPE);
    graph
}

/// The model that flattens the output of `graph`, which was continued from [`input_only`].
fn model_of(mut graph: Graph, head: Head) -> Model {
    let size = graph.output_size();
    graph.push("y", Op::Reshape, &[graph.output], &[1, size]);
    Model {
        graph,
        head,
        input: port("x", &with_length(&INPUT_SHAPE, 0, OPEN)),
        output: port("y", &[OPEN, size]),
        joined: Vec::new(),
        recurrent: Vec::new(),
    }
}

#[test]
fn a_plain_network_gains_no_nodes_and_keeps_its_names() {
    let model = convnet(OPEN).read();
    assert_eq!(
        written_operators(&model),
        ["Conv", "Relu", "MaxPool", "Reshape", "Gemm", "Softmax"]
    );
    assert_eq!(written(&model).node[4].name, "dense");
}

#[test]
fn imported_models_survive_a_round_trip() {
    for file in all_kinds() {
        assert_round_trip(&file.read());
    }
}

#[test]
fn every_head_survives_a_round_trip() {
    for head in [Head::Logits, Head::Softmax, Head::LogSoftmax, Head::Sigmoid] {
        assert_round_trip(&model_of(input_only(), head));
    }
}

/// A graph that gives its input this `shape` and uses each operation that works along an axis.
fn operations_along(shape: &[usize], axis: usize) -> Graph {
    let length = shape[axis];
    let one_slice = with_length(shape, axis, 1);
    let mut graph = input_only();
    let x = graph.push("start", Op::Reshape, &[INPUT], shape);

    let reversed: Vec<_> = (0..length).rev().map(|at| at as f32).collect();
    let source = graph.constant("source", reversed, &[length]);
    let factor = graph.constant("factor", random(length, 2), &[length]);
    let rewired = graph.push("rewired", Op::Rewire { axis }, &[x, source, factor], shape);

    let log = axis.is_multiple_of(2);
    let softmax = graph.push("softmax", Op::Softmax { axis, log }, &[rewired], shape);
    let kind = Reduction::Max;
    let max = graph.push("max", Op::Reduce { kind, axis }, &[rewired], &one_slice);
    let scaled = graph.push("scaled", Op::Binary(Binary::Mul), &[max, softmax], shape);

    let indices = [length - 1, 0, 0].into();
    let three_slices = with_length(shape, axis, 3);
    let taken = graph.push("taken", Op::Take { axis, indices }, &[x], &three_slices);

    // These two do not depend on the image, so the writer must repeat them for each one.
    let token = graph.constant("token", random(one_slice.iter().product(), 3), &one_slice);
    let selu = Unary::Elu {
        alpha: 0.5,
        gamma: 2.0,
    };
    let activated = graph.push("activated", Op::Unary(selu), &[token], &one_slice);

    let parts = [scaled, token, taken, activated];
    let joined_shape = with_length(shape, axis, length + 5);
    graph.push("joined", Op::Concat { axis }, &parts, &joined_shape);
    graph
}

#[test]
fn operations_on_every_axis_survive_a_round_trip() {
    for shape in [[1, 2, 3, 4], [2, 1, 4, 3]] {
        for axis in 0..shape.len() {
            assert_round_trip(&model_of(operations_along(&shape, axis), Head::Logits));
        }
    }
}

fn operators_for_rewiring(source: [f32; 2], factor: [f32; 2]) -> Vec<String> {
    let mut graph = input_only();
    let source = graph.constant("source", source, &[2]);
    let factor = graph.constant("factor", factor, &[2]);
    let inputs = [INPUT, source, factor];
    graph.push("rewired", Op::Rewire { axis: 1 }, &inputs, &INPUT_SHAPE);
    written_operators(&model_of(graph, Head::Logits))
}

#[test]
fn a_rewiring_is_written_as_only_what_it_changes() {
    assert_eq!(operators_for_rewiring([0.0, 1.0], [1.0, 1.0]), ["Reshape"]);
    assert_eq!(
        operators_for_rewiring([1.0, 0.0], [1.0, 1.0]),
        ["Gather", "Reshape"]
    );
    assert_eq!(
        operators_for_rewiring([0.0, 1.0], [1.0, 0.0]),
        ["Mul", "Reshape"]
    );
}
