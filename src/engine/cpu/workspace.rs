//! One thread's buffers for one tile.

use mutaug_datasets::system::memory::{self, Shortage};
use mutaug_kernels::{Lanes, zeros};

use super::footprint::TILE_VALUE_BYTES;

/// The spare buffers that are kept. Those of a large backward pass would otherwise stay for the rest
/// of the run.
const MAX_SPARE_BYTES: u64 = 128 << 20;

#[derive(Default)]
pub struct Workspace {
    pub(in crate::engine) values: Vec<Vec<Lanes>>,
    pub(in crate::engine) gradients: Vec<Vec<Lanes>>,
    /// For each buffer of gradients, whether it holds any. If not, it stands for zeros.
    pub(super) has_gradient: Vec<bool>,
    pub(super) scratch: Vec<Lanes>,
    /// Buffers of an earlier plan, which a later one may need again.
    spare: Vec<Vec<Lanes>>,
    /// The id of the plan that it is laid out for.
    pub(super) plan: u64,
}

impl Workspace {
    /// Lays it out with buffers of these sizes. It reuses those that it has, since fresh memory is
    /// slow, and it grows only as far as its largest layout needs.
    pub(super) fn lay_out(
        &mut self,
        [values, gradients]: [&[usize]; 2],
        scratch_bytes: u64,
    ) -> Result<(), Shortage> {
        self.plan = 0;
        self.spare.append(&mut self.values);
        self.spare.append(&mut self.gradients);
        self.spare.retain(|buffer| !buffer.is_empty());
        self.spare.sort_by_key(Vec::len);
        let sizes = [values, gradients].concat();
        let mut buffers: Vec<Vec<Lanes>> = sizes.iter().map(|&size| self.reuse(size)).collect();

        let reused: usize = buffers.iter().map(Vec::len).sum();
        let missing = sizes.iter().fold(0, |sum, &size| size.saturating_add(sum)) - reused;
        let mut freed = 0;
        while freed < missing
            && let Some(largest) = self.spare.pop()
        {
            freed += largest.len();
        }
        self.limit_spare();
        let own_scratch = self.scratch.len() as u64 * TILE_VALUE_BYTES;
        let bytes = (missing as u64)
            .saturating_mul(TILE_VALUE_BYTES)
            .saturating_add(scratch_bytes.saturating_sub(own_scratch));
        memory::allocate(bytes, || {
            for (buffer, &size) in buffers.iter_mut().zip(&sizes) {
                if buffer.is_empty() {
                    *buffer = zeros(size);
                }
            }
        })?;
        self.gradients = buffers.split_off(values.len());
        self.values = buffers;
        self.has_gradient = vec![false; gradients.len()];
        Ok(())
    }

    fn limit_spare(&mut self) {
        let mut bytes = 0;
        self.spare.retain(|buffer| {
            bytes += buffer.len() as u64 * TILE_VALUE_BYTES;
            bytes <= MAX_SPARE_BYTES
        });
    }

    /// A spare buffer of this `size`, or an empty one.
    fn reuse(&mut self, size: usize) -> Vec<Lanes> {
        match self.spare.binary_search_by_key(&size, Vec::len) {
            Ok(at) => self.spare.remove(at),
            Err(_) => Vec::new(),
        }
    }

    /// The gradients in `slot`, ready to be added to.
    pub(super) fn gradient_mut(&mut self, slot: usize) -> &mut [Lanes] {
        if !std::mem::replace(&mut self.has_gradient[slot], true) {
            self.gradients[slot].fill(Lanes::ZERO);
        }
        &mut self.gradients[slot]
    }
}
