//! The formats, and telling them apart.

mod cifar;
mod csv_list;
mod folders;
pub(crate) mod idx;
mod image_folder;
mod json_list;
mod listed;
pub(crate) mod npy;
mod npz;
mod pair;
mod parquet;
mod pixel_csv;

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::array::Arrays;
use crate::dataset::Source;
use crate::decode::{has_image_extension, sniff_extension};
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
    /// A list of paths and labels, divided by commas, semicolons, bars or spaces.
    Csv,
    /// A list of paths and labels, divided by tabs.
    Tsv,
    /// A list with a JSON object on each line.
    JsonLines,
    /// A Hugging Face image folder, with its labels in metadata.csv or metadata.jsonl.
    ImageFolder,
    /// Parquet with encoded images in a column, as Hugging Face datasets writes it.
    Parquet,
    /// A binary batch of CIFAR-10 or CIFAR-100.
    Cifar,
    /// A table with a column for each pixel.
    PixelCsv,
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
    Csv(csv_list::CsvStyle),
    Json(json_list::JsonStyle),
    Parquet(parquet::ParquetStyle),
    Cifar(cifar::CifarStyle),
    Pixels(pixel_csv::PixelStyle),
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
    Entry {
        format: Format::Npz,
        name: "npz",
        suffix: ".npz",
        read: npz::read,
        write: npz::write,
    },
    Entry {
        format: Format::Npy,
        name: "npy",
        suffix: "-images.npy",
        read: npy::read,
        write: npy::write,
    },
    Entry {
        format: Format::Idx,
        name: "idx",
        suffix: "-images-idx3-ubyte",
        read: idx::read,
        write: idx::write,
    },
    Entry {
        format: Format::Folders,
        name: "folders",
        suffix: "",
        read: folders::read,
        write: folders::write,
    },
    Entry {
        format: Format::Csv,
        name: "csv",
        suffix: "",
        read: csv_list::read,
        write: csv_list::write,
    },
    Entry {
        format: Format::Tsv,
        name: "tsv",
        suffix: "",
        read: csv_list::read,
        write: csv_list::write,
    },
    Entry {
        format: Format::JsonLines,
        name: "jsonl",
        suffix: "",
        read: json_list::read,
        write: json_list::write,
    },
    Entry {
        format: Format::ImageFolder,
        name: "imagefolder",
        suffix: "",
        read: image_folder::read,
        write: image_folder::write,
    },
    Entry {
        format: Format::Parquet,
        name: "parquet",
        suffix: ".parquet",
        read: parquet::read,
        write: parquet::write,
    },
    Entry {
        format: Format::Cifar,
        name: "cifar",
        suffix: ".bin",
        read: cifar::read,
        write: cifar::write,
    },
    Entry {
        format: Format::PixelCsv,
        name: "pixel-csv",
        suffix: ".csv",
        read: csv_list::read,
        write: pixel_csv::write,
    },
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
    FORMATS
        .iter()
        .map(|entry| entry.name)
        .collect::<Vec<_>>()
        .join(", ")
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
    let list = list_in(path)?;
    let path = list.as_deref().unwrap_or(path);
    let format = if path.is_dir() {
        detect_folder(path)?
    } else {
        detect_file(path).in_file(path)?
    };
    if options.labels.is_some() && !matches!(format, Format::Idx | Format::Npy) {
        return Err(format!(
            "--labels is for IDX and .npy images, and this set ({format}) has its own"
        ))
        .in_file(path);
    }
    (format.entry().read)(path, options)
}

/// The list that speaks for `folder`, if it is a folder and has one.
fn list_in(folder: &Path) -> Result<Option<PathBuf>> {
    for stem in listed::FOLDER_LISTS {
        let lists =
            ["csv", "tsv", "jsonl"].map(|extension| folder.join(stem).with_extension(extension));
        match lists
            .iter()
            .filter(|list| list.is_file() && !is_legend(list, folder))
            .collect::<Vec<_>>()[..]
        {
            [] => {}
            [list] => return Ok(Some(list.clone())),
            _ => {
                return Err(format!(
                    "it has several lists named {stem}; give one of them"
                ))
                .in_file(folder);
            }
        }
    }
    Ok(None)
}

/// Whether `list` names no images and stands beside class folders, as a table of class names does.
fn is_legend(list: &Path, folder: &Path) -> bool {
    let is_class = |path: &&PathBuf| path.is_dir() && !folders::is_litter(path);
    let lacks_images = |text: String| {
        !text
            .split(|c: char| !c.is_alphanumeric() && c != '.')
            .any(has_image_extension)
    };
    folders::entries(folder).is_ok_and(|entries| entries.iter().filter(is_class).count() > 1)
        && text::read(list).is_ok_and(lacks_images)
}

fn detect_folder(folder: &Path) -> Result<Format> {
    let has_shards = folders::entries(folder)?
        .iter()
        .any(|path| text::extension(path) == "parquet" && !folders::is_litter(path));
    Ok(if has_shards {
        Format::Parquet
    } else {
        Format::Folders
    })
}

/// Goes by content where a format has a signature, since names are often wrong.
fn detect_file(path: &Path) -> Parsed<Format> {
    let mut start = Vec::new();
    limits::open_file(path)?
        .take(64)
        .read_to_end(&mut start)
        .map_err(|error| error.to_string())?;
    let starts_object = start
        .iter()
        .filter(|byte| byte.is_ascii_graphic())
        .take(2)
        .eq(b"{\"");
    let extension = text::extension(path);
    match start[..] {
        [] => Err("the file is empty".into()),
        _ if start.starts_with(b"version https://git-lfs") => {
            Err("a Git LFS pointer; run `git lfs pull`".into())
        }
        // CIFAR has no signature, and its pixels can look like any.
        _ if extension == "bin" && path.metadata().is_ok_and(|file| cifar::fits(file.len())) => {
            Ok(Format::Cifar)
        }
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Ok(Format::Npz),
        _ if start.starts_with(npy::MAGIC) => Ok(Format::Npy),
        _ if start.starts_with(idx::GZIP_MAGIC) => Ok(Format::Idx),
        [0, 0, 8..=14, 1..=4, ..] => Ok(Format::Idx),
        _ if start.starts_with(parquet::MAGIC) => Ok(Format::Parquet),
        _ if extension == "bin" => Ok(Format::Cifar),
        _ if image_folder::METADATA
            .iter()
            .any(|name| path.ends_with(name)) =>
        {
            Ok(Format::ImageFolder)
        }
        _ if matches!(extension.as_str(), "csv" | "tsv" | "tab") => Ok(Format::Csv),
        _ if matches!(extension.as_str(), "jsonl" | "ndjson" | "json") || starts_object => {
            Ok(Format::JsonLines)
        }
        _ if matches!(extension.as_str(), "txt" | "lst" | "list") => Ok(Format::Csv),
        [0x80, 2..=5, ..] => Err(
            "a Python pickle, which is not loaded; save the arrays with np.savez or, for CIFAR, \
                                  use its binary version"
                .into(),
        ),
        _ if sniff_extension(&start).is_some() => {
            Err("a single image; give a folder or a list".into())
        }
        _ => Err(format!(
            "damaged, or not a set in a known format ({})",
            format_names()
        )),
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
        // A list shares a folder with copies of its images, so that the two arrive together.
        Style::Csv(_) | Style::Json(_) if source.format != Format::ImageFolder => {
            Path::new(&name).join(source.path.file_name().unwrap_or_default())
        }
        _ => name.into(),
    }
}

/// The format that the name `out` asks for. Where it fits several, that of `set` wins.
pub(crate) fn from_name(out: &Path, set: &Dataset) -> Parsed<Format> {
    let name = text::file_name(out).to_lowercase();
    match text::extension(out).as_str() {
        "npz" => Ok(Format::Npz),
        "npy" => Ok(Format::Npy),
        "idx" => Ok(Format::Idx),
        _ if name.trim_end_matches(".gz").ends_with("ubyte") => Ok(Format::Idx),
        "csv" if set.format() == Format::PixelCsv => Ok(Format::PixelCsv),
        "csv" => Ok(Format::Csv),
        "tsv" => Ok(Format::Tsv),
        "jsonl" | "ndjson" => Ok(Format::JsonLines),
        "parquet" => Ok(Format::Parquet),
        "bin" => Ok(Format::Cifar),
        "" if set.format() == Format::ImageFolder => Ok(Format::ImageFolder),
        "" => Ok(Format::Folders),
        _ => Err(format!(
            "the name does not tell the format; choose one of {}",
            format_names()
        )),
    }
}
