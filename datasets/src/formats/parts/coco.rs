//! COCO's JSON: lists of images, of annotations and of categories.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::boxed::{BoxedSet, Convention, ListedBox, Numbers, Photo, boxes_of};
use super::classes::{OwnClasses, own_class};
use super::{IMAGES, Own, PartsStyle, listing, spelled};
use crate::error::{Fallible, bail};
use crate::formats::files::write_text;
use crate::job::Job;
use crate::source::Source;
use crate::{Encoding, Format, ReadOptions, Standing, paths, text};

const CONVENTION: Convention = Convention {
    numbers: Numbers::CornerAndSize,
    in_fractions: false,
};
const DEFAULT_NAME: &str = "instances.json";
/// COCO's own download has these beside the boxes.
const OTHER_ANNOTATIONS: [&str; 4] = ["captions", "person_keypoints", "panoptic", "stuff"];

pub(super) struct CocoStyle {
    name: String,
    /// The whole file, without its images and annotations.
    rest: Map<String, Value>,
    /// For each row, its entry and its annotations.
    photos: Vec<(Value, Vec<Value>)>,
    /// For each of the set's classes in the order of their ids, that id and the model's class.
    ids: Vec<usize>,
    classes: Vec<Option<usize>>,
}

impl CocoStyle {
    pub fn id_of_photo(&self, row: usize) -> &Value {
        &self.photos[row].0["id"]
    }

    pub fn classes_by_id(&self) -> HashMap<usize, Option<usize>> {
        self.ids.iter().copied().zip(self.classes.clone()).collect()
    }
}

/// The file at `path`, or those in that folder or in its `annotations`.
pub(super) fn files_at(path: &Path) -> Vec<PathBuf> {
    let mut files = [listing(path), listing(&path.join("annotations"))].concat();
    files.retain(|file| {
        !OTHER_ANNOTATIONS
            .iter()
            .any(|own| paths::file_name(file).starts_with(own))
    });
    files.push(path.into());
    files.retain(|file| paths::extension(file) == "json" && is_coco(file));
    files
}

/// A file that cannot be read is left to the reader of lists, which says what is wrong with it.
fn is_coco(file: &Path) -> bool {
    let text = text::read(file, Encoding::GUESSED).unwrap_or_default();
    let keys = serde_json::from_str::<HashMap<String, IgnoredAny>>(&text);
    keys.is_ok_and(|keys| keys.contains_key("images") && keys.contains_key("annotations"))
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Fallible<(Source, PartsStyle)> {
    let mut rest: Map<String, Value> =
        serde_json::from_str(&text::read(path, options.encoding)?)
            .map_err(|cause| format!("it is not valid JSON ({cause}); export it again"))?;
    let mut list = |key: &str| match rest.remove(key) {
        Some(Value::Array(items)) => Ok(items),
        _ => Err(format!(
            "it has no list {key:?}; give COCO's annotations, with boxes"
        )),
    };
    let (images, annotations, categories) =
        (list("images")?, list("annotations")?, list("categories")?);
    let (ids, names) = read_categories(&categories)?;
    rest.insert("categories".into(), categories.into());

    let mut rows = HashMap::new();
    let mut photos = Vec::new();
    for (row, image) in images.iter().enumerate() {
        let (Some(id), Some(name)) = (image.get("id"), image["file_name"].as_str()) else {
            bail!("image {row} has no `id` or no `file_name`; add them");
        };
        if rows.insert(id.to_string(), row).is_some() {
            bail!("two images have the id {id}; give each its own");
        }
        let side = |key: &str| image[key].as_f64().filter(|&side| side > 0.0);
        let declared = side("height").zip(side("width"));
        photos.push(Photo {
            name: name.into(),
            path: name.replace('\\', "/").into(),
            declared: declared.map(|(height, width)| [height as usize, width as usize]),
            boxes: Vec::new(),
        });
    }
    let folder = image_folder(path, &photos, options)?;
    let mut kept = Vec::from_iter(images.into_iter().map(|image| (image, Vec::new())));
    for (nth, annotation) in annotations.into_iter().enumerate() {
        let name = annotation
            .get("id")
            .map_or(format!("number {nth}"), Value::to_string);
        let image = &annotation["image_id"];
        let Some(&row) = rows.get(&image.to_string()) else {
            bail!("the annotation {name} is for the image {image}, which is not listed; remove it");
        };
        let listed = read_box(&annotation, &ids)
            .map_err(|cause| format!("the annotation {name} {cause}"))?;
        photos[row].boxes.push(listed);
        kept[row].1.push(annotation);
    }
    for photo in &mut photos {
        photo.path = folder.join(&photo.path);
    }
    let set = BoxedSet {
        path,
        format: Format::Coco,
        convention: CONVENTION,
        classes: OwnClasses {
            names,
            numbers: Some(ids.clone()),
        },
        photos,
        companions: Vec::new(),
        notes: Vec::new(),
    };
    let (source, classes) = set.open(options)?;
    let own = Own::Coco(Box::new(CocoStyle {
        name: paths::file_name(path),
        rest,
        photos: kept,
        ids,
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

/// The ids in rising order, and their names.
fn read_categories(categories: &[Value]) -> Fallible<(Vec<usize>, Vec<String>)> {
    let mut pairs = Vec::new();
    for category in categories {
        let (Some(id), Some(name)) = (whole_number(&category["id"]), category["name"].as_str())
        else {
            bail!("the category {category} needs a whole number as its `id`, and a `name`");
        };
        pairs.push((id, name.to_owned()));
    }
    pairs.sort();
    if let Some(pair) = pairs.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        bail!(
            "two categories have the id {}; give each its own",
            pair[0].0
        );
    }
    Ok(pairs.into_iter().unzip())
}

fn read_box(annotation: &Value, ids: &[usize]) -> Result<ListedBox, String> {
    let category = &annotation["category_id"];
    let class = whole_number(category).and_then(|id| ids.binary_search(&id).ok());
    let class = class.ok_or(format!(
        "has the category {category}, which is not listed; add it"
    ))?;
    let numbers = box_numbers(annotation);
    let is_crowd = annotation["iscrowd"] == true || number(&annotation["iscrowd"]) == Some(1.0);
    Ok(ListedBox {
        class,
        numbers: numbers.ok_or("has no `bbox` of four numbers; export the set with boxes")?,
        standing: if is_crowd {
            Standing::Crowd
        } else {
            Standing::Counted
        },
    })
}

pub(super) fn box_numbers(entry: &Value) -> Option<[f64; 4]> {
    let numbers: Option<Vec<f64>> = entry["bbox"].as_array()?.iter().map(number).collect();
    numbers?.try_into().ok()
}

/// Some tools write numbers as text.
pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| text::number(value.as_str()?))
}

pub(super) fn whole_number(value: &Value) -> Option<usize> {
    let number = number(value).filter(|number| *number >= 0.0 && number.fract() == 0.0);
    number.map(|number| number as usize)
}

/// COCO keeps the photos of annotations/instances_val2017.json in val2017/.
fn image_folder(path: &Path, photos: &[Photo], options: &ReadOptions) -> Fallible<PathBuf> {
    if let Some(folder) = &options.images {
        return Ok(folder.clone());
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let split = stem.rsplit('_').next().unwrap_or_default();
    let beside = paths::folder_of(path);
    let roots = [beside.to_owned(), beside.join("..")];
    let inner = ["", IMAGES, "data", split, &format!("{IMAGES}/{split}")].map(PathBuf::from);
    let mut folders = roots
        .iter()
        .flat_map(|root| inner.iter().map(|inner| root.join(inner)));
    match folders.find(|folder| {
        photos
            .iter()
            .any(|photo| folder.join(&photo.path).is_file())
    }) {
        Some(folder) => Ok(folder),
        None if photos.is_empty() => bail!("the set is empty; give one with at least one image"),
        None => bail!(
            "its photos, such as {:?}, are not beside it; give their folder with --images",
            photos[0].name
        ),
    }
}

/// `names` are those of the photos, which have been written.
pub(super) fn write(
    job: &Job,
    style: Option<&CocoStyle>,
    target: &Path,
    names: &[PathBuf],
) -> Fallible {
    let kept = style.map_or(&[][..], |style| &style.photos);
    let after = |ids: &mut dyn Iterator<Item = &Value>| {
        ids.filter_map(|own| own["id"].as_u64())
            .max()
            .map_or(1, |last| last + 1)
    };
    let first_image = after(&mut kept.iter().map(|(image, _)| image));
    let mut next_annotation = after(&mut kept.iter().flat_map(|(_, own)| own));
    let (mut images, mut annotations) = (Vec::new(), Vec::new());
    for (index, name) in names.iter().enumerate() {
        if let Some((image, own)) = job.row(index).and_then(|row| kept.get(row)) {
            let mut image = image.clone();
            image["file_name"] = spelled(name).into();
            images.push(image);
            annotations.extend(own.iter().cloned());
            continue;
        }
        let boxes = boxes_of(job, index);
        let id = first_image + crate::formats::files::number_of(job, index);
        let [height, width] = boxes.size();
        images.push(
            json!({ "id": id, "file_name": spelled(name), "height": height, "width": width }),
        );
        for object in boxes.objects() {
            let category = match style {
                Some(style) => style.ids[own_class(&style.classes, object.class)?],
                None => object.class + 1,
            };
            annotations.push(json!({
                "id": next_annotation,
                "image_id": id,
                "category_id": category,
                "bbox": CONVENTION.numbers_of(object.corners, boxes.size()),
                "area": object.area().round(),
                // COCO has no other way to say that an object does not count.
                "iscrowd": u8::from(!object.is_counted()),
            }));
            next_annotation += 1;
        }
    }
    let mut file = style.map_or_else(|| header(job), |style| style.rest.clone());
    file.insert("images".into(), images.into());
    file.insert("annotations".into(), annotations.into());
    let name = style.map_or(DEFAULT_NAME, |style| &style.name);
    write_text(job, &target.join(name), |out| {
        Ok(serde_json::to_writer(out, &file)?)
    })
}

fn header(job: &Job) -> Map<String, Value> {
    let named = (1..).zip(job.class_names());
    let categories = named.map(|(id, name): (usize, _)| json!({ "id": id, "name": name }));
    // pycocotools needs `info` to load results.
    Map::from_iter([
        ("info".into(), json!({})),
        ("categories".into(), categories.collect()),
    ])
}
