//! One instance on the tuned CPU kernels.
//!
//! A batch goes through in waves of tiles. A wave is a single tile, which stays in cache, unless
//! threads or batch statistics need more. Each weight's gradient is summed in tile order whatever
//! the size of the waves, which is why the thread count cannot change a bit of the result.

use std::ops::Range;

use mutaug_datasets::system::memory;
use mutaug_kernels::{LANES, Lanes, gather_lanes, scatter_lanes, vectorised};
use rayon::prelude::*;

use super::batch_norm::BatchNorm;
use super::dropout::Masked;
use super::optimiser::{Number, Optimiser, Stepper, penalty_gradient};
use super::{BYTES_PER_WEIGHT, Batch, Course, MOST_IMAGES, Parameter, set_constant};
use crate::engine::cpu::{Plan, Purpose, Tables, Workspace};
use crate::model::Graph;
use crate::{Error, Result};

pub struct Learner<'a> {
    course: Course<'a>,
    masked: Masked,
    plan: Plan,
    /// The values of each constant node, and nothing for the others.
    constants: Vec<Vec<f32>>,
    trainables: Vec<Trainable>,
    norms: Vec<BatchNorm>,
    tiles: Vec<Tile>,
    stepper: Stepper,
    images_seen: usize,
}

pub struct Tile {
    pub workspace: Workspace,
    /// Its positions in the batch.
    pub images: Range<usize>,
    /// Inputs and outputs on their way into and out of the lanes, and the grader's scratch space.
    rows: Vec<f32>,
    loss: f32,
}

pub struct Trainable {
    pub parameter: Parameter,
    pub gradient: Vec<f32>,
    moments: [Vec<f32>; 2],
    scratch: Vec<Lanes>,
}

impl<'a> Learner<'a> {
    pub fn new(course: Course<'a>) -> Result<Self> {
        let [(graph, seed)] = &course.members[..] else {
            unreachable!("the CPU takes one member at a time")
        };
        let masked = Masked::new(graph, *seed);
        let plan = Plan::new(
            &masked.graph,
            &[masked.graph.output],
            Purpose::WeightGradients,
        )?;
        let constants = masked
            .graph
            .nodes
            .iter()
            .map(|node| node.constant().map_or(Vec::new(), |values| values.to_vec()));
        let trainable = |parameter: &Parameter| {
            let zeros = || vec![0.0; graph.nodes[parameter.node].size()];
            let parameter = Parameter {
                node: masked.moved[parameter.node],
                ..*parameter
            };
            Trainable {
                parameter,
                gradient: zeros(),
                moments: [zeros(), zeros()],
                scratch: Vec::new(),
            }
        };
        let weights: usize = course
            .parameters
            .iter()
            .map(|parameter| graph.nodes[parameter.node].size())
            .sum();
        memory::require(weights as u64 * BYTES_PER_WEIGHT).map_err(|shortage| {
            Error::Input(format!("training the network {shortage}; use fewer --threads, fewer weights, or more memory"))
        })?;
        Ok(Self {
            constants: constants.collect(),
            trainables: course.parameters.iter().map(trainable).collect(),
            norms: BatchNorm::all(&plan),
            tiles: Vec::new(),
            stepper: Stepper::new(course.rule),
            images_seen: 0,
            course,
            masked,
            plan,
        })
    }

    /// Returns the summed loss.
    pub fn run(&mut self, batch: &Batch) -> Result<f32> {
        let wave = match (self.norms.is_empty(), batch.all_threads) {
            (true, false) => LANES,
            (true, true) => 4 * LANES * rayon::current_num_threads(),
            (false, _) => MOST_IMAGES,
        };
        let mut loss = 0.0;
        for start in (0..batch.images.len()).step_by(wave) {
            let count = self.deal(start..batch.images.len().min(start + wave))?;
            self.forward(count, batch);
            self.tiles[..count]
                .iter()
                .for_each(|tile| loss += tile.loss);
            if batch.rate.is_some() {
                self.backward(count, batch.all_threads);
            }
        }
        if let Some(rate) = batch.rate {
            self.images_seen += batch.images.len();
            self.descend(rate);
        }
        Ok(loss)
    }

    pub fn graph(&self) -> Graph {
        let mut graph = self.course.members[0].0.clone();
        for (id, &moved) in self.masked.moved.iter().enumerate() {
            if graph.nodes[id].constant().is_some() {
                set_constant(&mut graph, id, &self.constants[moved]);
            }
        }
        graph
    }

    /// Shares out positions of the batch among tiles, and returns how many it used.
    fn deal(&mut self, images: Range<usize>) -> Result<usize> {
        let count = images.len().div_ceil(LANES);
        for workspace in self
            .plan
            .workspaces(count.saturating_sub(self.tiles.len()))?
        {
            let rows = vec![
                0.0;
                (LANES * self.course.preprocessing.input_size())
                    .max((LANES + 2) * self.masked.graph.output_size())
            ];
            self.tiles.push(Tile {
                workspace,
                images: 0..0,
                rows,
                loss: 0.0,
            });
        }
        for (tile, start) in self.tiles.iter_mut().zip(images.clone().step_by(LANES)) {
            tile.images = start..images.end.min(start + LANES);
        }
        Ok(count)
    }

    fn forward(&mut self, count: usize, batch: &Batch) {
        let Self {
            course,
            masked,
            plan,
            constants,
            norms,
            tiles,
            images_seen,
            ..
        } = self;
        let tiles = &mut tiles[..count];
        let run = |tile: &mut Tile, steps: Range<usize>, constants: &[Vec<f32>]| {
            plan.steps[steps]
                .iter()
                .for_each(|step| plan.forward_step(step, &mut tile.workspace, constants));
        };
        for_each(tiles, batch.all_threads, |tile| {
            tile.load(plan, course, batch);
            for (node, masks) in &masked.masks {
                let mask = plan.value_mut(&mut tile.workspace, *node);
                match batch.rate {
                    Some(_) => masks.fill_tile(*images_seen + tile.images.start, mask),
                    None => mask.fill(Lanes::splat(1.0)),
                }
            }
        });
        let mut done = 0;
        for norm in norms.iter_mut().filter(|_| batch.rate.is_some()) {
            for_each(tiles, batch.all_threads, |tile| {
                run(tile, done..norm.step, constants)
            });
            norm.before_forward(tiles, constants);
            done = norm.step;
        }
        for_each(tiles, batch.all_threads, |tile| {
            run(tile, done..plan.steps.len(), constants);
            tile.grade(plan, &masked.graph, batch);
        });
    }

    fn backward(&mut self, count: usize, all_threads: bool) {
        let Self {
            plan,
            constants,
            trainables,
            norms,
            tiles,
            ..
        } = self;
        let tiles = &mut tiles[..count];
        let run = |tile: &mut Tile, steps: Range<usize>| {
            plan.steps[steps]
                .iter()
                .rev()
                .for_each(|step| plan.backward_step(step, &mut tile.workspace, constants, &mut []));
        };
        let mut left = plan.steps.len();
        for norm in norms.iter().rev() {
            for_each(tiles, all_threads, |tile| run(tile, norm.step + 1..left));
            norm.before_backward(tiles, constants, trainables);
            left = norm.step + 1;
        }
        for_each(tiles, all_threads, |tile| run(tile, 0..left));
        for_each(trainables, all_threads, |trainable| {
            tiles
                .iter()
                .for_each(|tile| trainable.add_gradient(plan, &tile.workspace))
        });
        norms.iter().for_each(|norm| norm.restore(constants));
    }

    fn descend(&mut self, rate: f32) {
        self.stepper.advance(rate);
        let rule = self.stepper.rule;
        for Trainable {
            parameter,
            gradient,
            ..
        } in &mut self.trainables
        {
            if parameter.l1 != 0.0 || parameter.l2 != 0.0 {
                let (l1, l2) = (parameter.l1, parameter.l2);
                let pairs = gradient.iter_mut().zip(&self.constants[parameter.node]);
                vectorised(
                    #[inline(always)]
                    || {
                        pairs.for_each(
                            #[inline(always)]
                            |(sum, &weight)| *sum += penalty_gradient(weight, l1, l2),
                        )
                    },
                );
            }
        }
        if rule.clip_norm.is_some() || rule.clip_value.is_some() {
            let length = || {
                self.trainables
                    .iter()
                    .map(|trainable| squared_length(&trainable.gradient))
                    .sum::<f32>()
                    .sqrt()
            };
            let factor = rule.clip_norm.map_or(1.0, |most| most / length().max(most));
            let bound = rule.clip_value.unwrap_or(f32::INFINITY);
            for trainable in &mut self.trainables {
                trainable
                    .gradient
                    .iter_mut()
                    .for_each(|gradient| *gradient = (*gradient * factor).within(bound));
            }
        }
        for trainable in &mut self.trainables {
            let (stepper, weights) = (self.stepper, &mut self.constants[trainable.parameter.node]);
            vectorised(
                #[inline(always)]
                || match rule.optimiser {
                    Optimiser::Sgd => trainable.update(stepper, Optimiser::Sgd, weights),
                    Optimiser::Rmsprop => trainable.update(stepper, Optimiser::Rmsprop, weights),
                    Optimiser::Adagrad => trainable.update(stepper, Optimiser::Adagrad, weights),
                    Optimiser::Adadelta => trainable.update(stepper, Optimiser::Adadelta, weights),
                    Optimiser::Adam => trainable.update(stepper, Optimiser::Adam, weights),
                    Optimiser::Adamax => trainable.update(stepper, Optimiser::Adamax, weights),
                    Optimiser::Nadam => trainable.update(stepper, Optimiser::Nadam, weights),
                },
            );
        }
    }
}

impl Tile {
    /// 1 in each lane that holds an image of the batch, and 0 in the rest.
    #[inline(always)]
    pub fn used_lanes(&self) -> Lanes {
        Lanes(std::array::from_fn(|lane| {
            f32::from(lane < self.images.len())
        }))
    }

    fn load(&mut self, plan: &Plan, course: &Course, batch: &Batch) {
        let width = course.preprocessing.input_size();
        let rows = &mut self.rows[..self.images.len() * width];
        for (row, &image) in rows
            .chunks_exact_mut(width)
            .zip(&batch.images[self.images.clone()])
        {
            course
                .preprocessing
                .encode(course.images[image as usize], row);
        }
        gather_lanes(
            rows,
            width,
            0,
            plan.value_mut(&mut self.workspace, plan.inputs()[0]),
        );
    }

    /// Finds the loss, and starts the backward pass.
    fn grade(&mut self, plan: &Plan, graph: &Graph, batch: &Batch) {
        let width = graph.output_size();
        let (rows, scratch) = self.rows.split_at_mut(self.images.len() * width);
        scatter_lanes(plan.value(&self.workspace, graph.output), rows, width, 0);
        let images = self.images.clone().zip(rows.chunks_exact_mut(width));
        self.loss = images
            .map(|(position, row)| (batch.grade)(position, row, &mut scratch[..2 * width]))
            .sum();
        if batch.rate.is_some() {
            let share = self
                .used_lanes()
                .map(|used| used / batch.images.len() as f32);
            plan.clear_gradients(&mut self.workspace);
            let gradient = plan.gradient_mut(&mut self.workspace, graph.output);
            gather_lanes(&self.rows[..self.images.len() * width], width, 0, gradient);
            // A sure answer's gradient is so small that its products would be denormal.
            gradient
                .iter_mut()
                .for_each(|lanes| *lanes = (*lanes * share).map(|value| value.flushed(1e-15)));
        }
    }
}

impl Trainable {
    /// Adds one tile's part, from every step that reads these weights.
    fn add_gradient(&mut self, plan: &Plan, workspace: &Workspace) {
        let own = self.parameter.node;
        for step in &plan.steps {
            let (inputs, dy) = (
                &plan.nodes[step.node].inputs,
                &workspace.gradients[plan.slots[step.node]],
            );
            match &step.tables {
                Tables::Linear(linear) if inputs[1..].contains(&own) => {
                    let x = plan
                        .value(workspace, inputs[0])
                        .chunks_exact(linear.input_size());
                    for (x, dy) in x.zip(dy.chunks_exact(linear.output_size())) {
                        if inputs[1] == own {
                            linear.add_weight_gradient(
                                x,
                                dy,
                                &mut self.gradient,
                                &mut self.scratch,
                            );
                        } else {
                            linear.add_bias_gradient(dy, &mut self.gradient);
                        }
                    }
                }
                _ if step.node == own => self
                    .gradient
                    .iter_mut()
                    .zip(dy)
                    .for_each(|(sum, dy)| *sum += dy.sum()),
                _ => {}
            }
        }
    }

    /// Also clears the gradient for the next batch.
    #[inline(always)]
    fn update(&mut self, stepper: Stepper, optimiser: Optimiser, weights: &mut [f32]) {
        let [first, second] = &mut self.moments;
        for (((weight, first), second), gradient) in weights
            .iter_mut()
            .zip(first)
            .zip(second)
            .zip(&mut self.gradient)
        {
            [*weight, *first, *second] =
                stepper.update(optimiser, [*weight, *first, *second], *gradient);
            *gradient = 0.0;
        }
    }
}

fn squared_length(values: &[f32]) -> f32 {
    let (whole, rest) = values.as_chunks::<LANES>();
    let sum = whole
        .iter()
        .fold(Lanes::ZERO, |sum, &chunk| sum + Lanes(chunk) * Lanes(chunk));
    sum.sum() + rest.iter().map(|value| value * value).sum::<f32>()
}

fn for_each<T: Send>(items: &mut [T], all_threads: bool, work: impl Fn(&mut T) + Send + Sync) {
    if all_threads {
        items.par_iter_mut().with_max_len(1).for_each(work);
    } else {
        items.iter_mut().for_each(work);
    }
}
