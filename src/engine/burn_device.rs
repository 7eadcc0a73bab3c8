//! One of burn's devices, with its limits and the weights that are on it.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use burn_tensor::{StreamId, Tensor, TensorData};

use super::weight_cache::WeightCache;

/// With a sixteenth of the room, it is not the batches that are too large.
pub(super) const MAX_HALVINGS: usize = 4;
/// An upload takes twice its memory until it is done, so larger ones are waited for.
const MAX_UNWAITED_UPLOAD: usize = 1 << 18;

/// The first error that wgpu has reported since it was last asked for.
static DEVICE_ERROR: Mutex<Option<String>> = Mutex::new(None);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "wgpu"), expect(dead_code))]
pub enum GpuKind {
    Discrete,
    Integrated,
    Software,
}

#[derive(Clone)]
pub struct BurnDevice {
    pub device: burn_tensor::Device,
    /// `None` for flex.
    pub gpu: Option<GpuKind>,
    pub name: String,
    /// The most `f32` values that one tensor may hold.
    pub tensor_limit: usize,
    /// By the shape that filters are reordered for, if the weights are such.
    pub(super) weights: Arc<WeightCache<Option<Vec<usize>>, Tensor<3>>>,
    /// The number of values that all tensors together may hold.
    pub memory: usize,
    /// The number of times that it has failed.
    failures: Arc<AtomicUsize>,
    pub(super) has_left_work_to_cpu: Arc<AtomicBool>,
}

impl BurnDevice {
    /// `tensor_limit` and `memory` are numbers of values.
    pub(super) fn new(
        device: burn_tensor::Device,
        gpu: Option<GpuKind>,
        name: String,
        tensor_limit: usize,
        memory: usize,
    ) -> Self {
        Self {
            device,
            gpu,
            name,
            tensor_limit,
            weights: Arc::default(),
            memory,
            failures: Arc::default(),
            has_left_work_to_cpu: Arc::default(),
        }
    }

    pub fn is_hardware_gpu(&self) -> bool {
        self.gpu.is_some_and(|kind| kind != GpuKind::Software)
    }

    pub(super) fn failures(&self) -> usize {
        self.failures.load(Ordering::Relaxed)
    }

    /// The values that a batch may take beside these `weights`, if those fit. Each failure halves
    /// it.
    pub(super) fn room_beside(&self, weights: usize) -> Option<usize> {
        Some(self.memory.checked_sub(weights)? >> self.failures().min(MAX_HALVINGS))
    }

    pub(super) fn upload_weights(&self, values: Vec<f32>, shape: [usize; 3]) -> Tensor<3> {
        let weights = Tensor::from_data(TensorData::new(values, shape), &self.device);
        if weights.shape().num_elements() > MAX_UNWAITED_UPLOAD {
            // A failure shows again when the results are read.
            _ = self.device.sync();
        }
        weights
    }

    /// Frees what it can after a failure, and plans with less memory from now on.
    pub(super) fn retreat(&self) {
        self.failures.fetch_add(1, Ordering::Relaxed);
        self.weights.clear();
        self.device.memory_cleanup();
        take_device_error();
    }

    /// Runs `work` alone on a GPU, since each batch is sized for all of its memory. Other threads
    /// meanwhile render their images.
    pub(super) fn alone<T>(&self, work: impl FnOnce() -> T) -> T {
        static TURN: Mutex<()> = Mutex::new(());
        if self.gpu.is_none() {
            return work();
        }
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // Otherwise each thread would have a memory pool of its own.
        StreamId { value: 0 }.executes(work)
    }
}

impl fmt::Debug for BurnDevice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)
    }
}

#[cfg(feature = "wgpu")]
pub(super) fn report_device_error(message: String) {
    let mut error = DEVICE_ERROR.lock().unwrap_or_else(PoisonError::into_inner);
    error.get_or_insert(message);
}

/// After such an error, the values that come back from the device mean nothing.
pub(super) fn take_device_error() -> Option<String> {
    let mut error = DEVICE_ERROR.lock().unwrap_or_else(PoisonError::into_inner);
    error.take()
}
