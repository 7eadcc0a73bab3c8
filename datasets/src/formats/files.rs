//! Writes the files that several formats have in common: images and class names.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::decode::sniff_extension;
use crate::error::{Fallible, bail};
use crate::job::Job;
use crate::paths::{folder_of, stays_inside};
use crate::text;

pub(super) const CLASSES_FILE: &str = "classes.txt";
/// Starts the names that are made up for image files. A number follows, which gives the order.
const NUMBERED: &str = "mutaug-";

/// Creates a file and its folder, and reports a full disk, which dropping a buffer would hide.
pub(super) fn write_file(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> Fallible,
) -> Fallible {
    fs::create_dir_all(folder_of(path))?;
    let mut out = BufWriter::new(File::create_new(path)?);
    fill(&mut out)?;
    let file = out.into_inner().map_err(io::IntoInnerError::into_error)?;
    Ok(file.sync_all()?)
}

/// The same for text, which `fill` gives as UTF-8 and which is stored in the set's own encoding.
pub(super) fn write_text(
    job: &Job,
    path: &Path,
    fill: impl FnOnce(&mut Vec<u8>) -> Fallible,
) -> Fallible {
    let mut bytes = Vec::new();
    fill(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    write_file(path, |out| {
        Ok(out.write_all(&job.source.encoding.encode(&text))?)
    })
}

/// Writes every image below `root` and returns their paths from there.
///
/// In the set's own format, a file below `source_root` keeps its path if that is free. Any other
/// image gets a numbered name in `folder(index)`.
pub(super) fn write_images(
    job: &Job,
    root: &Path,
    source_root: &Path,
    folder: impl Fn(usize) -> Fallible<PathBuf>,
) -> Fallible<Vec<PathBuf>> {
    let kept: Vec<Option<PathBuf>> = (0..job.len())
        .map(|index| kept_path(job, index, source_root))
        .collect();
    let first_number = first_free_number(job, kept.iter().flatten().map(PathBuf::as_path));
    let mut taken = TakenNames::default();
    let mut paths = Vec::new();
    for (index, kept) in kept.into_iter().enumerate() {
        let bytes = job.encoded(index)?;
        let path = match kept {
            // Names that differ only in case are kept where they can be, since a numbered file
            // would be read later.
            Some(path) if !root.join(&path).exists() => {
                taken.take(&path);
                path
            }
            _ => {
                let number = first_number + number_of(job, index);
                let extension = sniff_extension(&bytes).unwrap_or("png");
                taken.take_numbered(&folder(index)?, number, extension)?
            }
        };
        let full = root.join(&path);
        fs::create_dir_all(full.parent().unwrap_or(root))?;
        File::create_new(&full)?.write_all(&bytes)?;
        paths.push(path);
    }
    Ok(paths)
}

fn kept_path(job: &Job, index: usize, source_root: &Path) -> Option<PathBuf> {
    if !job.is_own_format() && job.format.places().is_none() {
        return None;
    }
    job.path_below(index, source_root)
        .filter(|path| stays_inside(path))
}

/// What is added to each [`number_of`] an image, so that the numbers go on from those of an earlier
/// enlargement among the `kept` paths.
pub(super) fn first_free_number<'a>(job: &Job, kept: impl Iterator<Item = &'a Path>) -> u64 {
    let highest = kept.filter_map(number_in_name).max();
    highest.map_or(0, |number| {
        (number + 1).saturating_sub(job.rows.len() as u64)
    })
}

pub(super) fn numbered_stem(number: u64) -> String {
    format!("{NUMBERED}{number:06}")
}

pub(super) fn number_of(job: &Job, index: usize) -> u64 {
    let originals = job.rows.len();
    if index < originals {
        return index as u64;
    }
    let number = originals.saturating_add(job.numbers[index - originals]);
    // `number_in_name` reads no larger numbers.
    number.min(u32::MAX as usize) as u64
}

/// The number in a name that was made up for an image file.
pub(crate) fn number_in_name(path: &Path) -> Option<u64> {
    let digits = path.file_stem()?.to_str()?.strip_prefix(NUMBERED)?;
    digits.parse::<u32>().ok().map(u64::from)
}

/// The paths in use, in lower case, since some file systems ignore case.
#[derive(Default)]
struct TakenNames(HashSet<String>);

impl TakenNames {
    /// Returns whether `path` was free.
    fn take(&mut self, path: &Path) -> bool {
        self.0.insert(path.to_string_lossy().to_lowercase())
    }

    /// Takes the first free name with a number from `first` on.
    fn take_numbered(&mut self, folder: &Path, first: u64, extension: &str) -> Fallible<PathBuf> {
        for number in first.. {
            let path = folder.join(format!("{}.{extension}", numbered_stem(number)));
            if self.take(&path) {
                return Ok(path);
            }
        }
        bail!("no name is free")
    }
}

/// Records the class order, which the names that remain in a subset would not give.
///
/// Unless the labels are written `as_in_source`, they are indices. No file is written then if a
/// name such as "2" would be mistaken for the index of another class.
pub(super) fn write_class_names(job: &Job, path: &Path, as_in_source: bool) -> Fallible {
    let names = job.class_names();
    for name in names {
        if name.contains(['\n', '\r']) || name.trim().is_empty() {
            bail!("the class name {name:?} does not fit on a line of a classes file; rename it");
        }
    }
    let would_mislead = names
        .iter()
        .enumerate()
        .any(|(class, name)| text::number(name).is_some_and(|number| number != class as f64));
    if names.is_empty() || (would_mislead && !as_in_source) {
        return Ok(());
    }
    write_text(job, path, |out| {
        for name in names {
            writeln!(out, "{name}")?;
        }
        Ok(())
    })
}
