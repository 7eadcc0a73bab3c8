//! Sets whose images and labels are two array files side by side.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::{idx, npy};
use crate::array::{Array, ArrayImages, ArrayLabels, Arrays};
use crate::dataset::{Source, Style};
use crate::error::{InFile, Parsed, Result, some_of};
use crate::labels::Labels;
use crate::{Format, ReadOptions, limits, text};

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

/// Where the labels of `images` may be, likeliest first.
fn candidates(images: &Path) -> Vec<PathBuf> {
    let name = text::file_name(images);
    let swap = |&(from, to): &(&str, &str)| {
        let stands_alone = |&(at, _): &(usize, &str)| {
            !name[..at].ends_with(char::is_alphabetic)
                && !name[at + from.len()..].starts_with(char::is_alphabetic)
        };
        let (at, _) = name.rmatch_indices(from).find(stands_alone)?;
        Some(format!(
            "{}{to}{}",
            &name[..at],
            name[at + from.len()..]
                .replace("idx3", "idx1")
                .replace("idx4", "idx1")
        ))
    };
    let (stem, extensions) = name.split_at(name.find('.').unwrap_or(name.len()));
    let suffixed = ["-", "_"].map(|joint| format!("{stem}{joint}labels{extensions}"));
    WORDS
        .iter()
        .filter_map(swap)
        .chain(suffixed)
        .map(|name| images.with_file_name(name))
        .collect()
}

pub(super) fn labels_to_write(images: &Path) -> PathBuf {
    candidates(images).swap_remove(0)
}

fn find_labels(images: &Path) -> Option<PathBuf> {
    // Only one of the two files may have been unpacked.
    let other_packing = |path: &PathBuf| match text::extension(path).as_str() {
        "gz" => path.with_extension(""),
        _ => path.with_added_extension("gz"),
    };
    candidates(images)
        .into_iter()
        .flat_map(|path| [path.clone(), other_packing(&path)])
        .find(|path| path.is_file())
}

fn read_array(path: &Path) -> Parsed<Array> {
    let mut input = BufReader::new(limits::open_file(path)?);
    match input
        .fill_buf()
        .map_err(|error| error.to_string())?
        .starts_with(npy::MAGIC)
    {
        true => npy::parse(input),
        false => Ok(idx::parse(input)?.0),
    }
}

pub(super) fn read(
    path: &Path,
    format: Format,
    images: Array,
    options: &ReadOptions,
    style: impl FnOnce(Arrays) -> Style,
) -> Result<Source> {
    let mut notes = Vec::new();
    if images.shape.len() == 1 {
        return Err("this file has one value a row, like labels; give the images file instead")
            .in_file(path);
    }
    let (store, images) = ArrayImages::read(images, options, &mut notes).in_file(path)?;
    let labels_file = options.labels.clone().or_else(|| find_labels(path));
    let (labels, coding) = match &labels_file {
        Some(file) => {
            let array = read_array(file).in_file(file)?;
            let (labels, coding) =
                ArrayLabels::read(array, store.len(), None, options, &mut notes).in_file(file)?;
            (labels, Some(coding))
        }
        None => {
            let tried = some_of(candidates(path).iter().map(|path| text::file_name(path)));
            let problem = format!(
                "no labels file is beside it (looked for {tried}); name it with --labels FILE"
            );
            (Labels::absent(options, problem).in_file(path)?, None)
        }
    };
    let style = style(Arrays {
        images,
        labels: coding,
    });
    Ok(Source {
        path: path.into(),
        format,
        store,
        labels,
        notes,
        style,
        companions: Vec::from_iter(labels_file),
    })
}
