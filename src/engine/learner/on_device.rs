//! The part of a stacked training that lies and runs on one of burn's devices.

use std::collections::BTreeMap;

use burn_tensor::{Device, Int, Tensor, TensorData};

use super::dropout::Masks;
use super::optimiser::{Number, Rule, State, Stepper, penalty_gradient};
use super::setup::{Instance, Parameter};
use super::statistics::{MOMENTUM, bessel_correction};
use crate::Result;
use crate::engine::burn_device::BurnDevice;
use crate::engine::tensor::fusion::Fusion;
use crate::engine::tensor::ops;
use crate::engine::tensor::value::{Value, read, spread, upload};
use crate::engine::tensor::windows::ImageAxes;
use crate::model::{Node, NodeId, Op};

// The positions of the statistics among a batch norm's inputs.
const MEAN_INPUT: usize = 3;
const VARIANCE_INPUT: usize = 4;

pub struct Start {
    pub members: Vec<Instance>,
    pub parameters: Vec<Parameter>,
    pub rule: Rule,
    /// Every image as model input, if they fit.
    pub images: Option<Vec<f32>>,
    pub device: BurnDevice,
}

/// As many for each member, one member after another.
pub enum Images {
    /// Positions among those of the [`Start`].
    Sent(Vec<i32>),
    New(Vec<f32>),
}

pub struct OnDevice {
    members: Vec<Instance>,
    parameters: Vec<Parameter>,
    device: BurnDevice,
    /// The parameters and their two moments, each as `[member, all parameters]`, so that the
    /// optimiser's launches serve every layer at once.
    state: State<Tensor<2>>,
    /// The other constants, running statistics among them.
    constants: BTreeMap<NodeId, Value>,
    images: Option<Value>,
    stepper: Stepper,
    /// By each member in training, which decides its next dropout masks.
    images_seen: usize,
    /// The outputs of the last pass of training and the weights behind them, until it goes backward.
    recorded: Option<(Value, Vec<Value>)>,
    /// The sum over the passes since the last update, laid out like the state.
    gradient: Option<Tensor<2>>,
}

impl OnDevice {
    pub fn new(start: Start) -> Self {
        let members = start.members;
        let graph = &members[0].graph;
        let device = &start.device.device;
        let trained = Vec::from_iter(start.parameters.iter().map(|parameter| parameter.node));
        let weights = flat(upload_constants(&members, &trained, device));
        let mut constants = BTreeMap::new();
        for (id, node) in graph.nodes.iter().enumerate() {
            if node.constant().is_some() && !trained.contains(&id) {
                constants.insert(id, upload_constants(&members, &[id], device));
            }
        }
        let images = start.images.map(|values| {
            let shape = [1, values.len() / graph.input_size(), graph.input_size()];
            upload(values, shape, device)
        });
        Self {
            state: State {
                first: weights.zeros_like(),
                second: weights.zeros_like(),
                weight: weights,
            },
            constants,
            images,
            members,
            parameters: start.parameters,
            device: start.device,
            stepper: Stepper::new(start.rule),
            images_seen: 0,
            recorded: None,
            gradient: None,
        }
    }

    /// In training, [`Self::backward`] must follow.
    pub fn outputs(&mut self, images: Images, is_training: bool) -> Result<Vec<f32>> {
        let images = self.inputs(images);
        let mut weights = self.weights();
        if is_training {
            let tracked = |weights: Value| weights.autodiff().require_grad();
            weights = weights.into_iter().map(tracked).collect();
        }
        let outputs = self.forward(images, &weights, is_training);
        if is_training {
            self.images_seen += outputs.dims()[1];
            self.recorded = Some((outputs.clone(), weights));
        }
        read(outputs.without_autodiff())
    }

    /// Adds the gradient by the weights, given that by the last outputs.
    pub fn backward(&mut self, by_outputs: Vec<f32>) {
        let Some((outputs, weights)) = self.recorded.take() else {
            return;
        };
        let device = &self.device.device;
        let by_outputs = upload(by_outputs, outputs.dims(), device).autodiff();
        let gradients = (outputs * by_outputs).backward();
        let by_weights = weights
            .iter()
            .map(|weights| match weights.grad(&gradients) {
                Some(gradient) => flat(gradient),
                None => flat(Tensor::zeros(weights.dims(), device)),
            });
        let gradient = Tensor::cat(by_weights.collect(), 1);
        self.gradient = Some(match self.gradient.take() {
            Some(earlier) => earlier + gradient,
            None => gradient,
        });
    }

    /// The constant nodes, and a member's values of them, which come back in one read.
    pub fn constants_of(&self, member: usize) -> Result<(Vec<NodeId>, Vec<f32>)> {
        let mut rows = vec![self.state.weight.clone().narrow(0, member, 1)];
        for values in self.constants.values() {
            rows.push(flat(values.clone()).narrow(0, member, 1));
        }
        let trained = self.parameters.iter().map(|parameter| parameter.node);
        let nodes = trained.chain(self.constants.keys().copied());
        Ok((
            nodes.collect(),
            read(Tensor::cat(rows, 1).unsqueeze_dim(1))?,
        ))
    }

    /// Each parameter's part of the state.
    fn weights(&self) -> Vec<Value> {
        let mut weights = Vec::new();
        let mut start = 0;
        for parameter in &self.parameters {
            let size = self.members[0].graph.nodes[parameter.node].size();
            let columns = self.state.weight.clone().narrow(1, start, size);
            weights.push(columns.unsqueeze_dim(1));
            start += size;
        }
        weights
    }

    fn inputs(&self, images: Images) -> Value {
        let device = &self.device.device;
        let width = self.members[0].graph.input_size();
        let rows = match (images, &self.images) {
            (Images::New(values), _) => {
                let shape = [1, values.len() / width, width];
                upload(values, shape, device)
            }
            (Images::Sent(positions), all) => {
                let shape = [positions.len()];
                let positions =
                    Tensor::<1, Int>::from_data(TensorData::new(positions, shape), device);
                all.clone()
                    .expect("the images were sent")
                    .select(1, positions)
            }
        };
        rows.reshape([self.members.len() as isize, -1, width as isize])
    }

    fn forward(&mut self, images: Value, weights: &[Value], is_training: bool) -> Value {
        let graph = &self.members[0].graph;
        // In training, all tensors of a pass must be on the device that records gradients.
        let prepare = |value: Value| if is_training { value.autodiff() } else { value };
        let [members, count, _] = images.dims();
        let mut values: Vec<Option<Value>> = vec![None; graph.nodes.len()];
        for (parameter, weights) in self.parameters.iter().zip(weights) {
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
            if is_training && matches!(node.op, Op::BatchNorm { .. }) {
                let x = spread(inputs[0].clone(), members, count);
                let statistics = BatchStatistics::of(x, node);
                statistics.update_running(node, &mut self.constants);
                inputs[MEAN_INPUT] = statistics.mean;
                inputs[VARIANCE_INPUT] = statistics.variance;
            }
            values[id] = Some(match node.op {
                Op::Input => prepare(images.clone()),
                Op::Constant(_) => prepare(self.constants[&id].clone()),
                Op::Dropout { rate } if is_training => {
                    inputs.remove(0) * prepare(self.dropout_masks(id, rate, count))
                }
                _ => {
                    let (axes, shaders) = (ImageAxes::ChannelsFirst, self.device.shaders());
                    ops::apply(graph, &Fusion::single(graph, id), inputs, axes, shaders)
                }
            });
        }
        let output = values[graph.output].take().expect("every node has a value");
        spread(output, members, count)
    }

    /// The masks of the dropout `id` for the next `count` images of each member.
    fn dropout_masks(&self, id: NodeId, rate: f32, count: usize) -> Value {
        let members = &self.members;
        let size = self.members[0].graph.nodes[id].size();
        let mut values = vec![0.0; members.len() * count * size];
        for (member, rows) in members.iter().zip(values.chunks_exact_mut(count * size)) {
            let masks = Masks::new(member.dropout_seed, id, rate);
            for (image, row) in rows.chunks_exact_mut(size).enumerate() {
                masks.fill_row(self.images_seen + image, row);
            }
        }
        upload(values, [members.len(), count, size], &self.device.device)
    }

    pub fn update_weights(&mut self, rate: f32) {
        let Some(mut gradient) = self.gradient.take() else {
            return;
        };
        self.stepper.advance(rate);
        let parameters = &self.parameters;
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
fn upload_constants(members: &[Instance], nodes: &[NodeId], device: &Device) -> Value {
    let mut values = Vec::new();
    for member in members {
        for &node in nodes {
            if let Some(constant) = member.graph.nodes[node].constant() {
                values.extend_from_slice(constant);
            }
        }
    }
    let members = members.len();
    let shape = [members, 1, values.len() / members];
    upload(values, shape, device)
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
