//! Runs graphs, forward and backward, on a device. Nothing else knows about back ends.

mod cpu;
mod device;
mod join;
pub mod learner;
mod matching;
mod outputs;
mod tensor;
#[cfg(test)]
mod tests;

pub use device::{Device, Engine};
pub use outputs::{Outputs, Upstream};

use mutaug_datasets::system::memory;
use mutaug_kernels::LANES;

use crate::model::Graph;
use crate::{Error, Result};

/// The inputs and outputs that a batch holds for each CPU thread, unless one tile has more.
const MAX_VALUES_PER_THREAD: usize = 4 << 20;
/// Several tiles keep a thread busy while others finish. Many more would only cost memory.
const MAX_TILES_PER_THREAD: usize = 16;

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

impl Engine {
    /// Fails if `graph` cannot be run on even the smallest batch.
    pub fn check_inference(&self, graph: &Graph) -> Result<()> {
        self.check(graph, cpu::Purpose::Inference)
    }

    /// Fails if `graph` cannot be trained on even the smallest batch.
    pub fn check_training(&self, graph: &Graph) -> Result<()> {
        self.check(graph, cpu::Purpose::WeightGradients)
    }

    fn check(&self, graph: &Graph, purpose: cpu::Purpose) -> Result<()> {
        match self {
            Self::Cpu => cpu::Plan::new(graph, &[graph.output], purpose).map(drop),
            Self::Burn(device) => tensor::check_size(graph, device),
        }
    }

    /// Loads at least one graph.
    pub fn load(&self, graphs: &[Graph]) -> Result<Ensemble> {
        let backend = match self {
            Self::Cpu => Backend::Cpu(cpu::Runner::new(graphs)),
            Self::Burn(device) => Backend::Tensor(tensor::Runner::new(graphs, device)?),
        };
        Ok(Ensemble {
            backend,
            members: graphs.len(),
            input_size: graphs[0].input_size(),
            output_size: graphs[0].output_size(),
        })
    }
}

impl Ensemble {
    /// How many images to pass at a time: enough to keep the device busy, in bounded memory.
    pub fn batch_size(&self) -> usize {
        match &self.backend {
            Backend::Cpu(_) => {
                let values_per_tile = LANES * (self.input_size + self.members * self.output_size);
                let tiles =
                    (MAX_VALUES_PER_THREAD / values_per_tile).clamp(1, MAX_TILES_PER_THREAD);
                LANES * tiles * rayon::current_num_threads()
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
        let images = inputs.len() / self.input_size;
        let bytes = images * self.members * self.output_size * size_of::<f32>();
        memory::require(bytes as u64).map_err(|shortage| {
            Error::Input(format!(
                "a batch of the model's outputs {shortage}; use fewer --threads, or more memory"
            ))
        })?;
        Ok(Outputs::zeros(images, self.members, self.output_size))
    }
}
