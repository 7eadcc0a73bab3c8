//! Graphs that differ only in their constants, run as one.

use std::ops::Range;
use std::sync::Arc;

use super::channels_last::reordered_filters;
use super::ops;
use super::value::Value;
use super::windows::ImageAxes;
use crate::engine::burn_device::BurnDevice;
use crate::engine::matching::shared_nodes;
use crate::model::{Graph, NodeId, Op};

pub struct Stack {
    /// The first member, which has the nodes and shapes of them all.
    pub graph: Graph,
    pub members: usize,
    /// For each node, the node of the base that has the same values in every member.
    pub shared: Vec<Option<NodeId>>,
    /// Each constant node's values on the device, stacked where the members differ.
    constants: Vec<Option<Value>>,
    last_reader: Vec<NodeId>,
}

/// The values of a graph's nodes, as far as they are computed and still needed.
pub type Values = Vec<Option<Value>>;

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
    pub fn base(graph: &Graph, device: &BurnDevice) -> Self {
        Self::new(&[graph], vec![None; graph.nodes.len()], device)
    }

    /// A stack that takes from a run of `base` whatever all its members have in common with it.
    pub fn variants(base: &Graph, members: &[&Graph], device: &BurnDevice) -> Self {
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

    fn new(members: &[&Graph], shared: Vec<Option<NodeId>>, device: &BurnDevice) -> Self {
        let graph = members[0].clone();
        let readers = graph.readers();
        let mut constants = Vec::new();
        for (id, readers) in readers.iter().enumerate() {
            let is_filters = readers.iter().any(|&reader| {
                let reader = &graph.nodes[reader];
                matches!(reader.op, Op::Conv { .. }) && reader.inputs[1] == id
            });
            constants.push(upload_constant(members, id, is_filters, device));
        }
        let mut last_reader: Vec<NodeId> = readers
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

    /// The nodes of the base whose values its first `head_len` nodes read, or that are among its
    /// `results`.
    pub fn needs_from_base(&self, head_len: usize, results: &[NodeId]) -> Vec<NodeId> {
        let own = (0..head_len).filter(|&id| self.shared[id].is_none());
        let reads = own.flat_map(|id| &self.graph.nodes[id].inputs);
        let computed = reads
            .chain(results)
            .filter(|&&id| self.constants[id].is_none());
        computed.filter_map(|&id| self.shared[id]).collect()
    }

    pub fn no_values(&self) -> Values {
        vec![None; self.graph.nodes.len()]
    }

    /// Computes the nodes in `range`. `images` holds all inputs side by side. A value is freed once
    /// it has been read, unless it is `kept`.
    pub fn run(
        &self,
        range: Range<NodeId>,
        values: &mut Values,
        images: &Value,
        base_values: &[Option<Value>],
        kept: &[bool],
    ) {
        let mut input_start = 0;
        for id in range {
            let node = &self.graph.nodes[id];
            values[id] = match (self.shared[id], &node.op) {
                (_, Op::Constant(_)) => None,
                (Some(same), _) => base_values[same].clone(),
                (None, Op::Input) if node.size() == images.dims()[2] => Some(images.clone()),
                (None, Op::Input) => Some(images.clone().narrow(2, input_start, node.size())),
                (None, _) => {
                    let inputs = node.inputs.iter();
                    let inputs = inputs.map(|&input| self.value(input, values, images));
                    let inputs = inputs.collect();
                    self.free_inputs(id, values, kept);
                    Some(ops::apply(
                        &self.graph,
                        node,
                        inputs,
                        ImageAxes::ChannelsLast,
                    ))
                }
            };
            if node.op == Op::Input {
                input_start += node.size();
            }
        }
    }

    /// Before the node runs, so that burn can write its result over an input.
    fn free_inputs(&self, id: NodeId, values: &mut Values, kept: &[bool]) {
        for &input in &self.graph.nodes[id].inputs {
            if self.last_reader[input] == id && kept.get(input) != Some(&true) {
                values[input] = None;
            }
        }
    }

    pub fn value(&self, id: NodeId, values: &[Option<Value>], images: &Value) -> Value {
        match &self.constants[id] {
            Some(constant) if images.is_autodiff() => constant.clone().autodiff(),
            Some(constant) => constant.clone(),
            None => values[id]
                .clone()
                .expect("a value is kept until it is read"),
        }
    }
}

/// If node `id` is a constant, its values: one row for each member, or a single one for them all.
fn upload_constant(
    members: &[&Graph],
    id: NodeId,
    is_filters: bool,
    device: &BurnDevice,
) -> Option<Value> {
    let node = &members[0].nodes[id];
    let first = node.constant()?;
    let rows: Vec<&Arc<[f32]>> = members
        .iter()
        .filter_map(|graph| graph.nodes[id].constant())
        .collect();
    let upload_rows = |rows: &[&Arc<[f32]>]| {
        let mut values = Vec::with_capacity(rows.len() * first.len());
        for row in rows {
            match is_filters {
                true => values.extend(reordered_filters(row, &node.shape)),
                false => values.extend_from_slice(row),
            }
        }
        device.upload_weights(values, [rows.len(), 1, first.len()])
    };
    if rows.iter().all(|row| Arc::ptr_eq(row, first)) {
        let form = is_filters.then(|| node.shape.clone());
        return Some(device.weights.get_or(first, form, || upload_rows(&[first])));
    }
    Some(upload_rows(&rows))
}
