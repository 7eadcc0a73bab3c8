//! Sizes beyond which input is refused, before memory is set aside for it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::Parsed;
use crate::system::memory;

/// Pixels in one image: just above the size that Pillow refuses.
pub(crate) const IMAGE_PIXELS: u64 = 180_000_000;
/// One encoded image file.
pub(crate) const IMAGE_FILE_BYTES: u64 = 1 << 30;
/// One array or Parquet row group, unpacked.
pub(crate) const ARRAY_BYTES: u64 = 16 << 30;
/// The image files that come out of one Parquet set.
pub(crate) const UNPACKED_IMAGE_BYTES: u64 = 256 << 30;
/// One list, table or classes file.
pub(crate) const TEXT_BYTES: u64 = 2 << 30;
/// Images in one set.
pub(crate) const IMAGES: usize = 20_000_000;
/// Callers size tables by the highest class index.
pub(crate) const CLASSES: usize = 1_000_000;
/// Arrays in one .npz.
pub(crate) const ARCHIVE_MEMBERS: usize = 10_000;
/// Levels of folders below a class folder; this also ends a loop of links.
pub(crate) const FOLDER_DEPTH: usize = 16;

/// The least memory that a row's name, label and digest take while a set is read.
const BYTES_PER_ROW: u64 = 300;

pub(crate) fn check_image_size(height: usize, width: usize) -> Parsed<()> {
    match (height as u64).saturating_mul(width as u64) {
        0 => Err(format!("an image of {width} x {height} has no pixels")),
        1..=IMAGE_PIXELS => Ok(()),
        _ => Err(format!(
            "an image of {width} x {height} is over the limit of {IMAGE_PIXELS} pixels; scale it down"
        )),
    }
}

pub(crate) fn check_image_count(count: usize) -> Parsed<()> {
    if count > IMAGES {
        return Err(format!(
            "{count} images are over the limit of {IMAGES}; use a part of the set"
        ));
    }
    Ok(())
}

pub(crate) fn check_bytes(bytes: u64, limit: u64) -> Parsed<()> {
    if bytes > limit {
        return Err(format!(
            "{bytes} bytes are over the limit of {} GiB; use a smaller file",
            limit >> 30
        ));
    }
    Ok(())
}

/// Fails unless `bytes` more fit in memory.
pub(crate) fn check_memory(bytes: u64) -> Parsed<()> {
    memory::require(bytes).map_err(|shortage| {
        format!("reading it {shortage}; use a part of the set, smaller images, or more memory")
    })
}

/// Checks the number of rows of a list or table before they are read.
pub(crate) fn check_rows(count: usize) -> Parsed<()> {
    check_image_count(count)?;
    check_memory(count as u64 * BYTES_PER_ROW)
}

/// Opens a regular file. Pipes and devices are refused, since reading them may never end.
pub(crate) fn open_file(path: &Path) -> Parsed<File> {
    let describe = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::NotFound => "no such file; check the path".to_owned(),
        _ => error.to_string(),
    };
    if !path.metadata().map_err(describe)?.is_file() {
        return Err("not a regular file".into());
    }
    File::open(path).map_err(describe)
}

pub(crate) fn read_file(path: &Path, limit: u64) -> Parsed<Vec<u8>> {
    let mut file = open_file(path)?;
    let length = file.metadata().map_err(|error| error.to_string())?.len();
    check_bytes(length, limit)?;
    check_memory(length)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)
        .map_err(|error| error.to_string())?;
    Ok(bytes)
}
