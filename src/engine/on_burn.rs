//! Graphs on one of burn's devices. If a GPU runs out of memory, the work is tried again in smaller
//! batches, and in the end left to the CPU, as is all work once the GPU is lost.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::burn_device::{BurnDevice, MAX_HALVINGS};
use super::gathering::differentiate;
use super::outputs::{Loss, Outputs, WithGradients, output_gradients};
use super::{cpu, tensor};
use crate::Result;
use crate::model::Graph;

pub struct OnBurn {
    device: BurnDevice,
    graphs: Vec<Graph>,
    /// With the device's failures when it was loaded, which is on first use.
    runner: Mutex<Option<(usize, Arc<tensor::Runner>)>>,
    cpu: OnceLock<cpu::Runner>,
}

impl OnBurn {
    pub fn new(graphs: &[Graph], device: &BurnDevice) -> Result<Self> {
        for graph in graphs {
            tensor::check_size(graph, device)?;
        }
        Ok(Self {
            device: device.clone(),
            graphs: graphs.to_vec(),
            runner: Mutex::default(),
            cpu: OnceLock::new(),
        })
    }

    /// `None` if the device cannot do it.
    pub fn forward(&self, inputs: &[f32]) -> Result<Option<Outputs>> {
        Self::try_all(&[self], |runners| runners[0].forward(inputs))
    }

    /// The gradient of each ensemble's loss by its inputs. `None` if their device cannot do it.
    pub fn input_gradients(
        ensembles: &[&Self],
        inputs: &[&[f32]],
        losses: &[Loss],
    ) -> Result<Option<Vec<WithGradients>>> {
        Self::try_all(ensembles, |runners| {
            let mut parts = Vec::new();
            for ((runner, inputs), loss) in runners.iter().zip(inputs).zip(losses) {
                let outputs = match loss.earlier {
                    Some(outputs) => outputs,
                    None => &runner.forward(inputs)?,
                };
                let row_size = outputs.image(0).len();
                let by_outputs = output_gradients(loss.upstream, 0, &outputs.values, row_size);
                parts.push(tensor::Differentiation::new(runner, inputs, by_outputs));
            }
            differentiate(&ensembles[0].device, parts)
        })
    }

    /// Does `work` with the runner of each of the `ensembles`, which are on one device.
    fn try_all<T>(
        ensembles: &[&Self],
        work: impl Fn(&[Arc<tensor::Runner>]) -> Result<T>,
    ) -> Result<Option<T>> {
        let device = &ensembles[0].device;
        let is_on_cpu = |ensemble: &&Self| ensemble.cpu.get().is_some();
        for _ in 0..=MAX_HALVINGS {
            if device.loss().is_some() || ensembles.iter().any(is_on_cpu) {
                break;
            }
            let failures = device.failures();
            let runners = ensembles.iter().map(|each| each.runner(failures));
            match runners.collect::<Option<Vec<_>>>().map(|all| work(&all)) {
                None => break,
                Some(Ok(result)) => return Ok(Some(result)),
                Some(Err(error)) if device.gpu.is_none() => return Err(error),
                Some(Err(error)) => _ = device.shared.first_failure.set(error.to_string()),
            }
            for ensemble in ensembles {
                *ensemble.lock() = None;
            }
            device.retreat(failures);
        }
        Ok(None)
    }

    /// The same graphs on the CPU, for work that the device cannot do.
    pub fn on_cpu(&self) -> &cpu::Runner {
        let shared = &self.device.shared;
        shared.has_left_work_to_cpu.store(true, Ordering::Relaxed);
        self.cpu
            .get_or_init(|| cpu::Runner::new(&self.graphs, shared.cpu.clone()))
    }

    fn runner(&self, failures: usize) -> Option<Arc<tensor::Runner>> {
        // What has failed since it was loaded may have been the upload of its weights.
        let loaded = self.lock().take_if(|(known, _)| *known == failures);
        // Loading waits for other threads, so it must not hold the lock.
        let runner = match loaded {
            Some((_, runner)) => runner,
            None => Arc::new(tensor::Runner::new(&self.graphs, &self.device)?),
        };
        *self.lock() = Some((failures, runner.clone()));
        Some(runner)
    }

    fn lock(&self) -> MutexGuard<'_, Option<(usize, Arc<tensor::Runner>)>> {
        self.runner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
