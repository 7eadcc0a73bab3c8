//! The tuned CPU path: tiles of eight images go through a whole graph while they are in cache.
//!
//! In the passes, `x` is a step's input and `y` its output, and `dx` and `dy` are the gradients by
//! them. The closures inside `vectorised` are marked `#[inline(always)]`, since code that is not
//! inlined there is compiled without the vector instructions.

mod backward;
mod footprint;
mod forward;
mod plan;
mod step_inputs;
mod tables;
mod usage;
mod walk;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use mutaug_kernels::{LANES, Lanes, gather_lanes, scatter_lanes};
use rayon::prelude::*;

pub use plan::{Plan, Purpose, Workspace};
pub use tables::Tables;

use super::join::join;
use super::outputs::{Upstream, output_gradients};
use crate::Result;
use crate::model::{Graph, NodeId};

pub struct Runner {
    /// All members, joined.
    graph: Graph,
    /// The output node of each member.
    outputs: Vec<NodeId>,
    /// The values of each constant node, and nothing for the others.
    constants: Vec<Arc<[f32]>>,
    inference: OnceLock<PooledPlan>,
    differentiation: OnceLock<PooledPlan>,
}

/// A plan with the workspaces that no thread is using.
struct PooledPlan {
    plan: Plan,
    idle: Mutex<Vec<Workspace>>,
}

impl PooledPlan {
    fn idle(&self) -> MutexGuard<'_, Vec<Workspace>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a workspace for each thread that will get a tile of `inputs`.
    fn prepare_for(&self, inputs: &[f32]) -> Result<()> {
        let tiles = inputs.len().div_ceil(LANES * self.plan.input_size());
        let threads = tiles.min(rayon::current_num_threads());
        let missing = threads.saturating_sub(self.idle().len());
        let workspaces = self.plan.workspaces(missing)?;
        self.idle().extend(workspaces);
        Ok(())
    }

    fn with_workspace(&self, work: impl FnOnce(&Plan, &mut Workspace)) {
        let spare = self.idle().pop();
        let mut workspace = spare.unwrap_or_else(|| self.plan.workspace());
        work(&self.plan, &mut workspace);
        self.idle().push(workspace);
    }
}

impl Runner {
    pub fn new(graphs: &[Graph]) -> Self {
        let (graph, outputs) = join(graphs);
        let empty: Arc<[f32]> = Arc::new([]);
        let constants = graph
            .nodes
            .iter()
            .map(|node| node.constant().unwrap_or(&empty).clone())
            .collect();
        Self {
            graph,
            outputs,
            constants,
            inference: OnceLock::new(),
            differentiation: OnceLock::new(),
        }
    }

    pub fn forward(&self, inputs: &[f32], outputs: &mut [f32]) -> Result<()> {
        let pooled = self.pooled(&self.inference, Purpose::Inference)?;
        pooled.prepare_for(inputs)?;
        let tiles = inputs
            .par_chunks(LANES * pooled.plan.input_size())
            .zip(outputs.par_chunks_mut(LANES * self.row_size()));
        tiles.for_each(|(inputs, outputs)| {
            pooled.with_workspace(|plan, workspace| {
                self.forward_tile(plan, workspace, inputs, outputs)
            })
        });
        Ok(())
    }

    pub fn input_gradients(
        &self,
        inputs: &[f32],
        upstream: Upstream,
        outputs: &mut [f32],
        gradients: &mut [f32],
    ) -> Result<()> {
        let pooled = self.pooled(&self.differentiation, Purpose::InputGradients)?;
        pooled.prepare_for(inputs)?;
        let input_size = pooled.plan.input_size();
        let row_size = self.row_size();
        let tiles = inputs
            .par_chunks(LANES * input_size)
            .zip(outputs.par_chunks_mut(LANES * row_size))
            .zip(gradients.par_chunks_mut(LANES * input_size))
            .enumerate();
        tiles.for_each(|(tile, ((inputs, outputs), gradients))| {
            pooled.with_workspace(|plan, workspace| {
                self.forward_tile(plan, workspace, inputs, outputs);
                let by_outputs = output_gradients(upstream, tile * LANES, outputs, row_size);
                self.backward_tile(plan, workspace, &by_outputs, gradients);
            });
        });
        Ok(())
    }

    fn forward_tile(
        &self,
        plan: &Plan,
        workspace: &mut Workspace,
        inputs: &[f32],
        outputs: &mut [f32],
    ) {
        let mut start = 0;
        for &input in plan.inputs() {
            let tile = plan.value_mut(workspace, input);
            gather_lanes(inputs, plan.input_size(), start, tile);
            start += tile.len();
        }
        plan.forward(workspace, &self.constants);
        for (member, &output) in self.outputs.iter().enumerate() {
            let tile = plan.value(workspace, output);
            scatter_lanes(tile, outputs, self.row_size(), member * tile.len());
        }
    }

    /// After a forward pass, turns the gradients by a tile's outputs into those by its inputs.
    fn backward_tile(
        &self,
        plan: &Plan,
        workspace: &mut Workspace,
        by_outputs: &[f32],
        by_inputs: &mut [f32],
    ) {
        plan.clear_gradients(workspace);
        let width = self.output_size();
        let mut by_member = vec![Lanes::ZERO; width];
        for (member, &output) in self.outputs.iter().enumerate() {
            gather_lanes(by_outputs, self.row_size(), member * width, &mut by_member);
            // Added, since members that equal the base share its output node.
            for (sum, &part) in plan
                .gradient_mut(workspace, output)
                .iter_mut()
                .zip(&by_member)
            {
                *sum += part;
            }
        }
        plan.backward(workspace, &self.constants);
        let mut start = 0;
        for &input in plan.inputs() {
            let gradient = plan.gradient_mut(workspace, input);
            scatter_lanes(gradient, by_inputs, plan.input_size(), start);
            start += gradient.len();
        }
    }

    fn output_size(&self) -> usize {
        self.graph.nodes[self.outputs[0]].size()
    }

    /// The number of outputs of all members for one image.
    fn row_size(&self) -> usize {
        self.outputs.len() * self.output_size()
    }

    /// The contents of `cell`, which are planned on first use.
    fn pooled<'a>(
        &self,
        cell: &'a OnceLock<PooledPlan>,
        purpose: Purpose,
    ) -> Result<&'a PooledPlan> {
        if let Some(pooled) = cell.get() {
            return Ok(pooled);
        }
        let plan = Plan::new(&self.graph, &self.outputs, purpose)?;
        Ok(cell.get_or_init(|| PooledPlan {
            plan,
            idle: Mutex::default(),
        }))
    }
}
