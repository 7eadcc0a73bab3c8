//! The sizes beyond which a model is refused. Each is checked before the memory is asked for.

use mutaug_datasets::system::memory;

use super::Outcome;

/// Protocol buffers allow no more.
pub const FILE_BYTES: u64 = i32::MAX as u64;
/// In the file, and again after recurrent layers are unrolled.
pub const NODES: usize = 200_000;
pub const RANK: usize = 7;
pub const TENSOR_VALUES: usize = 1 << 28;
/// Over all stored tensors.
pub const WEIGHTS: usize = 1 << 30;
/// Over all nodes, for one image.
pub const ACTIVATIONS: u64 = 1 << 32;
/// Constants made while reading may total this, plus [`DERIVED_PER_WEIGHT`] for each stored value,
/// so that a small file cannot ask for much memory.
pub const DERIVED_VALUES: usize = 1 << 24;
pub const DERIVED_PER_WEIGHT: usize = 16;
/// A constant in the making: its bytes from a file, and its values as 64-bit integers at worst.
pub const BYTES_PER_VALUE: u64 = 12;
/// For a kernel, a stride, a dilation or a padding.
pub const WINDOW: usize = 1 << 16;
pub const NAME_BYTES: usize = 4096;
pub const OPSETS: std::ops::RangeInclusive<i64> = 7..=29;

pub fn check_file(bytes: u64) -> Outcome<()> {
    if bytes > FILE_BYTES {
        return Err(format!(
            "{bytes} bytes are over the 2 GiB that an ONNX file can hold"
        ));
    }
    Ok(())
}

pub fn check_memory(bytes: u64) -> Outcome<()> {
    memory::require(bytes)
        .map_err(|shortage| format!("reading it {shortage}; use a smaller model, or more memory"))
}

/// The number of values in a tensor of this shape, if such a tensor is allowed.
pub fn size_of(shape: &[usize]) -> Outcome<usize> {
    if shape.len() > RANK {
        return Err(format!(
            "a tensor has {} axes, and the limit is {RANK}",
            shape.len()
        ));
    }
    // An empty axis must not hide huge ones, whose product would overflow later.
    match shape
        .iter()
        .try_fold(1usize, |size, &length| size.checked_mul(length.max(1)))
    {
        Some(size) if size <= TENSOR_VALUES => Ok(shape.iter().product()),
        _ => Err(format!(
            "a tensor of shape {shape:?} is over the limit of {TENSOR_VALUES} values"
        )),
    }
}

/// Lengths as the file gives them, checked to be a shape that is allowed.
pub fn shape_of(lengths: &[i64]) -> Outcome<Vec<usize>> {
    let length =
        |&length| usize::try_from(length).map_err(|_| format!("{length} is not a valid length"));
    let shape = lengths.iter().map(length).collect::<Outcome<Vec<_>>>()?;
    size_of(&shape)?;
    Ok(shape)
}
