//! Graphs on one of burn's devices. If a GPU runs out of memory, the work is tried again in smaller
//! batches, and in the end left to the CPU.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::burn_device::{BurnDevice, MAX_HALVINGS};
use super::outputs::{Loss, WithGradients};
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

    /// Does `work` with the runner of each of the `ensembles`, which are on one device. `None` if
    /// that device cannot do it.
    pub fn try_all<T>(
        ensembles: &[&Self],
        work: impl Fn(&[Arc<tensor::Runner>]) -> Result<T>,
    ) -> Result<Option<T>> {
        let device = &ensembles[0].device;
        if ensembles
            .iter()
            .any(|ensemble| ensemble.cpu.get().is_some())
        {
            return Ok(None);
        }
        device.alone(|| {
            for _ in 0..=MAX_HALVINGS {
                let runners: Option<Vec<_>> = ensembles.iter().map(|each| each.runner()).collect();
                match runners.map(|runners| work(&runners)) {
                    None => break,
                    Some(Ok(result)) => return Ok(Some(result)),
                    Some(Err(error)) if device.gpu.is_none() => return Err(error),
                    Some(Err(_)) => {}
                }
                for ensemble in ensembles {
                    *ensemble.lock() = None;
                }
                device.retreat();
            }
            Ok(None)
        })
    }

    /// The gradient of each ensemble's loss by its inputs. `None` as in [`Self::try_all`].
    pub fn input_gradients(
        ensembles: &[&Self],
        inputs: &[&[f32]],
        losses: &[Loss],
    ) -> Result<Option<Vec<WithGradients>>> {
        Self::try_all(ensembles, |runners| {
            let parts = runners.iter().zip(inputs).zip(losses);
            let parts = parts.map(|((runner, inputs), &loss)| tensor::Differentiation {
                runner,
                inputs,
                loss,
            });
            tensor::Runner::input_gradients(&Vec::from_iter(parts))
        })
    }

    /// The same graphs on the CPU, for work that the device cannot do.
    pub fn on_cpu(&self) -> &cpu::Runner {
        self.device
            .has_left_work_to_cpu
            .store(true, Ordering::Relaxed);
        self.cpu
            .get_or_init(|| cpu::Runner::new(&self.graphs, Arc::default()))
    }

    fn runner(&self) -> Option<Arc<tensor::Runner>> {
        let failures = self.device.failures();
        let mut loaded = self.lock();
        // What has failed since it was loaded may have been the upload of its weights.
        if loaded.as_ref().is_none_or(|(known, _)| *known != failures) {
            *loaded = None;
            let runner = tensor::Runner::new(&self.graphs, &self.device)?;
            *loaded = Some((failures, Arc::new(runner)));
        }
        loaded.as_ref().map(|(_, runner)| runner.clone())
    }

    fn lock(&self) -> MutexGuard<'_, Option<(usize, Arc<tensor::Runner>)>> {
        self.runner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
