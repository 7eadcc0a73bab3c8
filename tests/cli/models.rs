//! Variants of the sample's LeNet-5, made by appending ONNX nodes to it.

#[expect(dead_code, reason = "only the messages are needed")]
#[path = "../../src/model/onnx/proto.rs"]
mod proto;

use mutaug_datasets::sample;
use prost::Message;

use self::proto::{
    AttributeProto, Element, EntryProto, GraphProto, ModelProto, NodeProto, TensorProto,
};

pub struct Net(ModelProto);

pub enum Operand<'a> {
    Floats(&'a [f32], &'a [usize]),
    Ints(&'a [i64]),
}

impl Net {
    pub fn lenet() -> Self {
        let mut net = Self(ModelProto::decode(sample::LENET5).unwrap());
        net.output_type().shape = None;
        net
    }

    /// Applies an operator to the output so far and to `operands`.
    pub fn then(mut self, operator: &str, operands: &[Operand]) -> Self {
        let graph = self.graph();
        let name = format!("added{}", graph.node.len());
        let mut inputs = vec![std::mem::replace(&mut graph.output[0].name, name.clone())];
        for (nth, operand) in operands.iter().enumerate() {
            let tensor = format!("{name}.{nth}");
            graph.initializer.push(match operand {
                Operand::Floats(values, shape) => TensorProto::floats(&tensor, values, shape),
                Operand::Ints(values) => TensorProto::ints(&tensor, values),
            });
            inputs.push(tensor);
        }
        graph.node.push(NodeProto {
            op_type: operator.into(),
            input: inputs,
            output: vec![name],
            ..Default::default()
        });
        self
    }

    pub fn times(self, factor: f32) -> Self {
        self.then("Mul", &[Operand::Floats(&[factor], &[])])
    }

    pub fn plus(self, values: &[f32]) -> Self {
        self.then("Add", &[Operand::Floats(values, &[values.len()])])
    }

    /// Gives NaN wherever an output is above `limit`, and leaves the others as they are.
    pub fn nan_above(self, limit: f32) -> Self {
        // limit - sqrt(limit - x)²
        self.then("Neg", &[])
            .plus(&[limit])
            .then("Sqrt", &[])
            .then("Pow", &[Operand::Floats(&[2.0], &[])])
            .then("Neg", &[])
            .plus(&[limit])
    }

    /// A batch norm that only subtracts `means`, so that no convolution or dense layer changes.
    pub fn with_batch_norm(self, means: [f32; 10]) -> Self {
        let scale = Operand::Floats(&[1.0; 10], &[10]);
        let bias = Operand::Floats(&[0.0; 10], &[10]);
        let mean = Operand::Floats(&means, &[10]);
        let variance = Operand::Floats(&[1.0; 10], &[10]);
        self.then("BatchNormalization", &[scale, bias, mean, variance])
    }

    /// Keeps the outputs at `indices`, in that order.
    pub fn selecting(self, indices: &[i64]) -> Self {
        let mut net = self.then("Gather", &[Operand::Ints(indices)]);
        net.last_node()
            .attribute
            .push(AttributeProto::int("axis", 1));
        net
    }

    /// A regression model whose answer is always near `value`.
    pub fn near(self, value: f32) -> Self {
        self.then(
            "Gemm",
            &[
                Operand::Floats(&[1e-4; 10], &[10, 1]),
                Operand::Floats(&[value], &[1]),
            ],
        )
    }

    /// Adds a dense layer named `corner`. It reads only the first pixel, which is always black.
    pub fn with_corner_layer(mut self) -> Self {
        let graph = self.graph();
        let image = graph.input[0].name.clone();
        let logits = std::mem::replace(&mut graph.output[0].name, image);
        let mut net = self.then("Flatten", &[]).selecting(&[0]);
        net = net.then(
            "Gemm",
            &[
                Operand::Floats(&[1.0; 10], &[1, 10]),
                Operand::Floats(&[1.0; 10], &[10]),
            ],
        );
        net.last_node().name = "corner".into();
        net = net.then("Add", &[]);
        net.last_node().input.push(logits);
        net
    }

    pub fn in_float16(self) -> Self {
        let mut net = self.then("Cast", &[]);
        net.last_node()
            .attribute
            .push(AttributeProto::int("to", Element::Float16 as i64));
        net.output_type().elem_type = Element::Float16 as i32;
        net
    }

    pub fn with_metadata(mut self, key: &str, value: &str) -> Self {
        self.0.metadata.push(EntryProto {
            key: key.into(),
            value: value.into(),
        });
        self
    }

    /// Takes the pixels as bytes, and divides them itself.
    pub fn taking_bytes(mut self) -> Self {
        let graph = self.graph();
        let divided = std::mem::replace(&mut graph.input[0].name, "bytes".into());
        graph
            .initializer
            .push(TensorProto::floats("top", &[255.0], &[]));
        let cast = NodeProto {
            op_type: "Cast".into(),
            input: vec!["bytes".into()],
            output: vec!["floats".into()],
            attribute: vec![AttributeProto::int("to", Element::Float as i64)],
            ..Default::default()
        };
        let divide = NodeProto {
            op_type: "Div".into(),
            input: vec!["floats".into(), "top".into()],
            output: vec![divided],
            ..Default::default()
        };
        graph.node.splice(..0, [cast, divide]);
        self.input_type().elem_type = Element::Uint8 as i32;
        self
    }

    pub fn with_open_axes(mut self) -> Self {
        self.input_type().shape = None;
        self
    }

    pub fn made_by(mut self, producer: &str) -> Self {
        self.0.producer_name = producer.into();
        self
    }

    /// The model without its last tensor, and the contents of the file at `location` that holds it.
    pub fn with_external(mut self, location: &str) -> (Vec<u8>, Vec<u8>) {
        let tensor = self.graph().initializer.last_mut().unwrap();
        tensor.data_location = 1;
        tensor.external_data = vec![EntryProto {
            key: "location".into(),
            value: location.into(),
        }];
        let weights = std::mem::take(&mut tensor.raw_data).into();
        (self.bytes(), weights)
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }

    fn graph(&mut self) -> &mut GraphProto {
        self.0.graph.as_mut().unwrap()
    }

    fn last_node(&mut self) -> &mut NodeProto {
        self.graph().node.last_mut().unwrap()
    }

    fn input_type(&mut self) -> &mut proto::TensorTypeProto {
        tensor_type(&mut self.graph().input[0])
    }

    fn output_type(&mut self) -> &mut proto::TensorTypeProto {
        tensor_type(&mut self.graph().output[0])
    }
}

fn tensor_type(port: &mut proto::ValueInfoProto) -> &mut proto::TensorTypeProto {
    port.r#type.as_mut().unwrap().tensor_type.as_mut().unwrap()
}
