//! Writes a graph as ONNX, with the batch added as the leading axis.

use prost::Message;

use super::names::Names;
use super::proto::{AttributeProto, GraphProto, ModelProto, NodeProto, OpsetProto, TensorProto};
use super::tensor::{with_length, with_rank};
use super::{Outcome, batch, limits, ports};
use crate::model::{Binary, Graph, Head, Model, Node, NodeId, Op, Reduction, Unary, Window};

/// The first opset with Gelu, and the file format that goes with it.
const OPSET: i64 = 20;
const IR_VERSION: i64 = 9;

/// An ONNX value that holds a node's elements for the whole batch, or once if no image changes them.
#[derive(Clone)]
struct Batched {
    name: String,
    /// Its shape after the leading axis. Reshapes wait until a reader needs another one.
    tail: Vec<usize>,
}

struct Writer<'a> {
    graph: &'a Graph,
    input: &'a str,
    file: GraphProto,
    names: Names,
    varying: Vec<bool>,
    batched: Vec<Option<Batched>>,
    initializers: Vec<Option<String>>,
    /// The name of the node being written.
    label: &'a str,
}

pub fn export(model: &Model) -> Outcome<Vec<u8>> {
    let graph = &model.graph.pruned();
    let mut writer = Writer {
        graph,
        input: &model.input.name,
        file: GraphProto {
            name: "mutaug".into(),
            ..GraphProto::default()
        },
        names: Names::default(),
        varying: batch::varying(graph),
        batched: Vec::new(),
        initializers: vec![None; graph.nodes.len()],
        label: "",
    };
    graph
        .nodes
        .iter()
        .for_each(|node| writer.names.reserve(&node.name));
    writer.names.claim(&model.input.name);
    writer.names.claim(&model.output.name);
    for node in &graph.nodes {
        writer.label = &node.name;
        let batched = writer.write(node);
        writer.batched.push(batched);
    }
    writer.label = &model.output.name;
    writer.finish(model.head);

    let (input, output) = (
        vec![ports::declare(&model.input)],
        vec![ports::declare(&model.output)],
    );
    let file = ModelProto {
        ir_version: IR_VERSION,
        producer_name: "mutaug".into(),
        graph: Some(GraphProto {
            input,
            output,
            ..writer.file
        }),
        opset_import: vec![OpsetProto {
            domain: String::new(),
            version: OPSET,
        }],
    };
    limits::check_file(file.encoded_len() as u64)
        .map_err(|cause| format!("cannot write the model: {cause}"))?;
    Ok(file.encode_to_vec())
}

impl Writer<'_> {
    fn emit(
        &mut self,
        name: String,
        op_type: &str,
        input: Vec<String>,
        attribute: Vec<AttributeProto>,
    ) -> String {
        let output = vec![name.clone()];
        let node = NodeProto {
            input,
            output,
            name: name.clone(),
            op_type: op_type.into(),
            attribute,
            domain: String::new(),
        };
        self.file.node.push(node);
        name
    }

    /// Emits the ONNX node that stands for ours.
    fn main(
        &mut self,
        op_type: &str,
        inputs: Vec<String>,
        attributes: Vec<AttributeProto>,
    ) -> String {
        let name = self.names.claim(self.label);
        self.emit(name, op_type, inputs, attributes)
    }

    fn helper(
        &mut self,
        op_type: &str,
        inputs: Vec<String>,
        attributes: Vec<AttributeProto>,
    ) -> String {
        let name = self.names.fresh(&format!("{}/{op_type}", self.label));
        self.emit(name, op_type, inputs, attributes)
    }

    fn ints(&mut self, values: impl IntoIterator<Item = i64>) -> String {
        let name = self.names.fresh(&format!("{}/ints", self.label));
        self.file
            .initializer
            .push(TensorProto::ints(&name, &Vec::from_iter(values)));
        name
    }

    fn floats(&mut self, values: &[f32], shape: &[usize]) -> String {
        let name = self.names.fresh(&format!("{}/floats", self.label));
        self.file
            .initializer
            .push(TensorProto::floats(&name, values, shape));
        name
    }

    fn values(&self, id: NodeId) -> &[f32] {
        self.graph.nodes[id]
            .constant()
            .expect("weights are constants")
    }

    /// A constant in its own shape, without a batch.
    fn weight(&mut self, id: NodeId) -> String {
        if let Some(name) = &self.initializers[id] {
            return name.clone();
        }
        let node = &self.graph.nodes[id];
        let name = self.names.claim(&node.name);
        self.file
            .initializer
            .push(TensorProto::floats(&name, self.values(id), &node.shape));
        self.initializers[id].insert(name).clone()
    }

    fn any_shape(&mut self, id: NodeId) -> Batched {
        match (&self.batched[id], self.graph.nodes[id].shape.split_first()) {
            (Some(batched), _) => batched.clone(),
            (None, Some((_, tail))) => Batched {
                name: self.weight(id),
                tail: tail.to_vec(),
            },
            (None, None) => Batched {
                name: self.floats(&[self.values(id)[0]], &[1]),
                tail: Vec::new(),
            },
        }
    }

    /// A row of shape `tail` for every image, even if the node does not depend on the image.
    fn repeated(&mut self, id: NodeId, tail: &[usize]) -> String {
        let (graph, name) = (self.graph, self.shaped(id, tail));
        // An input without a batch axis is always one image.
        if self.varying[id] || graph.inputs().any(|input| graph.nodes[input].shape[0] != 1) {
            return name;
        }
        let batch = self.helper(
            "Shape",
            vec![self.input.into()],
            vec![AttributeProto::int("end", 1)],
        );
        let ones = self.ints(vec![1; tail.len()]);
        let lengths = self.helper(
            "Concat",
            vec![batch, ones],
            vec![AttributeProto::int("axis", 0)],
        );
        self.helper("Expand", vec![name, lengths], Vec::new())
    }

    fn reshaped(&mut self, value: Batched, tail: &[usize]) -> String {
        if value.tail == tail {
            return value.name;
        }
        let shape = self.ints(
            [-1].into_iter()
                .chain(tail.iter().map(|&length| length as i64)),
        );
        self.helper("Reshape", vec![value.name, shape], Vec::new())
    }

    fn shaped(&mut self, id: NodeId, tail: &[usize]) -> String {
        let value = self.any_shape(id);
        self.reshaped(value, tail)
    }

    fn write(&mut self, node: &Node) -> Option<Batched> {
        Some(match &node.op {
            Op::Constant(_) => return None,
            Op::Input => Batched {
                name: self.input.into(),
                tail: node.shape[1..].to_vec(),
            },
            Op::Reshape => self.any_shape(node.inputs[0]),
            Op::Conv { window, groups } => self.layer(
                node,
                "Conv",
                1,
                window_attributes(window, Some(AttributeProto::int("group", *groups as i64))),
            ),
            Op::Dense => self.layer(
                node,
                "Gemm",
                node.shape.len() - 1,
                vec![AttributeProto::int("transB", 1)],
            ),
            Op::MaxPool(window) => self.layer(node, "MaxPool", 1, window_attributes(window, None)),
            Op::AveragePool(window) => {
                let padding_counts = AttributeProto::int("count_include_pad", 1);
                self.layer(
                    node,
                    "AveragePool",
                    1,
                    window_attributes(window, Some(padding_counts)),
                )
            }
            Op::BatchNorm { epsilon } => self.layer(
                node,
                "BatchNormalization",
                1,
                vec![AttributeProto::float("epsilon", *epsilon)],
            ),
            Op::Dropout { rate } => {
                // ONNX has no rate of 1, and outside training the rate changes nothing.
                let (x, rate) = (
                    self.any_shape(node.inputs[0]),
                    self.floats(&[rate.min(1f32.next_down())], &[]),
                );
                Batched {
                    name: self.main("Dropout", vec![x.name, rate], Vec::new()),
                    tail: x.tail,
                }
            }
            Op::Unary(function) => self.unary(*function, node.inputs[0]),
            Op::Binary(function) => self.pair(node, binary_name(*function), 0),
            Op::MatMul => self.pair(node, "MatMul", 2),
            Op::Transpose { order } => {
                let replaced = order.first() == Some(&0) && node.shape[0] == 1;
                let moved = order
                    .iter()
                    .skip(replaced.into())
                    .map(|axis| axis + usize::from(!replaced));
                let order = AttributeProto::lengths(
                    "perm",
                    &[0].into_iter().chain(moved).collect::<Vec<_>>(),
                );
                let x = self.shaped(
                    node.inputs[0],
                    &self.graph.nodes[node.inputs[0]].shape[replaced.into()..],
                );
                Batched {
                    name: self.main("Transpose", vec![x], vec![order]),
                    tail: node.shape[replaced.into()..].to_vec(),
                }
            }
            Op::Take { axis, .. }
            | Op::Concat { axis }
            | Op::Reduce { axis, .. }
            | Op::Softmax { axis, .. }
            | Op::Rewire { axis } => self.along(node, *axis),
        })
    }

    /// An operator with weights, for which the first `leading` axes are all batch.
    fn layer(
        &mut self,
        node: &Node,
        op_type: &str,
        leading: usize,
        attributes: Vec<AttributeProto>,
    ) -> Batched {
        let mut inputs = vec![self.shaped(
            node.inputs[0],
            &self.graph.nodes[node.inputs[0]].shape[leading..],
        )];
        inputs.extend(node.inputs[1..].iter().map(|&weight| self.weight(weight)));
        Batched {
            name: self.main(op_type, inputs, attributes),
            tail: node.shape[leading..].to_vec(),
        }
    }

    fn unary(&mut self, function: Unary, input: NodeId) -> Batched {
        let float = AttributeProto::float;
        let (op_type, attributes, numbers) = match function {
            Unary::LeakyRelu { slope } => ("LeakyRelu", vec![float("alpha", slope)], vec![]),
            Unary::Elu { alpha, gamma: 1.0 } => ("Elu", vec![float("alpha", alpha)], vec![]),
            Unary::Elu { alpha, gamma } => (
                "Selu",
                vec![float("alpha", alpha), float("gamma", gamma)],
                vec![],
            ),
            Unary::HardSigmoid { slope, offset } => (
                "HardSigmoid",
                vec![float("alpha", slope), float("beta", offset)],
                vec![],
            ),
            Unary::Clip { min, max } => ("Clip", vec![], vec![min, max]),
            Unary::Power { exponent } => ("Pow", vec![], vec![exponent]),
            Unary::Relu => ("Relu", vec![], vec![]),
            Unary::Sigmoid => ("Sigmoid", vec![], vec![]),
            Unary::Tanh => ("Tanh", vec![], vec![]),
            Unary::Softplus => ("Softplus", vec![], vec![]),
            Unary::Softsign => ("Softsign", vec![], vec![]),
            Unary::Gelu => ("Gelu", vec![], vec![]),
            Unary::Erf => ("Erf", vec![], vec![]),
            Unary::Exp => ("Exp", vec![], vec![]),
            Unary::Log => ("Log", vec![], vec![]),
            Unary::Sqrt => ("Sqrt", vec![], vec![]),
            Unary::Abs => ("Abs", vec![], vec![]),
            Unary::Round => ("Round", vec![], vec![]),
        };
        let x = self.any_shape(input);
        let inputs = [x.name]
            .into_iter()
            .chain(
                numbers
                    .into_iter()
                    .map(|number| self.floats(&[number], &[])),
            )
            .collect();
        Batched {
            name: self.main(op_type, inputs, attributes),
            tail: x.tail,
        }
    }

    /// An operator that broadcasts its two inputs over all but the last `fixed` axes.
    fn pair(&mut self, node: &Node, op_type: &str, fixed: usize) -> Batched {
        let (graph, rank) = (self.graph, node.shape.len());
        let replaced = usize::from(rank > fixed && node.shape[0] == 1);
        let constant = |id: NodeId| graph.nodes[id].constant().is_some();
        let broadcasts = [
            constant(node.inputs[0]) && !constant(node.inputs[1]),
            constant(node.inputs[1]),
        ];
        let operand = |(&id, broadcasts): (&NodeId, bool)| match broadcasts {
            true => self.weight(id),
            false => self.shaped(id, &with_rank(&graph.nodes[id].shape, rank)[replaced..]),
        };
        let inputs = node.inputs.iter().zip(broadcasts).map(operand).collect();
        Batched {
            name: self.main(op_type, inputs, Vec::new()),
            tail: node.shape[replaced..].to_vec(),
        }
    }

    /// An operator that works along one axis.
    fn along(&mut self, node: &Node, axis: usize) -> Batched {
        let graph = self.graph;
        let replaced = usize::from(axis > 0 && node.shape[0] == 1);
        let moved = (axis + 1 - replaced) as i64;
        let on_axis = vec![AttributeProto::int("axis", moved)];
        let tail = |id: NodeId| &graph.nodes[id].shape[replaced..];
        // Concat alone does not broadcast.
        let mut inputs = if matches!(node.op, Op::Concat { .. })
            && node.inputs.iter().any(|&id| self.varying[id])
        {
            node.inputs
                .iter()
                .map(|&id| self.repeated(id, tail(id)))
                .collect()
        } else {
            let count = if matches!(node.op, Op::Rewire { .. }) {
                1
            } else {
                node.inputs.len()
            };
            Vec::from_iter(
                node.inputs[..count]
                    .iter()
                    .map(|&id| self.shaped(id, tail(id))),
            )
        };
        let name = match &node.op {
            Op::Take { indices, .. } if indices.windows(2).all(|pair| pair[0] + 1 == pair[1]) => {
                let bounds = [
                    indices[0] as i64,
                    (indices[0] + indices.len()) as i64,
                    moved,
                ];
                inputs.extend(bounds.map(|bound| self.ints([bound])));
                self.main("Slice", inputs, Vec::new())
            }
            Op::Take { indices, .. } => {
                inputs.push(self.ints(indices.iter().map(|&index| index as i64)));
                self.main("Gather", inputs, on_axis)
            }
            Op::Reduce { kind, .. } => {
                inputs.push(self.ints([moved]));
                self.main(reduction_name(*kind), inputs, Vec::new())
            }
            Op::Softmax { log, .. } => {
                self.main(if *log { "LogSoftmax" } else { "Softmax" }, inputs, on_axis)
            }
            Op::Rewire { .. } => self.rewire(node, axis, inputs.swap_remove(0), on_axis),
            _ => self.main("Concat", inputs, on_axis),
        };
        Batched {
            name,
            tail: node.shape[replaced..].to_vec(),
        }
    }

    fn rewire(
        &mut self,
        node: &Node,
        axis: usize,
        mut x: String,
        on_axis: Vec<AttributeProto>,
    ) -> String {
        let source: Vec<_> = self
            .values(node.inputs[1])
            .iter()
            .map(|&index| index as i64)
            .collect();
        if !source.iter().copied().eq(0..source.len() as i64) {
            let source = self.ints(source);
            x = self.main("Gather", vec![x, source], on_axis);
        }
        let factor = self.values(node.inputs[2]).to_vec();
        if factor.iter().any(|&factor| factor != 1.0) {
            let factor = self.floats(
                &factor,
                &with_length(&vec![1; node.shape.len() - axis], 0, factor.len()),
            );
            x = self.main("Mul", vec![x, factor], Vec::new());
        }
        x
    }

    /// Adds the head and gives the result the output's shape and name, which is the label.
    fn finish(&mut self, head: Head) {
        let output = &self.graph.nodes[self.graph.output];
        let mut result = self.any_shape(self.graph.output);
        if !self.varying[self.graph.output] {
            result = Batched {
                name: self.repeated(self.graph.output, &[output.size()]),
                tail: vec![output.size()],
            };
        }
        if head == Head::Sigmoid {
            result.name = self.helper("Sigmoid", vec![result.name], Vec::new());
        } else if head != Head::Logits {
            let rows = self.reshaped(result, &[output.size()]);
            let name = self.helper(
                if head == Head::Softmax {
                    "Softmax"
                } else {
                    "LogSoftmax"
                },
                vec![rows],
                Vec::new(),
            );
            result = Batched {
                name,
                tail: vec![output.size()],
            };
        }
        let name = match output.shape.split_first() {
            Some((_, tail)) => self.reshaped(result, tail),
            None => {
                let scalar = self.ints([]);
                self.helper("Reshape", vec![result.name, scalar], Vec::new())
            }
        };
        if self
            .file
            .node
            .last()
            .is_none_or(|last| last.output[0] != name)
        {
            self.helper("Identity", vec![name], Vec::new());
        }
        if let Some(last) = self.file.node.last_mut() {
            last.output[0] = self.label.into();
        }
    }
}

fn window_attributes(window: &Window, other: Option<AttributeProto>) -> Vec<AttributeProto> {
    let attributes = [
        AttributeProto::lengths("kernel_shape", &window.kernel),
        AttributeProto::lengths("strides", &window.stride),
        AttributeProto::lengths("dilations", &window.dilation),
        AttributeProto::lengths("pads", &[window.pad_before, window.pad_after].concat()),
    ];
    attributes.into_iter().chain(other).collect()
}

fn binary_name(function: Binary) -> &'static str {
    match function {
        Binary::Add => "Add",
        Binary::Sub => "Sub",
        Binary::Mul => "Mul",
        Binary::Div => "Div",
        Binary::Max => "Max",
        Binary::Min => "Min",
    }
}

fn reduction_name(kind: Reduction) -> &'static str {
    match kind {
        Reduction::Sum => "ReduceSum",
        Reduction::Mean => "ReduceMean",
        Reduction::Max => "ReduceMax",
    }
}
