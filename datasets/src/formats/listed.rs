//! What lists of paths and labels share, whether CSV or JSON Lines: finding the files, and copying
//! them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::files::{self, CLASSES_FILE};
use crate::decode::has_image_extension;
use crate::error::{Fallible, bail, counted, some_of};
use crate::job::Job;
use crate::labels::{self, Context, Labels, names_beside};
use crate::paths::folder_of;
use crate::source::Source;
use crate::store::{Encoded, Place, Store};
use crate::{Format, Purpose, ReadOptions, text};

/// Names of columns that hold paths, best first, as [`text::key`] gives them.
pub(super) const PATH_NAMES: &[&str] = &[
    "filename",
    "path",
    "filepath",
    "file",
    "imagepath",
    "imgpath",
    "imagefile",
    "image",
    "img",
    "imagename",
    "imageid",
    "name",
    "id",
];
/// Names of columns that are never labels or pixels, as [`text::key`] gives them.
const BOOKKEEPING: &[&str] = &[
    "", "id", "index", "unnamed0", "imageid", "row", "split", "usage", "width", "height", "note",
    "notes", "comment", "comments", "remarks",
];
/// A list with one of these stems describes the folder that it is in.
pub(super) const FOLDER_LISTS: [&str; 3] = ["metadata", "labels", "manifest"];
/// The lists of a Hugging Face image folder.
pub(super) const CSV_METADATA: &str = "metadata.csv";
pub(super) const JSON_METADATA: &str = "metadata.jsonl";
/// Tried on names that lack one, as in tables of ids.
const GUESSED_EXTENSIONS: [&str; 11] = [
    "png", "jpg", "jpeg", "tif", "tiff", "bmp", "webp", "gif", "ppm", "pgm", "jfif",
];
/// Folders beside a list that may hold its images. `{}` stands for the list's own name.
const IMAGE_FOLDERS: [&str; 10] = [
    "images",
    "{}",
    "{}_images",
    "{}-images",
    "{}_imgs",
    "{}/{}",
    "{}/images",
    "images/{}",
    "img",
    "imgs",
];
/// The rows that are tried from each folder that paths may start from.
const BASE_SAMPLE_ROWS: usize = 50;

/// One row of a list.
pub(super) struct Item {
    pub line: usize,
    pub path: String,
    /// `None` if the list has no column of labels.
    pub label: Option<String>,
}

pub(super) fn is_bookkeeping(name: &str) -> bool {
    BOOKKEEPING.contains(&text::key(name).as_str())
}

/// The name of a column. It is empty if there is no header.
pub(super) fn column_name<'a>(names: &[&'a str], column: usize) -> &'a str {
    names.get(column).copied().unwrap_or_default()
}

/// The column of labels among `candidates`: one that is named so, or else the only one that is not
/// bookkeeping. `names` are those of all columns.
pub(super) fn label_column(
    names: &[&str],
    candidates: &[usize],
    options: &ReadOptions,
) -> Fallible<Option<usize>> {
    let candidate_names: Vec<&str> = candidates
        .iter()
        .map(|&column| column_name(names, column))
        .collect();
    if let Some(at) = text::find_key(&candidate_names, labels::COLUMN_NAMES) {
        let name = candidate_names[at];
        let same_name = candidate_names
            .iter()
            .filter(|other| text::key(other) == text::key(name));
        if same_name.count() > 1 {
            bail!("several columns are named {name:?}; keep one");
        }
        return Ok(Some(candidates[at]));
    }
    let mut possible = candidates.to_vec();
    if !names.is_empty() {
        possible.retain(|&column| !is_bookkeeping(column_name(names, column)));
    }
    possible.retain(|&column| !options.reserves(column_name(names, column)));
    match possible[..] {
        [only] => Ok(Some(only)),
        _ if options.labels_optional => Ok(None),
        [] => bail!("the list has no labels; add a column named label"),
        _ if names.is_empty() => bail!(
            "with no header, it is unclear which column holds the labels; add a header row that \
             names one label, and put quotes round numbers with a decimal comma"
        ),
        _ => bail!(
            "it is unclear which of {} holds the labels; name that column label",
            some_of(candidate_names)
        ),
    }
}

/// Finds the files that a list names.
pub(super) struct Finder {
    /// Folders that paths may start from, likeliest first.
    bases: Vec<PathBuf>,
}

impl Finder {
    pub fn new(list: &Path, options: &ReadOptions) -> Self {
        let mut bases = Vec::from_iter(options.images.clone());
        // The training images may lie elsewhere than the tests'.
        if bases.is_empty() || options.purpose == Purpose::Training {
            let folder = folder_of(list);
            let stem = list.file_stem().unwrap_or_default().to_string_lossy();
            bases.push(folder.into());
            bases.extend(IMAGE_FOLDERS.map(|name| folder.join(name.replace("{}", &stem))));
            bases.extend([folder.join(".."), ".".into()]);
        }
        bases.retain(|base| base.is_dir() || options.images.as_ref() == Some(base));
        Self { bases }
    }

    pub fn is_path(&self, cell: &str) -> bool {
        has_image_extension(cell)
            || (!cell.is_empty() && self.bases.iter().any(|base| find(base, cell).is_some()))
    }

    /// One base serves the whole list, so that a missing file is never swapped for one of the same
    /// name elsewhere.
    fn base(&self, items: &[Item]) -> &Path {
        let Some(own) = self.bases.first() else {
            return Path::new(".");
        };
        if count_found(own, items) > 0 {
            return own;
        }
        // Of equal maxima the last is returned, and reversing makes that the likeliest.
        self.bases
            .iter()
            .rev()
            .max_by_key(|base| count_found(base, items))
            .unwrap_or(own)
    }
}

fn count_found(base: &Path, items: &[Item]) -> usize {
    items
        .iter()
        .take(BASE_SAMPLE_ROWS)
        .filter(|item| find(base, &item.path).is_some())
        .count()
}

/// Whether `cell` is an absolute path on Unix or on Windows.
fn is_absolute(cell: &str) -> bool {
    matches!(
        cell.as_bytes(),
        [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]
    )
}

/// The file that `cell` names, starting from `base`.
fn find(base: &Path, cell: &str) -> Option<PathBuf> {
    let portable = cell.replace('\\', "/");
    let mut spellings = vec![cell, &portable];
    if is_absolute(cell) {
        // A path from another computer keeps its end when the folder is copied. The longest end is
        // tried first.
        spellings.extend(
            portable
                .match_indices('/')
                .map(|(at, _)| &portable[at + 1..]),
        );
    }
    let found = spellings
        .iter()
        .map(|path| base.join(path))
        .find(|path| path.is_file());
    if found.is_some() || has_image_extension(cell) {
        return found;
    }
    let lower_case = GUESSED_EXTENSIONS.into_iter().map(str::to_owned);
    lower_case
        .chain(GUESSED_EXTENSIONS.into_iter().map(str::to_uppercase))
        .map(|extension| base.join(format!("{portable}.{extension}")))
        .find(|path| path.is_file())
}

fn classes_file(list: &Path) -> PathBuf {
    let stem = list.file_stem().unwrap_or_default();
    if FOLDER_LISTS.iter().any(|name| stem == *name) {
        list.with_file_name(CLASSES_FILE)
    } else {
        list.with_extension(CLASSES_FILE)
    }
}

/// What a list says.
pub(super) struct Listing {
    /// Its rows in the chosen split.
    pub items: Vec<Item>,
    /// Of all splits, so that a class which is missing from one keeps its place.
    pub all_labels: BTreeSet<String>,
    /// If the list gives one.
    pub class_order: Option<Vec<String>>,
    pub is_split: bool,
    /// Whether each label is a list of classes with the [`labels::JOINER`] between them.
    pub is_joined: bool,
}

impl Listing {
    /// Reads the images and labels that the rows of `list` name.
    pub fn read(
        &self,
        list: &Path,
        format: Format,
        options: &ReadOptions,
        mut notes: Vec<String>,
    ) -> Fallible<Source> {
        if self.items.is_empty() {
            bail!("the set is empty: no row names an image file");
        }
        let labels = self.labels(list, options, &mut notes)?;
        let files = find_files(list, &self.items, options, &mut notes)?;
        let store = Store::from_files(files, options, &mut notes)?;
        Ok(Source {
            encoding: options.encoding,
            path: list.into(),
            format,
            store,
            labels,
            notes,
            companions: vec![classes_file(list)],
            is_split: self.is_split,
        })
    }

    fn labels(
        &self,
        list: &Path,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Fallible<Labels> {
        let items = &self.items;
        let texts: Option<Vec<&str>> = items.iter().map(|item| item.label.as_deref()).collect();
        let Some(texts) = texts else {
            return Ok(Labels::default());
        };
        let beside = names_beside(&classes_file(list), options, notes)?;
        let context = Context {
            options,
            own_names: beside.or(self.class_order.clone()),
            place: &|index| format!("line {}", items[index].line),
        };
        let unused = self.all_labels.iter().filter(|label| !label.is_empty());
        let unused = Vec::from_iter(unused.map(String::as_str));
        match self.is_joined {
            true => Labels::from_joined(&texts, &unused, &context, notes),
            false => Labels::from_cells(&texts, &unused, &context, notes),
        }
    }
}

fn find_files(
    list: &Path,
    items: &[Item],
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Fallible<Vec<Encoded>> {
    let finder = Finder::new(list, options);
    let base = finder.base(items);
    if base != folder_of(list) {
        notes.push(format!(
            "The listed files were found from {}.",
            base.display()
        ));
    }
    let mut files = Vec::with_capacity(items.len());
    let mut moved = 0;
    for item in items {
        let Some(path) = find(base, &item.path) else {
            files.push(Encoded {
                origin: format!("line {}, {:?}", item.line, item.path),
                place: Place::Missing(format!("no such file, starting from {}", base.display())),
            });
            continue;
        };
        if is_absolute(&item.path) && path != Path::new(&item.path) {
            moved += 1;
        }
        files.push(Encoded {
            origin: item.path.clone(),
            place: Place::File(path),
        });
    }
    if files
        .iter()
        .all(|file| matches!(file.place, Place::Missing(_)))
    {
        bail!(
            "none of its images can be read: line {}, {:?}: no such file, starting from {}; name \
             the folder that the paths start from with --images DIR",
            items[0].line,
            items[0].path,
            base.display()
        );
    }
    if moved > 0 {
        notes.push(format!(
            "{} did not exist, and matched by the end below the list.",
            counted(moved, "absolute path")
        ));
    }
    Ok(files)
}

/// Where the list goes. The `target` of an image folder is the folder, with `metadata` in it.
pub(super) fn list_path(job: &Job, target: &Path, metadata: &str) -> PathBuf {
    if job.format == Format::ImageFolder {
        target.join(metadata)
    } else {
        target.into()
    }
}

/// Copies the images beside `list`, which is yet to be written, and returns their paths from there.
pub(super) fn write_images(job: &Job, list: &Path) -> Fallible<Vec<String>> {
    // A list that shares its folder with other files gets a subfolder for all of its images.
    let shares_folder = !job.owns_folder && job.format != Format::ImageFolder;
    let mut prefix = PathBuf::new();
    if shares_folder {
        let stem = list.file_stem().unwrap_or_default();
        prefix.push(format!("{}-images", stem.display()));
    }
    let numbered_folder = if shares_folder {
        ""
    } else if job.is_own_format() {
        "generated"
    } else {
        "images"
    };
    let root = folder_of(list).join(&prefix);
    let source_root = folder_of(&job.source.path);
    let paths = files::write_images(job, &root, source_root, |_| Ok(numbered_folder.into()))?;
    files::write_class_names(job, &classes_file(list), job.is_own_format())?;
    Ok(paths
        .iter()
        .map(|path| join_with_slashes(&prefix, path))
        .collect())
}

fn join_with_slashes(prefix: &Path, path: &Path) -> String {
    let parts: Vec<_> = prefix
        .iter()
        .chain(path)
        .map(|part| part.to_string_lossy())
        .collect();
    parts.join("/")
}

/// The name of the path column in a list that is written afresh.
pub(super) fn path_key(job: &Job) -> &'static str {
    if job.format == Format::ImageFolder {
        "file_name"
    } else {
        "path"
    }
}
