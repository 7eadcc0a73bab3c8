//! YOLO's text: a file of boxes for each photo, and a data.yaml that names the splits and classes.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_norway::Value;

use super::boxed::{BoxedSet, Convention, ListedBox, Numbers, Photo, boxes_of};
use super::classes::{OwnClasses, own_class};
use super::{IMAGES, Own, PartsStyle, files_below, listing, position_of_split, spelled};
use crate::error::{Fallible, bail, counted};
use crate::formats::files::{CLASSES_FILE, write_text};
use crate::formats::folders::is_image;
use crate::job::Job;
use crate::labels::names_beside;
use crate::source::Source;
use crate::system::terminal;
use crate::{Format, ReadOptions, Standing, limits, parse_class_names, paths, text};

const CONVENTION: Convention = Convention {
    numbers: Numbers::CentreAndSize,
    in_fractions: true,
};
const LABELS: &str = "labels";
const MAIN_FILE: &str = "data.yaml";
const SPLITS: [&str; 3] = ["train", "val", "test"];

pub(super) struct YoloStyle {
    /// For each row, the text of its file of boxes.
    texts: Vec<String>,
    names: Vec<String>,
    /// The model's class for each of those.
    pub classes: Vec<Option<usize>>,
}

/// The YAML file at or in `path`, or else that folder if it has photos and their labels.
pub(super) fn find(path: &Path) -> Option<PathBuf> {
    let is_yaml = |file: &Path| matches!(&*paths::extension(file), "yaml" | "yml");
    if is_yaml(path) {
        return Some(path.into());
    }
    let names_splits = |file: &PathBuf| {
        let fields = text::read(file, Default::default())
            .ok()
            .and_then(|text| fields_of(&text).ok());
        fields.is_some_and(|fields| fields.get("names").is_some() && !splits_of(&fields).is_empty())
    };
    let main = listing(path)
        .into_iter()
        .find(|file| is_yaml(file) && names_splits(file));
    let has_labels =
        || !files_below(&path.join(LABELS), |file| paths::extension(file) == "txt").is_empty();
    main.or_else(|| (path.join(IMAGES).is_dir() && has_labels()).then(|| path.into()))
}

fn fields_of(text: &str) -> Fallible<Value> {
    Ok(serde_norway::from_str(text).map_err(|cause| format!("it is not valid YAML ({cause})"))?)
}

fn splits_of(fields: &Value) -> Vec<String> {
    let has_entry = |split: &&str| fields[*split].is_string() || fields[*split].is_sequence();
    SPLITS
        .into_iter()
        .filter(has_entry)
        .map(Into::into)
        .collect()
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Fallible<(Source, PartsStyle)> {
    let mut notes = Vec::new();
    let (files, names) = match path.is_dir() {
        true => (
            files_below(&path.join(IMAGES), is_image),
            names_beside(&path.join(CLASSES_FILE), options, &mut notes)?,
        ),
        false => {
            let text = text::read(path, options.encoding)?;
            let names =
                parse_class_names(&text).map_err(|_| "it has no `names` of classes; add them")?;
            (
                photos_of_split(path, &fields_of(&text)?, options, &mut notes)?,
                Some(names),
            )
        }
    };
    let folder = common_folder(&files)?;
    let mut photos = Vec::new();
    let mut texts = Vec::new();
    let mut companions = Vec::new();
    for file in files {
        let label_file = label_file(&file);
        let in_file = |cause| format!("{}: {cause}", terminal::name(label_file.display()));
        let text = match label_file.is_file() {
            true => text::read(&label_file, options.encoding)?,
            false => String::new(),
        };
        photos.push(Photo {
            name: spelled(file.strip_prefix(&folder).unwrap_or(&file)),
            path: file,
            declared: None,
            boxes: read_boxes(&text, names.as_ref().map_or(limits::CLASSES, Vec::len))
                .map_err(in_file)?,
        });
        texts.push(text);
        companions.extend(label_file.is_file().then_some(label_file));
    }
    if let without @ 1.. = photos.len() - companions.len() {
        let photos = counted(without, "photo");
        notes.push(format!(
            "{photos} without a file of boxes count as showing no object."
        ));
    }
    let used = photos
        .iter()
        .flat_map(|photo| &photo.boxes)
        .map(|own| own.class + 1)
        .max();
    let names = names.unwrap_or_else(|| (0..used.unwrap_or(0)).map(|at| at.to_string()).collect());
    let set = BoxedSet {
        path,
        format: Format::Yolo,
        convention: CONVENTION,
        classes: OwnClasses {
            numbers: Some((0..names.len()).collect()),
            names: names.clone(),
        },
        photos,
        companions,
        notes,
    };
    let (mut source, classes) = set.open(options)?;
    source.is_split = !path.is_dir();
    let own = Own::Yolo(YoloStyle {
        texts,
        names,
        classes,
    });
    Ok((
        source,
        PartsStyle {
            images: folder,
            own,
        },
    ))
}

fn photos_of_split(
    path: &Path,
    fields: &Value,
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Fallible<Vec<PathBuf>> {
    let mut splits = splits_of(fields);
    if splits.is_empty() {
        bail!("it names no photos; give their folder as `val`");
    }
    // Splits that are the same are no choice.
    if splits
        .iter()
        .all(|split| fields[split] == fields[&splits[0]])
    {
        splits.truncate(1);
    }
    let split = match splits.len() {
        1 => &splits[0],
        _ => &splits[position_of_split(&splits, options, notes)?],
    };
    let entries = fields[split]
        .as_sequence()
        .map_or(std::slice::from_ref(&fields[split]), |all| all);
    let beside = paths::folder_of(path);
    let declared = fields["path"].as_str().map(|root| beside.join(root));
    // `path` is often that of another machine, and Roboflow starts each entry with "../".
    let roots = Vec::from_iter(
        options
            .images
            .iter()
            .chain(&declared)
            .map(PathBuf::as_path)
            .chain([beside]),
    );
    let mut files = Vec::new();
    for entry in entries.iter().filter_map(Value::as_str) {
        let entry = entry.replace('\\', "/");
        let spellings = [entry.as_str(), entry.trim_start_matches("../")];
        let mut places = roots
            .iter()
            .flat_map(|root| spellings.map(|own| root.join(own)));
        let Some(place) = places.find(|place| place.exists()) else {
            bail!(
                "its `{split}` is {entry:?}, which is not found; correct it, or give the folder that it starts from with --images"
            );
        };
        if place.is_dir() {
            files.extend(files_below(&place, is_image));
        } else {
            let list = text::read(&place, options.encoding)?;
            let lines = list.lines().map(str::trim).filter(|line| !line.is_empty());
            files.extend(lines.map(|line| paths::folder_of(&place).join(line.replace('\\', "/"))));
        }
    }
    Ok(files)
}

fn common_folder(files: &[PathBuf]) -> Fallible<PathBuf> {
    let Some(first) = files.first() else {
        bail!("the set is empty; give one with at least one image");
    };
    let mut folders = first.ancestors().skip(1);
    let folder = folders.find(|folder| files.iter().all(|file| file.starts_with(folder)));
    Ok(folder.unwrap_or(Path::new("")).into())
}

/// The last folder `images` in a photo's path becomes `labels`. Darknet keeps the two side by side.
fn label_file(photo: &Path) -> PathBuf {
    let beside = photo.with_extension("txt");
    let mut parts = Vec::from_iter(beside.iter());
    if let Some(folder) = parts.iter_mut().rfind(|part| **part == IMAGES) {
        *folder = LABELS.as_ref();
    }
    let apart = PathBuf::from_iter(parts);
    if apart.is_file() { apart } else { beside }
}

fn read_boxes(text: &str, classes: usize) -> Result<Vec<ListedBox>, String> {
    let mut boxes = Vec::new();
    for (line, words) in (1..)
        .zip(text.lines())
        .filter(|(_, words)| !words.trim().is_empty())
    {
        let numbers: Option<Vec<f64>> = words.split_whitespace().map(text::number).collect();
        let numbers = numbers.filter(|all| all.iter().all(|number| number.is_finite()));
        let (class, numbers) = match numbers.as_deref() {
            Some(&[class, x, y, width, height]) => (class, [x, y, width, height]),
            Some([class, points @ ..]) if points.len() >= 6 && points.len() % 2 == 0 => {
                (*class, box_around(points))
            }
            _ => {
                return Err(format!(
                    "line {line} needs a class and four numbers, or a polygon"
                ));
            }
        };
        if class < 0.0 || class.fract() != 0.0 || class as usize >= classes {
            return Err(format!(
                "line {line} has the class {class}, and the set names {classes}, from 0"
            ));
        }
        boxes.push(ListedBox {
            class: class as usize,
            numbers,
            standing: Standing::Counted,
        });
    }
    Ok(boxes)
}

fn box_around(points: &[f64]) -> [f64; 4] {
    let [(left, right), (top, bottom)] = [0, 1].map(|axis| {
        let values = points.iter().copied().skip(axis).step_by(2);
        values.fold((f64::MAX, f64::MIN), |(low, high), own| {
            (low.min(own), high.max(own))
        })
    });
    [
        (left + right) / 2.0,
        (top + bottom) / 2.0,
        right - left,
        bottom - top,
    ]
}

/// `names` are those of the photos, which have been written. The format cannot hold an object that
/// does not count, so those are left out.
pub(super) fn write(
    job: &Job,
    style: Option<&YoloStyle>,
    target: &Path,
    names: &[PathBuf],
) -> Fallible {
    for (index, name) in names.iter().enumerate() {
        let path = target.join(LABELS).join(name.with_extension("txt"));
        write_text(job, &path, |out| {
            if let Some((style, row)) = style.zip(job.row(index)) {
                return Ok(out.write_all(style.texts[row].as_bytes())?);
            }
            let boxes = boxes_of(job, index);
            for object in boxes.objects().iter().filter(|object| object.is_counted()) {
                let class = style.map_or(Ok(object.class), |own| {
                    own_class(&own.classes, object.class)
                })?;
                let [x, y, width, height] = CONVENTION.numbers_of(object.corners, boxes.size());
                writeln!(out, "{class} {x} {y} {width} {height}")?;
            }
            Ok(())
        })?;
    }
    let classes = style.map_or(job.class_names(), |style| &style.names);
    write_text(job, &target.join(MAIN_FILE), |out| {
        // Ultralytics requires both splits. JSON's strings are YAML's too.
        writeln!(out, "train: {IMAGES}\nval: {IMAGES}\nnames:")?;
        for (class, name) in classes.iter().enumerate() {
            writeln!(out, "  {class}: {}", serde_json::Value::from(name.as_str()))?;
        }
        Ok(())
    })
}
