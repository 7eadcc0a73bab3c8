//! Tells the formats apart.

use std::path::{Path, PathBuf};

use super::listed::{CSV_METADATA, FOLDER_LISTS, JSON_METADATA};
use super::{cifar, folders, idx, npy, parquet};
use crate::decode::{GIT_LFS_POINTER, has_image_extension, sniff_extension};
use crate::error::{Fallible, InFile, Result, bail};
use crate::{Error, Format, limits, paths, text};

/// Enough of a file's start to hold any signature that is looked for.
const SIGNATURE_BYTES: u64 = 64;

/// The list that describes the images in `folder`, if it is a folder and has one.
pub(super) fn list_in(folder: &Path) -> Result<Option<PathBuf>> {
    for stem in FOLDER_LISTS {
        let mut lists: Vec<PathBuf> = ["csv", "tsv", "jsonl"]
            .iter()
            .map(|extension| folder.join(stem).with_extension(extension))
            .filter(|list| list.is_file() && !is_table_of_classes(list, folder))
            .collect();
        if lists.len() > 1 {
            let message = format!("it has several lists named {stem}; give one of them");
            return Err(Error::file(folder, message));
        }
        if let Some(list) = lists.pop() {
            return Ok(Some(list));
        }
    }
    Ok(None)
}

/// Whether `list` names no images and stands beside class folders, as a table of class names does.
fn is_table_of_classes(list: &Path, folder: &Path) -> bool {
    let entries = folders::entries(folder).unwrap_or_default();
    let class_folders = entries
        .iter()
        .filter(|path| path.is_dir() && !folders::is_ignored(path))
        .count();
    class_folders > 1 && text::read(list).is_ok_and(|text| !names_an_image(&text))
}

fn names_an_image(text: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '.')
        .any(has_image_extension)
}

/// The format of the set at `path`. All delimited text counts as [`Format::Csv`] until it is read.
pub(super) fn from_content(path: &Path) -> Result<Format> {
    if !path.is_dir() {
        return of_file(path).in_file(path);
    }
    let has_shards = folders::entries(path)?
        .iter()
        .any(|path| parquet::is_shard(path));
    Ok(if has_shards {
        Format::Parquet
    } else {
        Format::Folders
    })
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
        "" if own == Format::ImageFolder => Ok(Format::ImageFolder),
        "" => Ok(Format::Folders),
        _ => bail!(
            "the name does not tell the format; choose one of {}",
            Format::names()
        ),
    }
}
