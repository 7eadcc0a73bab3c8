//! Sizes beyond which input is refused, before memory is set aside for it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{Fallible, Problem, bail};
use crate::system::memory;

/// Pixels in one image: just above the size that Pillow refuses.
pub(crate) const IMAGE_PIXELS: u64 = 180_000_000;
/// One encoded image file.
pub(crate) const IMAGE_FILE_BYTES: u64 = 1 << 30;
/// One array or Parquet row group, unpacked.
pub(crate) const ARRAY_BYTES: u64 = 16 << 30;
/// The image files that come out of one Parquet set.
pub(crate) const UNPACKED_IMAGE_BYTES: u64 = 256 << 30;
/// What a tar archive says about one member, such as a long name.
pub(crate) const TAR_HEADER_BYTES: u64 = 1 << 20;
/// Levels of brackets in a classes file. The YAML parser's time grows with their square.
pub(crate) const NESTING: usize = 100;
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

pub(crate) fn check_image_size(height: usize, width: usize) -> Fallible {
    let pixels = (height as u64).saturating_mul(width as u64);
    if pixels == 0 {
        bail!("an image of {width} x {height} has no pixels");
    }
    if pixels > IMAGE_PIXELS {
        bail!(
            "an image of {width} x {height} is over the limit of {IMAGE_PIXELS} pixels; scale \
             it down"
        );
    }
    Ok(())
}

pub(crate) fn check_image_count(count: usize) -> Fallible {
    if count > IMAGES {
        bail!("{count} images are over the limit of {IMAGES}; use a part of the set");
    }
    Ok(())
}

pub(crate) fn check_bytes(bytes: u64, limit: u64) -> Fallible {
    if bytes > limit {
        let gibibytes = limit >> 30;
        bail!("{bytes} bytes are over the limit of {gibibytes} GiB; use a smaller file");
    }
    Ok(())
}

/// Fails unless `bytes` more fit in memory.
pub(crate) fn check_memory(bytes: u64) -> Fallible {
    memory::require(bytes).map_err(|shortage| {
        let message =
            format!("reading it {shortage}; use a part of the set, smaller images, or more memory");
        Problem::caused(message, shortage)
    })
}

/// Checks the number of rows of a list or table before they are read.
pub(crate) fn check_rows(count: usize) -> Fallible {
    check_image_count(count)?;
    check_memory(count as u64 * BYTES_PER_ROW)
}

/// Opens a regular file. Pipes and devices are refused, since reading them may never end.
pub(crate) fn open_file(path: &Path) -> Fallible<File> {
    if !path.metadata().map_err(cannot_open)?.is_file() {
        bail!("not a regular file");
    }
    File::open(path).map_err(cannot_open)
}

fn cannot_open(error: io::Error) -> Problem {
    match error.kind() {
        io::ErrorKind::NotFound => Problem::caused("no such file; check the path".into(), error),
        _ => error.into(),
    }
}

pub(crate) fn read_file(path: &Path, limit: u64) -> Fallible<Vec<u8>> {
    let mut file = open_file(path)?;
    let length = file.metadata()?.len();
    check_bytes(length, limit)?;
    check_memory(length)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The first `count` bytes of a regular file, or all if it is shorter.
pub(crate) fn read_start(path: &Path, count: u64) -> Fallible<Vec<u8>> {
    let mut start = Vec::new();
    open_file(path)?.take(count).read_to_end(&mut start)?;
    Ok(start)
}
