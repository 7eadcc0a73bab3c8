//! Up to eight images of a batch on the CPU, with the buffers of their pass.

use std::ops::Range;

use mutaug_kernels::{LANES, Lanes, gather_lanes, scatter_lanes};

use super::optimiser::{NEGLIGIBLE, Number};
use super::setup::{Batch, Setup};
use crate::engine::cpu::{Plan, Workspace};
use crate::model::Graph;

pub struct Tile {
    pub workspace: Workspace,
    /// Its positions in the batch.
    pub images: Range<usize>,
    /// The summed loss of its images.
    pub loss: f32,
    /// Inputs and outputs on their way into and out of the lanes, and the loss's scratch space.
    rows: Vec<f32>,
}

impl Tile {
    pub fn new(workspace: Workspace, input_size: usize, output_size: usize) -> Self {
        let outputs_and_scratch = (LANES + 2) * output_size;
        Self {
            workspace,
            images: 0..0,
            loss: 0.0,
            rows: vec![0.0; outputs_and_scratch.max(LANES * input_size)],
        }
    }

    /// 1 in each lane that holds an image of the batch, and 0 in the rest.
    #[inline(always)]
    pub fn used_lanes(&self) -> Lanes {
        Lanes(std::array::from_fn(|lane| {
            f32::from(lane < self.images.len())
        }))
    }

    /// Puts its images into the graph's input.
    pub fn load(&mut self, plan: &Plan, setup: &Setup, batch: &Batch) {
        let width = setup.images.width();
        let images = &batch.images[self.images.clone()];
        let rows = &mut self.rows[..images.len() * width];
        for (row, &image) in rows.chunks_exact_mut(width).zip(images) {
            setup.images.write(image as usize, row);
        }
        let input = plan.value_mut(&mut self.workspace, plan.inputs()[0]);
        gather_lanes(rows, width, 0, input);
    }

    /// Finds the loss after a forward pass. In training, also sets the gradient by the outputs.
    pub fn apply_loss(&mut self, plan: &Plan, graph: &Graph, batch: &Batch) {
        let width = graph.output_size();
        let (rows, scratch) = self.rows.split_at_mut(self.images.len() * width);
        scatter_lanes(plan.value(&self.workspace, graph.output), rows, width, 0);
        let images = self.images.clone().zip(rows.chunks_exact_mut(width));
        self.loss = images
            .map(|(position, row)| (batch.loss)(position, row, &mut scratch[..2 * width]))
            .sum();
        if !batch.is_training() {
            return;
        }
        let share_of_batch = self
            .used_lanes()
            .map(|used| used / batch.images.len() as f32);
        plan.clear_gradients(&mut self.workspace);
        let gradient = plan.gradient_mut(&mut self.workspace, graph.output);
        gather_lanes(&self.rows[..self.images.len() * width], width, 0, gradient);
        for lanes in gradient {
            // A sure answer's gradient is so small that its products would be denormal.
            *lanes = (*lanes * share_of_batch).map(|value| value.flushed(NEGLIGIBLE));
        }
    }
}
