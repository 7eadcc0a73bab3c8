//! One of burn's devices, with its limits and the weights that are on it.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::cpu;
use super::driver::Driver;
use super::tensor::{Shaders, SharedWeights};
use crate::{Error, Result};

/// With a sixteenth of the room, it is not the batches that are too large.
pub(super) const MAX_HALVINGS: usize = 4;

/// From the likeliest to be fast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuKind {
    Discrete,
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code))]
    Integrated,
    Software,
}

/// How an adapter's free memory is to be known.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "wgpu"), expect(dead_code))]
pub enum Memory {
    /// For a trial, which needs little. Measuring takes all of it for a moment.
    Assumed,
    Measured {
        max_bytes: Option<u64>,
    },
}

#[derive(Clone)]
pub struct Gpu {
    pub kind: GpuKind,
    pub driver: Arc<Driver>,
    pub shaders: Shaders,
}

#[derive(Clone)]
pub struct BurnDevice {
    pub device: burn_tensor::Device,
    /// `None` for flex.
    pub gpu: Option<Gpu>,
    pub name: Arc<str>,
    /// The most `f32` values that one tensor may hold.
    pub tensor_limit: usize,
    /// The number of values that all tensors together may hold.
    pub memory: usize,
    pub(super) shared: Arc<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    pub weights: SharedWeights,
    /// For the work that it leaves to the CPU.
    pub cpu: Arc<cpu::Shared>,
    /// The number of times that it has failed.
    failures: AtomicUsize,
    pub has_left_work_to_cpu: AtomicBool,
    has_failed_to_train: AtomicBool,
    pub first_failure: OnceLock<String>,
}

impl BurnDevice {
    /// `tensor_limit` and `memory` are numbers of values.
    pub(super) fn new(
        device: burn_tensor::Device,
        gpu: Option<Gpu>,
        name: String,
        tensor_limit: usize,
        memory: usize,
    ) -> Self {
        Self {
            device,
            gpu,
            name: name.into(),
            tensor_limit,
            memory,
            shared: Arc::default(),
        }
    }

    pub fn is_hardware_gpu(&self) -> bool {
        (self.gpu.as_ref()).is_some_and(|gpu| gpu.kind != GpuKind::Software)
    }

    pub(super) fn shaders(&self) -> Option<&Shaders> {
        Some(&self.gpu.as_ref()?.shaders)
    }

    /// Why it is gone for good, if it is.
    pub(super) fn loss(&self) -> Option<&str> {
        self.gpu.as_ref()?.driver.loss()
    }

    pub(super) fn failures(&self) -> usize {
        self.shared.failures.load(Ordering::Relaxed)
    }

    /// The values that a batch may take beside these `weights`, if those fit. Each failure halves
    /// it.
    pub(super) fn room_beside(&self, weights: usize) -> Option<usize> {
        Some(self.memory.checked_sub(weights)? >> self.failures().min(MAX_HALVINGS))
    }

    /// All work on tensors goes through here. A GPU does one piece at a time, since each batch is
    /// sized for all of its memory. Other threads meanwhile render their images.
    pub(super) fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.gpu {
            Some(gpu) => gpu.driver.run(work),
            None => work(),
        }
    }

    /// The same for a step of a training, which cannot be tried again.
    pub(super) fn train<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(work)
            .inspect_err(|cause| self.stop_training(cause))
    }

    pub(super) fn stop_training(&self, cause: &Error) {
        _ = self.shared.first_failure.set(cause.to_string());
        self.shared
            .has_failed_to_train
            .store(true, Ordering::Relaxed);
    }

    pub(super) fn cannot_train(&self) -> bool {
        let has_failed = self.shared.has_failed_to_train.load(Ordering::Relaxed);
        self.gpu.is_some() && has_failed || self.loss().is_some()
    }

    /// Frees what it can, and plans with less memory from now on. Work that was planned after this
    /// many `failures` has failed, so several threads that fail together halve the room once.
    pub(super) fn retreat(&self, failures: usize) {
        let all = &self.shared.failures;
        if all.fetch_max(failures + 1, Ordering::Relaxed) <= failures {
            self.shared.weights.clear();
        }
        let device = self.device.clone();
        // A failure shows again at the next try.
        _ = self.run(move || {
            device.memory_cleanup();
            Ok(())
        });
    }
}

impl fmt::Debug for BurnDevice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)
    }
}
