//! The burn path, shaped for a GPU: each launch serves many graphs, and a batch costs one upload
//! and one read-back.

mod axes;
mod channels_last;
mod loaded;
pub(super) mod ops;
mod room;
mod stack;
mod tail;
pub(super) mod value;
pub(super) mod windows;

use burn_tensor::Tensor;
use mutaug_datasets::system::memory;

use self::channels_last::channels_last;
use self::loaded::Loaded;
use self::room::{Pass, Room};
use self::value::{Value, read, upload, values_per_image};
use super::burn_device::BurnDevice;
use super::outputs::{Loss, Outputs, output_gradients};
use crate::model::Graph;
use crate::{Error, Result};

pub struct Runner {
    device: BurnDevice,
    room: Room,
    loaded: Loaded,
    input_size: usize,
    output_size: usize,
}

/// One ensemble's part in a pass forward and backward.
pub struct Differentiation<'a> {
    pub runner: &'a Runner,
    pub inputs: &'a [f32],
    pub loss: Loss<'a>,
}

/// What has been asked of the device for one batch, but not read back.
struct Pending {
    outputs: Value,
    gradients: Value,
}

impl Runner {
    /// `None` if the weights do not fit into the device's memory.
    pub fn new(graphs: &[Graph], device: &BurnDevice) -> Option<Self> {
        let rewritten: Vec<Graph> = graphs.iter().map(channels_last).collect();
        let room = Room::new(&rewritten, device)?;
        Some(Self {
            device: device.clone(),
            loaded: Loaded::new(&rewritten, &room, device),
            room,
            input_size: graphs[0].input_size(),
            output_size: graphs[0].output_size(),
        })
    }

    fn batch_size_for(&self, pass: Pass) -> usize {
        let loaded = &self.loaded;
        self.room
            .batch_size(pass, loaded.largest_stack(), loaded.waiting_values())
    }

    pub fn forward(&self, inputs: &[f32]) -> Result<Outputs> {
        let mut outputs = self.no_outputs();
        for inputs in inputs.chunks(self.batch_size_for(Pass::Forward) * self.input_size) {
            let stacked = self.run(&self.upload_images(inputs));
            self.unstack(&read(stacked)?, &mut outputs.values);
        }
        Ok(outputs)
    }

    /// The outputs of each of the `parts` and the gradient of its loss. They have as many images
    /// each, and share their read-backs.
    pub fn input_gradients(parts: &[Differentiation]) -> Result<Vec<(Outputs, Vec<f32>)>> {
        let runners = || parts.iter().map(|part| part.runner);
        let mut results = Vec::from_iter(runners().map(|runner| (runner.no_outputs(), Vec::new())));
        let sizes = runners().map(|runner| runner.batch_size_for(Pass::Gradients));
        let batch_size = sizes.min().unwrap_or(1);
        let count = parts[0].inputs.len() / parts[0].runner.input_size;
        for first in (0..count).step_by(batch_size) {
            let images = batch_size.min(count - first);
            let mut pending = Vec::new();
            for part in parts {
                pending.push(part.runner.start_gradients(part, first, images)?);
            }
            let outputs = pending.iter().map(|pending| &pending.outputs);
            let gradients = pending.iter().map(|pending| &pending.gradients);
            let flat = outputs
                .chain(gradients)
                .map(|value| value.clone().reshape([1, 1, -1]));
            let values = read(Tensor::cat(flat.collect(), 2))?;

            let mut rest = &values[..];
            for (runner, (outputs, _)) in runners().zip(&mut results) {
                let (own, others) = rest.split_at(images * runner.row_size());
                runner.unstack(own, &mut outputs.values);
                rest = others;
            }
            for (own, (_, gradients)) in rest.chunks(rest.len() / parts.len()).zip(&mut results) {
                gradients.extend_from_slice(own);
            }
        }
        Ok(results)
    }

    fn start_gradients(
        &self,
        part: &Differentiation,
        first: usize,
        count: usize,
    ) -> Result<Pending> {
        let inputs = &part.inputs[first * self.input_size..][..count * self.input_size];
        let images = self.upload_images(inputs).autodiff().require_grad();
        let stacked = self.run(&images);
        let outputs = stacked.clone().without_autodiff();

        let row_size = self.row_size();
        let mut known = Vec::new();
        match part.loss.earlier {
            Some(earlier) => known.extend(&earlier.values[first * row_size..][..count * row_size]),
            None => self.unstack(&read(outputs.clone())?, &mut known),
        }
        let by_outputs = output_gradients(part.loss.upstream, first, &known, row_size);
        let by_outputs = upload(self.stack(&by_outputs), stacked.dims(), &self.device.device);
        // The gradient of this sum by the outputs is `by_outputs`.
        let loss = (stacked * by_outputs.autodiff()).sum();
        let gradients = images
            .grad(&loss.backward())
            .unwrap_or_else(|| Tensor::zeros(images.dims(), &self.device.device));
        Ok(Pending { outputs, gradients })
    }

    fn run(&self, images: &Value) -> Value {
        let [_, count, _] = images.dims();
        let max_members = self.room.max_members(count, self.loaded.waiting_values());
        self.loaded.run(images, max_members)
    }

    fn upload_images(&self, inputs: &[f32]) -> Value {
        let shape = [1, inputs.len() / self.input_size, self.input_size];
        upload(inputs.to_vec(), shape, &self.device.device)
    }

    fn no_outputs(&self) -> Outputs {
        Outputs::zeros(0, self.loaded.order.len(), self.output_size)
    }

    /// Appends values in the layout of [`Self::run`] to `outputs`, as `[image][member][output]`.
    fn unstack(&self, stacked: &[f32], outputs: &mut Vec<f32>) {
        let width = self.output_size;
        let start = outputs.len();
        outputs.resize(start + stacked.len(), 0.0);
        let members = stacked.chunks(stacked.len() / self.loaded.order.len());
        for (&member, rows) in self.loaded.order.iter().zip(members) {
            let targets = outputs[start..].chunks_mut(self.row_size());
            for (row, output) in rows.chunks(width).zip(targets) {
                output[member * width..][..width].copy_from_slice(row);
            }
        }
    }

    /// The reverse of [`Self::unstack`].
    fn stack(&self, values: &[f32]) -> Vec<f32> {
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
    fn row_size(&self) -> usize {
        self.loaded.order.len() * self.output_size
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
