//! The burn path, shaped for a GPU: graphs of one structure are stacked, so that each launch serves
//! all of them, and a batch costs one upload and one read-back.

pub(super) mod ops;
mod stack;

use burn_tensor::{Tensor, TensorData};
use mutaug_datasets::system::memory;

pub use stack::Stack;

use super::device::BurnDevice;
use super::{Upstream, share};
use crate::model::{Graph, Node};
use crate::{Error, Result};

/// A node's values as `[member, image, element]`. An axis that they do not vary along has length 1.
pub type Value = Tensor<3>;

/// Beyond this, larger batches only cost memory.
const MOST_IMAGES: usize = 1024;
/// Batches shrink to this size before stacks do.
const FEW_IMAGES: usize = 32;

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
        let sizes = || graphs.iter().flat_map(|graph| &graph.nodes);
        graphs
            .iter()
            .try_for_each(|graph| check_size(graph, device))?;
        // A whole pass gets the room of one buffer, since backward keeps all its values.
        let room = (device.tensor_limit / graphs.iter().map(footprint).max().unwrap_or(1)).max(1);
        let largest_weights = sizes()
            .filter(|node| node.constant().is_some())
            .map(Node::size)
            .max()
            .unwrap_or(1);
        let most_members = (room / FEW_IMAGES).clamp(1, device.tensor_limit / largest_weights);

        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (member, graph) in graphs.iter().enumerate().skip(1) {
            match groups.iter_mut().find(|group| {
                group.len() < most_members && stack::same_structure(&graphs[group[0]], graph)
            }) {
                Some(group) => group.push(member),
                None => groups.push(vec![member]),
            }
        }
        let base = Stack::new(&[&graphs[0]], None, &device.device);
        let stack = |group: &Vec<usize>| {
            let members: Vec<&Graph> = group.iter().map(|&member| &graphs[member]).collect();
            let mut common = share::inherited(&graphs[0], members[0]);
            for member in &members[1..] {
                common
                    .iter_mut()
                    .zip(share::inherited(&graphs[0], member))
                    .for_each(|(common, own)| *common = own.filter(|_| *common == own));
            }
            Stack::new(&members, Some(common), &device.device)
        };
        let (input_size, output_size) = (graphs[0].input_size(), graphs[0].output_size());
        let widest = groups.iter().map(Vec::len).max().unwrap_or(1);
        Ok(Self {
            others: groups.iter().map(stack).collect(),
            order: [0]
                .into_iter()
                .chain(groups.into_iter().flatten())
                .collect(),
            batch_size: (room / widest)
                .min(device.tensor_limit / (graphs.len() * output_size))
                .clamp(1, MOST_IMAGES),
            device: device.clone(),
            base,
            input_size,
            output_size,
        })
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    pub fn forward(&self, inputs: &[f32], outputs: &mut [f32]) -> Result<()> {
        for (inputs, outputs) in inputs
            .chunks(self.batch_size * self.input_size)
            .zip(outputs.chunks_mut(self.batch_size * self.row_size()))
        {
            self.unstack(&read(self.run(self.upload(inputs)))?, outputs);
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
        let (batch_inputs, row_size) = (self.batch_size * self.input_size, self.row_size());
        let batches = inputs
            .chunks(batch_inputs)
            .zip(outputs.chunks_mut(self.batch_size * row_size));
        for (batch, ((inputs, outputs), gradients)) in
            batches.zip(gradients.chunks_mut(batch_inputs)).enumerate()
        {
            let images = self.upload(inputs).autodiff().require_grad();
            let results = self.run(images.clone());
            self.unstack(&read(results.clone().without_autodiff())?, outputs);
            let mut seeds = vec![0.0; outputs.len()];
            for (image, (row, seed)) in outputs
                .chunks(row_size)
                .zip(seeds.chunks_mut(row_size))
                .enumerate()
            {
                upstream(batch * self.batch_size + image, row, seed);
            }
            let rows = self.order.iter().flat_map(|member| {
                seeds
                    .chunks(row_size)
                    .flat_map(move |row| &row[member * self.output_size..][..self.output_size])
            });
            let seeds =
                upload(rows.copied().collect(), results.dims(), &self.device.device).autodiff();
            if let Some(gradient) = images.grad(&(results * seeds).sum().backward()) {
                gradients.copy_from_slice(&read(gradient)?);
            }
        }
        Ok(())
    }

    /// The outputs of every stack, joined along the member axis.
    fn run(&self, images: Value) -> Value {
        let shared = self.base.run(&images, &[], true);
        let others = self
            .others
            .iter()
            .map(|stack| stack.output(&stack.run(&images, &shared, false), &images));
        Tensor::cat(
            [self.base.output(&shared, &images)]
                .into_iter()
                .chain(others)
                .collect(),
            0,
        )
    }

    fn upload(&self, inputs: &[f32]) -> Value {
        upload(
            inputs.to_vec(),
            [1, inputs.len() / self.input_size, self.input_size],
            &self.device.device,
        )
    }

    fn unstack(&self, stacked: &[f32], outputs: &mut [f32]) {
        for (&member, rows) in self
            .order
            .iter()
            .zip(stacked.chunks(stacked.len() / self.order.len()))
        {
            for (row, output) in rows
                .chunks(self.output_size)
                .zip(outputs.chunks_mut(self.row_size()))
            {
                output[member * self.output_size..][..self.output_size].copy_from_slice(row);
            }
        }
    }

    fn row_size(&self) -> usize {
        self.order.len() * self.output_size
    }
}

/// The values that a pass over one image computes.
fn footprint(graph: &Graph) -> usize {
    graph
        .nodes
        .iter()
        .filter(|node| node.constant().is_none())
        .map(Node::size)
        .sum()
}

/// Fails if a tensor of `graph` is too large for a buffer or, where buffers are in main memory, a pass is too large for that.
pub fn check_size(graph: &Graph, device: &BurnDevice) -> Result<()> {
    if let Some(node) = graph
        .nodes
        .iter()
        .find(|node| node.size() > device.tensor_limit)
    {
        let (name, size, limit) = (&node.name, node.size(), device.tensor_limit);
        return Err(Error::Input(format!(
            "`{name}` has {size} values, but {} holds {limit} in a buffer; use --device cpu",
            device.name
        )));
    }
    if device.is_hardware_gpu {
        return Ok(());
    }
    // A backward pass keeps a gradient beside each value.
    memory::require((2 * footprint(graph) * size_of::<f32>()) as u64).map_err(|shortage| {
        Error::Input(format!(
            "the network {shortage}; use a smaller network or smaller images, or more memory"
        ))
    })
}

pub fn upload(values: Vec<f32>, shape: [usize; 3], device: &burn_tensor::Device) -> Value {
    Tensor::from_data(TensorData::new(values, shape), device)
}

pub fn read(value: Value) -> Result<Vec<f32>> {
    value.try_into_vec_as().map_err(|cause| {
        Error::Internal(format!(
            "the device failed: {cause}; --device cpu avoids it"
        ))
    })
}
