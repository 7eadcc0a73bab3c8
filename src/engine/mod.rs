//! Runs graphs, forward and backward, on a device. Nothing else knows about back ends.

mod cpu;
mod device;
pub mod learner;
mod share;
mod tensor;
#[cfg(test)]
mod tests;

pub use device::{Device, Engine};

use mutaug_datasets::system::memory;

use crate::model::Graph;
use crate::{Error, Result};

/// Graphs with equal input and output sizes, loaded to run on the same images. What the others have
/// in common with the first is computed once.
pub struct Ensemble {
    backend: Backend,
    members: usize,
    input_size: usize,
    output_size: usize,
}

enum Backend {
    Cpu(cpu::Runner),
    Tensor(tensor::Runner),
}

/// Values laid out as `[image][member][output]`: an ensemble's outputs, or gradients by them.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub values: Vec<f32>,
    members: usize,
    width: usize,
}

impl Outputs {
    pub fn images(&self) -> usize {
        self.values.len() / (self.members * self.width)
    }

    /// The rows of all members for one image.
    pub fn image(&self, image: usize) -> &[f32] {
        &self.values[image * self.members * self.width..][..self.members * self.width]
    }

    /// With the members of `others` after its own.
    pub fn joined(&self, others: &Self) -> Self {
        let values = (0..self.images())
            .flat_map(|image| [self.image(image), others.image(image)])
            .flatten()
            .copied()
            .collect();
        Self {
            values,
            members: self.members + others.members,
            width: self.width,
        }
    }

    pub fn row(&self, image: usize, member: usize) -> &[f32] {
        &self.values[(image * self.members + member) * self.width..][..self.width]
    }
}

/// Given an image's position and its outputs, as `[member][output]`, fills in the gradient of a loss
/// by those outputs, which starts at zero.
pub type Upstream<'a> = &'a (dyn Fn(usize, &[f32], &mut [f32]) + Sync);

impl Engine {
    /// Fails if `graph` cannot be run on even the smallest batch.
    pub fn check_inference(&self, graph: &Graph) -> Result<()> {
        match self {
            Self::Cpu => cpu::Plan::new(graph, &[graph.output], cpu::Purpose::Inference).map(drop),
            Self::Burn(device) => tensor::check_size(graph, device),
        }
    }

    /// Fails if `graph` cannot be trained on even the smallest batch.
    pub fn check_training(&self, graph: &Graph) -> Result<()> {
        match self {
            Self::Cpu => {
                cpu::Plan::new(graph, &[graph.output], cpu::Purpose::WeightGradients).map(drop)
            }
            Self::Burn(device) => tensor::check_size(graph, device),
        }
    }

    /// Loads at least one graph.
    pub fn load(&self, graphs: &[Graph]) -> Result<Ensemble> {
        let backend = match self {
            Self::Cpu => Backend::Cpu(cpu::Runner::new(graphs)),
            Self::Burn(device) => Backend::Tensor(tensor::Runner::new(graphs, device)?),
        };
        let (input_size, output_size) = (graphs[0].input_size(), graphs[0].output_size());
        Ok(Ensemble {
            backend,
            members: graphs.len(),
            input_size,
            output_size,
        })
    }
}

impl Ensemble {
    /// How many images to pass at a time: enough to keep the device busy, in bounded memory.
    pub fn batch_size(&self) -> usize {
        match &self.backend {
            Backend::Cpu(_) => {
                let tile = mutaug_kernels::LANES;
                let tiles =
                    (4 << 20) / (tile * (self.input_size + self.members * self.output_size));
                tile * rayon::current_num_threads() * tiles.clamp(1, 16)
            }
            Backend::Tensor(runner) => runner.batch_size(),
        }
    }

    /// The outputs for `inputs`, which holds one preprocessed image after another.
    pub fn forward(&self, inputs: &[f32]) -> Result<Outputs> {
        let mut outputs = self.blank_outputs(inputs)?;
        match &self.backend {
            Backend::Cpu(runner) => runner.forward(inputs, &mut outputs.values)?,
            Backend::Tensor(runner) => runner.forward(inputs, &mut outputs.values)?,
        }
        Ok(outputs)
    }

    /// The outputs, and the gradient by `inputs` of the loss that `upstream` describes.
    pub fn input_gradients(
        &self,
        inputs: &[f32],
        upstream: Upstream,
    ) -> Result<(Outputs, Vec<f32>)> {
        let mut outputs = self.blank_outputs(inputs)?;
        let mut gradients = vec![0.0; inputs.len()];
        match &self.backend {
            Backend::Cpu(runner) => {
                runner.input_gradients(inputs, upstream, &mut outputs.values, &mut gradients)?
            }
            Backend::Tensor(runner) => {
                runner.input_gradients(inputs, upstream, &mut outputs.values, &mut gradients)?
            }
        }
        Ok((outputs, gradients))
    }

    fn blank_outputs(&self, inputs: &[f32]) -> Result<Outputs> {
        let count = inputs.len() / self.input_size * self.members * self.output_size;
        memory::require((count * size_of::<f32>()) as u64).map_err(|shortage| {
            Error::Input(format!(
                "a batch of the model's outputs {shortage}; use fewer --threads, or more memory"
            ))
        })?;
        Ok(Outputs {
            values: vec![0.0; count],
            members: self.members,
            width: self.output_size,
        })
    }
}
