//! What a model becomes when it is read.

use std::f32::consts::SQRT_2;

use super::models::{OPEN, TestModel, convnet, port, recurrent_net};
use super::support::{assert_close, outputs, random};
use crate::engine::Engine;
use crate::model::onnx::ReadOptions;
use crate::model::onnx::operators::{MICROSOFT_RULES, RULES};
use crate::model::onnx::proto::{AttributeProto, Element, TensorProto};
use crate::model::{Binary, Graph, Head, Model, Op, Unary};

/// The names of the nodes that are not constants.
fn layers(model: &Model) -> Vec<&str> {
    let nodes = model.graph.nodes.iter();
    nodes
        .filter(|node| node.constant().is_none())
        .map(|node| &*node.name)
        .collect()
}

fn output_shape(model: &Model) -> &[usize] {
    &model.graph.nodes[model.graph.output].shape
}

#[test]
fn layers_keep_their_names_and_absorb_their_biases() {
    let model = convnet(OPEN).read();
    assert_eq!(
        layers(&model),
        ["x", "conv", "relu", "pool", "flat", "dense"]
    );
    let nodes = &model.graph.nodes;
    let dense = &nodes[model.graph.output];
    let input_shapes: Vec<_> = dense
        .inputs
        .iter()
        .map(|&id| nodes[id].shape.clone())
        .collect();
    assert_eq!(input_shapes, [vec![1, 12], vec![4, 12], vec![4]]);
    assert_eq!(model.head, Head::Softmax);
    assert_eq!(model.input, port("x", &[OPEN, 2, 6, 6]));
}

#[test]
fn a_scale_is_folded_only_if_nothing_else_reads_the_layer() {
    let scaled = TestModel::new(&[1, 2])
        .tensor(TensorProto::floats("w", &[1.0, 2.0, 3.0, 4.0], &[2, 2]))
        .tensor(TensorProto::floats("s", &[10.0, -1.0], &[2]))
        .node("dense = MatMul x w")
        .node("shifted = Add dense s")
        .node("scaled = Mul shifted s");

    let alone = scaled.clone().node("y = Identity scaled").read();
    assert_eq!(layers(&alone), ["x", "dense"]);
    assert_eq!(outputs(&alone, &[1.0, 1.0]), [140.0, -5.0]);

    let shared = scaled.node("y = Sub scaled shifted").read();
    assert_eq!(outputs(&shared, &[1.0, 1.0]), [126.0, -10.0]);
}

#[test]
fn layers_with_one_stored_tensor_get_weights_of_their_own() {
    let model = TestModel::new(&[1, 2])
        .weights("w", &[2, 2])
        .node("first = MatMul x w")
        .node("y = MatMul first w")
        .read();
    assert!(model.graph.find("first/weights").is_some());
    assert!(model.graph.find("y/weights").is_some());
}

#[test]
fn only_a_function_of_all_outputs_is_a_head() {
    let flattened = TestModel::new(&[1, 1, 3])
        .node("p = Softmax x")
        .node("y = Flatten p")
        .read();
    assert_eq!(flattened.head, Head::Softmax);
    assert_eq!(output_shape(&flattened), [1, 3]);

    let in_two_steps = TestModel::new(&[1, 3])
        .node("p = Softmax x")
        .node("y = Log p")
        .read();
    assert_eq!(in_two_steps.head, Head::LogSoftmax);
    assert_eq!(output_shape(&in_two_steps), [1, 3]);

    let log_softmax = TestModel::new(&[1, 3]).node("y = LogSoftmax x").read();
    assert_eq!(log_softmax.head, Head::LogSoftmax);
    let sigmoid = TestModel::new(&[1, 2, 3]).node("y = Sigmoid x").read();
    assert_eq!(sigmoid.head, Head::Sigmoid);
    let row_by_row = TestModel::new(&[1, 2, 3]).node("y = Softmax x").read();
    assert_eq!(row_by_row.head, Head::Logits);
}

/// The operations that `factor * x * (1 + erf(x / sqrt(2)))` is read as.
fn ops_of_gelu_with(factor: f32) -> Vec<Op> {
    let model = TestModel::new(&[1, 3])
        .number("root", SQRT_2)
        .number("one", 1.0)
        .number("factor", factor)
        .node("a = Div x root")
        .node("b = Erf a")
        .node("c = Add b one")
        .node("d = Mul x c")
        .node("y = Mul d factor")
        .read();
    model.graph.nodes.into_iter().map(|node| node.op).collect()
}

#[test]
fn a_decomposed_gelu_becomes_one_node() {
    assert_eq!(ops_of_gelu_with(0.5), [Op::Input, Op::Unary(Unary::Gelu)]);
    assert_eq!(ops_of_gelu_with(0.6).pop(), Some(Op::Binary(Binary::Mul)));
}

#[test]
fn a_fixed_batch_becomes_one_image() {
    let model = convnet(3).read();
    assert_eq!(model.graph, convnet(1).read().graph);
    assert_eq!(model.input, port("x", &[3, 2, 6, 6]));
}

#[test]
fn open_axes_take_the_images_size() {
    let options = ReadOptions {
        image: Some([7, 9, 3]),
        ..ReadOptions::default()
    };
    for (declared, expected) in [
        ([OPEN, 3, OPEN, OPEN], [1, 3, 7, 9]),
        ([OPEN, OPEN, OPEN, 3], [1, 7, 9, 3]),
        ([OPEN, 3, 8, 8], [1, 3, 8, 8]),
    ] {
        let file = TestModel::new(&declared).node("y = Relu x");
        let model = file.read_with(&options).unwrap();
        assert_eq!(model.graph.nodes[0].shape, expected);
    }
}

#[test]
fn nodes_may_come_in_any_order() {
    let mut reversed = convnet(1);
    reversed.graph.node.reverse();
    assert_eq!(reversed.read(), convnet(1).read());
}

fn reader_count(graph: &Graph, name: &str) -> usize {
    graph.readers()[graph.find(name).unwrap()].len()
}

#[test]
fn recurrent_layers_name_nodes_that_share_their_weights() {
    // The input's weights are read once, and those of the state by each of the three steps.
    for (operator, gates, readers) in [("LSTM", 4, vec![1, 3]), ("GRU", 3, vec![1, 3, 3])] {
        let model = recurrent_net(operator).read();
        let graph = &model.graph;
        let names: Vec<_> = model.recurrent.iter().map(|layer| &*layer.name).collect();
        assert_eq!(names, ["memory", "memory/reverse"]);
        for layer in &model.recurrent {
            let counts = layer.weights.iter().map(|name| reader_count(graph, name));
            assert_eq!(Vec::from_iter(counts), readers);
            assert_eq!(layer.steps.len(), 3);
            for step in &layer.steps {
                assert_eq!(step.gates.len(), gates);
                assert_eq!(step.cell.is_some(), operator == "LSTM");
                for name in step.nodes() {
                    assert_eq!(graph.nodes[graph.find(name).unwrap()].shape, [1, 1, 2]);
                }
            }
        }
    }
}

#[test]
fn gradients_pass_straight_through_quantisation() {
    let zero = TensorProto {
        name: "zero".into(),
        data_type: Element::Int8 as i32,
        int32_data: vec![3],
        ..TensorProto::default()
    };
    let model = TestModel::new(&[1, 3])
        .number("step", 0.5)
        .tensor(zero)
        .node("q = QuantizeLinear x step zero")
        .node("y = DequantizeLinear q step zero")
        .read();
    let ensemble = Engine::cpu().load(&[model.graph]).unwrap();
    // The last input is beyond the integers' range, so it is clipped and has no gradient.
    let (outputs, gradients) = ensemble
        .input_gradients(&[0.7, -1.3, 100.0], &|_, _, gradient| gradient.fill(1.0))
        .unwrap();
    assert_eq!(outputs.values, [0.5, -1.5, 62.0]);
    assert_eq!(gradients, [1.0, 1.0, 0.0]);
}

#[test]
fn an_old_softmax_spans_all_later_axes() {
    // The newer one normalises each of the three columns by itself.
    for (opset, expected_sum) in [(12, 1.0), (17, 3.0)] {
        let mut file = TestModel::new(&[1, 2, 3])
            .node("y = Softmax x")
            .with(AttributeProto::int("axis", 1));
        file.opset = opset;
        let sum = outputs(&file.read(), &random(6, 0)).iter().sum();
        assert_close(&[sum], &[expected_sum]);
    }
}

#[test]
fn the_manual_lists_every_operator() {
    let manual = include_str!("../../../../docs/models.md");
    let words: Vec<_> = manual.split([' ', ',', '\n']).collect();
    for (name, _) in RULES.iter().chain(MICROSOFT_RULES) {
        assert!(words.contains(name), "{name}");
    }
}

#[test]
fn opset_10_resizes_to_the_nearest_pixel_as_onnxruntime_does() {
    let resized = |scale: f32| {
        let mut model = TestModel::new(&[1, 1, 1, 5])
            .tensor(TensorProto::floats("s", &[1.0, 1.0, 1.0, scale], &[4]))
            .node("resized = Resize x s")
            .node("y = Flatten resized");
        model.opset = 10;
        outputs(&model.read(), &[0.0, 1.0, 2.0, 3.0, 4.0])
    };
    assert_eq!(resized(0.75), [0.0, 2.0, 3.0]);
    assert_eq!(resized(1.5), [0.0, 0.0, 1.0, 2.0, 2.0, 3.0, 4.0]);
}
