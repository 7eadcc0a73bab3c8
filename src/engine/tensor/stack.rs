//! Graphs that differ only in their constants, run as one.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::fusion::Fusion;
use super::ops;
use super::value::Value;
use super::weights::Weights;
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
    /// Each constant node's values, stacked where the members differ.
    constants: Vec<Option<Arc<Weights>>>,
    /// For each node, the most that one launch can compute from there.
    fusions: Vec<Fusion>,
    last_reader: Vec<NodeId>,
    device: BurnDevice,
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
        let constants = readers.par_iter().enumerate().map(|(id, readers)| {
            let is_filters = readers.iter().any(|&reader| {
                let reader = &graph.nodes[reader];
                matches!(reader.op, Op::Conv { .. }) && reader.inputs[1] == id
            });
            Weights::of(members, id, is_filters, &device.shared.weights)
        });
        let fusions = graph.nodes.iter().enumerate().map(|(id, node)| {
            match device
                .shaders()
                .is_some_and(|own| own.can_fuse(&graph, node))
            {
                true => Fusion::longest(&graph, &readers, id),
                false => Fusion::single(&graph, id),
            }
        });
        let mut last_reader: Vec<NodeId> = readers
            .iter()
            .map(|readers| readers.last().copied().unwrap_or(0))
            .collect();
        // The output is never freed.
        last_reader[graph.output] = NodeId::MAX;
        Self {
            members: members.len(),
            constants: constants.collect(),
            fusions: fusions.collect(),
            graph,
            shared,
            last_reader,
            device: device.clone(),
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
        let is_kept = |id: &NodeId| kept.get(*id) == Some(&true);
        let mut id = range.start;
        while id < range.end {
            match (self.shared[id], &self.graph.nodes[id].op) {
                (_, Op::Constant(_)) => {}
                (Some(same), _) => values[id] = base_values[same].clone(),
                (None, Op::Input) => values[id] = Some(self.input(id, images)),
                (None, _) => {
                    let longest = &self.fusions[id];
                    let fits =
                        longest.last() < range.end && !longest.absorbed().iter().any(is_kept);
                    let fusion = match fits {
                        true => longest,
                        false => &Fusion::single(&self.graph, id),
                    };
                    id = fusion.last();
                    values[id] = Some(self.compute(fusion, values, images, is_kept));
                }
            }
            id += 1;
        }
    }

    fn input(&self, id: NodeId, images: &Value) -> Value {
        let size_of = |input: NodeId| self.graph.nodes[input].size();
        if size_of(id) == images.dims()[2] {
            return images.clone();
        }
        let earlier = self.graph.inputs().take_while(|&input| input < id);
        images
            .clone()
            .narrow(2, earlier.map(size_of).sum(), size_of(id))
    }

    fn compute(
        &self,
        fusion: &Fusion,
        values: &mut Values,
        images: &Value,
        is_kept: impl Fn(&NodeId) -> bool,
    ) -> Value {
        let sources = || {
            let own = &self.graph.nodes[fusion.nodes[0]].inputs;
            own.iter().chain(&fusion.residual).copied()
        };
        let inputs = sources().map(|id| self.value(id, values, images)).collect();
        // Before the node runs, so that burn can write its result over an input.
        for id in sources() {
            if self.last_reader[id] <= fusion.last() && !is_kept(&id) {
                values[id] = None;
            }
        }
        let axes = ImageAxes::ChannelsLast;
        ops::apply(&self.graph, fusion, inputs, axes, self.device.shaders())
    }

    pub fn value(&self, id: NodeId, values: &[Option<Value>], images: &Value) -> Value {
        match &self.constants[id] {
            Some(constant) if images.is_autodiff() => constant.on(&self.device.device).autodiff(),
            Some(constant) => constant.on(&self.device.device),
            None => values[id]
                .clone()
                .expect("a value is kept until it is read"),
        }
    }
}
