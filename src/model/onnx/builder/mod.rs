//! Adds primitives to a graph, checking their shapes and folding those whose inputs are all known.
//!
//! The engine trusts shapes, so nothing reaches the graph but through here. This file adds and
//! names nodes. The primitives that move elements are in `movement`, and those that compute are in
//! `arithmetic`.

mod arithmetic;
mod evaluation;
mod movement;

use std::collections::HashMap;
use std::sync::Arc;

use super::error::{Result, bail};
use super::limits::{self, MAX_NODES, Totals};
use super::names::Names;
use super::proto::Element;
use super::shape::check_not_empty;
use super::tensor::Tensor;
use super::value::Value;
use crate::model::{Graph, NodeId, Op, Recurrent};

/// How much of a label goes into the names of its other nodes, of which there may be thousands.
const MAX_STEM_BYTES: usize = 200;

/// A graph that is being built.
#[derive(Default)]
pub struct Builder {
    pub graph: Graph,
    pub recurrent: Vec<Recurrent>,
    pub totals: Totals,
    /// The scale that goes with each zero point of a dynamic quantisation.
    pub dynamic_scales: HashMap<NodeId, Value>,
    names: Names,
    label: Label,
}

/// The name of the ONNX node being lowered. It goes to the one of our nodes that stands for it.
#[derive(Default)]
struct Label {
    text: String,
    taken: bool,
    /// The first node that was added under this label.
    first_node: NodeId,
}

impl Builder {
    /// Keeps the label of an ONNX node that is still to come from being given to another node.
    pub fn reserve_label(&mut self, label: &str) {
        self.names.reserve(label);
    }

    /// Adds the node for the image, which must be the first.
    pub fn input(&mut self, name: &str, shape: &[usize]) -> Result<Value> {
        let image = self.push(Op::Input, &[], shape)?;
        self.graph.nodes[0].name = self.names.fresh(name).into();
        Ok(image)
    }

    /// Names the nodes that follow after `label`.
    pub fn begin(&mut self, label: &str) {
        self.label = Label {
            text: label.into(),
            taken: false,
            first_node: self.graph.nodes.len(),
        };
    }

    /// Gives the label itself to `result`, unless a layer has it or `result` is an older node.
    pub fn end(&mut self, result: &Value) {
        if let Value::Node { id, .. } = *result
            && id >= self.label.first_node
            && !self.label.taken
        {
            self.graph.nodes[id].name = self.claim_label().into();
        }
    }

    /// Records the PyTorch module of the layers that were added under this label.
    pub fn set_module(&mut self, module: &str) {
        let added = self.graph.nodes[self.label.first_node..].iter_mut();
        for layer in added.filter(|node| node.op.is_linear()) {
            layer.module = Some(module.into());
        }
    }

    /// Takes the label as the name of a layer.
    pub fn claim_label(&mut self) -> String {
        self.label.taken = true;
        self.names.claim(&self.label.text)
    }

    /// Names the node of `value` after its `role`, and returns that name.
    pub fn rename(&mut self, value: &Value, role: &str) -> Result<Arc<str>> {
        let id = self.node_for(value, role)?;
        let name = self.name_for(role);
        self.graph.nodes[id].name = name.clone();
        Ok(name)
    }

    /// Appends a node. The caller has checked that its inputs and shape suit `op`.
    pub fn push(&mut self, op: Op, inputs: &[&Value], shape: &[usize]) -> Result<Value> {
        let size = limits::size_of(shape)?;
        check_not_empty(shape)?;
        self.totals.add_activations(size)?;
        let mut input_ids = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            input_ids.push(self.node_for(input, input_role(&op, index))?);
        }
        if self.graph.nodes.len() >= MAX_NODES {
            bail!("the model is over the limit of {MAX_NODES} nodes");
        }
        let name = match op {
            Op::Conv { .. } | Op::Dense if !self.label.taken => self.claim_label().into(),
            _ => self.name_for(role(&op)),
        };
        let id = self.graph.push(name, op, &input_ids, shape);
        Ok(self.value_of(id))
    }

    /// `value` as a node, which several others can then share.
    pub fn shared(&mut self, value: &Value, role: &str) -> Result<Value> {
        let id = self.node_for(value, role)?;
        Ok(self.value_of(id))
    }

    /// A known tensor as another type.
    pub fn cast(&mut self, tensor: &Tensor, to: Element) -> Result<Value> {
        self.totals.add_derived(&tensor.shape)?;
        Ok(tensor.cast(to).into())
    }

    fn value_of(&self, id: NodeId) -> Value {
        Value::Node {
            id,
            shape: self.graph.nodes[id].shape.clone(),
        }
    }

    /// Each use of a known tensor gets a node of its own, so that mutating or training one layer
    /// leaves alone another for which the exporter happened to store equal weights.
    fn node_for(&mut self, value: &Value, role: &str) -> Result<NodeId> {
        let tensor = match value {
            Value::Node { id, .. } => return Ok(*id),
            Value::Known(tensor) => tensor,
        };
        let values = tensor.floats()?.clone();
        self.totals.add_derived(&tensor.shape)?;
        check_not_empty(&tensor.shape)?;
        if let Some(value) = values.iter().find(|value| !value.is_finite()) {
            bail!("one of its constants is {value}; weights must be finite");
        }
        let name = self.name_for(role);
        Ok(self.graph.constant(name, values, &tensor.shape))
    }

    /// A name that says what part a node plays in the ONNX node being lowered.
    fn name_for(&mut self, role: &str) -> Arc<str> {
        let label = &self.label.text;
        let stem = &label[..label.floor_char_boundary(MAX_STEM_BYTES)];
        self.names.fresh(&format!("{stem}/{role}")).into()
    }
}

fn role(op: &Op) -> &'static str {
    match op {
        Op::Reshape => "reshape",
        Op::Transpose { .. } => "transpose",
        Op::Take { .. } => "take",
        Op::Concat { .. } => "concat",
        Op::Reduce { .. } => "reduce",
        Op::Dense => "dense",
        _ => "part",
    }
}

fn input_role(op: &Op, index: usize) -> &'static str {
    match (op, index) {
        (Op::Conv { .. } | Op::Dense, 1) => "weights",
        (Op::Conv { .. } | Op::Dense, 2) => "bias",
        (Op::BatchNorm { .. }, 1) => "scale",
        (Op::BatchNorm { .. }, 2) => "shift",
        (Op::BatchNorm { .. }, 3) => "mean",
        (Op::BatchNorm { .. }, 4) => "variance",
        _ => "constant",
    }
}
