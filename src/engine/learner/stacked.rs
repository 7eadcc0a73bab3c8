//! Many instances in the same launches. Weights, moments and images stay on the device; a batch
//! costs one read-back, of the outputs.

use std::collections::BTreeMap;
use std::ops::Range;

use burn_tensor::{Device, Int, Tensor, TensorData};

use super::dropout::Masks;
use super::optimiser::{Number, State, Stepper, penalty_gradient};
use super::setup::{Batch, MAX_IMAGES_PER_PART, Parameter, Setup};
use super::statistics::{MOMENTUM, bessel_correction};
use crate::engine::burn_device::BurnDevice;
use crate::engine::tensor::ops;
use crate::engine::tensor::value::{Value, read, spread, upload, values_per_image};
use crate::engine::tensor::windows::ImageAxes;
use crate::model::{Graph, Node, NodeId, Op};
use crate::{Error, Result};

/// More would gain little, and an interruption would lose them all.
const MAX_MEMBERS: usize = 64;

// The positions of the statistics among a batch norm's inputs.
const MEAN_INPUT: usize = 3;
const VARIANCE_INPUT: usize = 4;

pub struct Learner<'a> {
    setup: Setup<'a>,
    device: Device,
    /// The parameters and their two moments, each as `[member, all parameters]`, so that the
    /// optimiser's launches serve every layer at once.
    state: State<Tensor<2>>,
    /// The other constants, running statistics among them.
    constants: BTreeMap<NodeId, Value>,
    /// Every image as model input, unless they outgrow a buffer and must be sent batch by batch.
    images: Option<Tensor<2>>,
    /// The most images that each member takes in one pass.
    part_size: usize,
    stepper: Stepper,
    images_seen: usize,
}

#[derive(Clone, Copy)]
enum Pass {
    Evaluation,
    /// The number of images that each member has seen before this pass decides its dropout masks.
    Training {
        images_seen: usize,
    },
}

impl Pass {
    /// In training, all tensors of a pass must be on the device that records gradients.
    fn prepare(self, value: Value) -> Value {
        match self {
            Self::Evaluation => value,
            Self::Training { .. } => value.autodiff(),
        }
    }
}

pub fn max_members(graph: &Graph, batch_size: usize, device: &BurnDevice) -> usize {
    let values_per_pass = values_per_image(graph) * batch_size.min(MAX_IMAGES_PER_PART);
    let values_per_member = values_per_pass.max(constant_count(graph));
    (device.tensor_limit / values_per_member).clamp(1, MAX_MEMBERS)
}

/// The number of values in all constants.
fn constant_count(graph: &Graph) -> usize {
    graph.constants().map(<[f32]>::len).sum()
}

impl<'a> Learner<'a> {
    pub fn new(setup: Setup<'a>, on: &BurnDevice) -> Result<Self> {
        let graph = setup.graph();
        let limit = on.tensor_limit;
        if constant_count(graph) > limit || graph.nodes.iter().any(|node| node.size() > limit) {
            return Err(Error::Input(format!(
                "the network is too large for the buffers of {}; use --device cpu",
                on.name
            )));
        }
        let device = on.device.clone();
        let trained: Vec<NodeId> = setup
            .parameters
            .iter()
            .map(|parameter| parameter.node)
            .collect();
        let weights = flat(upload_constants(&setup, &trained, &device));
        let state = State {
            first: weights.zeros_like(),
            second: weights.zeros_like(),
            weight: weights,
        };
        let mut constants = BTreeMap::new();
        for (id, node) in graph.nodes.iter().enumerate() {
            if node.constant().is_some() && !trained.contains(&id) {
                constants.insert(id, upload_constants(&setup, &[id], &device));
            }
        }
        let images_fit = setup.images.len() * graph.input_size() <= limit;
        let images = images_fit.then(|| upload_images(&setup, 0..setup.images.len(), &device));
        let part_size = limit / (setup.members.len() * values_per_image(graph));
        Ok(Self {
            state,
            constants,
            images,
            part_size: part_size.clamp(1, MAX_IMAGES_PER_PART),
            stepper: Stepper::new(setup.rule),
            images_seen: 0,
            setup,
            device,
        })
    }

    pub fn run(&mut self, batch: &Batch, losses: &mut [f32]) -> Result<()> {
        let count = batch.images.len() / self.setup.members.len();
        let mut total: Option<Tensor<2>> = None;
        for start in (0..count).step_by(self.part_size) {
            let end = count.min(start + self.part_size);
            if let Some(gradient) = self.run_part(batch, start..end, losses)? {
                total = Some(match total {
                    Some(total) => total + gradient,
                    None => gradient,
                });
            }
        }
        if let Some(rate) = batch.rate
            && let Some(gradient) = total
        {
            self.images_seen += count;
            self.update_weights(rate, gradient);
        }
        Ok(())
    }

    /// Runs the same `part` of each member's images. In training, it returns their share of the
    /// gradient.
    fn run_part(
        &mut self,
        batch: &Batch,
        part: Range<usize>,
        losses: &mut [f32],
    ) -> Result<Option<Tensor<2>>> {
        let members = self.setup.members.len();
        let count = batch.images.len() / members;
        let positions =
            (0..members).flat_map(|member| member * count + part.start..member * count + part.end);
        let images = self.select_images(
            positions
                .clone()
                .map(|position| batch.images[position] as usize),
        );
        let mut weights = self.weights();
        let mut pass = Pass::Evaluation;
        if batch.is_training() {
            weights = weights
                .into_iter()
                .map(|weights| weights.autodiff().require_grad())
                .collect();
            pass = Pass::Training {
                images_seen: self.images_seen + part.start,
            };
        }
        let outputs = self.forward(images, &weights, pass);

        // The loss runs on the CPU, and turns each row of outputs into the gradient by them.
        let width = self.setup.graph().output_size();
        let mut rows = read(outputs.clone().without_autodiff())?;
        let mut scratch = vec![0.0; 2 * width];
        for (position, row) in positions.zip(rows.chunks_exact_mut(width)) {
            losses[position / count] += (batch.loss)(position, row, &mut scratch);
            for gradient in row {
                *gradient /= count as f32;
            }
        }
        Ok(batch
            .is_training()
            .then(|| self.backward(outputs, rows, &weights)))
    }

    /// The gradient by `weights`, laid out like the state, from the gradient by `outputs`.
    fn backward(&self, outputs: Value, by_outputs: Vec<f32>, weights: &[Value]) -> Tensor<2> {
        let by_outputs = upload(by_outputs, outputs.dims(), &self.device).autodiff();
        let gradients = (outputs * by_outputs).sum().backward();
        let by_weights = weights
            .iter()
            .map(|weights| match weights.grad(&gradients) {
                Some(gradient) => flat(gradient),
                None => flat(Tensor::zeros(weights.dims(), &self.device)),
            });
        Tensor::cat(by_weights.collect(), 1)
    }

    pub fn graph(&self, member: usize) -> Result<Graph> {
        // All of the member's constants come back in one read: the parameters, then the others.
        let mut rows = vec![self.state.weight.clone().narrow(0, member, 1)];
        for values in self.constants.values() {
            rows.push(flat(values.clone()).narrow(0, member, 1));
        }
        let values = read(Tensor::cat(rows, 1).unsqueeze_dim(1))?;

        let mut graph = self.setup.members[member].graph.clone();
        let trained = self.setup.parameters.iter().map(|parameter| parameter.node);
        let mut start = 0;
        for id in trained.chain(self.constants.keys().copied()) {
            let node = &mut graph.nodes[id];
            let size = node.size();
            node.op = Op::Constant(values[start..][..size].into());
            start += size;
        }
        Ok(graph)
    }

    /// Each parameter's part of the state.
    fn weights(&self) -> Vec<Value> {
        let mut weights = Vec::new();
        let mut start = 0;
        for parameter in &self.setup.parameters {
            let size = self.setup.graph().nodes[parameter.node].size();
            let columns = self.state.weight.clone().narrow(1, start, size);
            weights.push(columns.unsqueeze_dim(1));
            start += size;
        }
        weights
    }

    /// The input for these images, of which each member has as many.
    fn select_images(&self, images: impl Iterator<Item = usize>) -> Value {
        let rows = match &self.images {
            None => upload_images(&self.setup, images, &self.device),
            Some(all) => {
                let indices: Vec<i32> = images.map(|image| image as i32).collect();
                let shape = [indices.len()];
                let indices =
                    Tensor::<1, Int>::from_data(TensorData::new(indices, shape), &self.device);
                all.clone().select(0, indices)
            }
        };
        let [count, width] = rows.dims();
        let members = self.setup.members.len();
        rows.reshape([members, count / members, width])
    }

    fn forward(&mut self, images: Value, weights: &[Value], pass: Pass) -> Value {
        let graph = self.setup.graph();
        let [members, count, _] = images.dims();
        let mut values: Vec<Option<Value>> = vec![None; graph.nodes.len()];
        for (parameter, weights) in self.setup.parameters.iter().zip(weights) {
            values[parameter.node] = Some(weights.clone());
        }
        for (id, node) in graph.nodes.iter().enumerate() {
            if values[id].is_some() {
                continue;
            }
            let mut inputs: Vec<Value> = node
                .inputs
                .iter()
                .filter_map(|&input| values[input].clone())
                .collect();
            values[id] = Some(match (&node.op, pass) {
                (Op::Input, _) => pass.prepare(images.clone()),
                (Op::Constant(_), _) => pass.prepare(self.constants[&id].clone()),
                (&Op::Dropout { rate }, Pass::Training { images_seen }) => {
                    let masks = self.dropout_masks(id, rate, images_seen, count);
                    inputs.remove(0) * pass.prepare(masks)
                }
                (Op::BatchNorm { .. }, Pass::Training { .. }) => {
                    let statistics =
                        BatchStatistics::of(spread(inputs[0].clone(), members, count), node);
                    statistics.update_running(node, &mut self.constants);
                    inputs[MEAN_INPUT] = statistics.mean;
                    inputs[VARIANCE_INPUT] = statistics.variance;
                    ops::apply(graph, node, inputs, ImageAxes::ChannelsFirst)
                }
                _ => ops::apply(graph, node, inputs, ImageAxes::ChannelsFirst),
            });
        }
        let output = values[graph.output].take().expect("every node has a value");
        spread(output, members, count)
    }

    /// The masks of the dropout `id` for the next `count` images of each member.
    fn dropout_masks(&self, id: NodeId, rate: f32, images_seen: usize, count: usize) -> Value {
        let members = &self.setup.members;
        let size = self.setup.graph().nodes[id].size();
        let mut values = vec![0.0; members.len() * count * size];
        for (member, rows) in members.iter().zip(values.chunks_exact_mut(count * size)) {
            let masks = Masks::new(member.dropout_seed, id, rate);
            for (image, row) in rows.chunks_exact_mut(size).enumerate() {
                masks.fill_row(images_seen + image, row);
            }
        }
        upload(values, [members.len(), count, size], &self.device)
    }

    fn update_weights(&mut self, rate: f32, mut gradient: Tensor<2>) {
        self.stepper.advance(rate);
        let parameters = &self.setup.parameters;
        if parameters.iter().any(Parameter::has_penalty) {
            let penalties =
                self.weights()
                    .into_iter()
                    .zip(parameters)
                    .map(|(weights, parameter)| {
                        penalty_gradient(flat(weights), parameter.l1, parameter.l2)
                    });
            gradient = gradient + Tensor::cat(penalties.collect(), 1);
        }
        let rule = self.stepper.rule;
        if let Some(max_norm) = rule.clip_norm {
            let norm = (gradient.clone() * gradient.clone()).sum_dim(1).sqrt();
            gradient = gradient * (norm.clamp_min(max_norm).recip() * max_norm);
        }
        if let Some(bound) = rule.clip_value {
            gradient = gradient.clipped(bound);
        }
        self.state = self
            .stepper
            .update(rule.optimiser, self.state.clone(), gradient);
    }
}

/// Weights as `[member, element]`, without the image axis.
fn flat(weights: Value) -> Tensor<2> {
    let [members, _, size] = weights.dims();
    weights.reshape([members, size])
}

/// The initial values of these constants, side by side, with a row for each member.
fn upload_constants(setup: &Setup, nodes: &[NodeId], device: &Device) -> Value {
    let mut values = Vec::new();
    for member in &setup.members {
        for &node in nodes {
            if let Some(constant) = member.graph.nodes[node].constant() {
                values.extend_from_slice(constant);
            }
        }
    }
    let members = setup.members.len();
    let shape = [members, 1, values.len() / members];
    upload(values, shape, device)
}

/// These images as model input, with a row for each.
fn upload_images(setup: &Setup, images: impl Iterator<Item = usize>, device: &Device) -> Tensor<2> {
    let width = setup.images.width();
    let mut values = Vec::new();
    for image in images {
        let start = values.len();
        values.resize(start + width, 0.0);
        setup.images.write(image, &mut values[start..]);
    }
    let shape = [values.len() / width, width];
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// Each member's mean and variance of each channel.
struct BatchStatistics {
    mean: Value,
    variance: Value,
    /// The number of values behind each.
    count: usize,
}

impl BatchStatistics {
    /// The statistics of the input `x` of the batch norm `node`.
    fn of(x: Value, node: &Node) -> Self {
        let [members, images, _] = x.dims();
        let [outer, channels, inner] = node.around(1);
        let x = x.reshape([members, images * outer, channels, inner]);
        let mean = x.clone().mean_dim(3).mean_dim(1);
        let centred = x - mean.clone();
        let variance = (centred.clone() * centred).mean_dim(3).mean_dim(1);
        Self {
            mean: mean.reshape([members, 1, channels]),
            variance: variance.reshape([members, 1, channels]),
            count: images * outer * inner,
        }
    }

    fn update_running(&self, node: &Node, constants: &mut BTreeMap<NodeId, Value>) {
        if let Some(running) = constants.get_mut(&node.inputs[MEAN_INPUT]) {
            move_towards(running, &self.mean, 1.0);
        }
        if let Some(running) = constants.get_mut(&node.inputs[VARIANCE_INPUT]) {
            move_towards(running, &self.variance, bessel_correction(self.count));
        }
    }
}

/// Moves a running statistic towards that of a batch, times `correction`.
fn move_towards(running: &mut Value, statistic: &Value, correction: f32) {
    let share = statistic.clone().without_autodiff() * (correction * MOMENTUM);
    *running = running.clone() * (1.0 - MOMENTUM) + share;
}
