//! Turns a graph into steps over a fixed set of buffers, so that running it allocates nothing.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use mutaug_datasets::system::memory::{self, Shortage};
use mutaug_kernels::Lanes;

use super::blend::find_blends;
use super::buffers::Schedule;
use super::footprint::{self, TILE_VALUE_BYTES};
use super::fusion::fuse;
use super::step::{Purpose, Step};
use super::tables::{Geometry, Tables};
use super::usage::Usage;
use super::workspace::Workspace;
use crate::model::{Graph, Node, NodeId, Op};
use crate::{Error, Result};

pub struct Plan {
    pub(in crate::engine) nodes: Vec<Node>,
    pub(in crate::engine) steps: Vec<Step>,
    /// Each node's buffer of values. In training, that of its gradients has the same slot.
    pub(in crate::engine) slots: Vec<usize>,
    /// `NO_SLOT` for the nodes by which no one wants the gradient.
    pub(super) gradient_slots: Vec<usize>,
    pub(super) purpose: Purpose,
    /// The length of each buffer.
    value_sizes: Vec<usize>,
    gradient_sizes: Vec<usize>,
    inputs: Vec<NodeId>,
    /// The position of each output, after the number of steps by which it is ready. Those rise.
    pub(super) ready_outputs: Vec<(usize, usize)>,
    /// Above zero, and no other plan's.
    id: u64,
}

impl Plan {
    /// Fails if the plan and one workspace do not fit in memory.
    pub fn new(graph: &Graph, outputs: &[NodeId], purpose: Purpose) -> Result<Self> {
        let plan = Self::without_tables(graph, outputs, purpose);
        let workspace_bytes = plan.workspace_bytes();
        plan.with_tables(workspace_bytes)
    }

    /// The same for a caller that has workspaces already.
    pub fn for_pooled_workspaces(
        graph: &Graph,
        outputs: &[NodeId],
        purpose: Purpose,
    ) -> Result<Self> {
        Self::without_tables(graph, outputs, purpose).with_tables(0)
    }

    fn without_tables(graph: &Graph, outputs: &[NodeId], purpose: Purpose) -> Self {
        static PLANS: AtomicU64 = AtomicU64::new(1);
        let mut graph = graph.clone();
        // Training needs the gradients by the weights inside a chain.
        let (fused, mut blends) = match purpose {
            Purpose::WeightGradients => {
                (vec![None; graph.nodes.len()], vec![None; graph.nodes.len()])
            }
            _ => (fuse(&mut graph), find_blends(&mut graph)),
        };
        let usage = Usage::of(&graph, outputs, &fused, purpose == Purpose::Inference);
        let mut steps = Vec::new();
        for (id, node) in graph.nodes.iter().enumerate() {
            if node.op != Op::Input && usage.is_read[id] && usage.owner[id] == id {
                steps.push(Step {
                    node: id,
                    tables: blends[id].take().map_or(Tables::None, Tables::Blend),
                    relu: usage.does_relu[id],
                    fused: fused[id],
                    absorbed: usage.absorbed[id],
                    forward_weights: None,
                    backward_weights: None,
                });
            }
        }
        let inputs: Vec<NodeId> = graph.inputs().collect();
        let schedule = Schedule {
            nodes: &graph.nodes,
            inputs: &inputs,
            steps: &steps,
            usage: &usage,
            purpose,
        };
        let [values, gradients] = schedule.buffers();
        let ready_after =
            |&output: &NodeId| steps.partition_point(|step| step.node <= usage.owner[output]);
        let mut ready_outputs = Vec::from_iter(outputs.iter().map(ready_after).zip(0..));
        ready_outputs.sort_unstable();
        Self {
            ready_outputs,
            nodes: graph.nodes,
            steps,
            slots: values.slots,
            gradient_slots: gradients.slots,
            purpose,
            value_sizes: values.sizes,
            gradient_sizes: gradients.sizes,
            inputs,
            id: PLANS.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// Fails unless the tables fit in memory with `bytes` more.
    fn with_tables(mut self, mut bytes: u64) -> Result<Self> {
        let nodes = &self.nodes;
        let mut steps_by_geometry: HashMap<Geometry, Vec<usize>> = HashMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            if let Some(geometry) = Geometry::of(nodes, &nodes[step.node]) {
                steps_by_geometry.entry(geometry).or_default().push(index);
            }
        }

        // Tables can be large too, so the memory is checked before any is made.
        for alike in steps_by_geometry.values() {
            let node = &nodes[self.steps[alike[0]].node];
            bytes = bytes.saturating_add(footprint::tables(nodes, node));
        }
        memory::require(bytes).map_err(|shortage| self.too_large(shortage, 1))?;

        for alike in steps_by_geometry.into_values() {
            let tables = Tables::of(nodes, &nodes[self.steps[alike[0]].node]);
            for index in alike {
                self.steps[index].tables = tables.clone();
            }
        }
        Ok(self)
    }

    /// `count` new workspaces, if they fit in memory.
    pub fn workspaces(&self, count: usize) -> Result<Vec<Workspace>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let bytes = self.workspace_bytes().saturating_mul(count as u64);
        memory::require(bytes).map_err(|shortage| self.too_large(shortage, count))?;
        let mut workspaces = Vec::new();
        workspaces.resize_with(count, Workspace::default);
        for workspace in &mut workspaces {
            self.adapt(workspace, count)?;
        }
        Ok(workspaces)
    }

    /// Lays out a `workspace` for this plan. It is one of `count` that are in use together.
    pub fn adapt(&self, workspace: &mut Workspace, count: usize) -> Result<()> {
        if !self.fits(workspace) {
            let sizes = [&self.value_sizes[..], &self.gradient_sizes];
            workspace
                .lay_out(sizes, self.scratch_bytes())
                .map_err(|shortage| self.too_large(shortage, count))?;
            workspace.plan = self.id;
        }
        Ok(())
    }

    pub fn fits(&self, workspace: &Workspace) -> bool {
        workspace.plan == self.id
    }

    fn step_nodes(&self) -> impl Iterator<Item = &Node> {
        self.steps.iter().map(|step| &self.nodes[step.node])
    }

    fn workspace_bytes(&self) -> u64 {
        let sizes = self.value_sizes.iter().chain(&self.gradient_sizes);
        let values: u64 = sizes.map(|&size| size as u64).sum();
        (values * TILE_VALUE_BYTES).saturating_add(self.scratch_bytes())
    }

    fn scratch_bytes(&self) -> u64 {
        let of_steps = self
            .step_nodes()
            .map(|node| footprint::scratch(&self.nodes, node));
        of_steps.max().unwrap_or(0)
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
        workspace.gradient_mut(self.gradient_slots[node])
    }

    pub fn clear_gradients(&self, workspace: &mut Workspace) {
        workspace.has_gradient.fill(false);
        if self.purpose == Purpose::WeightGradients {
            for slot in 0..workspace.gradients.len() {
                workspace.gradient_mut(slot);
            }
        }
    }
}
