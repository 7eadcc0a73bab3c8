//! Pascal VOC: a file of XML for each photo.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};

use roxmltree::{Document, Node};

use super::boxed::{BoxedSet, Convention, ListedBox, Numbers, Photo, boxes_of};
use super::classes::{OwnClasses, own_class};
use super::{IMAGES, Own, PartsStyle, files_below, listing, position_of_split, spelled};
use crate::error::{Fallible, bail};
use crate::formats::files::{CLASSES_FILE, write_class_names, write_text};
use crate::formats::folders::is_image;
use crate::job::Job;
use crate::labels::names_beside;
use crate::source::Source;
use crate::splits::Role;
use crate::system::terminal;
use crate::{Format, ReadOptions, Standing, paths, text};

const CONVENTION: Convention = Convention {
    numbers: Numbers::Corners,
    in_fractions: false,
};
const KIT: &str = "VOCdevkit";
const ANNOTATIONS: &str = "Annotations";
const PHOTOS: &str = "JPEGImages";
const SPLITS: &str = "ImageSets/Main";
const EDGES: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

pub(super) struct VocStyle {
    /// For each row, its file.
    texts: Vec<String>,
    names: Vec<String>,
    /// The model's class for each of those.
    classes: Vec<Option<usize>>,
    /// The number of the first pixel. VOC's own is 1, and many tools count from 0.
    first_pixel: f64,
    /// The folders above the set that torchvision expects, if it had them.
    nesting: PathBuf,
    split: Option<String>,
}

/// The folder of the set at or in `path`.
pub(super) fn find(path: &Path) -> Option<PathBuf> {
    let kit = if path.ends_with(KIT) {
        path.into()
    } else {
        path.join(KIT)
    };
    let root = match &listing(&kit)[..] {
        [year] => year.clone(),
        _ => path.into(),
    };
    (!annotation_files(&root).is_empty()).then_some(root)
}

fn annotation_files(root: &Path) -> Vec<PathBuf> {
    let folders = [
        root.join(ANNOTATIONS),
        root.join("annotations"),
        root.into(),
    ];
    let mut found = folders.iter().map(|folder| {
        let mut files = listing(folder);
        files.retain(|file| paths::extension(file) == "xml");
        files
    });
    let is_annotation = |file: &PathBuf| {
        text::read(file, Default::default()).map_or(true, |text| text.contains("<annotation"))
    };
    found
        .find(|files| files.first().is_some_and(is_annotation))
        .unwrap_or_default()
}

pub(super) fn read(root: &Path, options: &ReadOptions) -> Fallible<(Source, PartsStyle)> {
    let mut notes = Vec::new();
    let mut files = annotation_files(root);
    let split = keep_split(root, &mut files, options, &mut notes)?;
    let folders = [
        options.images.clone(),
        Some(root.join(PHOTOS)),
        Some(root.join(IMAGES)),
    ];
    let folder = folders
        .into_iter()
        .flatten()
        .find(|own| own.is_dir())
        .unwrap_or(root.into());
    let by_stem = files_below(&folder, is_image)
        .into_iter()
        .map(|file| (stem(&file), file));
    let by_stem: HashMap<String, PathBuf> = by_stem.collect();

    let mut texts = Vec::new();
    let mut photos = Vec::new();
    let mut box_names = Vec::new();
    for file in &files {
        let text = text::read(file, options.encoding)?;
        let mut photo = read_photo(&text, &mut box_names)
            .map_err(|cause| format!("{}: {cause}", terminal::name(paths::file_name(file))))?;
        // The name inside a file is often stale.
        photo.path = by_stem
            .get(&stem(file))
            .cloned()
            .unwrap_or(folder.join(&photo.name));
        photo.name = spelled(photo.path.strip_prefix(&folder).unwrap_or(&photo.path));
        photos.push(photo);
        texts.push(text);
    }
    let mut names =
        names_beside(&root.join(CLASSES_FILE), options, &mut notes)?.unwrap_or_default();
    let unlisted = BTreeSet::from_iter(
        box_names
            .iter()
            .filter(|name| !names.contains(name))
            .cloned(),
    );
    names.extend(unlisted);
    let first_pixel = first_pixel(&photos);
    for (listed, name) in photos
        .iter_mut()
        .flat_map(|photo| &mut photo.boxes)
        .zip(&box_names)
    {
        listed.class = names.iter().position(|own| own == name).unwrap_or(0);
        listed.numbers[0] -= first_pixel;
        listed.numbers[1] -= first_pixel;
    }
    files.extend([root.join(CLASSES_FILE)]);
    files.extend(split.iter().map(|split| split_file(root, split)));
    let set = BoxedSet {
        path: root,
        format: Format::Voc,
        convention: CONVENTION,
        classes: OwnClasses {
            names: names.clone(),
            numbers: None,
        },
        photos,
        companions: files,
        notes,
    };
    let (mut source, classes) = set.open(options)?;
    source.is_split = split.is_some();
    let is_in_kit = paths::folder_of(root).ends_with(KIT);
    let own = Own::Voc(VocStyle {
        texts,
        names,
        classes,
        first_pixel,
        nesting: if is_in_kit {
            Path::new(KIT).join(paths::file_name(root))
        } else {
            PathBuf::new()
        },
        split,
    });
    Ok((
        source,
        PartsStyle {
            images: folder,
            own,
        },
    ))
}

/// Leaves only the `files` of the split that is wanted, if the set has any, and returns its name.
fn keep_split(
    root: &Path,
    files: &mut Vec<PathBuf>,
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Fallible<Option<String>> {
    let mut splits = Vec::from_iter(listing(&root.join(SPLITS)).iter().map(|file| stem(file)));
    splits.retain(|name| Role::named(name).is_some());
    if splits.is_empty() || options.split.as_deref() == Some(ReadOptions::ALL_SPLITS) {
        return Ok(None);
    }
    let split = splits.swap_remove(position_of_split(&splits, options, notes)?);
    let folder = paths::folder_of(&files[0]).to_owned();
    let list = text::read(&split_file(root, &split), options.encoding)?;
    let ids = list.lines().map(str::trim).filter(|id| !id.is_empty());
    *files = ids.map(|id| folder.join(format!("{id}.xml"))).collect();
    match files.iter().find(|file| !file.is_file()) {
        Some(file) => bail!(
            "{split}.txt lists {:?}, which has no annotation; remove that line",
            stem(file)
        ),
        None => Ok(Some(split)),
    }
}

fn split_file(root: &Path, split: &str) -> PathBuf {
    root.join(SPLITS).join(format!("{split}.txt"))
}

fn stem(file: &Path) -> String {
    file.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// Appends the class of each of its boxes to the `names`.
fn read_photo(text: &str, names: &mut Vec<String>) -> Result<Photo, String> {
    let document =
        Document::parse(text).map_err(|cause| format!("it is not valid XML ({cause})"))?;
    let root = document.root_element();
    let mut boxes = Vec::new();
    for object in root.children().filter(|node| node.has_tag_name("object")) {
        let edges = EDGES.map(|edge| number(child(object, "bndbox")?, edge));
        let (Some(name), [Some(left), Some(top), Some(right), Some(bottom)]) =
            (word(object, "name"), edges)
        else {
            return Err(format!(
                "object {} needs a <name> and a <bndbox> of four numbers",
                boxes.len() + 1
            ));
        };
        names.push(name.into());
        let is_difficult = word(object, "difficult").and_then(text::truth) == Some(true);
        boxes.push(ListedBox {
            class: 0,
            numbers: [left, top, right, bottom],
            standing: if is_difficult {
                Standing::Ignored
            } else {
                Standing::Counted
            },
        });
    }
    let side = |name| number(child(root, "size")?, name).filter(|&side| side > 0.0);
    Ok(Photo {
        name: word(root, "filename").unwrap_or_default().into(),
        path: PathBuf::new(),
        declared: side("height")
            .zip(side("width"))
            .map(|(height, width)| [height as usize, width as usize]),
        boxes,
    })
}

fn child<'a>(node: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    node.children().find(|child| child.has_tag_name(name))
}

fn word<'a>(node: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    Some(child(node, name)?.text()?.trim())
}

fn number(node: Node, name: &str) -> Option<f64> {
    text::number(word(node, name)?).filter(|number| number.is_finite())
}

/// A set counts from 0 if a box starts before 1. So does one with fractions of pixels, unless a box
/// starts at exactly 1.
fn first_pixel(photos: &[Photo]) -> f64 {
    let boxes = photos.iter().flat_map(|photo| &photo.boxes);
    let starts = Vec::from_iter(boxes.flat_map(|own| [own.numbers[0], own.numbers[1]]));
    let lowest = starts.iter().copied().fold(f64::MAX, f64::min);
    f64::from(lowest == 1.0 || (lowest > 1.0 && starts.iter().all(|start| start.fract() == 0.0)))
}

/// `write_photos` puts them into a folder, and returns their names.
pub(super) fn write(
    job: &Job,
    style: Option<&VocStyle>,
    target: &Path,
    write_photos: impl Fn(&Path) -> Fallible<Vec<PathBuf>>,
) -> Fallible {
    let root = style.map_or(target.into(), |style| target.join(&style.nesting));
    let folder = root.join(PHOTOS);
    let mut ids = String::new();
    for (index, written) in write_photos(&folder)?.into_iter().enumerate() {
        let kept = style
            .zip(job.row(index))
            .map(|(style, row)| &style.texts[row]);
        let id = spelled(&written.with_extension("")).replace('/', "_");
        // VOC's loaders add this ending to an id, and their decoders go by a file's content.
        let name = match kept {
            Some(_) => format!("{id}.{}", paths::extension(&written)),
            None => format!("{id}.jpg"),
        };
        if written != Path::new(&name) {
            if folder.join(&name).exists() {
                bail!("two photos would be called {name:?}; rename one");
            }
            std::fs::rename(folder.join(&written), folder.join(&name))?;
        }
        write_text(
            job,
            &root.join(ANNOTATIONS).join(format!("{id}.xml")),
            |out| match kept {
                Some(text) => Ok(out.write_all(text.as_bytes())?),
                None => write_photo(job, index, style, &name, out),
            },
        )?;
        ids += &format!("{id}\n");
    }
    let split = style
        .and_then(|style| style.split.as_deref())
        .unwrap_or("val");
    write_text(job, &split_file(&root, split), |out| {
        Ok(out.write_all(ids.as_bytes())?)
    })?;
    write_class_names(job, &root.join(CLASSES_FILE), true)
}

fn write_photo(
    job: &Job,
    index: usize,
    style: Option<&VocStyle>,
    name: &str,
    out: &mut Vec<u8>,
) -> Fallible {
    let boxes = boxes_of(job, index);
    let [height, width] = boxes.size();
    writeln!(
        out,
        "<annotation>\n  <filename>{}</filename>",
        escaped(name)
    )?;
    writeln!(
        out,
        "  <size><width>{width}</width><height>{height}</height><depth>3</depth></size>"
    )?;
    for object in boxes.objects() {
        let class = match style {
            Some(style) => &style.names[own_class(&style.classes, object.class)?],
            None => &job.class_names()[object.class],
        };
        let is_difficult = u8::from(!object.is_counted());
        write!(
            out,
            "  <object><name>{}</name><difficult>{is_difficult}</difficult><bndbox>",
            escaped(class)
        )?;
        let first_pixel = style.map_or(0.0, |style| style.first_pixel as f32);
        let [left, top, right, bottom] = object.corners;
        let corners = [left + first_pixel, top + first_pixel, right, bottom];
        for (edge, number) in EDGES
            .into_iter()
            .zip(CONVENTION.numbers_of(corners, boxes.size()))
        {
            write!(out, "<{edge}>{number}</{edge}>")?;
        }
        writeln!(out, "</bndbox></object>")?;
    }
    Ok(writeln!(out, "</annotation>")?)
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
