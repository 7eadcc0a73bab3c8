//! A folder of photos, and one of masks with the same names.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::{IMAGES, Own, PartsStyle, files_below, mask_file, spelled};
use crate::error::{Fallible, bail, counted, some_of};
use crate::formats::files::{CLASSES_FILE, write_class_names, write_file};
use crate::formats::folders::is_image;
use crate::job::Job;
use crate::labels::{Labels, given_classes, names_beside};
use crate::source::Source;
use crate::store::{Encoded, Place, Store};
use crate::system::terminal;
use crate::{Format, Label, Mask, ReadOptions};

const MASKS: &str = "masks";
/// Tools add one of these to the name of a mask.
const ENDINGS: [&str; 4] = ["", "_mask", "_seg", "_label"];

pub(super) struct MaskStyle {
    /// For each row, its file.
    files: Vec<PathBuf>,
    palette: Option<Vec<u8>>,
    /// The value that is stored for each class, and the class for each value.
    pub stored: [u8; 256],
    pub classes: [u8; 256],
}

/// The masks below a folder, by their names without an extension.
pub(super) struct MaskFolder(BTreeMap<String, PathBuf>);

impl MaskFolder {
    pub fn at(folder: &Path) -> Self {
        let named = |file: PathBuf| (stem_of(file.strip_prefix(folder).unwrap_or(&file)), file);
        Self(
            files_below(folder, is_image)
                .into_iter()
                .map(named)
                .collect(),
        )
    }

    /// Those that are named after a `photo`, whose path starts from its own folder.
    pub fn files_for(&self, photo: &Path) -> impl Iterator<Item = &PathBuf> + use<'_> {
        let name = stem_of(photo);
        ENDINGS
            .iter()
            .filter_map(move |ending| self.0.get(&format!("{name}{ending}")))
    }
}

fn stem_of(file: &Path) -> String {
    spelled(&file.with_extension(""))
}

pub(super) fn is_set(path: &Path) -> bool {
    path.join(IMAGES).is_dir() && path.join(MASKS).is_dir()
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Fallible<(Source, PartsStyle)> {
    let folder = if path.join(IMAGES).is_dir() {
        path.join(IMAGES)
    } else {
        path.into()
    };
    let mask_folder = options.masks.clone().unwrap_or(path.join(MASKS));
    let mut notes = Vec::new();
    let (photos, files) = pair_up(&folder, &mask_folder, &mut notes)?;
    let photos = photos.into_iter().map(|photo| Encoded {
        origin: spelled(photo.strip_prefix(&folder).unwrap_or(&photo)),
        place: Place::File(photo),
    });
    let store = Store::from_files(photos.collect(), options, &mut notes)?;
    let read = files.par_iter().enumerate().map(|(row, file)| {
        let fitted = |(mask, palette)| Ok((upright(mask, &store, row)?, palette));
        let read = mask_file::read(file).and_then(fitted);
        read.map_err(|problem| problem.context(terminal::name(file.display())))
    });
    let (masks, palettes): (Vec<Mask>, Vec<_>) =
        read.collect::<Fallible<Vec<_>>>()?.into_iter().unzip();

    let mut classes: [u8; 256] = std::array::from_fn(|value| value as u8);
    let values = BTreeSet::from_iter(masks.iter().flat_map(Mask::classes).copied());
    let ignored = options.ignore_index.unwrap_or(Mask::IGNORED);
    // Black and white masks have two classes, and not one with pixels that are ignored.
    if options.ignore_index.is_none() && values.iter().all(|&value| value == 0) {
        classes.swap(1, Mask::IGNORED.into());
    } else if ignored != Mask::IGNORED {
        if masks.iter().any(Mask::has_ignored) {
            notes.push(format!(
                "The masks' value {} is ignored too.",
                Mask::IGNORED
            ));
        }
        classes[usize::from(ignored)] = Mask::IGNORED;
    }
    let stored = std::array::from_fn(|class| {
        let value = classes.iter().position(|&own| usize::from(own) == class);
        value.unwrap_or(class) as u8
    });
    let labels = masks
        .par_iter()
        .map(|mask| Label::Mask(Arc::new(mask.renumbered(&classes))));
    let mut labels = Labels::from_values(labels.collect());
    let own_names = names_beside(&path.join(CLASSES_FILE), options, &mut notes)?;
    labels.class_names = given_classes(options)?
        .map(|list| list.names)
        .or(own_names)
        .unwrap_or_default();
    let source = Source {
        path: path.into(),
        format: Format::Masks,
        store,
        labels,
        notes,
        companions: [files.clone(), vec![path.join(CLASSES_FILE)]].concat(),
        is_split: false,
        encoding: options.encoding,
    };
    let own = Own::Masks(Box::new(MaskStyle {
        files,
        palette: palettes.into_iter().flatten().next(),
        stored,
        classes,
    }));
    Ok((
        source,
        PartsStyle {
            images: folder,
            own,
        },
    ))
}

/// The photos that have a mask, and those masks.
fn pair_up(
    photos: &Path,
    masks: &Path,
    notes: &mut Vec<String>,
) -> Fallible<(Vec<PathBuf>, Vec<PathBuf>)> {
    if !masks.is_dir() {
        bail!(
            "{} is no folder; give that of the masks as --masks",
            terminal::name(masks.display())
        );
    }
    let folder = MaskFolder::at(masks);
    let (mut pairs, mut without) = (Vec::new(), Vec::new());
    for photo in files_below(photos, is_image) {
        let name = photo.strip_prefix(photos).unwrap_or(&photo);
        match folder.files_for(name).find(|mask| **mask != photo) {
            _ if photo.starts_with(masks) && masks != photos => {}
            Some(mask) => pairs.push((photo, mask.clone())),
            None => without.push(stem_of(name)),
        }
    }
    if pairs.is_empty() {
        bail!(
            "none of its photos has a mask in {}; name each mask like its photo",
            terminal::name(masks.display())
        );
    }
    if !without.is_empty() {
        let photos = counted(without.len(), "photo");
        notes.push(format!(
            "{photos} without a mask are left out: {}.",
            some_of(without)
        ));
    }
    Ok(pairs.into_iter().unzip())
}

/// A mask that fits its photo's pixels as they are stored is turned with them.
fn upright(mask: Mask, store: &Store, row: usize) -> Fallible<Mask> {
    let Some([height, width, _]) = store.size(row) else {
        return Ok(mask);
    };
    let turns = store.quarter_turns(row);
    if mask.size() == [height, width] {
        return Ok(mask);
    }
    if mask.size() != [width, height] || turns.is_multiple_of(2) {
        let [own_height, own_width] = mask.size();
        bail!(
            "it is {own_width} wide and {own_height} high, and its photo is {width} by {height}; \
             resize it by the nearest pixel"
        );
    }
    let stored = mask.pixels();
    let turned = (0..height * width).map(|at| match (turns, at / width, at % width) {
        (1, y, x) => stored[(width - 1 - x) * height + y],
        (_, y, x) => stored[x * height + height - 1 - y],
    });
    Ok(Mask::new([height, width], &Vec::from_iter(turned)))
}

/// `names` are those of the photos, which have been written.
pub(super) fn write(job: &Job, style: &MaskStyle, target: &Path, names: &[PathBuf]) -> Fallible {
    for (index, name) in names.iter().enumerate() {
        let bytes = match (job.row(index), job.label(index).mask()) {
            (None, Some(mask)) => {
                mask_file::encode(&mask.renumbered(&style.stored), style.palette.as_deref())?
            }
            (row, _) => Place::File(style.files[row.unwrap_or(0)].clone()).bytes()?,
        };
        let path = target.join(MASKS).join(name.with_extension("png"));
        write_file(&path, |out| Ok(out.write_all(&bytes)?))?;
    }
    write_class_names(job, &target.join(CLASSES_FILE), true)
}
