//! Graphs that are loaded to run on the same images.

use mutaug_datasets::system::memory;
use mutaug_kernels::LANES;

use super::device::{Engine, Place};
use super::on_burn::OnBurn;
use super::outputs::{Loss, Outputs, Upstream};
use super::{cpu, tensor};
use crate::model::Graph;
use crate::{Error, Result};

/// The inputs and outputs that a batch holds for each CPU thread, unless one tile has more.
const MAX_VALUES_PER_THREAD: usize = 4 << 20;
/// Several tiles keep a thread busy while others finish. Many more would only cost memory.
const MAX_TILES_PER_THREAD: usize = 16;
/// About a second of work. Progress is reported between batches, so they must not take long.
const MAX_OPERATIONS_PER_THREAD: u64 = 100_000_000_000;
/// The same bounds on the host's memory for burn, which splits a batch further if it must.
const MAX_VALUES_FOR_BURN: usize = 32 << 20;
const MAX_IMAGES_FOR_BURN: usize = 4096;

/// Graphs with equal input and output sizes, loaded to run on the same images. What the others have
/// in common with the first is computed once.
pub struct Ensemble {
    pub(super) backend: Backend,
    members: usize,
    /// For one image, if no work were shared.
    operations: u64,
    input_size: usize,
    output_size: usize,
}

pub(super) enum Backend {
    Cpu(Box<cpu::Runner>),
    Burn(Box<OnBurn>),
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
        match &self.place {
            Place::Cpu(_) => cpu::Plan::new(graph, &[graph.output], purpose).map(drop),
            Place::Burn(device) => tensor::check_size(graph, device),
        }
    }

    /// Loads at least one graph.
    pub fn load(&self, graphs: &[Graph]) -> Result<Ensemble> {
        let backend = match &self.present_place() {
            Place::Cpu(shared) => Backend::Cpu(cpu::Runner::new(graphs, shared.clone()).into()),
            Place::Burn(device) => Backend::Burn(OnBurn::new(graphs, device)?.into()),
        };
        Ok(Ensemble {
            backend,
            members: graphs.len(),
            operations: graphs.iter().map(Graph::operations).sum(),
            input_size: graphs[0].input_size(),
            output_size: graphs[0].output_size(),
        })
    }
}

impl Ensemble {
    /// How many images to pass at a time: enough to keep the device busy, in bounded memory.
    pub fn batch_size(&self) -> usize {
        let values_per_image = self.input_size + self.members * self.output_size;
        if let Backend::Burn(_) = self.backend {
            return (MAX_VALUES_FOR_BURN / values_per_image).clamp(1, MAX_IMAGES_FOR_BURN);
        }
        let max_tiles = (MAX_OPERATIONS_PER_THREAD / self.operations / LANES as u64) as usize;
        let tiles = (MAX_VALUES_PER_THREAD / (LANES * values_per_image)).min(max_tiles);
        LANES * tiles.clamp(1, MAX_TILES_PER_THREAD) * rayon::current_num_threads()
    }

    /// The outputs for `inputs`, which holds one preprocessed image after another.
    pub fn forward(&self, inputs: &[f32]) -> Result<Outputs> {
        if let Backend::Burn(graphs) = &self.backend
            && let Some(outputs) = graphs.forward(inputs)?
        {
            return Ok(outputs);
        }
        let mut outputs = self.blank_outputs(inputs)?;
        self.on_cpu().forward(inputs, &mut outputs.values)?;
        Ok(outputs)
    }

    /// The outputs, and the gradient by `inputs` of the loss that `upstream` describes.
    pub fn input_gradients(
        &self,
        inputs: &[f32],
        upstream: Upstream,
    ) -> Result<(Outputs, Vec<f32>)> {
        if let Backend::Burn(graphs) = &self.backend {
            let loss = Loss {
                upstream,
                earlier: None,
            };
            if let Some(mut results) = OnBurn::input_gradients(&[graphs], &[inputs], &[loss])? {
                return Ok(results.remove(0));
            }
        }
        let (outputs, mut gradients) = self.gradients_on_cpu(inputs, &[upstream])?;
        Ok((outputs, gradients.remove(0)))
    }

    pub(super) fn gradients_on_cpu(
        &self,
        inputs: &[f32],
        losses: &[Upstream],
    ) -> Result<(Outputs, Vec<Vec<f32>>)> {
        let mut outputs = self.blank_outputs(inputs)?;
        let gradients = self
            .on_cpu()
            .input_gradients(inputs, losses, &mut outputs.values)?;
        Ok((outputs, gradients))
    }

    fn on_cpu(&self) -> &cpu::Runner {
        match &self.backend {
            Backend::Cpu(runner) => runner,
            Backend::Burn(graphs) => graphs.on_cpu(),
        }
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
