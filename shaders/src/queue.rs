//! One device's way of doing products, and the work that it has been given.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use burn_tensor::read_sync;

use crate::launch::Buffer;

/// A driver resets a device that is busy with one submission for about two seconds. This is an
/// eighth of that, since most layers are less efficient than the one that is timed.
const SECONDS_PER_SUBMISSION: f64 = 0.25;

/// What suits one device. No choice here changes the order of a sum.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A product with fewer columns has a thread for each sum, and no tiles.
    pub min_tiled_columns: usize,
    /// A product that has fewer large tiles takes small ones, which occupy more of the device.
    pub min_large_tiles: usize,
    /// Multiply-adds in a second.
    pub rate: f64,
}

pub struct Queue {
    tuning: Tuning,
    /// Since the device was last waited for.
    operations: AtomicU64,
    on_progress: Arc<dyn Fn() + Send + Sync>,
}

impl Queue {
    /// `on_progress` is called whenever the device has finished a long submission.
    pub fn new(tuning: Tuning, on_progress: Arc<dyn Fn() + Send + Sync>) -> Self {
        Self {
            tuning,
            operations: AtomicU64::default(),
            on_progress,
        }
    }

    pub fn tuning(&self) -> Tuning {
        self.tuning
    }

    pub fn retuned(&self, tuning: Tuning) -> Self {
        Self::new(tuning, self.on_progress.clone())
    }

    /// The most multiply-adds that are submitted at a time.
    pub(crate) fn max_operations(&self) -> u64 {
        (self.tuning.rate * SECONDS_PER_SUBMISSION) as u64
    }

    /// Waits for the device of `buffer`, if these further `operations` would be too many.
    pub(crate) fn make_room(&self, operations: u64, buffer: &Buffer) {
        let earlier = self.operations.fetch_add(operations, Ordering::Relaxed);
        if earlier + operations > self.max_operations() {
            // A failure shows again when the results are read.
            _ = read_sync(buffer.client.sync());
            self.operations.store(operations, Ordering::Relaxed);
            (self.on_progress)();
        }
    }
}
