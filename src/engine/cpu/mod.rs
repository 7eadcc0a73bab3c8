//! The tuned CPU path: tiles of eight images go through a whole graph while they are in cache.
//!
//! In the passes, `x` is a step's input and `y` its output, and `dx` and `dy` are the gradients by
//! them. The closures inside `vectorised` are marked `#[inline(always)]`, since code that is not
//! inlined there is compiled without the vector instructions.

mod absorbed;
mod backward;
mod blend;
mod buffers;
mod footprint;
mod forward;
mod fused;
mod fusion;
mod plan;
mod shared;
mod specialise;
mod step;
mod step_inputs;
mod tables;
mod usage;
mod walk;
mod workspace;

use std::sync::{Arc, OnceLock};

use mutaug_kernels::{LANES, Lanes, gather_lanes, scatter_lanes};
use rayon::prelude::*;

pub use plan::Plan;
pub use shared::Shared;
pub use step::Purpose;
pub use tables::Tables;
pub use workspace::Workspace;

use super::join::join;
use super::outputs::{Upstream, output_gradients};
use crate::Result;
use crate::model::{Graph, NodeId};

pub struct Runner {
    shared: Arc<Shared>,
    /// All members, joined.
    graph: Graph,
    /// The output node of each member.
    outputs: Vec<NodeId>,
    /// The values of each constant node, and nothing for the others.
    constants: Vec<Arc<[f32]>>,
    inference: OnceLock<Plan>,
    differentiation: OnceLock<Plan>,
}

impl Runner {
    pub fn new(graphs: &[Graph], shared: Arc<Shared>) -> Self {
        let (graph, outputs) = join(graphs);
        let empty: Arc<[f32]> = Arc::new([]);
        let constants = graph
            .nodes
            .iter()
            .map(|node| node.constant().unwrap_or(&empty).clone())
            .collect();
        Self {
            shared,
            graph,
            outputs,
            constants,
            inference: OnceLock::new(),
            differentiation: OnceLock::new(),
        }
    }

    pub fn forward(&self, inputs: &[f32], outputs: &mut [f32]) -> Result<()> {
        let plan = self.planned(&self.inference, Purpose::Inference)?;
        let tiles = inputs
            .par_chunks(LANES * plan.input_size())
            .zip(outputs.par_chunks_mut(LANES * self.row_size()));
        tiles.with_max_len(1).try_for_each(|(inputs, outputs)| {
            self.shared.with_workspace(plan, |workspace| {
                self.forward_tile(plan, workspace, inputs, outputs)
            })
        })
    }

    /// The gradient of each of the `losses`. They share one forward pass.
    pub fn input_gradients(
        &self,
        inputs: &[f32],
        losses: &[Upstream],
        outputs: &mut [f32],
    ) -> Result<Vec<Vec<f32>>> {
        let plan = self.planned(&self.differentiation, Purpose::InputGradients)?;
        let tile_size = LANES * plan.input_size();
        let row_size = self.row_size();
        let mut gradients = vec![vec![0.0; inputs.len()]; losses.len()];
        let mut by_tile: Vec<Vec<&mut [f32]>> = Vec::new();
        by_tile.resize_with(inputs.len().div_ceil(tile_size), Vec::new);
        for of_loss in &mut gradients {
            for (tile, part) in by_tile.iter_mut().zip(of_loss.chunks_mut(tile_size)) {
                tile.push(part);
            }
        }
        let tiles = inputs
            .par_chunks(tile_size)
            .zip(outputs.par_chunks_mut(LANES * row_size))
            .zip(by_tile)
            .enumerate();
        tiles
            .with_max_len(1)
            .try_for_each(|(tile, ((inputs, outputs), gradients))| {
                self.shared.with_workspace(plan, |workspace| {
                    self.forward_tile(plan, workspace, inputs, outputs);
                    for (&loss, gradients) in losses.iter().zip(gradients) {
                        let by_outputs = output_gradients(loss, tile * LANES, outputs, row_size);
                        self.backward_tile(plan, workspace, &by_outputs, gradients);
                    }
                })
            })?;
        Ok(gradients)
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
        // An output is taken while it is in the cache, and its buffer can then serve the next member.
        let mut done = 0;
        for &(ready_after, member) in &plan.ready_outputs {
            plan.forward(&plan.steps[done..ready_after], workspace, &self.constants);
            done = ready_after;
            let tile = plan.value(workspace, self.outputs[member]);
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
            if by_member.iter().all(|&part| part == Lanes::ZERO) {
                continue;
            }
            // Added, since members that equal the base share its output node.
            for (sum, &part) in plan
                .gradient_mut(workspace, output)
                .iter_mut()
                .zip(&by_member)
            {
                *sum += part;
            }
        }
        plan.backward(&plan.steps, workspace, &self.constants);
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
    fn planned<'a>(&self, cell: &'a OnceLock<Plan>, purpose: Purpose) -> Result<&'a Plan> {
        if let Some(plan) = cell.get() {
            return Ok(plan);
        }
        let mut plan = Plan::for_pooled_workspaces(&self.graph, &self.outputs, purpose)?;
        self.shared.prepare_weights(&mut plan);
        Ok(cell.get_or_init(|| plan))
    }
}
