//! Turns a graph into steps over a fixed set of buffers, so that running it allocates nothing.

use std::collections::HashMap;

use mutaug_datasets::system::memory::{self, Shortage};
use mutaug_kernels::Lanes;

use super::footprint::{self, TILE_VALUE_BYTES};
use super::tables::{Geometry, Tables};
use super::usage::{CALLER, Usage, operands};
use crate::model::{Graph, Node, NodeId, Op};
use crate::{Error, Result};

/// The slot of a node that has no buffer.
const NO_SLOT: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Buffers are reused as soon as their values have been read.
    Inference,
    InputGradients,
    WeightGradients,
}

pub struct Step {
    pub node: NodeId,
    pub tables: Tables,
    /// Whether the step also does the work of the ReLU next to it.
    pub relu: bool,
}

pub struct Plan {
    pub(in crate::engine) nodes: Vec<Node>,
    pub(in crate::engine) steps: Vec<Step>,
    /// Each node's buffer. Reshapes and fused nodes have that of their input; weights have none.
    pub(in crate::engine) slots: Vec<usize>,
    /// For each buffer, whether anyone wants the gradient by it.
    pub(super) tracked: Vec<bool>,
    /// The length of each buffer.
    sizes: Vec<usize>,
    inputs: Vec<NodeId>,
}

/// One thread's buffers for one tile.
pub struct Workspace {
    pub(in crate::engine) values: Vec<Vec<Lanes>>,
    /// Empty for the buffers that are not tracked.
    pub(in crate::engine) gradients: Vec<Vec<Lanes>>,
    pub(super) scratch: Vec<Lanes>,
}

impl Plan {
    /// Fails if the plan and one workspace do not fit in memory.
    pub fn new(graph: &Graph, outputs: &[NodeId], purpose: Purpose) -> Result<Self> {
        let mut plan = Self::without_tables(graph, outputs, purpose);
        let nodes = &graph.nodes;
        let mut steps_by_geometry: HashMap<Geometry, Vec<usize>> = HashMap::new();
        for (index, step) in plan.steps.iter().enumerate() {
            if let Some(geometry) = Geometry::of(nodes, &nodes[step.node]) {
                steps_by_geometry.entry(geometry).or_default().push(index);
            }
        }

        // Tables can be large too, so the memory is checked before any is made.
        let mut bytes = plan.workspace_bytes();
        for alike in steps_by_geometry.values() {
            let node = &nodes[plan.steps[alike[0]].node];
            bytes = bytes.saturating_add(footprint::tables(nodes, node));
        }
        memory::require(bytes).map_err(|shortage| plan.too_large(shortage, 1))?;

        for alike in steps_by_geometry.into_values() {
            let tables = Tables::of(nodes, &nodes[plan.steps[alike[0]].node]);
            for index in alike {
                plan.steps[index].tables = tables.clone();
            }
        }
        Ok(plan)
    }

    fn without_tables(graph: &Graph, outputs: &[NodeId], purpose: Purpose) -> Self {
        let nodes = &graph.nodes;
        let mut usage = Usage::of(graph, outputs);
        let mut plan = Self {
            nodes: nodes.clone(),
            steps: Vec::new(),
            slots: vec![NO_SLOT; nodes.len()],
            tracked: Vec::new(),
            sizes: Vec::new(),
            inputs: graph.inputs().collect(),
        };
        let mut free_slots_by_size: HashMap<usize, Vec<usize>> = HashMap::new();
        for (id, node) in nodes.iter().enumerate() {
            // Inputs are filled before the first step, so they cannot take a freed buffer.
            if node.op == Op::Input {
                plan.slots[id] = plan.add_buffer(node.size(), purpose == Purpose::InputGradients);
                continue;
            }
            if !usage.is_read[id] {
                continue;
            }
            if usage.owner[id] != id {
                plan.slots[id] = plan.slots[usage.owner[id]];
                continue;
            }
            let is_output = usage.last_reader[id] == CALLER;
            let tracked = plan.needs_gradient(node, is_output, purpose);
            plan.slots[id] = match free_slots_by_size.get_mut(&node.size()).and_then(Vec::pop) {
                Some(slot) => slot,
                None => plan.add_buffer(node.size(), tracked),
            };
            plan.steps.push(Step {
                node: id,
                tables: Tables::None,
                relu: usage.does_relu[id],
            });
            for &input in operands(node) {
                let last_reader = &mut usage.last_reader[usage.owner[input]];
                if purpose == Purpose::Inference && *last_reader == id {
                    // A buffer that this node reads twice must be freed only once.
                    *last_reader = CALLER;
                    let free_slots = free_slots_by_size.entry(nodes[input].size()).or_default();
                    free_slots.push(plan.slots[input]);
                }
            }
        }
        plan
    }

    /// Returns the new buffer's slot.
    fn add_buffer(&mut self, size: usize, tracked: bool) -> usize {
        self.sizes.push(size);
        self.tracked.push(tracked);
        self.sizes.len() - 1
    }

    /// Whether the backward pass goes through `node`, whose operands have their buffers already.
    fn needs_gradient(&self, node: &Node, is_output: bool, purpose: Purpose) -> bool {
        let operands = operands(node);
        let has_weights = node.constant().is_some() || operands.len() < node.inputs.len();
        match purpose {
            Purpose::Inference => false,
            Purpose::WeightGradients if has_weights => true,
            _ => {
                is_output
                    || operands
                        .iter()
                        .any(|&input| self.tracked[self.slots[input]])
            }
        }
    }

    /// `count` new workspaces, if they fit in memory.
    pub fn workspaces(&self, count: usize) -> Result<Vec<Workspace>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let bytes = self.workspace_bytes().saturating_mul(count as u64);
        memory::allocate(bytes, || (0..count).map(|_| self.workspace()).collect())
            .map_err(|shortage| self.too_large(shortage, count))
    }

    pub fn workspace(&self) -> Workspace {
        Workspace {
            values: self
                .sizes
                .iter()
                .map(|&size| vec![Lanes::ZERO; size])
                .collect(),
            gradients: self
                .gradient_sizes()
                .map(|size| vec![Lanes::ZERO; size])
                .collect(),
            scratch: Vec::new(),
        }
    }

    fn gradient_sizes(&self) -> impl Iterator<Item = usize> {
        let buffers = self.sizes.iter().zip(&self.tracked);
        buffers.map(|(&size, &tracked)| if tracked { size } else { 0 })
    }

    fn step_nodes(&self) -> impl Iterator<Item = &Node> {
        self.steps.iter().map(|step| &self.nodes[step.node])
    }

    fn workspace_bytes(&self) -> u64 {
        let sizes = self.sizes.iter().copied().chain(self.gradient_sizes());
        let values: u64 = sizes.map(|size| size as u64).sum();
        let scratch = self
            .step_nodes()
            .map(|node| footprint::scratch(&self.nodes, node))
            .max();
        (values * TILE_VALUE_BYTES).saturating_add(scratch.unwrap_or(0))
    }

    fn too_large(&self, shortage: Shortage, workspaces: usize) -> Error {
        let largest = self
            .step_nodes()
            .max_by_key(|node| footprint::largest_allocation(&self.nodes, node));
        let cause = match largest {
            Some(node) => format!(
                ". Its largest step is {:?}, of shape {:?}",
                node.name, node.shape
            ),
            None => String::new(),
        };
        let fewer = if workspaces > 1 {
            "fewer --threads, smaller batches in training, "
        } else {
            ""
        };
        Error::Input(format!(
            "the network {shortage}{cause}; \
             use {fewer}a smaller network or smaller images, or more memory"
        ))
    }

    pub fn inputs(&self) -> &[NodeId] {
        &self.inputs
    }

    pub fn input_size(&self) -> usize {
        self.inputs
            .iter()
            .map(|&input| self.nodes[input].size())
            .sum()
    }

    pub fn value<'a>(&self, workspace: &'a Workspace, node: NodeId) -> &'a [Lanes] {
        &workspace.values[self.slots[node]]
    }

    pub fn value_mut<'a>(&self, workspace: &'a mut Workspace, node: NodeId) -> &'a mut [Lanes] {
        &mut workspace.values[self.slots[node]]
    }

    pub fn gradient_mut<'a>(&self, workspace: &'a mut Workspace, node: NodeId) -> &'a mut [Lanes] {
        &mut workspace.gradients[self.slots[node]]
    }

    pub fn clear_gradients(&self, workspace: &mut Workspace) {
        for gradient in &mut workspace.gradients {
            gradient.fill(Lanes::ZERO);
        }
    }
}
