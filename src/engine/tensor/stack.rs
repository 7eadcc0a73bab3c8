//! Graphs that differ only in their constants, run as one.

use std::sync::Arc;

use burn_tensor::Device;

use super::ops;
use super::value::{Value, spread, upload};
use crate::engine::matching::shared_nodes;
use crate::model::{Graph, NodeId, Op};

pub struct Stack {
    /// The first member, which has the nodes and shapes of them all.
    graph: Graph,
    members: usize,
    /// Each constant node's values on the device, stacked where the members differ.
    constants: Vec<Option<Value>>,
    /// For each node, the node of the base that has the same values in every member.
    shared: Vec<Option<NodeId>>,
    last_reader: Vec<NodeId>,
}

/// The values that a run returns. The others are freed once they have been read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Output,
    All,
}

/// Whether two graphs differ in nothing but names and the values of constants.
pub fn same_structure(a: &Graph, b: &Graph) -> bool {
    a.nodes.len() == b.nodes.len()
        && a.output == b.output
        && a.nodes.iter().zip(&b.nodes).all(|(a, b)| {
            let are_constants = a.constant().is_some() && b.constant().is_some();
            (are_constants || a.op == b.op) && a.inputs == b.inputs && a.shape == b.shape
        })
}

impl Stack {
    /// A stack of one graph, which computes everything itself.
    pub fn base(graph: &Graph, device: &Device) -> Self {
        Self::new(&[graph], vec![None; graph.nodes.len()], device)
    }

    /// A stack that takes from a run of `base` whatever all its members have in common with it.
    pub fn variants(base: &Graph, members: &[&Graph], device: &Device) -> Self {
        let mut shared = shared_nodes(base, members[0]);
        for member in &members[1..] {
            for (by_all, by_member) in shared.iter_mut().zip(shared_nodes(base, member)) {
                if *by_all != by_member {
                    *by_all = None;
                }
            }
        }
        Self::new(members, shared, device)
    }

    fn new(members: &[&Graph], shared: Vec<Option<NodeId>>, device: &Device) -> Self {
        let graph = members[0].clone();
        let constants = (0..graph.nodes.len())
            .map(|id| match shared[id] {
                Some(_) => None,
                None => upload_constant(members, id, device),
            })
            .collect();
        let mut last_reader: Vec<NodeId> = graph
            .readers()
            .iter()
            .map(|readers| readers.last().copied().unwrap_or(0))
            .collect();
        // The output is never freed.
        last_reader[graph.output] = NodeId::MAX;
        Self {
            graph,
            members: members.len(),
            constants,
            shared,
            last_reader,
        }
    }

    /// The values of each node that is kept. `images` holds all inputs side by side.
    pub fn run(
        &self,
        images: &Value,
        base_values: &[Option<Value>],
        keep: Keep,
    ) -> Vec<Option<Value>> {
        let mut values: Vec<Option<Value>> = vec![None; self.graph.nodes.len()];
        let mut input_start = 0;
        for (id, node) in self.graph.nodes.iter().enumerate() {
            values[id] = match (self.shared[id], &node.op) {
                (Some(same), _) => base_values[same].clone(),
                (None, Op::Input) if node.size() == images.dims()[2] => Some(images.clone()),
                (None, Op::Input) => Some(images.clone().narrow(2, input_start, node.size())),
                (None, Op::Constant(_)) if images.is_autodiff() => {
                    self.constants[id].clone().map(Value::autodiff)
                }
                (None, Op::Constant(_)) => self.constants[id].clone(),
                (None, _) => {
                    let inputs = node
                        .inputs
                        .iter()
                        .filter_map(|&input| values[input].clone());
                    Some(ops::apply(&self.graph, node, inputs.collect()))
                }
            };
            if node.op == Op::Input {
                input_start += node.size();
            }
            for &input in &node.inputs {
                if keep == Keep::Output && self.last_reader[input] == id {
                    values[input] = None;
                }
            }
        }
        values
    }

    /// The output among the `values` of a run, with a row for every member and image.
    pub fn output(&self, values: &[Option<Value>], images: &Value) -> Value {
        let output = values[self.graph.output]
            .clone()
            .expect("a run keeps its output");
        spread(output, self.members, images.dims()[1])
    }
}

/// If node `id` is a constant, its values: one row for each member, or a single one for them all.
fn upload_constant(members: &[&Graph], id: NodeId, device: &Device) -> Option<Value> {
    let first = members[0].nodes[id].constant()?;
    let rows: Vec<&Arc<[f32]>> = members
        .iter()
        .filter_map(|graph| graph.nodes[id].constant())
        .collect();
    if rows.iter().all(|row| Arc::ptr_eq(row, first)) {
        return Some(upload(first.to_vec(), [1, 1, first.len()], device));
    }
    let values = rows.iter().flat_map(|row| row.iter().copied()).collect();
    Some(upload(values, [members.len(), 1, first.len()], device))
}
