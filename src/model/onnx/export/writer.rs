//! Collects the nodes and tensors of an ONNX graph, and remembers what holds each of our nodes.
//!
//! ONNX refers to values by name, so the methods here take and return names.

use crate::model::onnx::batch;
use crate::model::onnx::names::Names;
use crate::model::onnx::proto::{AttributeProto, GraphProto, NodeProto, TensorProto};
use crate::model::{Graph, NodeId};

/// An ONNX value that holds a node's elements for the whole batch, or just once if they do not
/// depend on the image.
#[derive(Clone)]
pub struct Batched {
    pub name: String,
    /// Its shape after the leading axis. Reshapes wait until a reader needs another one.
    pub tail: Vec<usize>,
}

impl Batched {
    pub fn new(name: String, tail: &[usize]) -> Self {
        Self {
            name,
            tail: tail.to_vec(),
        }
    }
}

pub struct Writer<'a> {
    pub graph: &'a Graph,
    /// The name of the model's input.
    pub input: &'a str,
    output: &'a str,
    file: GraphProto,
    names: Names,
    depends_on_image: Vec<bool>,
    /// Set for each node that has been written, except for constants.
    results: Vec<Option<Batched>>,
    /// Set for each constant that has been stored.
    initializers: Vec<Option<String>>,
    /// The name of the node being written.
    label: &'a str,
}

impl<'a> Writer<'a> {
    pub fn new(graph: &'a Graph, input: &'a str, output: &'a str) -> Self {
        let mut names = Names::default();
        for node in &graph.nodes {
            names.reserve(&node.name);
        }
        names.claim(input);
        names.claim(output);
        Self {
            graph,
            input,
            output,
            file: GraphProto::default(),
            names,
            depends_on_image: batch::depends_on_image(graph),
            results: vec![None; graph.nodes.len()],
            initializers: vec![None; graph.nodes.len()],
            label: "",
        }
    }

    /// Gives no value this `name`.
    pub fn keep_name(&mut self, name: &str) {
        self.names.claim(name);
    }

    /// Names the nodes and tensors that follow after `label`.
    pub fn begin(&mut self, label: &'a str) {
        self.label = label;
    }

    pub fn set_result(&mut self, id: NodeId, result: Batched) {
        self.results[id] = Some(result);
    }

    /// Makes the value called `result` the model's output, and returns all that was written.
    pub fn finish(mut self, result: String) -> GraphProto {
        // Only the last node's value can be renamed, since nothing reads it.
        if self
            .file
            .node
            .last()
            .is_none_or(|last| last.output[0] != result)
        {
            self.helper_node("Identity", vec![result], Vec::new());
        }
        if let Some(last) = self.file.node.last_mut() {
            last.output[0] = self.output.into();
        }
        self.file
    }

    pub fn depends_on_image(&self, id: NodeId) -> bool {
        self.depends_on_image[id]
    }

    /// Adds the ONNX node that stands for ours and takes its name.
    pub fn main_node(
        &mut self,
        op_type: &str,
        inputs: Vec<String>,
        attributes: Vec<AttributeProto>,
    ) -> String {
        let name = self.names.claim(self.label);
        self.add_node(name, op_type, inputs, attributes)
    }

    /// Adds an ONNX node that has no counterpart in our graph.
    pub fn helper_node(
        &mut self,
        op_type: &str,
        inputs: Vec<String>,
        attributes: Vec<AttributeProto>,
    ) -> String {
        let name = self.name_for(op_type);
        self.add_node(name, op_type, inputs, attributes)
    }

    /// Stores a list of integers.
    pub fn ints(&mut self, values: impl IntoIterator<Item = i64>) -> String {
        let name = self.name_for("ints");
        let tensor = TensorProto::ints(&name, &Vec::from_iter(values));
        self.file.initializer.push(tensor);
        name
    }

    /// Stores a tensor that is not a node of our graph.
    pub fn floats(&mut self, values: &[f32], shape: &[usize]) -> String {
        let name = self.name_for("floats");
        let tensor = TensorProto::floats(&name, values, shape);
        self.file.initializer.push(tensor);
        name
    }

    /// The values of a node that must be a constant.
    pub fn values(&self, id: NodeId) -> &'a [f32] {
        self.graph.nodes[id]
            .constant()
            .expect("weights are constants")
    }

    /// A constant in its own shape, without a batch. It is stored when it is first used.
    pub fn weight(&mut self, id: NodeId) -> String {
        if let Some(name) = &self.initializers[id] {
            return name.clone();
        }
        let node = &self.graph.nodes[id];
        let name = self.names.claim(&node.name);
        let tensor = TensorProto::floats(&name, self.values(id), &node.shape);
        self.file.initializer.push(tensor);
        self.initializers[id] = Some(name.clone());
        name
    }

    /// A node's elements, in whatever shape they have so far.
    pub fn in_any_shape(&mut self, id: NodeId) -> Batched {
        if let Some(result) = &self.results[id] {
            return result.clone();
        }
        match self.graph.nodes[id].shape.split_first() {
            Some((_, tail)) => Batched::new(self.weight(id), tail),
            // A scalar needs a leading axis like any other value.
            None => Batched::new(self.floats(self.values(id), &[1]), &[]),
        }
    }

    /// A node's elements, with the shape `tail` after the leading axis.
    pub fn in_shape(&mut self, id: NodeId, tail: &[usize]) -> String {
        let value = self.in_any_shape(id);
        self.reshape(value, tail)
    }

    /// Like [`Self::in_shape`], but repeats a node that does not depend on the image for each one.
    pub fn for_every_image(&mut self, id: NodeId, tail: &[usize]) -> String {
        let name = self.in_shape(id, tail);
        if self.depends_on_image[id] || self.is_always_one_image() {
            return name;
        }
        let first_axis_only = vec![AttributeProto::int("end", 1)];
        let batch = self.helper_node("Shape", vec![self.input.into()], first_axis_only);
        let ones = self.ints(vec![1; tail.len()]);
        let on_first_axis = vec![AttributeProto::int("axis", 0)];
        let lengths = self.helper_node("Concat", vec![batch, ones], on_first_axis);
        self.helper_node("Expand", vec![name, lengths], Vec::new())
    }

    /// Gives `value` the shape `tail` after the leading axis.
    pub fn reshape(&mut self, value: Batched, tail: &[usize]) -> String {
        if value.tail == tail {
            return value.name;
        }
        // ONNX works out a length of -1 from the others.
        let mut lengths = vec![-1];
        lengths.extend(tail.iter().map(|&length| length as i64));
        let shape = self.ints(lengths);
        self.helper_node("Reshape", vec![value.name, shape], Vec::new())
    }

    /// Whether the input has no batch axis.
    fn is_always_one_image(&self) -> bool {
        let graph = self.graph;
        graph.inputs().any(|input| graph.nodes[input].shape[0] != 1)
    }

    fn name_for(&mut self, role: &str) -> String {
        self.names.fresh(&format!("{}/{role}", self.label))
    }

    fn add_node(
        &mut self,
        name: String,
        op_type: &str,
        inputs: Vec<String>,
        attributes: Vec<AttributeProto>,
    ) -> String {
        self.file.node.push(NodeProto {
            input: inputs,
            output: vec![name.clone()],
            name: name.clone(),
            op_type: op_type.into(),
            attribute: attributes,
            ..NodeProto::default()
        });
        name
    }
}
