//! The burn path, shaped for a GPU: graphs of one structure are stacked, so that each launch serves
//! all of them, and a batch costs one upload and one read-back.

mod axes;
pub(super) mod ops;
mod stack;
pub(super) mod value;

use burn_tensor::Tensor;
use mutaug_datasets::system::memory;

use self::stack::{Keep, Stack, same_structure};
use self::value::{Value, read, upload, values_per_image};
use super::device::BurnDevice;
use super::outputs::{Upstream, output_gradients};
use crate::model::{Graph, Node};
use crate::{Error, Result};

/// Beyond this, larger batches only cost memory.
const MAX_BATCH_SIZE: usize = 1024;
/// Batches shrink to this size before stacks do.
const SMALL_BATCH_SIZE: usize = 32;

pub struct Runner {
    device: BurnDevice,
    /// The first graph, whose values the others read.
    base: Stack,
    others: Vec<Stack>,
    /// The member that each row of the stacks' joined outputs belongs to.
    order: Vec<usize>,
    input_size: usize,
    output_size: usize,
    batch_size: usize,
}

impl Runner {
    pub fn new(graphs: &[Graph], device: &BurnDevice) -> Result<Self> {
        for graph in graphs {
            check_size(graph, device)?;
        }
        // A whole pass gets the room of one buffer, since backward keeps all its values. The
        // capacity is the number of members times images that fit in it.
        let limit = device.tensor_limit;
        let largest_pass = graphs.iter().map(values_per_image).max().unwrap_or(1);
        let capacity = (limit / largest_pass).max(1);
        let max_members = (capacity / SMALL_BATCH_SIZE).clamp(1, limit / largest_constant(graphs));
        let groups = group_by_structure(graphs, max_members);

        let output_size = graphs[0].output_size();
        let largest_group = groups.iter().map(Vec::len).max().unwrap_or(1);
        let batch_size = (capacity / largest_group)
            .min(limit / (graphs.len() * output_size))
            .clamp(1, MAX_BATCH_SIZE);

        let base = Stack::base(&graphs[0], &device.device);
        let mut others = Vec::new();
        let mut order = vec![0];
        for group in groups {
            let members: Vec<&Graph> = group.iter().map(|&member| &graphs[member]).collect();
            others.push(Stack::variants(&graphs[0], &members, &device.device));
            order.extend(group);
        }
        Ok(Self {
            device: device.clone(),
            base,
            others,
            order,
            input_size: graphs[0].input_size(),
            output_size,
            batch_size,
        })
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    pub fn forward(&self, inputs: &[f32], outputs: &mut [f32]) -> Result<()> {
        let batches = inputs
            .chunks(self.batch_size * self.input_size)
            .zip(outputs.chunks_mut(self.batch_size * self.row_size()));
        for (inputs, outputs) in batches {
            let stacked = self.run(self.upload_images(inputs));
            self.unstack(&read(stacked)?, outputs);
        }
        Ok(())
    }

    pub fn input_gradients(
        &self,
        inputs: &[f32],
        upstream: Upstream,
        outputs: &mut [f32],
        gradients: &mut [f32],
    ) -> Result<()> {
        let batches = inputs
            .chunks(self.batch_size * self.input_size)
            .zip(outputs.chunks_mut(self.batch_size * self.row_size()))
            .zip(gradients.chunks_mut(self.batch_size * self.input_size));
        for (batch, ((inputs, outputs), gradients)) in batches.enumerate() {
            let images = self.upload_images(inputs).autodiff().require_grad();
            let stacked = self.run(images.clone());
            self.unstack(&read(stacked.clone().without_autodiff())?, outputs);

            let first_image = batch * self.batch_size;
            let by_outputs = output_gradients(upstream, first_image, outputs, self.row_size());
            let by_outputs = upload(self.stack(&by_outputs), stacked.dims(), &self.device.device);
            // The gradient of this sum by the outputs is `by_outputs`.
            let loss = (stacked * by_outputs.autodiff()).sum();
            if let Some(gradient) = images.grad(&loss.backward()) {
                gradients.copy_from_slice(&read(gradient)?);
            }
        }
        Ok(())
    }

    /// The outputs of every stack, joined along the member axis.
    fn run(&self, images: Value) -> Value {
        let base_values = self.base.run(&images, &[], Keep::All);
        let mut outputs = vec![self.base.output(&base_values, &images)];
        for stack in &self.others {
            let values = stack.run(&images, &base_values, Keep::Output);
            outputs.push(stack.output(&values, &images));
        }
        Tensor::cat(outputs, 0)
    }

    fn upload_images(&self, inputs: &[f32]) -> Value {
        let shape = [1, inputs.len() / self.input_size, self.input_size];
        upload(inputs.to_vec(), shape, &self.device.device)
    }

    /// Copies values from the layout of [`Self::run`] to that of `[image][member][output]`.
    fn unstack(&self, stacked: &[f32], outputs: &mut [f32]) {
        let width = self.output_size;
        let members = stacked.chunks(stacked.len() / self.order.len());
        for (&member, rows) in self.order.iter().zip(members) {
            for (row, output) in rows.chunks(width).zip(outputs.chunks_mut(self.row_size())) {
                output[member * width..][..width].copy_from_slice(row);
            }
        }
    }

    /// The reverse of [`Self::unstack`].
    fn stack(&self, values: &[f32]) -> Vec<f32> {
        let width = self.output_size;
        let mut stacked = Vec::with_capacity(values.len());
        for &member in &self.order {
            for row in values.chunks(self.row_size()) {
                stacked.extend_from_slice(&row[member * width..][..width]);
            }
        }
        stacked
    }

    /// The number of outputs of all members for one image.
    fn row_size(&self) -> usize {
        self.order.len() * self.output_size
    }
}

fn largest_constant(graphs: &[Graph]) -> usize {
    let nodes = graphs.iter().flat_map(|graph| &graph.nodes);
    let constants = nodes.filter(|node| node.constant().is_some());
    constants.map(Node::size).max().unwrap_or(1)
}

/// The positions of all graphs but the first, in groups that can be stacked.
fn group_by_structure(graphs: &[Graph], max_members: usize) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (member, graph) in graphs.iter().enumerate().skip(1) {
        let fitting = groups
            .iter_mut()
            .find(|group| group.len() < max_members && same_structure(&graphs[group[0]], graph));
        match fitting {
            Some(group) => group.push(member),
            None => groups.push(vec![member]),
        }
    }
    groups
}

/// Fails if a tensor of `graph` is too large for a buffer. Where buffers are in main memory, also
/// fails if a pass is too large for that.
pub fn check_size(graph: &Graph, device: &BurnDevice) -> Result<()> {
    let limit = device.tensor_limit;
    if let Some(node) = graph.nodes.iter().find(|node| node.size() > limit) {
        return Err(Error::Input(format!(
            "`{}` has {} values, but {} holds {limit} in a buffer; use --device cpu",
            node.name,
            node.size(),
            device.name
        )));
    }
    if device.is_hardware_gpu {
        return Ok(());
    }
    // A backward pass keeps a gradient beside each value.
    let bytes = 2 * values_per_image(graph) * size_of::<f32>();
    memory::require(bytes as u64).map_err(|shortage| {
        Error::Input(format!(
            "the network {shortage}; use a smaller network or smaller images, or more memory"
        ))
    })
}
