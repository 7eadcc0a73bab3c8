//! The sizes beyond which a model is refused. Each is checked before the memory is asked for.

use std::ops::RangeInclusive;

use mutaug_datasets::system::memory;

use super::error::{OnnxError, Result, bail};

/// Protocol buffers allow no more.
const MAX_FILE_BYTES: u64 = i32::MAX as u64;
/// Applies to the nodes in the file, and again after recurrent layers are unrolled.
pub const MAX_NODES: usize = 200_000;
/// The number of axes of one tensor.
const MAX_RANK: usize = 7;
/// The number of values in one tensor, which is 1 GiB in float32.
const MAX_TENSOR_VALUES: usize = 1 << 28;
/// The number of values in all stored tensors together.
const MAX_WEIGHTS: usize = 1 << 30;
/// The number of values that all nodes together compute for one image.
const MAX_ACTIVATIONS: u64 = 1 << 32;
/// The constants that are computed while reading may hold this many values, plus
/// [`DERIVED_PER_WEIGHT`] for each stored one, so that a small file cannot ask for much memory.
/// Standardising a layer's weights in the graph takes about 30.
const BASE_DERIVED_VALUES: usize = 1 << 24;
const DERIVED_PER_WEIGHT: usize = 48;
/// The memory allowed for making one value of a constant: its bytes from a file, and the value
/// itself, which is a 64-bit integer at worst.
const BYTES_PER_VALUE: u64 = 12;
/// Applies to a kernel, a stride, a dilation or a padding, so that their products cannot overflow.
pub const MAX_WINDOW: usize = 1 << 16;
/// The length of a node's name.
pub const MAX_NAME_BYTES: usize = 4096;
/// The versions of the standard operators that the rules know.
pub const OPSETS: RangeInclusive<i64> = 7..=29;

/// Running totals for a model that is being read.
#[derive(Default)]
pub struct Totals {
    stored: usize,
    derived: usize,
    activations: u64,
}

impl Totals {
    /// Counts values that are about to be read from the file.
    pub fn add_stored(&mut self, size: usize) -> Result<()> {
        self.stored += size;
        if self.stored > MAX_WEIGHTS {
            bail!("the model is over the limit of {MAX_WEIGHTS} weights");
        }
        check_memory(size as u64 * BYTES_PER_VALUE)
    }

    /// Counts a constant of this shape that is about to be computed, and returns its size.
    pub fn add_derived(&mut self, shape: &[usize]) -> Result<usize> {
        let size = size_of(shape)?;
        self.derived += size;
        let for_weights = self.stored.saturating_mul(DERIVED_PER_WEIGHT);
        let allowed = BASE_DERIVED_VALUES.saturating_add(for_weights);
        if self.derived > allowed {
            bail!("the constants computed from this file are over its limit of {allowed} values");
        }
        check_memory(size as u64 * BYTES_PER_VALUE)?;
        Ok(size)
    }

    /// Counts the values that a new node computes for one image.
    pub fn add_activations(&mut self, size: usize) -> Result<()> {
        self.activations += size as u64;
        if self.activations > MAX_ACTIVATIONS {
            bail!("the model is over the limit of {MAX_ACTIVATIONS} values per image");
        }
        Ok(())
    }
}

/// Refuses a size that no ONNX file can have.
pub fn check_file(bytes: u64) -> Result<()> {
    if bytes > MAX_FILE_BYTES {
        bail!("{bytes} bytes are over the 2 GiB that an ONNX file can hold");
    }
    Ok(())
}

/// Fails unless the process can have `bytes` more.
pub fn check_memory(bytes: u64) -> Result<()> {
    memory::require(bytes).map_err(|shortage| {
        let message = format!("reading it {shortage}; use a smaller model, or more memory");
        OnnxError::caused(message, shortage)
    })
}

/// Refuses a tensor with too many axes.
pub fn check_rank(rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        bail!("a tensor has {rank} axes, and the limit is {MAX_RANK}");
    }
    Ok(())
}

/// The number of values in a tensor of this shape, if such a tensor is allowed.
pub fn size_of(shape: &[usize]) -> Result<usize> {
    check_rank(shape.len())?;
    // An empty axis must not hide huge ones, whose product would overflow later.
    let mut bound = 1usize;
    for &length in shape {
        bound = bound.saturating_mul(length.max(1));
    }
    if bound > MAX_TENSOR_VALUES {
        bail!("a tensor of shape {shape:?} is over the limit of {MAX_TENSOR_VALUES} values");
    }
    Ok(shape.iter().product())
}

/// Turns the lengths that a file gives into a shape, if such a tensor is allowed.
pub fn shape_of(lengths: &[i64]) -> Result<Vec<usize>> {
    let mut shape = Vec::new();
    for &length in lengths {
        let Ok(valid) = usize::try_from(length) else {
            bail!("{length} is not a valid length");
        };
        shape.push(valid);
    }
    size_of(&shape)?;
    Ok(shape)
}
