//! Hands a set to the reader or the writer of its format.
//!
//! A reader returns the set and its *style*: the keys, types and columns that the files used. A
//! writer takes that style, or `None` to use its defaults for a set that came in another format.

mod cifar;
mod csv_list;
mod detect;
mod files;
mod folders;
pub(crate) mod idx;
mod json_list;
mod listed;
mod locate;
pub(crate) mod npy;
mod npz;
mod one_hot;
mod pair;
mod parquet;
pub(crate) mod parts;
mod pixel_csv;
pub(crate) mod results;
mod shards;
mod webdataset;

pub(crate) use files::number_in_name;

use std::path::{Path, PathBuf};

pub(crate) use detect::from_name;

use self::shards::Shards;
use crate::array::Arrays;
use crate::error::{Fallible, InFile, Result};
use crate::job::Job;
use crate::source::Source;
use crate::splits::{self, Role};
use crate::table::Table;
use crate::{Error, Format, LabelKind, Purpose, ReadOptions, paths};

/// What a reader keeps so that the set can be written back in the same way.
pub(crate) enum Style {
    /// There is nothing to keep.
    Plain,
    Npz(npz::NpzStyle),
    Npy(Arrays),
    Idx(pair::IdxStyle),
    Csv(csv_list::CsvStyle),
    Json(json_list::JsonStyle),
    Parquet(parquet::ParquetStyle),
    Cifar(cifar::CifarStyle),
    Pixels(pixel_csv::PixelStyle),
    WebDataset(webdataset::WebDatasetStyle),
    Parts(parts::PartsStyle),
}

pub(crate) fn read(path: &Path, options: &ReadOptions) -> Result<(Source, Style)> {
    if let Some(found) = parts::find(path, options)? {
        let (source, style) = parts::read(&found, options)?;
        check_split(path, &source, options)?;
        return Ok((source, Style::Parts(style)));
    }
    match options.kind {
        Some(kind) if kind.has_places() && options.labels_optional => {
            let photos_alone = ReadOptions {
                labels_optional: true,
                skip_bad: options.skip_bad,
                ignore_exif: options.ignore_exif,
                ..ReadOptions::default()
            };
            return read(path, &photos_alone);
        }
        Some(LabelKind::Boxes) if path.exists() => {
            let message =
                "it has no boxes; give COCO's JSON, YOLO's data.yaml or a folder of Pascal VOC";
            return Err(Error::file(path, message));
        }
        Some(LabelKind::Mask) if path.exists() => {
            return Err(Error::file(
                path,
                "it has no masks; give their folder as --masks",
            ));
        }
        _ => {}
    }
    let location = locate::locate(path, options)?;
    let mut options = options.clone();
    if location.is_split {
        options.split = None;
    }
    let (mut source, style) = read_located(&location.path, &options)?;
    source.notes.splice(..0, location.notes);

    check_split(path, &source, &options)?;
    let is_list = matches!(style, Style::Csv(_) | Style::Json(_));
    if options.images.is_some() && !is_list && options.purpose != Purpose::Training {
        let message =
            "--images is for a list of paths, and this set holds its images; leave it out";
        return Err(Error::file(path, message));
    }
    Ok((source, style))
}

/// Fails if a split is asked for, and the set is neither split nor named after it.
fn check_split(path: &Path, source: &Source, options: &ReadOptions) -> Result<()> {
    let own_role = Role::mentioned_in(&paths::file_name(&source.path));
    if let Some(split) = splits::asked_for(options)
        && !source.is_split
        && (own_role.is_none() || own_role != Role::mentioned_in(split))
    {
        let message = format!("it has no splits, so none is {split:?}; leave out --split");
        return Err(Error::file(path, message));
    }
    Ok(())
}

fn read_located(path: &Path, options: &ReadOptions) -> Result<(Source, Style)> {
    let format = detect::from_content(path)?;
    if options.labels.is_some() && !matches!(format, Format::Idx | Format::Npy) {
        let message =
            format!("--labels is for IDX and .npy images, and this set ({format}) has its own");
        return Err(Error::file(path, message));
    }
    let shards = || Shards::find(path, format, options).in_file(path);
    Ok(match format {
        Format::Npz => wrap(npz::read(path, options).in_file(path)?, Style::Npz),
        Format::Npy => wrap(pair::read_npy(path, options)?, Style::Npy),
        Format::Idx => wrap(pair::read_idx(path, options)?, Style::Idx),
        Format::Folders => (folders::read(path, options)?, Style::Plain),
        Format::Csv | Format::Tsv | Format::PixelCsv => read_table(path, options).in_file(path)?,
        Format::JsonLines => wrap(json_list::read(path, options).in_file(path)?, Style::Json),
        Format::ImageFolder => read_image_folder(path, options).in_file(path)?,
        Format::Parquet => wrap(
            parquet::read(&shards()?, options).in_file(path)?,
            Style::Parquet,
        ),
        Format::WebDataset => wrap(
            webdataset::read(shards()?, options).in_file(path)?,
            Style::WebDataset,
        ),
        Format::Cifar => wrap(cifar::read(path, options).in_file(path)?, Style::Cifar),
        Format::Coco | Format::Yolo | Format::Voc | Format::Masks => {
            unreachable!("`parts` finds these")
        }
    })
}

/// Puts a reader's own style into its variant of [`Style`].
fn wrap<S>((source, style): (Source, S), variant: fn(S) -> Style) -> (Source, Style) {
    (source, variant(style))
}

/// Reads any delimited text: a list, or a table of pixels.
fn read_table(path: &Path, options: &ReadOptions) -> Fallible<(Source, Style)> {
    let table = Table::of_text(crate::text::read(path, options.encoding)?)?;
    if pixel_csv::holds_pixels(&table, &listed::Finder::new(path, options)) {
        Ok(wrap(pixel_csv::read(path, &table, options)?, Style::Pixels))
    } else {
        Ok(wrap(csv_list::read(path, &table, options)?, Style::Csv))
    }
}

/// A Hugging Face image folder is a list with a fixed name.
fn read_image_folder(metadata: &Path, options: &ReadOptions) -> Fallible<(Source, Style)> {
    let (mut source, style) = if paths::extension(metadata) == "csv" {
        read_table(metadata, options)?
    } else {
        wrap(json_list::read(metadata, options)?, Style::Json)
    };
    if source.format != Format::PixelCsv {
        source.format = Format::ImageFolder;
    }
    Ok((source, style))
}

/// For each row of the `source`, the cell in the further column or array with one of these `names`, if it has one.
pub(crate) fn column(
    source: &Source,
    style: &Style,
    names: &[&str],
) -> Fallible<Option<Vec<String>>> {
    match style {
        Style::Npz(style) => style.column(&source.path, names),
        Style::Csv(style) => Ok(style.column(names)),
        Style::Json(style) => Ok(style.column(names)),
        _ => Ok(None),
    }
}

/// `style` is that of the job's source.
pub(crate) fn write(job: &Job, style: &Style, target: &Path) -> Fallible {
    if !job.is_own_format() && job.format.places().is_none() {
        return write_plain(job, target);
    }
    match style {
        Style::Plain => write_plain(job, target),
        Style::Npz(style) => npz::write(job, Some(style), target),
        Style::Npy(arrays) => pair::write_npy(job, Some(arrays), target),
        Style::Idx(style) => pair::write_idx(job, Some(&style.arrays), target),
        Style::Csv(style) => csv_list::write(job, Some(style), target),
        Style::Json(style) => json_list::write(job, Some(style), target),
        Style::Parquet(style) => parquet::write(job, Some(style), target),
        Style::Cifar(style) => cifar::write(job, Some(style), target),
        Style::Pixels(style) => pixel_csv::write(job, Some(style), target),
        Style::WebDataset(style) => webdataset::write(job, Some(style), target),
        Style::Parts(style) => parts::write(job, style, target),
    }
}

fn write_plain(job: &Job, target: &Path) -> Fallible {
    match job.format {
        Format::Npz => npz::write(job, None, target),
        Format::Npy => pair::write_npy(job, None, target),
        Format::Idx => pair::write_idx(job, None, target),
        Format::Folders => folders::write(job, target),
        Format::Csv | Format::Tsv | Format::ImageFolder => csv_list::write(job, None, target),
        Format::JsonLines => json_list::write(job, None, target),
        Format::Parquet => parquet::write(job, None, target),
        Format::Cifar => cifar::write(job, None, target),
        Format::PixelCsv => pixel_csv::write(job, None, target),
        Format::WebDataset => webdataset::write(job, None, target),
        Format::Coco | Format::Yolo | Format::Voc | Format::Masks => {
            unreachable!("a job checks its format")
        }
    }
}

/// Where an enlarged set goes, from the folder that it is written to.
pub(crate) fn enlarged_name(source: &Source, style: &Style, stem: &str) -> PathBuf {
    let is_gzipped = matches!(style, Style::Idx(style) if style.is_gzipped);
    let suffix = match source.format {
        Format::Npz => ".npz",
        Format::Npy => "-images.npy",
        Format::Idx if is_gzipped => "-images-idx3-ubyte.gz",
        Format::Idx => "-images-idx3-ubyte",
        Format::Folders | Format::ImageFolder => "",
        Format::Coco | Format::Yolo | Format::Voc | Format::Masks => "",
        Format::Parquet => ".parquet",
        Format::Cifar => ".bin",
        Format::PixelCsv => ".csv",
        Format::WebDataset => ".tar",
        // A list shares a folder with copies of its images, so that the two arrive together.
        Format::Csv | Format::Tsv | Format::JsonLines => {
            return Path::new(stem).join(source.path.file_name().unwrap_or_default());
        }
    };
    format!("{stem}{suffix}").into()
}
