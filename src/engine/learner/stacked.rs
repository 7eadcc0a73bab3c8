//! Many instances in the same launches. Weights, moments and images stay on the device; a batch
//! costs one read-back, of the outputs.

use std::collections::BTreeMap;

use burn_tensor::{Device, Int, Tensor, TensorData};

use super::dropout::Masks;
use super::optimiser::{Number, Stepper, penalty_gradient};
use super::{Batch, Course, MOST_IMAGES, STATISTICS_MOMENTUM, set_constant, unbiased};
use crate::engine::device::BurnDevice;
use crate::engine::tensor::{Value, ops, read, upload};
use crate::model::{Graph, Node, NodeId, Op};
use crate::{Error, Result};

/// More would gain little, and an interruption would lose them all.
const MOST_MEMBERS: usize = 64;

pub struct Learner<'a> {
    course: Course<'a>,
    device: Device,
    /// The parameters and their two moments, each as `[member, all parameters]`, so that the
    /// optimiser's launches serve every layer at once.
    state: [Tensor<2>; 3],
    /// The other constants, running statistics among them.
    constants: BTreeMap<NodeId, Value>,
    /// Every image as model input, unless they outgrow a buffer and must be sent batch by batch.
    images: Option<Tensor<2>>,
    /// The most images that each member takes in one pass.
    part: usize,
    stepper: Stepper,
    images_seen: usize,
}

/// The values per image that a pass keeps, and the values of all constants.
fn footprint(graph: &Graph) -> [usize; 2] {
    [false, true].map(|constant| {
        graph
            .nodes
            .iter()
            .filter(|node| node.constant().is_some() == constant)
            .map(Node::size)
            .sum()
    })
}

pub fn most_members(graph: &Graph, batch_size: usize, device: &BurnDevice) -> usize {
    let [values, weights] = footprint(graph);
    (device.tensor_limit / weights.max(values * batch_size.min(MOST_IMAGES))).clamp(1, MOST_MEMBERS)
}

impl<'a> Learner<'a> {
    pub fn new(course: Course<'a>, on: &BurnDevice) -> Result<Self> {
        let (graph, members, device) = (
            &course.members[0].0,
            course.members.len(),
            on.device.clone(),
        );
        let [values, weights] = footprint(graph);
        if graph.nodes.iter().map(Node::size).fold(weights, usize::max) > on.tensor_limit {
            return Err(Error::Input(format!(
                "the network is too large for the buffers of {}; use --device cpu",
                on.name
            )));
        }
        let stacked = |nodes: &[NodeId]| {
            let rows = course.members.iter().flat_map(|(graph, _)| {
                nodes
                    .iter()
                    .filter_map(|&node| graph.nodes[node].constant())
            });
            let values: Vec<f32> = rows.flat_map(|values| values.iter().copied()).collect();
            let shape = [members, 1, values.len() / members];
            upload(values, shape, &device)
        };
        let trained: Vec<NodeId> = course
            .parameters
            .iter()
            .map(|parameter| parameter.node)
            .collect();
        let others = (0..graph.nodes.len())
            .filter(|id| graph.nodes[*id].constant().is_some() && !trained.contains(id));
        let weights = flat(stacked(&trained));
        let fits = course.images.len() * graph.input_size() <= on.tensor_limit;
        Ok(Self {
            state: [weights.clone(), weights.zeros_like(), weights.zeros_like()],
            constants: others.map(|id| (id, stacked(&[id]))).collect(),
            images: fits.then(|| encode(&course, 0..course.images.len(), &device)),
            part: (on.tensor_limit / (members * values)).clamp(1, MOST_IMAGES),
            stepper: Stepper::new(course.rule),
            images_seen: 0,
            course,
            device,
        })
    }

    pub fn run(&mut self, batch: &Batch, losses: &mut [f32]) -> Result<()> {
        let (members, width) = (
            self.course.members.len(),
            self.course.members[0].0.output_size(),
        );
        let count = batch.images.len() / members;
        let training = batch.rate.is_some();
        let mut scratch = vec![0.0; 2 * width];
        let mut total: Option<Tensor<2>> = None;
        for start in (0..count).step_by(self.part) {
            let end = count.min(start + self.part);
            let positions =
                (0..members).flat_map(|member| member * count + start..member * count + end);
            let images = self.select(
                positions
                    .clone()
                    .map(|position| batch.images[position] as usize),
            );
            let leaves: Vec<Value> = self
                .weights()
                .map(|weights| {
                    if training {
                        weights.autodiff().require_grad()
                    } else {
                        weights
                    }
                })
                .collect();
            let outputs = self.forward(
                images,
                &leaves,
                training.then_some(self.images_seen + start),
            );
            let mut rows = read(outputs.clone().without_autodiff())?;
            for (position, row) in positions.zip(rows.chunks_exact_mut(width)) {
                losses[position / count] += (batch.grade)(position, row, &mut scratch);
                row.iter_mut()
                    .for_each(|gradient| *gradient /= count as f32);
            }
            if training {
                let seeds = upload(rows, outputs.dims(), &self.device).autodiff();
                let gradients = (outputs * seeds).sum().backward();
                let gradient = |leaf: &Value| {
                    flat(
                        leaf.grad(&gradients)
                            .unwrap_or_else(|| Tensor::zeros(leaf.dims(), &self.device)),
                    )
                };
                let part = Tensor::cat(leaves.iter().map(gradient).collect(), 1);
                total = Some(total.into_iter().fold(part, |part, total| total + part));
            }
        }
        if let Some((rate, gradient)) = batch.rate.zip(total) {
            self.images_seen += count;
            self.descend(rate, gradient);
        }
        Ok(())
    }

    pub fn graph(&self, member: usize) -> Result<Graph> {
        let mut graph = self.course.members[member].0.clone();
        let others = self.constants.values().map(|values| flat(values.clone()));
        let rows = std::iter::once(self.state[0].clone())
            .chain(others)
            .map(|values| values.narrow(0, member, 1));
        let values = read(Tensor::cat(rows.collect(), 1).unsqueeze_dim(1))?;
        let mut start = 0;
        for node in self
            .course
            .parameters
            .iter()
            .map(|parameter| parameter.node)
            .chain(self.constants.keys().copied())
        {
            let size = graph.nodes[node].size();
            set_constant(&mut graph, node, &values[start..][..size]);
            start += size;
        }
        Ok(graph)
    }

    /// Each parameter's part of the state.
    fn weights(&self) -> impl Iterator<Item = Value> {
        self.course.parameters.iter().scan(0, |start, parameter| {
            let size = self.course.members[0].0.nodes[parameter.node].size();
            *start += size;
            Some(
                self.state[0]
                    .clone()
                    .narrow(1, *start - size, size)
                    .unsqueeze_dim(1),
            )
        })
    }

    fn select(&self, images: impl Iterator<Item = usize>) -> Value {
        let rows = match &self.images {
            None => encode(&self.course, images, &self.device),
            Some(resident) => {
                let indices: Vec<i32> = images.map(|image| image as i32).collect();
                let shape = [indices.len()];
                resident.clone().select(
                    0,
                    Tensor::<1, Int>::from_data(TensorData::new(indices, shape), &self.device),
                )
            }
        };
        let ([count, width], members) = (rows.dims(), self.course.members.len());
        rows.reshape([members, count / members, width])
    }

    /// `seen` is the number of images that training has seen, or `None` outside training.
    fn forward(&mut self, images: Value, weights: &[Value], seen: Option<usize>) -> Value {
        let graph = &self.course.members[0].0;
        let [members, count, _] = images.dims();
        let tracked = |value: Value| {
            if seen.is_some() {
                value.autodiff()
            } else {
                value
            }
        };
        let mut values: Vec<Option<Value>> = vec![None; graph.nodes.len()];
        self.course
            .parameters
            .iter()
            .zip(weights)
            .for_each(|(parameter, weights)| values[parameter.node] = Some(weights.clone()));
        for (id, node) in graph.nodes.iter().enumerate() {
            let mut inputs: Vec<Value> = node
                .inputs
                .iter()
                .filter_map(|&input| values[input].clone())
                .collect();
            values[id] = match (&node.op, seen) {
                (Op::Input, _) => Some(tracked(images.clone())),
                (Op::Constant(_), _) => values[id]
                    .take()
                    .or_else(|| self.constants.get(&id).cloned().map(tracked)),
                (&Op::Dropout { rate }, Some(seen)) => {
                    let mut masks = vec![0.0; members * count * node.size()];
                    for (row, mask) in masks.chunks_exact_mut(node.size()).enumerate() {
                        Masks::new(self.course.members[row / count].1, id, rate)
                            .fill_row(seen + row % count, mask);
                    }
                    Some(
                        inputs.remove(0)
                            * tracked(upload(masks, [members, count, node.size()], &self.device)),
                    )
                }
                (Op::BatchNorm { .. }, Some(_)) => {
                    let (statistics, samples) = batch_statistics(
                        ops::spread(inputs[0].clone(), members, count),
                        node.around(1),
                    );
                    for ((nth, own), correction) in
                        (3..).zip(statistics).zip([1.0, unbiased(samples)])
                    {
                        let estimate =
                            own.clone().without_autodiff() * (correction * STATISTICS_MOMENTUM);
                        let blend = |old: &mut Value| {
                            *old = old.clone() * (1.0 - STATISTICS_MOMENTUM) + estimate
                        };
                        self.constants.entry(node.inputs[nth]).and_modify(blend);
                        inputs[nth] = own;
                    }
                    Some(ops::apply(graph, node, inputs))
                }
                _ => Some(ops::apply(graph, node, inputs)),
            };
        }
        ops::spread(
            values[graph.output].take().expect("every node has a value"),
            members,
            count,
        )
    }

    fn descend(&mut self, rate: f32, mut gradient: Tensor<2>) {
        self.stepper.advance(rate);
        let (rule, parameters) = (self.stepper.rule, &self.course.parameters);
        if parameters
            .iter()
            .any(|parameter| parameter.l1 != 0.0 || parameter.l2 != 0.0)
        {
            let penalties = self
                .weights()
                .zip(parameters)
                .map(|(weights, own)| penalty_gradient(flat(weights), own.l1, own.l2));
            gradient = gradient + Tensor::cat(penalties.collect(), 1);
        }
        if let Some(most) = rule.clip_norm {
            let length = (gradient.clone() * gradient.clone()).sum_dim(1).sqrt();
            gradient = gradient * (length.clamp_min(most).recip() * most);
        }
        let gradient = rule.clip_value.into_iter().fold(gradient, Number::within);
        self.state = self
            .stepper
            .update(rule.optimiser, self.state.clone(), gradient);
    }
}

fn flat(weights: Value) -> Tensor<2> {
    let [members, _, size] = weights.dims();
    weights.reshape([members, size])
}

fn encode(course: &Course, images: impl Iterator<Item = usize>, device: &Device) -> Tensor<2> {
    let (width, mut values) = (course.preprocessing.input_size(), Vec::new());
    for image in images {
        let start = values.len();
        values.resize(start + width, 0.0);
        course
            .preprocessing
            .encode(course.images[image], &mut values[start..]);
    }
    let shape = [values.len() / width, width];
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// Each channel's mean and variance, and the number of values behind each.
fn batch_statistics(x: Value, [outer, channels, inner]: [usize; 3]) -> ([Value; 2], usize) {
    let [members, images, _] = x.dims();
    let x = x.reshape([members, images * outer, channels, inner]);
    let mean = x.clone().mean_dim(3).mean_dim(1);
    let centred = x - mean.clone();
    let variance = (centred.clone() * centred).mean_dim(3).mean_dim(1);
    (
        [mean, variance].map(|values| values.reshape([members, 1, channels])),
        images * outer * inner,
    )
}
