//! Constants, which any thread can lay out, and which go to the device when it first needs them.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use burn_tensor::Device;

use super::channels_last::reorder_filters;
use super::value::{Value, upload};
use crate::engine::weight_cache::WeightCache;
use crate::model::{Graph, NodeId};

/// An upload takes twice its memory until it is done, so larger ones are waited for.
const MAX_UNWAITED_UPLOAD: usize = 1 << 22;

/// By the shape that filters are reordered for, if the weights are such.
pub type SharedWeights = WeightCache<Option<Vec<usize>>, Arc<Weights>>;

pub struct Weights {
    shape: [usize; 3],
    on_host: Mutex<Vec<f32>>,
    on_device: OnceLock<Value>,
}

impl Weights {
    /// If node `id` is a constant, its values: a row for each member, or a single one for them all.
    pub(super) fn of(
        members: &[&Graph],
        id: NodeId,
        is_filters: bool,
        shared: &SharedWeights,
    ) -> Option<Arc<Self>> {
        let node = &members[0].nodes[id];
        let first = node.constant()?;
        let rows = Vec::from_iter(
            members
                .iter()
                .filter_map(|graph| graph.nodes[id].constant()),
        );
        let filter_shape = is_filters.then(|| node.shape.clone());
        if rows.iter().all(|row| Arc::ptr_eq(row, first)) {
            let make = || Self::stacked(&[first], filter_shape.as_deref());
            return Some(shared.get_or(first, filter_shape.clone(), make));
        }
        Some(Self::stacked(&rows, filter_shape.as_deref()))
    }

    fn stacked(rows: &[&Arc<[f32]>], filter_shape: Option<&[usize]>) -> Arc<Self> {
        let size = rows[0].len();
        let mut values = Vec::with_capacity(rows.len() * size);
        for row in rows {
            match filter_shape {
                Some(shape) => reorder_filters(row, shape, &mut values),
                None => values.extend_from_slice(row),
            }
        }
        Arc::new(Self {
            shape: [rows.len(), 1, size],
            on_host: Mutex::new(values),
            on_device: OnceLock::new(),
        })
    }

    pub(super) fn on(&self, device: &Device) -> Value {
        let send = || {
            let mut values = self.on_host.lock().unwrap_or_else(PoisonError::into_inner);
            let is_large = values.len() > MAX_UNWAITED_UPLOAD;
            let weights = upload(std::mem::take(&mut values), self.shape, device);
            if is_large {
                // A failure shows again when the results are read.
                _ = device.sync();
            }
            weights
        };
        self.on_device.get_or_init(send).clone()
    }
}
