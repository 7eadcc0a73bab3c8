//! Tests of import and export, and the small models that they are made of.

mod reading;
mod reference;
mod refusals;
mod writing;

use prost::Message;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::proto::{
    AttributeKind, AttributeProto, GraphProto, ModelProto, NodeProto, OpsetProto, TensorProto,
};
use super::*;
use crate::engine::Engine;
use crate::model::{Dim, Port};

/// The model's own outputs, with its head.
fn outputs(engine: &Engine, model: &Model, inputs: &[f32]) -> Vec<f32> {
    let mut values = engine
        .load(std::slice::from_ref(&model.graph))
        .unwrap()
        .forward(inputs)
        .unwrap()
        .values;
    values
        .chunks_mut(model.graph.output_size())
        .for_each(|row| model.head.apply(row));
    values
}

fn random(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len());
    assert!(
        found
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() <= 1e-5 * b.abs().max(1.0)),
        "{found:?}\n{expected:?}"
    );
}

/// A length of 0 stands for an open one.
fn port(name: &str, shape: &[usize]) -> Port {
    let dim = |&length| {
        if length == 0 {
            Dim::Named("N".into())
        } else {
            Dim::Fixed(length)
        }
    };
    Port {
        name: name.into(),
        dims: shape.iter().map(dim).collect(),
    }
}

/// An ONNX model from `x` to `y`, built a line at a time.
#[derive(Clone)]
struct Sketch {
    graph: GraphProto,
    opset: i64,
}

impl Sketch {
    fn new(shape: &[usize]) -> Self {
        let (input, output) = (
            vec![ports::declare(&port("x", shape))],
            vec![ports::declare(&port("y", &[]))],
        );
        Self {
            graph: GraphProto {
                input,
                output,
                ..GraphProto::default()
            },
            opset: 17,
        }
    }

    /// `line` is like `y = Add x bias`.
    fn node(mut self, line: &str) -> Self {
        let words: Vec<_> = line.split(' ').map(String::from).collect();
        let (output, op_type, input) = (
            vec![words[0].clone()],
            words[2].clone(),
            words[3..].to_vec(),
        );
        self.graph.node.push(NodeProto {
            input,
            output,
            op_type,
            ..NodeProto::default()
        });
        self
    }

    /// Adds an attribute to the last node.
    fn with(mut self, attribute: AttributeProto) -> Self {
        self.graph
            .node
            .last_mut()
            .unwrap()
            .attribute
            .push(attribute);
        self
    }

    fn with_text(self, name: &str, text: &str) -> Self {
        let kind = AttributeKind::Text as i32;
        self.with(AttributeProto {
            name: name.into(),
            s: text.into(),
            kind,
            ..AttributeProto::default()
        })
    }

    fn tensor(mut self, tensor: TensorProto) -> Self {
        self.graph.initializer.push(tensor);
        self
    }

    fn weights(self, name: &str, shape: &[usize]) -> Self {
        let values = random(shape.iter().product(), self.graph.initializer.len() as u64);
        self.tensor(TensorProto::floats(name, &values, shape))
    }

    fn number(self, name: &str, value: f32) -> Self {
        self.tensor(TensorProto::floats(name, &[value], &[]))
    }

    fn ints(self, name: &str, values: &[i64]) -> Self {
        self.tensor(TensorProto::ints(name, values))
    }

    fn bytes(&self) -> Vec<u8> {
        let opset_import = vec![OpsetProto {
            domain: String::new(),
            version: self.opset,
        }];
        ModelProto {
            ir_version: 8,
            graph: Some(self.graph.clone()),
            opset_import,
            ..ModelProto::default()
        }
        .encode_to_vec()
    }

    fn read_with(&self, options: &ReadOptions) -> Result<Model> {
        read_bytes(&self.bytes(), Path::new("sketch.onnx"), options)
    }

    #[track_caller]
    fn read(&self) -> Model {
        self.read_with(&ReadOptions::default()).unwrap()
    }

    #[track_caller]
    fn is_refused(&self, cause: &str) {
        assert_refused(self.read_with(&ReadOptions::default()), cause);
    }
}

#[track_caller]
fn assert_refused(result: Result<Model>, cause: &str) {
    match result {
        Err(Error::Input(message)) => assert!(
            message.contains(".onnx: ") && message.contains(cause),
            "{message}"
        ),
        other => panic!("expected a refusal, found {other:?}"),
    }
}

fn convnet(batch: usize) -> Sketch {
    Sketch::new(&[batch, 2, 6, 6])
        .weights("filters", &[3, 2, 3, 3])
        .weights("shift", &[3, 1, 1])
        .weights("matrix", &[12, 4])
        .weights("offset", &[4])
        .ints("rows", &[batch.max(1) as i64, -1])
        .node("conv = Conv x filters")
        .node("shifted = Add conv shift")
        .node("relu = Relu shifted")
        .node("pool = MaxPool relu")
        .with(AttributeProto::lengths("kernel_shape", &[2, 2]))
        .with(AttributeProto::lengths("strides", &[2, 2]))
        .node("flat = Reshape pool rows")
        .node("dense = MatMul flat matrix")
        .node("logits = Add offset dense")
        .node("y = Softmax logits")
}

/// `operator` is LSTM or GRU.
fn recurrent_net(operator: &str) -> Sketch {
    let rows = if operator == "LSTM" { 8 } else { 6 };
    Sketch::new(&[0, 3, 4])
        .weights("W", &[2, rows, 4])
        .weights("R", &[2, rows, 2])
        .weights("B", &[2, 2 * rows])
        .node("steps = Transpose x")
        .with(AttributeProto::lengths("perm", &[1, 0, 2]))
        .node(&format!("memory = {operator} steps W R B"))
        .with_text("direction", "bidirectional")
        .node("y = Flatten memory")
        .with(AttributeProto::int("axis", 0))
}

/// Shape arithmetic and the operators that move elements.
fn shuffler() -> Sketch {
    Sketch::new(&[0, 2, 4, 4])
        .ints("zero", &[0])
        .ints("last", &[-1])
        .ints("lowest", &[i64::MIN])
        .ints("pads", &[0, 0, 1, 0, 0, 0, 0, 2])
        .ints("repeats", &[1, 2, 1, 1])
        .weights("gain", &[6])
        .node("padded = Pad x pads")
        .node("tiled = Tile padded repeats")
        .node("mirrored = Slice tiled last lowest last last")
        .node("normal = LayerNormalization mirrored gain")
        .node("mean = AveragePool normal")
        .with(AttributeProto::lengths("kernel_shape", &[3, 3]))
        .with(AttributeProto::lengths("pads", &[1, 1, 0, 0]))
        .node("shape = Shape mean")
        .node("batch = Gather shape zero")
        .node("rows = Concat batch last")
        .with(AttributeProto::int("axis", 0))
        .node("y = Reshape mean rows")
}
