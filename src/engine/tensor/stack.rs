//! Graphs that differ only in their constants, run as one.

use std::sync::Arc;

use burn_tensor::Device;

use super::{Value, ops, upload};
use crate::model::{Graph, NodeId, Op};

pub struct Stack {
    pub(in crate::engine) graph: Graph,
    pub(in crate::engine) members: usize,
    /// Each constant node's values on the device, stacked where the members differ.
    pub(in crate::engine) constants: Vec<Option<Value>>,
    /// For each node, the node of another stack whose values it takes over.
    inherited: Vec<Option<NodeId>>,
    last_reader: Vec<NodeId>,
}

/// Whether two graphs differ in nothing but names and the values of constants.
pub fn same_structure(a: &Graph, b: &Graph) -> bool {
    let mut pairs = a.nodes.iter().zip(&b.nodes);
    (a.nodes.len(), a.output) == (b.nodes.len(), b.output)
        && pairs.all(|(a, b)| {
            (a.constant().and(b.constant()).is_some() || a.op == b.op)
                && a.inputs == b.inputs
                && a.shape == b.shape
        })
}

impl Stack {
    pub fn new(graphs: &[&Graph], inherited: Option<Vec<Option<NodeId>>>, device: &Device) -> Self {
        let graph = graphs[0].clone();
        let inherited = inherited.unwrap_or_else(|| vec![None; graph.nodes.len()]);
        let constant = |id: NodeId| {
            let first = graph.nodes[id]
                .constant()
                .filter(|_| inherited[id].is_none())?;
            let all = || graphs.iter().filter_map(|graph| graph.nodes[id].constant());
            let count = if all().all(|values| Arc::ptr_eq(values, first)) {
                1
            } else {
                graphs.len()
            };
            Some(upload(
                all()
                    .take(count)
                    .flat_map(|values| values.iter().copied())
                    .collect(),
                [count, 1, first.len()],
                device,
            ))
        };
        let constants = (0..graph.nodes.len()).map(constant).collect();
        let mut last_reader: Vec<NodeId> = graph
            .readers()
            .iter()
            .map(|readers| readers.last().copied().unwrap_or(0))
            .collect();
        last_reader[graph.output] = NodeId::MAX;
        Self {
            graph,
            members: graphs.len(),
            constants,
            inherited,
            last_reader,
        }
    }

    /// The values of the output node and, with `keep_all`, of every other. `images` holds all inputs
    /// side by side, and `shared` the values of the stack that this one inherits from.
    pub fn run(
        &self,
        images: &Value,
        shared: &[Option<Value>],
        keep_all: bool,
    ) -> Vec<Option<Value>> {
        let mut values: Vec<Option<Value>> = vec![None; self.graph.nodes.len()];
        let mut start = 0;
        for (id, node) in self.graph.nodes.iter().enumerate() {
            values[id] = match (self.inherited[id], &node.op) {
                (Some(twin), _) => shared[twin].clone(),
                (None, Op::Input) if node.size() == images.dims()[2] => Some(images.clone()),
                (None, Op::Input) => Some(images.clone().narrow(2, start, node.size())),
                (None, Op::Constant(_)) => self.constants[id].clone().map(|value| {
                    if images.is_autodiff() {
                        value.autodiff()
                    } else {
                        value
                    }
                }),
                (None, _) => Some(ops::apply(
                    &self.graph,
                    node,
                    node.inputs
                        .iter()
                        .filter_map(|&input| values[input].clone())
                        .collect(),
                )),
            };
            start += if node.op == Op::Input { node.size() } else { 0 };
            node.inputs
                .iter()
                .filter(|&&input| !keep_all && self.last_reader[input] == id)
                .for_each(|&input| values[input] = None);
        }
        values
    }

    /// The output among the `values` of a run, with a row for every member and image.
    pub fn output(&self, values: &[Option<Value>], images: &Value) -> Value {
        let output = values[self.graph.output]
            .clone()
            .expect("a run keeps its output");
        ops::spread(output, self.members, images.dims()[1])
    }
}
