//! What a model becomes when it is read.

use std::f32::consts::SQRT_2;

use super::{
    AttributeProto, Sketch, TensorProto, assert_close, convnet, outputs, port, random,
    recurrent_net,
};
use crate::engine::Engine;
use crate::model::onnx::ReadOptions;
use crate::model::onnx::operators::RULES;
use crate::model::onnx::proto::Element;
use crate::model::{Binary, Head, Model, Op, Unary};

fn layers(model: &Model) -> Vec<&str> {
    model
        .graph
        .nodes
        .iter()
        .filter(|node| node.constant().is_none())
        .map(|node| &*node.name)
        .collect()
}

#[test]
fn layers_keep_their_names_and_absorb_their_biases() {
    let model = convnet(0).read();
    assert_eq!(
        layers(&model),
        ["x", "conv", "relu", "pool", "flat", "dense"]
    );
    let dense = &model.graph.nodes[model.graph.output];
    assert_eq!(
        Vec::from_iter(
            dense
                .inputs
                .iter()
                .map(|&id| &model.graph.nodes[id].shape[..])
        ),
        [&[1, 12][..], &[4, 12], &[4]]
    );
    assert_eq!(
        (model.head, model.input),
        (Head::Softmax, port("x", &[0, 2, 6, 6]))
    );
}

#[test]
fn a_scale_is_folded_only_if_nothing_else_reads_the_layer() {
    let scaled = Sketch::new(&[1, 2])
        .tensor(TensorProto::floats("w", &[1.0, 2.0, 3.0, 4.0], &[2, 2]))
        .tensor(TensorProto::floats("s", &[10.0, -1.0], &[2]))
        .node("dense = MatMul x w")
        .node("shifted = Add dense s")
        .node("scaled = Mul shifted s");
    let (alone, shared) = (
        scaled.clone().node("y = Identity scaled").read(),
        scaled.node("y = Sub scaled shifted").read(),
    );
    assert_eq!(layers(&alone), ["x", "dense"]);
    assert_eq!(outputs(&Engine::Cpu, &alone, &[1.0, 1.0]), [140.0, -5.0]);
    assert_eq!(outputs(&Engine::Cpu, &shared, &[1.0, 1.0]), [126.0, -10.0]);
}

#[test]
fn layers_with_one_stored_tensor_get_weights_of_their_own() {
    let model = Sketch::new(&[1, 2])
        .weights("w", &[2, 2])
        .node("first = MatMul x w")
        .node("y = MatMul first w")
        .read();
    assert!(model.graph.find("first/weights").is_some() && model.graph.find("y/weights").is_some());
}

#[test]
fn only_a_function_of_all_outputs_is_a_head() {
    let head = |shape: &[usize], lines: &[&str]| {
        let model = lines
            .iter()
            .fold(Sketch::new(shape), |sketch, line| sketch.node(line))
            .read();
        (
            model.head,
            model.graph.nodes[model.graph.output].shape.clone(),
        )
    };
    assert_eq!(
        head(&[1, 1, 3], &["p = Softmax x", "y = Flatten p"]),
        (Head::Softmax, vec![1, 3])
    );
    assert_eq!(
        head(&[1, 3], &["p = Softmax x", "y = Log p"]),
        (Head::LogSoftmax, vec![1, 3])
    );
    assert_eq!(head(&[1, 3], &["y = LogSoftmax x"]).0, Head::LogSoftmax);
    assert_eq!(head(&[1, 2, 3], &["y = Sigmoid x"]).0, Head::Sigmoid);
    assert_eq!(head(&[1, 2, 3], &["y = Softmax x"]).0, Head::Logits);
}

#[test]
fn a_decomposed_gelu_becomes_one_node() {
    let sketch = |half: f32| {
        let lines = [
            "a = Div x root",
            "b = Erf a",
            "c = Add b one",
            "d = Mul x c",
            "y = Mul d half",
        ];
        let numbers = Sketch::new(&[1, 3])
            .number("root", SQRT_2)
            .number("one", 1.0)
            .number("half", half);
        lines
            .iter()
            .fold(numbers, |sketch, line| sketch.node(line))
            .read()
            .graph
    };
    assert_eq!(
        Vec::from_iter(sketch(0.5).nodes.into_iter().map(|node| node.op)),
        [Op::Input, Op::Unary(Unary::Gelu)]
    );
    assert_eq!(
        sketch(0.6).nodes.last().unwrap().op,
        Op::Binary(Binary::Mul)
    );
}

#[test]
fn a_fixed_batch_becomes_one_image() {
    assert_eq!(convnet(3).read().graph, convnet(1).read().graph);
    assert_eq!(convnet(3).read().input, port("x", &[3, 2, 6, 6]));
}

#[test]
fn open_axes_take_the_images_size() {
    let options = ReadOptions {
        output: None,
        image: Some([7, 9, 3]),
    };
    let shape = |declared: &[usize]| {
        Sketch::new(declared)
            .node("y = Relu x")
            .read_with(&options)
            .unwrap()
            .graph
            .nodes[0]
            .shape
            .clone()
    };
    assert_eq!(shape(&[0, 3, 0, 0]), [1, 3, 7, 9]);
    assert_eq!(shape(&[0, 0, 0, 3]), [1, 7, 9, 3]);
    assert_eq!(shape(&[0, 3, 8, 8]), [1, 3, 8, 8]);
}

#[test]
fn nodes_may_come_in_any_order() {
    let mut reversed = convnet(1);
    reversed.graph.node.reverse();
    assert_eq!(reversed.read(), convnet(1).read());
}

#[test]
fn recurrent_layers_name_nodes_that_share_their_weights() {
    for (operator, gates) in [("LSTM", 4), ("GRU", 3)] {
        let Model {
            graph, recurrent, ..
        } = recurrent_net(operator).read();
        assert_eq!(
            Vec::from_iter(recurrent.iter().map(|layer| &*layer.name)),
            ["memory", "memory/reverse"]
        );
        for layer in &recurrent {
            let readers = Vec::from_iter(
                layer
                    .weights
                    .iter()
                    .map(|name| graph.readers()[graph.find(name).unwrap()].len()),
            );
            assert_eq!(readers, if gates == 4 { &[1, 3][..] } else { &[1, 3, 3] });
            assert_eq!(layer.steps.len(), 3);
            for step in &layer.steps {
                assert_eq!((step.gates.len(), step.cell.is_some()), (gates, gates == 4));
                assert!(
                    step.nodes()
                        .all(|name| graph.nodes[graph.find(name).unwrap()].shape == [1, 1, 2])
                );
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
    let sketch = Sketch::new(&[1, 3])
        .number("step", 0.5)
        .tensor(zero)
        .node("q = QuantizeLinear x step zero");
    let ensemble = Engine::Cpu
        .load(&[sketch.node("y = DequantizeLinear q step zero").read().graph])
        .unwrap();
    let (outputs, gradients) = ensemble
        .input_gradients(&[0.7, -1.3, 100.0], &|_, _, gradient| gradient.fill(1.0))
        .unwrap();
    assert_eq!(
        (outputs.values, gradients),
        (vec![0.5, -1.5, 62.0], vec![1.0, 1.0, 0.0])
    );
}

#[test]
fn an_old_softmax_spans_all_later_axes() {
    let mut sketch = Sketch::new(&[1, 2, 3])
        .node("y = Softmax x")
        .with(AttributeProto::int("axis", 1));
    let total = |sketch: &Sketch| {
        outputs(&Engine::Cpu, &sketch.read(), &random(6, 0))
            .iter()
            .sum()
    };
    let new = total(&sketch);
    sketch.opset = 12;
    assert_close(&[total(&sketch), new], &[1.0, 3.0]);
}

#[test]
fn the_manual_lists_every_operator() {
    let words: Vec<_> = include_str!("../../../../docs/models.md")
        .split([' ', ','])
        .collect();
    for (name, _) in RULES {
        assert!(
            words.contains(&name.trim_start_matches("com.microsoft.")),
            "{name}"
        );
    }
}
