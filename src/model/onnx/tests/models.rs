//! Small ONNX models for the tests, and the means to write more.

use std::path::Path;

use prost::Message;

use super::support::{assert_refused, random};
use crate::error::Result;
use crate::model::onnx::proto::{
    AttributeKind, AttributeProto, GraphProto, ModelProto, NodeProto, OpsetProto, TensorProto,
};
use crate::model::onnx::{ReadOptions, ports, read_bytes};
use crate::model::{Dim, Model, Port};

/// Stands for an open axis in a declared shape.
pub const OPEN: usize = 0;

pub fn port(name: &str, shape: &[usize]) -> Port {
    let dims = shape.iter().map(|&length| match length {
        OPEN => Dim::Named("N".into()),
        _ => Dim::Fixed(length),
    });
    Port {
        name: name.into(),
        dims: dims.collect(),
    }
}

/// An ONNX model from `x` to `y`, built a line at a time.
#[derive(Clone)]
pub struct TestModel {
    pub graph: GraphProto,
    pub opset: i64,
}

impl TestModel {
    pub fn new(input_shape: &[usize]) -> Self {
        let graph = GraphProto {
            input: vec![ports::declare(&port("x", input_shape))],
            output: vec![ports::declare(&port("y", &[]))],
            ..GraphProto::default()
        };
        Self { graph, opset: 17 }
    }

    /// Adds a node. `line` is like `y = Add x bias`.
    pub fn node(mut self, line: &str) -> Self {
        let (output, call) = line.split_once(" = ").unwrap();
        let mut words = call.split(' ').map(String::from);
        self.graph.node.push(NodeProto {
            output: vec![output.into()],
            op_type: words.next().unwrap(),
            input: words.collect(),
            ..NodeProto::default()
        });
        self
    }

    /// Adds an attribute to the last node.
    pub fn with(mut self, attribute: AttributeProto) -> Self {
        let node = self.graph.node.last_mut().unwrap();
        node.attribute.push(attribute);
        self
    }

    pub fn with_text(self, name: &str, text: &str) -> Self {
        self.with(AttributeProto {
            name: name.into(),
            s: text.into(),
            kind: AttributeKind::Text as i32,
            ..AttributeProto::default()
        })
    }

    pub fn tensor(mut self, tensor: TensorProto) -> Self {
        self.graph.initializer.push(tensor);
        self
    }

    /// Adds a tensor of random values.
    pub fn weights(self, name: &str, shape: &[usize]) -> Self {
        let seed = self.graph.initializer.len() as u64;
        let values = random(shape.iter().product(), seed);
        self.tensor(TensorProto::floats(name, &values, shape))
    }

    pub fn number(self, name: &str, value: f32) -> Self {
        self.tensor(TensorProto::floats(name, &[value], &[]))
    }

    pub fn ints(self, name: &str, values: &[i64]) -> Self {
        self.tensor(TensorProto::ints(name, values))
    }

    pub fn bytes(&self) -> Vec<u8> {
        let model = ModelProto {
            ir_version: 8,
            graph: Some(self.graph.clone()),
            opset_import: vec![OpsetProto {
                domain: String::new(),
                version: self.opset,
            }],
            ..ModelProto::default()
        };
        model.encode_to_vec()
    }

    pub fn read_with(&self, options: &ReadOptions) -> Result<Model> {
        read_bytes(&self.bytes(), Path::new("test.onnx"), options)
    }

    #[track_caller]
    pub fn read(&self) -> Model {
        self.read_with(&ReadOptions::default()).unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, cause: &str) {
        assert_refused(self.read_with(&ReadOptions::default()), cause);
    }
}

/// One model of each kind below.
pub fn all_kinds() -> Vec<TestModel> {
    vec![
        convnet(OPEN),
        convnet(2),
        movement_net(),
        recurrent_net("LSTM"),
        recurrent_net("GRU"),
    ]
}

/// A small classifier, whose biases are separate nodes. `batch` may be [`OPEN`].
pub fn convnet(batch: usize) -> TestModel {
    TestModel::new(&[batch, 2, 6, 6])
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

/// A bidirectional layer with two units and three steps. `operator` is LSTM or GRU.
pub fn recurrent_net(operator: &str) -> TestModel {
    let rows = if operator == "LSTM" { 8 } else { 6 };
    TestModel::new(&[OPEN, 3, 4])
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
pub fn movement_net() -> TestModel {
    TestModel::new(&[OPEN, 2, 4, 4])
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
