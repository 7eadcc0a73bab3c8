//! One instance on the tuned CPU kernels.
//!
//! A batch goes through in parts of whole tiles. A part is a single tile, which stays in cache,
//! unless threads or batch statistics need more. Each weight's gradient is summed in tile order
//! whatever the size of the parts, which is why the thread count cannot change a bit of the result.

use std::ops::Range;

use mutaug_datasets::system::memory;
use mutaug_kernels::{LANES, Lanes};
use rayon::prelude::*;

use super::batch_norm::BatchNorm;
use super::dropout::MaskedGraph;
use super::optimiser::Stepper;
use super::setup::{BYTES_PER_WEIGHT, Batch, MAX_IMAGES_PER_PART, Parameter, Setup};
use super::tile::Tile;
use super::trainable::Trainable;
use crate::engine::cpu::{Plan, Purpose};
use crate::model::{Graph, Op};
use crate::{Error, Result};

/// The threads wait for each other after every part, so a part gives each of them several tiles.
const TILES_PER_THREAD: usize = 4;

pub struct Learner<'a> {
    setup: Setup<'a>,
    /// The graph that runs. The node ids in the fields below are its own.
    masked: MaskedGraph,
    plan: Plan,
    /// The values of each constant node, and nothing for the others.
    constants: Vec<Vec<f32>>,
    trainables: Vec<Trainable>,
    norms: Vec<BatchNorm>,
    tiles: Vec<Tile>,
    stepper: Stepper,
    images_seen: usize,
}

impl<'a> Learner<'a> {
    pub fn new(setup: Setup<'a>) -> Result<Self> {
        let [instance] = &setup.members[..] else {
            unreachable!("the CPU takes one member at a time")
        };
        let masked = MaskedGraph::new(&instance.graph, instance.dropout_seed);
        let graph = &masked.graph;
        let plan = Plan::new(graph, &[graph.output], Purpose::WeightGradients)?;
        check_memory(&setup)?;

        let constants = graph
            .nodes
            .iter()
            .map(|node| node.constant().map_or(Vec::new(), |values| values.to_vec()))
            .collect();
        let mut trainables = Vec::new();
        for &parameter in &setup.parameters {
            let node = masked.new_ids[parameter.node];
            let size = graph.nodes[node].size();
            trainables.push(Trainable::new(Parameter { node, ..parameter }, size));
        }
        Ok(Self {
            constants,
            trainables,
            norms: BatchNorm::all(&plan),
            tiles: Vec::new(),
            stepper: Stepper::new(setup.rule),
            images_seen: 0,
            setup,
            masked,
            plan,
        })
    }

    /// Returns the summed loss.
    pub fn run(&mut self, batch: &Batch) -> Result<f32> {
        let part_size = if !self.norms.is_empty() {
            MAX_IMAGES_PER_PART
        } else if batch.all_threads {
            TILES_PER_THREAD * LANES * rayon::current_num_threads()
        } else {
            LANES
        };
        let mut loss = 0.0;
        for start in (0..batch.images.len()).step_by(part_size) {
            let end = batch.images.len().min(start + part_size);
            let tile_count = self.assign_tiles(start..end)?;
            self.forward(tile_count, batch);
            for tile in &self.tiles[..tile_count] {
                loss += tile.loss;
            }
            if batch.is_training() {
                self.backward(tile_count, batch.all_threads);
            }
        }
        if let Some(rate) = batch.rate {
            self.images_seen += batch.images.len();
            self.update_weights(rate);
        }
        Ok(loss)
    }

    pub fn graph(&self) -> Graph {
        let mut graph = self.setup.graph().clone();
        for (node, &id) in graph.nodes.iter_mut().zip(&self.masked.new_ids) {
            if let Op::Constant(values) = &mut node.op {
                *values = self.constants[id][..].into();
            }
        }
        graph
    }

    /// Shares out positions of the batch among tiles, and returns how many it used.
    fn assign_tiles(&mut self, images: Range<usize>) -> Result<usize> {
        let count = images.len().div_ceil(LANES);
        let missing = count.saturating_sub(self.tiles.len());
        for workspace in self.plan.workspaces(missing)? {
            let input_size = self.setup.images.width();
            let output_size = self.masked.graph.output_size();
            self.tiles
                .push(Tile::new(workspace, input_size, output_size));
        }
        for (tile, start) in self.tiles.iter_mut().zip(images.clone().step_by(LANES)) {
            tile.images = start..images.end.min(start + LANES);
        }
        Ok(count)
    }

    fn forward(&mut self, tile_count: usize, batch: &Batch) {
        let plan = &self.plan;
        let tiles = &mut self.tiles[..tile_count];
        for_each(tiles, batch.all_threads, |tile| {
            tile.load(plan, &self.setup, batch);
            for input in &self.masked.mask_inputs {
                let mask = plan.value_mut(&mut tile.workspace, input.node);
                if batch.is_training() {
                    input
                        .masks
                        .fill_tile(self.images_seen + tile.images.start, mask);
                } else {
                    mask.fill(Lanes::splat(1.0));
                }
            }
        });
        // In training, all tiles must reach a batch norm before any can pass it.
        let mut done = 0;
        if batch.is_training() {
            for norm in &mut self.norms {
                let steps = &plan.steps[done..norm.step];
                for_each(tiles, batch.all_threads, |tile| {
                    plan.forward(steps, &mut tile.workspace, &self.constants)
                });
                norm.before_forward(tiles, &mut self.constants);
                done = norm.step;
            }
        }
        for_each(tiles, batch.all_threads, |tile| {
            plan.forward(&plan.steps[done..], &mut tile.workspace, &self.constants);
            tile.apply_loss(plan, &self.masked.graph, batch);
        });
    }

    fn backward(&mut self, tile_count: usize, all_threads: bool) {
        let plan = &self.plan;
        let tiles = &mut self.tiles[..tile_count];
        let mut remaining = &plan.steps[..];
        for norm in self.norms.iter().rev() {
            let (earlier, later) = remaining.split_at(norm.step + 1);
            for_each(tiles, all_threads, |tile| {
                plan.backward(later, &mut tile.workspace, &self.constants)
            });
            norm.before_backward(tiles, &self.constants, &mut self.trainables);
            remaining = earlier;
        }
        for_each(tiles, all_threads, |tile| {
            plan.backward(remaining, &mut tile.workspace, &self.constants)
        });
        for_each(&mut self.trainables, all_threads, |trainable| {
            for tile in tiles.iter() {
                trainable.add_gradient(plan, &tile.workspace);
            }
        });
        for norm in &self.norms {
            norm.restore_running_statistics(&mut self.constants);
        }
    }

    fn update_weights(&mut self, rate: f32) {
        self.stepper.advance(rate);
        for trainable in &mut self.trainables {
            trainable.add_penalty_gradient(&self.constants[trainable.parameter.node]);
        }
        self.clip_gradients();
        for trainable in &mut self.trainables {
            trainable.update(self.stepper, &mut self.constants[trainable.parameter.node]);
        }
    }

    fn clip_gradients(&mut self) {
        let rule = self.stepper.rule;
        if rule.clip_norm.is_none() && rule.clip_value.is_none() {
            return;
        }
        let mut factor = 1.0;
        if let Some(max_norm) = rule.clip_norm {
            let squares = self.trainables.iter().map(Trainable::squared_gradient_norm);
            let norm = squares.sum::<f32>().sqrt();
            factor = max_norm / norm.max(max_norm);
        }
        let bound = rule.clip_value.unwrap_or(f32::INFINITY);
        for trainable in &mut self.trainables {
            trainable.scale_and_clip_gradient(factor, bound);
        }
    }
}

fn check_memory(setup: &Setup) -> Result<()> {
    let nodes = &setup.graph().nodes;
    let weights: usize = setup
        .parameters
        .iter()
        .map(|parameter| nodes[parameter.node].size())
        .sum();
    memory::require(weights as u64 * BYTES_PER_WEIGHT).map_err(|shortage| {
        Error::Input(format!(
            "training the network {shortage}; use fewer --threads, fewer weights, or more memory"
        ))
    })
}

fn for_each<T: Send>(items: &mut [T], all_threads: bool, work: impl Fn(&mut T) + Send + Sync) {
    if all_threads {
        items.par_iter_mut().with_max_len(1).for_each(work);
    } else {
        items.iter_mut().for_each(work);
    }
}
