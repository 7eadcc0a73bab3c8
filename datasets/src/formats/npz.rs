//! NumPy's zip archive of named arrays. Members are read in memory and never unpacked to disk.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::files::write_file;
use super::npy;
use crate::array::{Array, ArrayImages, ArrayLabels, Arrays, Element};
use crate::error::{Fallible, InFile, Problem, bail, some_of};
use crate::job::Job;
use crate::labels::{self, Labels};
use crate::paths::stays_inside;
use crate::source::Source;
use crate::{Format, Purpose, ReadOptions, limits, splits, text};

// The keys are listed best first, as `text::key` gives them.
const IMAGE_KEYS: &[&str] = &[
    "x", "images", "image", "imgs", "img", "data", "inputs", "features", "pixels", "arr0",
];
/// Tried after "y" and the usual names of label columns.
const OTHER_LABEL_KEYS: &[&str] = &["lbls", "finelabels", "arr1"];
const NAME_KEYS: &[&str] = &["classnames", "labelnames", "classes"];
/// Prefixes or suffixes of keys, in the order in which they are taken for the test set.
const SPLITS: &[&str] = &["test", "", "val", "valid", "validation", "train"];

type Archive = ZipArchive<BufReader<File>>;

/// How an archive held a set.
pub(crate) struct NpzStyle {
    arrays: Arrays,
    members: Vec<(String, Role)>,
    is_compressed: bool,
}

impl NpzStyle {
    /// As text, from the archive at `path`.
    pub fn column(&self, path: &Path, names: &[&str]) -> Fallible<Option<Vec<String>>> {
        let keys = Vec::from_iter(self.members.iter().map(|(member, _)| key_of(member)));
        let Some((member, role)) = text::find_key(&keys, names).map(|at| &self.members[at]) else {
            return Ok(None);
        };
        let array = load(&mut open(path)?, member)?;
        if *role != Role::PerImage || array.row_bytes() != array.element.size {
            bail!(
                "the array {:?} must have one value for each image",
                key_of(member)
            );
        }
        Ok(Some(match array.element.is_text() {
            true => array.texts(),
            false => array.numbers().map(|number| number.to_string()).collect(),
        }))
    }
}

/// What a member of the archive holds.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Images,
    Labels,
    /// Has a row for each image, so it grows and shrinks with the set.
    PerImage,
    Other,
}

fn key_of(member: &str) -> &str {
    member.strip_suffix(".npy").unwrap_or(member)
}

fn open(path: &Path) -> Fallible<Archive> {
    let archive = ZipArchive::new(BufReader::new(limits::open_file(path)?)).map_err(|error| {
        let message =
            format!("the archive is damaged or cut short ({error}); copy or export it again");
        Problem::caused(message, error)
    })?;
    if archive.len() > limits::ARCHIVE_MEMBERS {
        bail!(
            "{} members are over the limit of {}; if they are images, unpack them",
            archive.len(),
            limits::ARCHIVE_MEMBERS
        );
    }
    for name in archive.file_names() {
        if !stays_inside(Path::new(&name.replace('\\', "/"))) {
            bail!(
                "the member {name:?} points outside the archive; export the set again with np.savez"
            );
        }
    }
    Ok(archive)
}

fn load(archive: &mut Archive, member: &str) -> Fallible<Array> {
    archive
        .by_name(member)
        .map_err(Problem::from)
        .and_then(npy::parse)
        .map_err(|problem| in_array(member, problem))
}

fn in_array(member: &str, problem: Problem) -> Problem {
    problem.context(format!("array {:?}", key_of(member)))
}

fn read_shape(archive: &mut Archive, member: &str) -> Option<Vec<usize>> {
    let header = npy::Header::read(&mut archive.by_name(member).ok()?).ok()?;
    Some(header.shape)
}

/// The keys and shapes of an archive's members.
struct Contents<'a> {
    keys: Vec<&'a str>,
    /// `None` for a member that is no array.
    shapes: Vec<Option<Vec<usize>>>,
}

/// The positions of the members that make the set.
struct Choice {
    images: usize,
    labels: Option<usize>,
    class_names: Option<usize>,
    /// The one of [`SPLITS`] that they belong to.
    split: &'static str,
}

impl Contents<'_> {
    fn choose(&self, options: &ReadOptions, notes: &mut Vec<String>) -> Fallible<Choice> {
        let mut present = SPLITS.to_vec();
        present.retain(|split| !split.is_empty() && self.find(IMAGE_KEYS, split).is_some());
        let is_for_training = options.purpose == Purpose::Training && options.split.is_none();
        let is_asked = splits::asked_for(options).is_some() && !present.is_empty();
        let wanted = match is_asked || (is_for_training && present.contains(&"train")) {
            true => &[splits::choose(&present, options, notes)?],
            false => SPLITS,
        };
        let (images, split) = self
            .find_images(wanted)
            .ok_or_else(|| self.unclear("images", "x"))?;
        let labels = self.find_labels(images, split);
        let labels = labels.filter(|&at| !options.reserves(self.keys[at]));
        let class_names = text::find_key(&self.keys, NAME_KEYS).filter(|&at| Some(at) != labels);
        Ok(Choice {
            images,
            labels,
            class_names,
            split,
        })
    }

    /// The images and their split: found by key, or else the only array with enough axes.
    fn find_images(&self, splits: &[&'static str]) -> Option<(usize, &'static str)> {
        for &split in splits {
            if let Some(images) = self.find(IMAGE_KEYS, split) {
                return Some((images, split));
            }
        }
        let images = self.find_only(|at| self.axes(at) >= 3)?;
        Some((images, ""))
    }

    /// The labels: found by key, or else the only other array.
    fn find_labels(&self, images: usize, split: &str) -> Option<usize> {
        let words = [&["y"], labels::COLUMN_NAMES, OTHER_LABEL_KEYS].concat();
        if let Some(labels) = self.find(&words, split) {
            return Some(labels);
        }
        let other = self.find_only(|at| at != images)?;
        matches!(self.axes(other), 1 | 2).then_some(other)
    }

    /// The member whose key is the earliest of `words`, with `split` before or after it.
    fn find(&self, words: &[&str], split: &str) -> Option<usize> {
        let wanted: Vec<String> = words
            .iter()
            .flat_map(|word| [format!("{word}{split}"), format!("{split}{word}")])
            .collect();
        text::find_key(&self.keys, &wanted)
    }

    fn find_only(&self, fits: impl Fn(usize) -> bool) -> Option<usize> {
        let fitting: Vec<usize> = (0..self.keys.len()).filter(|&at| fits(at)).collect();
        match fitting[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    fn axes(&self, at: usize) -> usize {
        self.shapes[at].as_ref().map_or(0, Vec::len)
    }

    fn role(&self, at: usize, choice: &Choice, images: usize) -> Role {
        if at == choice.images {
            return Role::Images;
        }
        if Some(at) == choice.labels {
            return Role::Labels;
        }
        let key = text::key(self.keys[at]);
        let is_of_split = if choice.split.is_empty() {
            !key.contains("train")
        } else {
            key.contains(choice.split)
        };
        let has_row_per_image = self.shapes[at]
            .as_ref()
            .is_some_and(|shape| shape.first() == Some(&images));
        if has_row_per_image && is_of_split && Some(at) != choice.class_names {
            Role::PerImage
        } else {
            Role::Other
        }
    }

    /// Tells which arrays were taken if there are others, and what becomes of those.
    fn note_roles(&self, choice: &Choice, roles: &[Role], notes: &mut Vec<String>) {
        let used = 2 + usize::from(choice.class_names.is_some());
        if let Some(labels) = choice.labels
            && self.keys.len() > used
        {
            notes.push(format!(
                "Images come from the array {:?} and labels from {:?}.",
                self.keys[choice.images], self.keys[labels]
            ));
        }
        let per_image: Vec<&str> = (0..roles.len())
            .filter(|&at| roles[at] == Role::PerImage)
            .map(|at| self.keys[at])
            .collect();
        if !per_image.is_empty() {
            notes.push(format!(
                "New images get zeros or empty text in the other per-image arrays: {}.",
                some_of(per_image)
            ));
        }
    }

    fn unclear(&self, what: &str, key: &str) -> String {
        let keys = some_of(&self.keys);
        format!("no array among {keys} is clearly the {what}; name it {key}")
    }
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Fallible<(Source, NpzStyle)> {
    let mut archive = open(path)?;
    let members: Vec<String> = archive.file_names().map(str::to_owned).collect();
    if !members.iter().any(|member| member.ends_with(".npy")) {
        bail!("this zip archive holds no NumPy arrays; unpack it, or save a spreadsheet as CSV");
    }
    let contents = Contents {
        keys: members.iter().map(|member| key_of(member)).collect(),
        shapes: members
            .iter()
            .map(|member| read_shape(&mut archive, member))
            .collect(),
    };
    let mut notes = Vec::new();
    let choice = contents.choose(options, &mut notes)?;

    let images_member = &members[choice.images];
    let array = load(&mut archive, images_member)?;
    let (store, images) = ArrayImages::read(array, options, &mut notes)
        .map_err(|problem| in_array(images_member, problem))?;
    let mut arrays = Arrays {
        images,
        labels: None,
    };
    let labels = match choice.labels {
        Some(at) => {
            let names = choice
                .class_names
                .and_then(|at| load_texts(&mut archive, &members[at]));
            let array = load(&mut archive, &members[at])?;
            let (labels, style) = ArrayLabels::read(array, store.len(), names, options, &mut notes)
                .map_err(|problem| in_array(&members[at], problem))?;
            arrays.labels = Some(style);
            labels
        }
        None => Labels::absent(options, contents.unclear("labels", "y"))?,
    };

    let roles: Vec<Role> = (0..members.len())
        .map(|at| contents.role(at, &choice, store.len()))
        .collect();
    contents.note_roles(&choice, &roles, &mut notes);
    let is_compressed = archive
        .by_name(images_member)
        .is_ok_and(|member| member.compression() != CompressionMethod::Stored);
    let style = NpzStyle {
        arrays,
        members: members.into_iter().zip(roles).collect(),
        is_compressed,
    };
    let source = Source {
        encoding: options.encoding,
        path: path.into(),
        format: Format::Npz,
        store,
        labels,
        notes,
        companions: Vec::new(),
        is_split: !choice.split.is_empty(),
    };
    Ok((source, style))
}

fn load_texts(archive: &mut Archive, member: &str) -> Option<Vec<String>> {
    let array = load(archive, member).ok()?;
    array.element.is_text().then(|| array.texts())
}

struct Writer {
    zip: ZipWriter<File>,
    method: CompressionMethod,
}

impl Writer {
    fn add(&mut self, member: &str, array: &Array) -> Fallible {
        // A fixed date makes equal sets equal files.
        let options = SimpleFileOptions::default()
            .compression_method(self.method)
            .last_modified_time(Default::default())
            .large_file(array.data.len() > i32::MAX as usize);
        self.zip.start_file(member, options)?;
        npy::write(array, &mut self.zip)
    }

    fn copy(&mut self, member: &str, from: &Path) -> Fallible {
        let mut archive = open(from).in_file(from)?;
        Ok(self.zip.raw_copy_file(archive.by_name(member)?)?)
    }
}

pub(super) fn write(job: &Job, style: Option<&NpzStyle>, target: &Path) -> Fallible {
    let arrays = style.map(|style| &style.arrays);
    let (images, labels) = Arrays::build(job, arrays, npy::label_element(job))?;
    let method = if style.is_none_or(|style| style.is_compressed) {
        CompressionMethod::Deflated
    } else {
        CompressionMethod::Stored
    };
    write_file(target, |out| {
        let zip = ZipWriter::new(out.get_ref().try_clone()?);
        let mut writer = Writer { zip, method };
        if let Some(style) = style {
            for (member, role) in &style.members {
                match role {
                    Role::Images => writer.add(member, &images)?,
                    Role::Labels => writer.add(member, &labels)?,
                    Role::PerImage => writer.add(member, &per_image_array(job, member)?)?,
                    Role::Other => writer.copy(member, &job.source.path)?,
                }
            }
        } else {
            writer.add("x.npy", &images)?;
            writer.add("y.npy", &labels)?;
            if !job.class_names().is_empty() {
                let names = Array::of_texts(job.class_names(), Element::TEXT);
                writer.add("class_names.npy", &names)?;
            }
        }
        writer.zip.finish()?;
        Ok(())
    })
}

/// The rows of the source's array `member` for the originals, and then zeros for the new images.
fn per_image_array(job: &Job, member: &str) -> Fallible<Array> {
    let path = &job.source.path;
    let mut archive = open(path).in_file(path)?;
    let array = load(&mut archive, member).in_file(path)?;
    if array.shape.first() != Some(&job.source.store.len()) {
        bail!("{} has changed since it was opened", path.display());
    }
    let mut data = array.gather(job.rows);
    data.resize(job.len() * array.row_bytes(), 0);
    Ok(array.with_rows(job.len(), data))
}
