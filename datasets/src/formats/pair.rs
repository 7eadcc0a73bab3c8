//! Sets whose images and labels are two array files side by side, in IDX or .npy.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::files::write_file;
use super::{idx, npy};
use crate::array::{Array, ArrayImages, ArrayLabels, Arrays, Element, Kind};
use crate::error::{Fallible, InFile, Result, some_of};
use crate::job::Job;
use crate::labels::Labels;
use crate::paths::{extension, file_name};
use crate::source::Source;
use crate::{Error, Format, ReadOptions, limits};

/// A word in the name of an images file, and what the labels file has in its place.
const WORDS: &[(&str, &str)] = &[
    ("images", "labels"),
    ("Images", "Labels"),
    ("image", "label"),
    ("imgs", "labels"),
    ("data", "labels"),
    ("data", "targets"),
    ("inputs", "targets"),
    ("x", "y"),
    ("X", "y"),
    ("X", "Y"),
];

/// How IDX files held a set.
pub(crate) struct IdxStyle {
    pub arrays: Arrays,
    pub is_gzipped: bool,
}

/// Where the labels of `images` may be, likeliest first.
fn candidates(images: &Path) -> Vec<PathBuf> {
    let name = file_name(images);
    let mut names: Vec<String> = WORDS
        .iter()
        .filter_map(|(from, to)| swap_word(&name, from, to))
        .collect();
    let (stem, extensions) = name.split_at(name.find('.').unwrap_or(name.len()));
    names.push(format!("{stem}-labels{extensions}"));
    names.push(format!("{stem}_labels{extensions}"));
    names
        .iter()
        .map(|name| images.with_file_name(name))
        .collect()
}

/// `name` with the last whole word `from` replaced, if it has one.
fn swap_word(name: &str, from: &str, to: &str) -> Option<String> {
    for (at, _) in name.rmatch_indices(from) {
        let before = &name[..at];
        let after = &name[at + from.len()..];
        if !before.ends_with(char::is_alphabetic) && !after.starts_with(char::is_alphabetic) {
            // MNIST's names give the number of axes, and labels have one.
            let after = after.replace("idx3", "idx1").replace("idx4", "idx1");
            return Some(format!("{before}{to}{after}"));
        }
    }
    None
}

fn labels_to_write(images: &Path) -> PathBuf {
    candidates(images).swap_remove(0)
}

fn find_labels(images: &Path) -> Option<PathBuf> {
    for path in candidates(images) {
        if path.is_file() {
            return Some(path);
        }
        // Only one of the two files may have been unpacked.
        let other_packing = if extension(&path) == "gz" {
            path.with_extension("")
        } else {
            path.with_added_extension("gz")
        };
        if other_packing.is_file() {
            return Some(other_packing);
        }
    }
    None
}

/// Reads an array in either format.
fn read_array(path: &Path) -> Fallible<Array> {
    let mut input = BufReader::new(limits::open_file(path)?);
    if input.fill_buf()?.starts_with(npy::MAGIC) {
        npy::parse(input)
    } else {
        Ok(idx::parse(input)?.array)
    }
}

pub(super) fn read_npy(path: &Path, options: &ReadOptions) -> Result<(Source, Arrays)> {
    let file = limits::open_file(path).in_file(path)?;
    let images = npy::parse(BufReader::new(file)).in_file(path)?;
    read_pair(path, Format::Npy, images, options)
}

pub(super) fn read_idx(path: &Path, options: &ReadOptions) -> Result<(Source, IdxStyle)> {
    let file = limits::open_file(path).in_file(path)?;
    let idx::IdxFile { array, is_gzipped } = idx::parse(BufReader::new(file)).in_file(path)?;
    let (source, arrays) = read_pair(path, Format::Idx, array, options)?;
    Ok((source, IdxStyle { arrays, is_gzipped }))
}

fn read_pair(
    path: &Path,
    format: Format,
    images: Array,
    options: &ReadOptions,
) -> Result<(Source, Arrays)> {
    if images.shape.len() == 1 {
        let message = "this file has one value a row, like labels; give the images file instead";
        return Err(Error::file(path, message));
    }
    let mut notes = Vec::new();
    let (store, images) = ArrayImages::read(images, options, &mut notes).in_file(path)?;
    let mut arrays = Arrays {
        images,
        labels: None,
    };
    let labels_file = options.labels.clone().or_else(|| find_labels(path));
    let labels = match &labels_file {
        Some(file) => {
            let array = read_array(file).in_file(file)?;
            let (labels, style) =
                ArrayLabels::read(array, store.len(), None, options, &mut notes).in_file(file)?;
            arrays.labels = Some(style);
            labels
        }
        None => {
            let tried = some_of(candidates(path).iter().map(|path| file_name(path)));
            let problem = format!(
                "no labels file is beside it (looked for {tried}); name it with --labels FILE"
            );
            Labels::absent(options, problem).in_file(path)?
        }
    };
    let source = Source {
        encoding: options.encoding,
        path: path.into(),
        format,
        store,
        labels,
        notes,
        companions: Vec::from_iter(labels_file),
        is_split: false,
    };
    Ok((source, arrays))
}

pub(super) fn write_npy(job: &Job, style: Option<&Arrays>, target: &Path) -> Fallible {
    let (images, labels) = Arrays::build(job, style, npy::label_element(job))?;
    write_file(target, |out| npy::write(&images, out))?;
    write_file(&labels_to_write(target), |out| npy::write(&labels, out))
}

pub(super) fn write_idx(job: &Job, style: Option<&Arrays>, target: &Path) -> Fallible {
    let label = if job.is_regression() {
        Element::F32
    } else if job
        .labels()
        .all(|label| label.value() <= f64::from(u8::MAX))
    {
        Element::U8
    } else {
        Element::new(Kind::Signed, 4)
    };
    let (images, mut labels) = Arrays::build(job, style, label)?;
    if idx::type_code(labels.element).is_none() {
        // The labels came from a .npy file, in a type that IDX lacks.
        labels = ArrayLabels::build_plain(job, label)?;
    }
    let gzip = extension(target) == "gz";
    write_file(target, |out| idx::write(images, gzip, out))?;
    write_file(&labels_to_write(target), |out| {
        idx::write(labels, gzip, out)
    })
}
