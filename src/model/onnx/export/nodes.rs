//! The ONNX operators for each of our primitives.
//!
//! Our shapes describe one image. Where a shape starts with a length of 1 that the operation does
//! not touch, the batch takes the place of that axis. Otherwise the batch is put in front. Below,
//! `replaced` is the number of our axes that the batch stands in for.

use super::writer::{Batched, Writer};
use crate::model::onnx::proto::{AttributeProto, Element};
use crate::model::onnx::shape::{along_axis, with_rank};
use crate::model::{Binary, Node, NodeId, Op, Reduction, Unary, Window};

/// Writes `node` and returns its result. A constant has none, since its readers store it.
pub fn write(writer: &mut Writer, node: &Node) -> Option<Batched> {
    let result = match &node.op {
        Op::Constant(_) => return None,
        Op::Input => Batched::new(writer.input.into(), &node.shape[1..]),
        Op::Reshape => writer.in_any_shape(node.inputs[0]),
        Op::Conv { window, groups } => {
            let mut attributes = window_attributes(window);
            attributes.push(AttributeProto::int("group", *groups as i64));
            layer(writer, node, "Conv", attributes)
        }
        Op::Dense => layer(writer, node, "Gemm", vec![AttributeProto::int("transB", 1)]),
        Op::MaxPool(window) => layer(writer, node, "MaxPool", window_attributes(window)),
        Op::AveragePool(window) => {
            let mut attributes = window_attributes(window);
            attributes.push(AttributeProto::int("count_include_pad", 1));
            layer(writer, node, "AveragePool", attributes)
        }
        Op::BatchNorm { epsilon } => {
            let attributes = vec![AttributeProto::float("epsilon", *epsilon)];
            layer(writer, node, "BatchNormalization", attributes)
        }
        Op::Dropout { rate } => {
            // ONNX has no rate of 1, and outside training the rate changes nothing.
            let rate = rate.min(1f32.next_down());
            elementwise(writer, node, "Dropout", &[rate], Vec::new())
        }
        Op::Unary(function) => unary(writer, node, *function),
        Op::Binary(function) => binary(writer, node, *function),
        Op::MatMul => matrix_product(writer, node),
        Op::Transpose { order } => transpose(writer, node, order),
        Op::Take { axis, indices } => AlongAxis::new(node, *axis).take(writer, indices),
        Op::Concat { axis } => AlongAxis::new(node, *axis).concat(writer),
        Op::Reduce { kind, axis } => AlongAxis::new(node, *axis).reduce(writer, *kind),
        Op::Softmax { axis, log } => AlongAxis::new(node, *axis).softmax(writer, *log),
        Op::Rewire { axis } => AlongAxis::new(node, *axis).rewire(writer),
    };
    Some(result)
}

/// Node `id`, with the batch in place of its first `replaced` axes.
fn operand(writer: &mut Writer, id: NodeId, replaced: usize) -> String {
    writer.in_shape(id, &writer.graph.nodes[id].shape[replaced..])
}

/// An operator whose inputs after the first are weights.
fn layer(
    writer: &mut Writer,
    node: &Node,
    op_type: &str,
    attributes: Vec<AttributeProto>,
) -> Batched {
    // Gemm takes a matrix, so all axes but the last are merged with the batch.
    let replaced = if node.op == Op::Dense {
        node.shape.len() - 1
    } else {
        1
    };
    let mut inputs = vec![operand(writer, node.inputs[0], replaced)];
    for &weight in &node.inputs[1..] {
        inputs.push(writer.weight(weight));
    }
    let name = writer.main_node(op_type, inputs, attributes);
    Batched::new(name, &node.shape[replaced..])
}

/// An operator that accepts any shape. `numbers` become its further inputs.
fn elementwise(
    writer: &mut Writer,
    node: &Node,
    op_type: &str,
    numbers: &[f32],
    attributes: Vec<AttributeProto>,
) -> Batched {
    let x = writer.in_any_shape(node.inputs[0]);
    let mut inputs = vec![x.name];
    for &number in numbers {
        inputs.push(writer.floats(&[number], &[]));
    }
    Batched::new(writer.main_node(op_type, inputs, attributes), &x.tail)
}

fn unary(writer: &mut Writer, node: &Node, function: Unary) -> Batched {
    let mut numbers = Vec::new();
    let mut attributes = Vec::new();
    let op_type = match function {
        Unary::LeakyRelu { slope } => {
            attributes.push(AttributeProto::float("alpha", slope));
            "LeakyRelu"
        }
        Unary::Elu { alpha, gamma: 1.0 } => {
            attributes.push(AttributeProto::float("alpha", alpha));
            "Elu"
        }
        Unary::Elu { alpha, gamma } => {
            attributes.push(AttributeProto::float("alpha", alpha));
            attributes.push(AttributeProto::float("gamma", gamma));
            "Selu"
        }
        Unary::HardSigmoid { slope, offset } => {
            attributes.push(AttributeProto::float("alpha", slope));
            attributes.push(AttributeProto::float("beta", offset));
            "HardSigmoid"
        }
        Unary::Clip { min, max } => {
            numbers.extend([min, max]);
            "Clip"
        }
        Unary::Power { exponent } => {
            numbers.push(exponent);
            "Pow"
        }
        Unary::Relu => "Relu",
        Unary::Sigmoid => "Sigmoid",
        Unary::Tanh => "Tanh",
        Unary::Softplus => "Softplus",
        Unary::Softsign => "Softsign",
        Unary::Gelu => "Gelu",
        Unary::Erf => "Erf",
        Unary::Atan => "Atan",
        Unary::Exp => "Exp",
        Unary::Log => "Log",
        Unary::Sqrt => "Sqrt",
        Unary::Abs => "Abs",
        Unary::Round => "Round",
    };
    elementwise(writer, node, op_type, &numbers, attributes)
}

fn binary(writer: &mut Writer, node: &Node, function: Binary) -> Batched {
    let op_type = binary_name(function);
    let (mut inputs, tail) = broadcast_operands(writer, node);
    if function == Binary::Mask {
        let condition = cast(writer, inputs.remove(1), Element::Bool);
        inputs.insert(0, condition);
        inputs.push(writer.floats(&[0.0], &[]));
    }
    let mut name = writer.main_node(op_type, inputs, Vec::new());
    if matches!(function, Binary::Less | Binary::Equal) {
        name = cast(writer, name, Element::Float);
    }
    Batched::new(name, tail)
}

fn cast(writer: &mut Writer, value: String, to: Element) -> String {
    let attributes = vec![AttributeProto::int("to", to as i64)];
    writer.helper_node("Cast", vec![value], attributes)
}

fn matrix_product(writer: &mut Writer, node: &Node) -> Batched {
    let (inputs, tail) = broadcast_operands(writer, node);
    Batched::new(writer.main_node("MatMul", inputs, Vec::new()), tail)
}

/// The two inputs of an operator that broadcasts them, and its result's shape after the batch.
fn broadcast_operands<'a>(writer: &mut Writer, node: &'a Node) -> (Vec<String>, &'a [usize]) {
    let graph = writer.graph;
    let rank = node.shape.len();
    let matrix_axes = if node.op == Op::MatMul { 2 } else { 0 };
    let replaced = usize::from(rank > matrix_axes && node.shape[0] == 1);
    // A constant is left to broadcast, but one of the two inputs must bring the leading axis.
    let last_constant = node
        .inputs
        .iter()
        .rposition(|&id| graph.nodes[id].constant().is_some());
    let mut inputs = Vec::new();
    for (index, &id) in node.inputs.iter().enumerate() {
        if last_constant == Some(index) {
            inputs.push(writer.weight(id));
        } else {
            let shape = with_rank(&graph.nodes[id].shape, rank);
            inputs.push(writer.in_shape(id, &shape[replaced..]));
        }
    }
    (inputs, &node.shape[replaced..])
}

fn transpose(writer: &mut Writer, node: &Node, order: &[usize]) -> Batched {
    let replaced = usize::from(order.first() == Some(&0) && node.shape[0] == 1);
    let mut with_batch = vec![0];
    with_batch.extend(order[replaced..].iter().map(|axis| axis + 1 - replaced));
    let x = operand(writer, node.inputs[0], replaced);
    let attributes = vec![AttributeProto::lengths("perm", &with_batch)];
    let name = writer.main_node("Transpose", vec![x], attributes);
    Batched::new(name, &node.shape[replaced..])
}

/// A node that works along one axis.
struct AlongAxis<'a> {
    node: &'a Node,
    axis: usize,
    replaced: usize,
}

impl<'a> AlongAxis<'a> {
    fn new(node: &'a Node, axis: usize) -> Self {
        let replaced = usize::from(axis > 0 && node.shape[0] == 1);
        Self {
            node,
            axis,
            replaced,
        }
    }

    fn take(&self, writer: &mut Writer, indices: &[usize]) -> Batched {
        let x = self.first_operand(writer);
        let consecutive = indices.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        let name = if consecutive {
            let start = writer.ints([indices[0] as i64]);
            let end = writer.ints([(indices[0] + indices.len()) as i64]);
            let axis = writer.ints([self.onnx_axis()]);
            writer.main_node("Slice", vec![x, start, end, axis], Vec::new())
        } else {
            let indices = writer.ints(indices.iter().map(|&index| index as i64));
            writer.main_node("Gather", vec![x, indices], self.axis_attribute())
        };
        self.result(name)
    }

    fn concat(&self, writer: &mut Writer) -> Batched {
        // Concat does not broadcast, so if one part has a row for every image, all need one.
        let has_batch = self
            .node
            .inputs
            .iter()
            .any(|&id| writer.depends_on_image(id));
        let mut parts = Vec::new();
        for &id in &self.node.inputs {
            let tail = &writer.graph.nodes[id].shape[self.replaced..];
            if has_batch {
                parts.push(writer.for_every_image(id, tail));
            } else {
                parts.push(writer.in_shape(id, tail));
            }
        }
        self.result(writer.main_node("Concat", parts, self.axis_attribute()))
    }

    fn reduce(&self, writer: &mut Writer, kind: Reduction) -> Batched {
        let x = self.first_operand(writer);
        let axes = writer.ints([self.onnx_axis()]);
        self.result(writer.main_node(reduction_name(kind), vec![x, axes], Vec::new()))
    }

    fn softmax(&self, writer: &mut Writer, log: bool) -> Batched {
        let x = self.first_operand(writer);
        self.result(writer.main_node(softmax_name(log), vec![x], self.axis_attribute()))
    }

    /// Writes a Gather and a Mul, each only if it changes something.
    fn rewire(&self, writer: &mut Writer) -> Batched {
        let mut x = self.first_operand(writer);
        let sources = writer.values(self.node.inputs[1]);
        let indices = sources.iter().map(|&source| source as i64);
        if !indices.clone().eq(0..sources.len() as i64) {
            let indices = writer.ints(indices);
            x = writer.main_node("Gather", vec![x, indices], self.axis_attribute());
        }
        let factors = writer.values(self.node.inputs[2]);
        if factors.iter().any(|&factor| factor != 1.0) {
            let shape = along_axis(factors.len(), self.axis, self.node.shape.len());
            let factors = writer.floats(factors, &shape);
            x = writer.main_node("Mul", vec![x, factors], Vec::new());
        }
        self.result(x)
    }

    /// The axis, counted in a shape that has the batch.
    fn onnx_axis(&self) -> i64 {
        (self.axis + 1 - self.replaced) as i64
    }

    fn axis_attribute(&self) -> Vec<AttributeProto> {
        vec![AttributeProto::int("axis", self.onnx_axis())]
    }

    fn first_operand(&self, writer: &mut Writer) -> String {
        operand(writer, self.node.inputs[0], self.replaced)
    }

    fn result(&self, name: String) -> Batched {
        Batched::new(name, &self.node.shape[self.replaced..])
    }
}

fn window_attributes(window: &Window) -> Vec<AttributeProto> {
    vec![
        AttributeProto::lengths("kernel_shape", &window.kernel),
        AttributeProto::lengths("strides", &window.stride),
        AttributeProto::lengths("dilations", &window.dilation),
        AttributeProto::lengths("pads", &[window.pad_before, window.pad_after].concat()),
    ]
}

pub fn softmax_name(log: bool) -> &'static str {
    if log { "LogSoftmax" } else { "Softmax" }
}

fn binary_name(function: Binary) -> &'static str {
    match function {
        Binary::Add => "Add",
        Binary::Sub => "Sub",
        Binary::Mul => "Mul",
        Binary::Div => "Div",
        Binary::Max => "Max",
        Binary::Min => "Min",
        Binary::Less => "Less",
        Binary::Equal => "Equal",
        Binary::Mask => "Where",
    }
}

fn reduction_name(kind: Reduction) -> &'static str {
    match kind {
        Reduction::Sum => "ReduceSum",
        Reduction::Mean => "ReduceMean",
        Reduction::Max => "ReduceMax",
    }
}
