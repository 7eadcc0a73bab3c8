//! The tuned CPU path: tiles of eight images go through a whole graph while they are in cache.

mod backward;
mod footprint;
mod forward;
mod plan;
mod walk;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use mutaug_kernels::{LANES, gather_lanes, scatter_lanes};
use rayon::prelude::*;

pub use plan::{Plan, Purpose, Tables, Workspace};

use super::{Upstream, share};
use crate::Result;
use crate::model::{Graph, NodeId};

pub struct Runner {
    graph: Graph,
    outputs: Vec<NodeId>,
    /// The values of each constant node, and nothing for the others.
    constants: Vec<Arc<[f32]>>,
    inference: OnceLock<Pooled>,
    differentiation: OnceLock<Pooled>,
}

/// A plan with the workspaces that no thread is using.
struct Pooled {
    plan: Plan,
    idle: Mutex<Vec<Workspace>>,
}

impl Pooled {
    fn idle(&self) -> MutexGuard<'_, Vec<Workspace>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a workspace for each thread that will get a tile of `inputs`.
    fn prepare_for(&self, inputs: &[f32]) -> Result<()> {
        let threads = inputs
            .len()
            .div_ceil(LANES * self.plan.input_size())
            .min(rayon::current_num_threads());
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
        let (graph, outputs) = share::join(graphs);
        let none: Arc<[f32]> = Arc::new([]);
        let constants = graph
            .nodes
            .iter()
            .map(|node| node.constant().unwrap_or(&none).clone())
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
            pooled.with_workspace(|plan, workspace| self.run_tile(plan, workspace, inputs, outputs))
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
        let (input_size, row_size) = (pooled.plan.input_size(), self.row_size());
        let tiles = inputs
            .par_chunks(LANES * input_size)
            .zip(outputs.par_chunks_mut(LANES * row_size));
        tiles
            .zip(gradients.par_chunks_mut(LANES * input_size))
            .enumerate()
            .for_each(|(tile, ((inputs, outputs), gradients))| {
                pooled.with_workspace(|plan, workspace| {
                    self.run_tile(plan, workspace, inputs, outputs);
                    let mut seeds = vec![0.0; outputs.len()];
                    for (lane, (row, seed)) in outputs
                        .chunks(row_size)
                        .zip(seeds.chunks_mut(row_size))
                        .enumerate()
                    {
                        upstream(tile * LANES + lane, row, seed);
                    }
                    plan.clear_gradients(workspace);
                    let mut seed = vec![mutaug_kernels::Lanes::ZERO; row_size / self.outputs.len()];
                    for (member, &output) in self.outputs.iter().enumerate() {
                        gather_lanes(&seeds, row_size, member * seed.len(), &mut seed);
                        // Members that equal the base share its output node.
                        plan.gradient_mut(workspace, output)
                            .iter_mut()
                            .zip(&seed)
                            .for_each(|(sum, &part)| *sum += part);
                    }
                    plan.backward(workspace, &self.constants, &mut []);
                    let mut start = 0;
                    for &input in plan.inputs() {
                        let gradient = plan.gradient_mut(workspace, input);
                        scatter_lanes(gradient, gradients, input_size, start);
                        start += gradient.len();
                    }
                });
            });
        Ok(())
    }

    fn run_tile(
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

    fn row_size(&self) -> usize {
        self.outputs.len() * self.graph.nodes[self.outputs[0]].size()
    }

    /// The contents of `cell`, which are planned on first use.
    fn pooled<'a>(&self, cell: &'a OnceLock<Pooled>, purpose: Purpose) -> Result<&'a Pooled> {
        if let Some(pooled) = cell.get() {
            return Ok(pooled);
        }
        let plan = Plan::new(&self.graph, &self.outputs, purpose)?;
        Ok(cell.get_or_init(|| Pooled {
            plan,
            idle: Mutex::default(),
        }))
    }
}
