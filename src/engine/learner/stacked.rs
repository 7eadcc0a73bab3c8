//! Many instances in the same launches. Weights, moments and images stay on the device; a batch
//! costs one read-back, of the outputs, since the loss runs on the CPU.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::on_device::{Images, OnDevice, Start};
use super::setup::{Batch, MAX_IMAGES_PER_PART, Setup};
use crate::engine::burn_device::BurnDevice;
use crate::engine::tensor::value::values_per_image;
use crate::model::{Graph, Op};
use crate::{Error, Result};

/// More would gain little, and an interruption would lose them all.
const MAX_MEMBERS: usize = 64;

pub struct Learner<'a> {
    setup: Setup<'a>,
    device: BurnDevice,
    on_device: Arc<Mutex<OnDevice>>,
    /// Otherwise the images outgrow a buffer, and are sent batch by batch.
    has_sent_images: bool,
    /// The most images that each member takes in one pass.
    part_size: usize,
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
    pub fn new(setup: Setup<'a>, device: &BurnDevice) -> Result<Self> {
        let graph = setup.graph();
        let limit = device.tensor_limit;
        if constant_count(graph) > limit || graph.nodes.iter().any(|node| node.size() > limit) {
            let cause = Error::Input(format!(
                "the network is too large for the buffers of {}; use --device cpu",
                device.name
            ));
            device.stop_training(&cause);
            return Err(cause);
        }
        let has_sent_images = setup.images.len() * graph.input_size() <= limit;
        let start = Start {
            members: setup.members.clone(),
            parameters: setup.parameters.clone(),
            rule: setup.rule,
            images: has_sent_images.then(|| inputs(&setup, 0..setup.images.len())),
            device: device.clone(),
        };
        let part_size = limit / (setup.members.len() * values_per_image(graph));
        Ok(Self {
            on_device: Arc::new(Mutex::new(device.train(|| Ok(OnDevice::new(start)))?)),
            has_sent_images,
            part_size: part_size.clamp(1, MAX_IMAGES_PER_PART),
            device: device.clone(),
            setup,
        })
    }

    pub fn run(&mut self, batch: &Batch, losses: &mut [f32]) -> Result<()> {
        let count = batch.images.len() / self.setup.members.len();
        for start in (0..count).step_by(self.part_size) {
            let end = count.min(start + self.part_size);
            let by_outputs = self.forward(batch, start..end, losses)?;
            let Some(rate) = batch.rate else {
                continue;
            };
            self.on_device(move |own| {
                own.backward(by_outputs);
                if end == count {
                    own.update_weights(rate);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Runs the same `part` of each member's images. Returns the gradient by their outputs.
    fn forward(&self, batch: &Batch, part: Range<usize>, losses: &mut [f32]) -> Result<Vec<f32>> {
        let members = self.setup.members.len();
        let count = batch.images.len() / members;
        let positions =
            (0..members).flat_map(|member| member * count + part.start..member * count + part.end);
        let chosen = positions.clone().map(|position| batch.images[position]);
        let images = match self.has_sent_images {
            true => Images::Sent(chosen.map(|image| image as i32).collect()),
            false => Images::New(inputs(&self.setup, chosen.map(|image| image as usize))),
        };
        let is_training = batch.is_training();
        let mut rows = self.on_device(move |own| own.outputs(images, is_training))?;

        let width = self.setup.graph().output_size();
        let mut scratch = vec![0.0; 2 * width];
        for (position, row) in positions.zip(rows.chunks_exact_mut(width)) {
            losses[position / count] += (batch.loss)(position, row, &mut scratch);
            for gradient in row {
                *gradient /= count as f32;
            }
        }
        Ok(rows)
    }

    pub fn graph(&self, member: usize) -> Result<Graph> {
        let (nodes, values) = self.on_device(move |own| own.constants_of(member))?;
        let mut graph = self.setup.members[member].graph.clone();
        let mut start = 0;
        for id in nodes {
            let node = &mut graph.nodes[id];
            let size = node.size();
            node.op = Op::Constant(values[start..][..size].into());
            start += size;
        }
        Ok(graph)
    }

    fn on_device<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut OnDevice) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let own = self.on_device.clone();
        self.device
            .train(move || work(&mut own.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

/// These images as model input, one after another.
fn inputs(setup: &Setup, images: impl Iterator<Item = usize>) -> Vec<f32> {
    let width = setup.images.width();
    let mut values = Vec::new();
    for image in images {
        let start = values.len();
        values.resize(start + width, 0.0);
        setup.images.write(image, &mut values[start..]);
    }
    values
}
