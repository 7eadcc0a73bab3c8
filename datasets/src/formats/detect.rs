//! Tells the formats apart.

use std::path::Path;

use super::listed::{CSV_METADATA, JSON_METADATA};
use super::{cifar, folders, idx, npy, parquet, shards};
use crate::decode::{GIT_LFS_POINTER, sniff_extension};
use crate::error::{Fallible, InFile, Result, bail};
use crate::{Format, limits, paths};

/// Enough of a file's start to hold any signature that is looked for.
const SIGNATURE_BYTES: u64 = 512;
/// Where a tar archive has its signature.
const TAR_MAGIC_OFFSET: usize = 257;

/// The format of the set at `path`. All delimited text counts as [`Format::Csv`] until it is read.
pub(super) fn from_content(path: &Path) -> Result<Format> {
    if !path.is_dir() {
        return of_file(path).in_file(path);
    }
    Ok(shards::format_in(&folders::entries(path)?).unwrap_or(Format::Folders))
}

/// Goes by content where a format has a signature, since names are often wrong.
fn of_file(path: &Path) -> Fallible<Format> {
    let start = limits::read_start(path, SIGNATURE_BYTES)?;
    if start.is_empty() {
        bail!("the file is empty");
    }
    if start.starts_with(GIT_LFS_POINTER) {
        bail!("a Git LFS pointer; run `git lfs pull`");
    }
    let extension = paths::extension(path);
    // CIFAR has no signature, and its pixels can look like any.
    if extension == "bin" && path.metadata().is_ok_and(|file| cifar::fits(file.len())) {
        return Ok(Format::Cifar);
    }
    let is_tar = start
        .get(TAR_MAGIC_OFFSET..)
        .is_some_and(|rest| rest.starts_with(b"ustar"));
    if is_tar || shards::format_of(path) == Some(Format::WebDataset) {
        return Ok(Format::WebDataset);
    }
    if let Some(format) = by_signature(&start) {
        return Ok(format);
    }
    if path.ends_with(CSV_METADATA) || path.ends_with(JSON_METADATA) {
        return Ok(Format::ImageFolder);
    }
    match extension.as_str() {
        "bin" => Ok(Format::Cifar),
        "csv" | "tsv" | "tab" => Ok(Format::Csv),
        "jsonl" | "ndjson" | "json" => Ok(Format::JsonLines),
        _ if starts_json_object(&start) => Ok(Format::JsonLines),
        "txt" | "lst" | "list" => Ok(Format::Csv),
        _ if is_pickle(&start) => bail!(
            "a Python pickle, which is not loaded; save the arrays with np.savez or, for CIFAR, \
             use its binary version"
        ),
        _ if let Some(kind) = unread_kind(&start, &extension) => bail!(
            "{kind}, which is not read; save its images in a folder for each class, or its arrays \
             with np.savez"
        ),
        _ if sniff_extension(&start).is_some() => bail!("a single image; give a folder or a list"),
        _ => bail!(
            "damaged, or not a set in a known format ({})",
            Format::names()
        ),
    }
}

fn by_signature(start: &[u8]) -> Option<Format> {
    match start {
        // A zip archive, with or without members.
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Format::Npz),
        // The code of a type, and the number of axes.
        [0, 0, 8..=14, 1..=4, ..] => Some(Format::Idx),
        _ if start.starts_with(idx::GZIP_MAGIC) => Some(Format::Idx),
        _ if start.starts_with(npy::MAGIC) => Some(Format::Npy),
        _ if start.starts_with(parquet::MAGIC) => Some(Format::Parquet),
        _ => None,
    }
}

/// What a file is, if it is in a well-known format that has no reader here.
fn unread_kind(start: &[u8], extension: &str) -> Option<&'static str> {
    match (start, extension) {
        ([0x89, b'H', b'D', b'F', ..], _) => Some("an HDF5 file"),
        _ if start.starts_with(b"MATLAB") => Some("a MATLAB file"),
        (_, "arrow" | "feather") => Some("an Arrow file"),
        _ if extension.starts_with("tfrec") => Some("a TFRecord file"),
        _ => None,
    }
}

fn starts_json_object(start: &[u8]) -> bool {
    start
        .iter()
        .filter(|byte| byte.is_ascii_graphic())
        .take(2)
        .eq(b"{\"")
}

/// A pickle starts with the version of its protocol.
fn is_pickle(start: &[u8]) -> bool {
    matches!(start, [0x80, 2..=5, ..])
}

/// The format that the name `out` asks for. Where it fits several, the set's `own` is preferred.
pub(crate) fn from_name(out: &Path, own: Format) -> Fallible<Format> {
    let name = paths::file_name(out).to_lowercase();
    match paths::extension(out).as_str() {
        "npz" => Ok(Format::Npz),
        "npy" => Ok(Format::Npy),
        "idx" => Ok(Format::Idx),
        _ if name.trim_end_matches(".gz").ends_with("ubyte") => Ok(Format::Idx),
        "csv" if own == Format::PixelCsv => Ok(Format::PixelCsv),
        "csv" => Ok(Format::Csv),
        "tsv" => Ok(Format::Tsv),
        "jsonl" | "ndjson" => Ok(Format::JsonLines),
        "parquet" => Ok(Format::Parquet),
        "bin" => Ok(Format::Cifar),
        "tar" => Ok(Format::WebDataset),
        "" if own == Format::ImageFolder || own.places().is_some() => Ok(own),
        "" => Ok(Format::Folders),
        _ => bail!(
            "the name does not tell the format; choose one of {}",
            Format::names()
        ),
    }
}
