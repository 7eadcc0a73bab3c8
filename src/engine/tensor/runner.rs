//! An ensemble on one of burn's devices. A batch costs one upload and one read-back.

use std::sync::Arc;

use mutaug_datasets::system::memory;
use rayon::prelude::*;

use super::channels_last::channels_last;
use super::loaded::Loaded;
use super::room::{Pass, Room};
use super::stack::Stack;
use super::value::{Value, read, upload, values_per_image};
use crate::engine::burn_device::BurnDevice;
use crate::engine::outputs::Outputs;
use crate::model::Graph;
use crate::{Error, Result};

pub struct Runner {
    pub(super) device: BurnDevice,
    room: Room,
    loaded: Loaded,
    pub(super) input_size: usize,
    pub(super) output_size: usize,
}

impl Runner {
    /// `None` if the weights do not fit into the device's memory. It leaves the device alone.
    pub fn new(graphs: &[Graph], device: &BurnDevice) -> Option<Self> {
        let rewritten: Vec<Graph> = graphs.par_iter().map(channels_last).collect();
        let room = Room::new(&rewritten, device)?;
        device.shared.weights.forget_unused();
        Some(Self {
            device: device.clone(),
            loaded: Loaded::new(&rewritten, &room, device),
            room,
            input_size: graphs[0].input_size(),
            output_size: graphs[0].output_size(),
        })
    }

    pub fn forward(self: &Arc<Self>, inputs: &[f32]) -> Result<Outputs> {
        let mut outputs = self.no_outputs();
        for inputs in inputs.chunks(self.batch_size_for(Pass::Forward) * self.input_size) {
            let (own, inputs) = (self.clone(), inputs.to_vec());
            let pass = move || read(own.run(&own.upload_images(inputs)));
            self.unstack(&self.device.run(pass)?, &mut outputs.values);
        }
        Ok(outputs)
    }

    pub(super) fn batch_size_for(&self, pass: Pass) -> usize {
        let loaded = &self.loaded;
        self.room
            .batch_size(pass, loaded.largest_stack(), loaded.waiting_values())
    }

    /// Its graph, if it has only one.
    pub(super) fn single(&self) -> Option<&Stack> {
        (self.members() == 1).then_some(&self.loaded.base)
    }

    pub(super) fn members(&self) -> usize {
        self.loaded.order.len()
    }

    pub(super) fn run(&self, images: &Value) -> Value {
        let [_, count, _] = images.dims();
        let max_members = self.room.max_members(count, self.loaded.waiting_values());
        self.loaded.run(images, max_members)
    }

    pub(super) fn upload_images(&self, inputs: Vec<f32>) -> Value {
        let shape = [1, inputs.len() / self.input_size, self.input_size];
        upload(inputs, shape, &self.device.device)
    }

    pub(super) fn no_outputs(&self) -> Outputs {
        Outputs::zeros(0, self.members(), self.output_size)
    }

    /// Appends values in the layout of [`Self::run`] to `outputs`, as `[image][member][output]`.
    pub(super) fn unstack(&self, stacked: &[f32], outputs: &mut Vec<f32>) {
        let width = self.output_size;
        let start = outputs.len();
        outputs.resize(start + stacked.len(), 0.0);
        let members = stacked.chunks(stacked.len() / self.members());
        for (&member, rows) in self.loaded.order.iter().zip(members) {
            let targets = outputs[start..].chunks_mut(self.row_size());
            for (row, output) in rows.chunks(width).zip(targets) {
                output[member * width..][..width].copy_from_slice(row);
            }
        }
    }

    /// The reverse of [`Self::unstack`].
    pub(super) fn stack(&self, values: &[f32]) -> Vec<f32> {
        let width = self.output_size;
        let mut stacked = Vec::with_capacity(values.len());
        for &member in &self.loaded.order {
            for row in values.chunks(self.row_size()) {
                stacked.extend_from_slice(&row[member * width..][..width]);
            }
        }
        stacked
    }

    /// The number of outputs of all members for one image.
    pub(super) fn row_size(&self) -> usize {
        self.members() * self.output_size
    }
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
    if device.is_hardware_gpu() {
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
