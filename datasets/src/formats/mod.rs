//! The formats, and telling them apart.

mod folders;
pub(crate) mod idx;
pub(crate) mod npy;
mod npz;
mod pair;

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::array::Arrays;
use crate::dataset::Source;
use crate::error::{InFile, Parsed, Result};
use crate::writing::{Job, Written};
use crate::{Dataset, Error, ReadOptions, limits, text};

/// A way to store a labelled image set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A NumPy archive with an array of images and one of labels.
    Npz,
    /// A NumPy array of images beside one of labels.
    Npy,
    /// An IDX file of images beside one of labels, as in MNIST.
    Idx,
    /// A folder of image files for each class.
    Folders,
}

/// What a reader keeps so that its writer can write the set back in kind.
pub(crate) enum Style {
    /// Nothing: the writer uses its defaults.
    Plain,
    Npz(npz::NpzStyle),
    Npy(Arrays),
    Idx {
        arrays: Arrays,
        gzipped: bool,
    },
    Folders,
}

struct Entry {
    format: Format,
    name: &'static str,
    /// What follows the stem in the name of an enlarged set.
    suffix: &'static str,
    read: fn(&Path, &ReadOptions) -> Result<Source>,
    write: fn(&Job, &Path) -> Written,
}

/// In the order of [`Format`]'s variants.
const FORMATS: &[Entry] = &[
    Entry { format: Format::Npz, name: "npz", suffix: ".npz", read: npz::read, write: npz::write },
    Entry { format: Format::Npy, name: "npy", suffix: "-images.npy", read: npy::read, write: npy::write },
    Entry { format: Format::Idx, name: "idx", suffix: "-images-idx3-ubyte", read: idx::read, write: idx::write },
    Entry { format: Format::Folders, name: "folders", suffix: "", read: folders::read, write: folders::write },
];

impl Format {
    /// Every format.
    pub fn all() -> impl Iterator<Item = Format> {
        FORMATS.iter().map(|entry| entry.format)
    }

    fn entry(self) -> &'static Entry {
        &FORMATS[self as usize]
    }
}

fn format_names() -> String {
    FORMATS.iter().map(|entry| entry.name).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.entry().name)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = Self::all().find(|format| format.entry().name.eq_ignore_ascii_case(text));
        known.ok_or_else(|| Error(format!("unknown format {text:?}; use {}", format_names())))
    }
}

pub(crate) fn read(path: &Path, options: &ReadOptions) -> Result<Source> {
    let format = if path.is_dir() { Format::Folders } else { detect_file(path).in_file(path)? };
    if options.labels.is_some() && !matches!(format, Format::Idx | Format::Npy) {
        return Err(format!("--labels is for IDX and .npy images, and this set ({format}) has its own")).in_file(path);
    }
    (format.entry().read)(path, options)
}

/// Goes by content where a format has a signature, since names are often wrong.
fn detect_file(path: &Path) -> Parsed<Format> {
    let mut start = Vec::new();
    limits::open_file(path)?.take(64).read_to_end(&mut start).map_err(|error| error.to_string())?;
    match start[..] {
        [] => Err("the file is empty".into()),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Ok(Format::Npz),
        _ if start.starts_with(npy::MAGIC) => Ok(Format::Npy),
        _ if start.starts_with(idx::GZIP_MAGIC) => Ok(Format::Idx),
        [0, 0, 8..=14, 1..=4, ..] => Ok(Format::Idx),
        _ => Err(format!("not a set in a known format ({})", format_names())),
    }
}

pub(crate) fn write(job: &Job, target: &Path) -> Written {
    (job.format.entry().write)(job, target)
}

/// Where an enlarged set goes, from the folder that it is written to.
pub(crate) fn enlarged_name(source: &Source, stem: &str) -> PathBuf {
    let name = format!("{stem}{}", source.format.entry().suffix);
    match &source.style {
        Style::Idx { gzipped: true, .. } => format!("{name}.gz").into(),
        _ => name.into(),
    }
}

/// The format that the name `out` asks for. Where it fits several, that of `set` wins.
pub(crate) fn from_name(out: &Path, _set: &Dataset) -> Parsed<Format> {
    let name = text::file_name(out).to_lowercase();
    match text::extension(out).as_str() {
        "npz" => Ok(Format::Npz),
        "npy" => Ok(Format::Npy),
        "idx" => Ok(Format::Idx),
        _ if name.trim_end_matches(".gz").ends_with("ubyte") => Ok(Format::Idx),
        "" => Ok(Format::Folders),
        _ => Err(format!("the name does not tell the format; choose one of {}", format_names())),
    }
}
