//! Sets whose labels belong to parts of a photo: boxes or masks.

mod answers;
mod boxed;
mod classes;
mod coco;
mod mask_file;
mod masks;
mod voc;
mod yolo;

use std::path::{Path, PathBuf};

use super::folders::{entries, is_ignored};
use crate::error::{Fallible, InFile, Result};
use crate::job::Job;
use crate::source::Source;
use crate::splits::{self, Role};
use crate::{Format, LabelKind, Mask, ReadOptions, limits, paths};

/// The folder of a written set that holds its photos.
const IMAGES: &str = "images";

/// What a reader keeps so that the set can be written back in the same way.
pub(crate) struct PartsStyle {
    /// The folder that the photos' names start from.
    images: PathBuf,
    own: Own,
}

enum Own {
    Coco(Box<coco::CocoStyle>),
    Yolo(yolo::YoloStyle),
    Voc(voc::VocStyle),
    Masks(Box<masks::MaskStyle>),
}

impl PartsStyle {
    /// The value that its masks have for pixels that do not count.
    pub fn ignored_value(&self) -> Option<u8> {
        match &self.own {
            Own::Masks(own) => Some(own.stored[usize::from(Mask::IGNORED)]),
            _ => None,
        }
    }
}

/// A set that has been recognised.
pub(crate) struct Found {
    pub format: Format,
    /// Its main file, or its folder.
    path: PathBuf,
    /// If it is one of several splits, they say which.
    notes: Vec<String>,
}

/// The set of boxes or masks at `path`, if there is one and no other labels are asked for.
pub(crate) fn find(path: &Path, options: &ReadOptions) -> Result<Option<Found>> {
    let is_wanted = may_be(LabelKind::Boxes, options) || may_be(LabelKind::Mask, options);
    if (options.labels_optional && options.kind.is_none()) || !is_wanted {
        return Ok(None);
    }
    let splits = listing(path).into_iter().filter(|split| {
        Role::named(&paths::file_name(split)).is_some()
            && matches!(Found::at(split, options), Ok(Some(_)))
    });
    let found = match Found::at(path, options) {
        Ok(None) => Found::among(&Vec::from_iter(splits), options),
        found => found,
    };
    found.in_file(path)
}

impl Found {
    fn at(path: &Path, options: &ReadOptions) -> Fallible<Option<Self>> {
        let found = |format, path: PathBuf| Self {
            format,
            path,
            notes: Vec::new(),
        };
        if options.masks.is_some() || (may_be(LabelKind::Mask, options) && masks::is_set(path)) {
            return Ok(Some(found(Format::Masks, path.into())));
        }
        if !may_be(LabelKind::Boxes, options) {
            return Ok(None);
        }
        if let Some(main) = yolo::find(path) {
            return Ok(Some(found(Format::Yolo, main)));
        }
        match &coco::files_at(path)[..] {
            [] => Ok(voc::find(path).map(|root| found(Format::Voc, root))),
            [file] => Ok(Some(found(Format::Coco, file.clone()))),
            files => Self::among(files, options),
        }
    }

    /// The set in one of these files or folders, which are named after splits.
    fn among(splits: &[PathBuf], options: &ReadOptions) -> Fallible<Option<Self>> {
        if splits.is_empty() {
            return Ok(None);
        }
        let mut notes = Vec::new();
        let names = Vec::from_iter(splits.iter().map(|split| paths::file_name(split)));
        let chosen = &splits[position_of_split(&names, options, &mut notes)?];
        Ok(Self::at(chosen, options)?.map(|found| Self { notes, ..found }))
    }
}

fn may_be(kind: LabelKind, options: &ReadOptions) -> bool {
    options.kind.is_none_or(|wanted| wanted == kind)
}

pub(crate) fn read(found: &Found, options: &ReadOptions) -> Result<(Source, PartsStyle)> {
    let path = &found.path;
    let read = match found.format {
        Format::Coco => coco::read,
        Format::Yolo => yolo::read,
        Format::Voc => voc::read,
        _ => masks::read,
    };
    let (mut source, style) = read(path, options).in_file(path)?;
    source.is_split |= !found.notes.is_empty();
    source.notes.splice(..0, found.notes.clone());
    Ok((source, style))
}

/// Writes the folder `target`. `style` is that of the job's source.
pub(crate) fn write(job: &Job, style: &PartsStyle, target: &Path) -> Fallible {
    let own = Some(&style.own).filter(|_| job.is_own_format());
    let photos = |folder: &Path| {
        super::files::write_images(job, folder, &style.images, |_| Ok(PathBuf::new()))
    };
    match (job.format, own) {
        (_, Some(Own::Voc(own))) => voc::write(job, Some(own), target, photos),
        (Format::Voc, _) => voc::write(job, None, target, photos),
        (format, own) => {
            let names = photos(&target.join(IMAGES))?;
            match (format, own) {
                (_, Some(Own::Coco(own))) => coco::write(job, Some(own), target, &names),
                (_, Some(Own::Yolo(own))) => yolo::write(job, Some(own), target, &names),
                (_, Some(Own::Masks(own))) => masks::write(job, own, target, &names),
                (Format::Coco, _) => coco::write(job, None, target, &names),
                _ => yolo::write(job, None, target, &names),
            }
        }
    }
}

fn position_of_split(
    names: &[String],
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Fallible<usize> {
    if names.len() == 1 && splits::asked_for(options).is_none() {
        return Ok(0);
    }
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let chosen = splits::choose(&names, options, notes)?;
    Ok(names.iter().position(|&name| name == chosen).unwrap_or(0))
}

/// What a folder holds, in order. Anything else holds nothing.
fn listing(folder: &Path) -> Vec<PathBuf> {
    let mut paths = entries(folder).unwrap_or_default();
    paths.retain(|path| !is_ignored(path));
    paths
}

/// The files below a `folder` that are `wanted`, in order.
fn files_below(folder: &Path, wanted: fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut pending = vec![(folder.to_owned(), 0)];
    while let Some((folder, depth)) = pending.pop() {
        for path in listing(&folder) {
            if !path.is_dir() {
                files.extend(wanted(&path).then_some(path));
            } else if depth < limits::FOLDER_DEPTH {
                pending.push((path, depth + 1));
            }
        }
    }
    files.sort();
    files
}

/// With forward slashes, as a set's files spell it.
fn spelled(path: &Path) -> String {
    let parts = path.iter().map(|part| part.to_string_lossy());
    Vec::from_iter(parts).join("/")
}
