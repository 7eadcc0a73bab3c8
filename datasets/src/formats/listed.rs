//! What lists of paths and labels share, whether CSV or JSON Lines: finding the files, and copying them.

use std::path::{Path, PathBuf};

use super::folders::CLASSES_FILE;
use crate::dataset::{Source, Style};
use crate::decode::has_image_extension;
use crate::error::{Parsed, counted, some_of};
use crate::labels::{self, Context, Labels, names_beside};
use crate::store::{Encoded, Place, Store};
use crate::writing::{Job, Written, folder_of};
use crate::{Format, ReadOptions, text};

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
pub(super) const BOOKKEEPING: &[&str] = &[
    "", "id", "index", "unnamed0", "imageid", "row", "split", "usage", "width", "height", "note",
    "notes", "comment", "comments", "remarks",
];
/// A list with one of these stems speaks for the folder that it is in.
pub(super) const FOLDER_LISTS: [&str; 3] = ["metadata", "labels", "manifest"];
/// Tried on names that lack one, as in tables of ids.
const GUESSED_EXTENSIONS: [&str; 6] = ["png", "jpg", "jpeg", "PNG", "JPG", "JPEG"];

/// One row of a list.
pub(super) struct Item {
    pub line: usize,
    pub path: String,
    /// Nothing if the list has no column of labels.
    pub label: Option<String>,
}

/// The column of labels among `names`: one that is named so, or else the only one of `others`.
pub(super) fn label_column(
    names: &[&str],
    others: &[usize],
    options: &ReadOptions,
) -> Parsed<Option<usize>> {
    let name = |&column: &usize| names.get(column).copied().unwrap_or_default();
    let candidates: Vec<&str> = others.iter().map(name).collect();
    if let Some(at) = text::find_key(&candidates, labels::COLUMN_NAMES) {
        if candidates
            .iter()
            .filter(|other| text::key(other) == text::key(candidates[at]))
            .count()
            > 1
        {
            return Err(format!(
                "several columns are named {:?}; keep one",
                candidates[at]
            ));
        }
        return Ok(Some(others[at]));
    }
    let is_bookkeeping =
        |name: &str| !names.is_empty() && BOOKKEEPING.contains(&text::key(name).as_str());
    match others.iter().filter(|column| !is_bookkeeping(name(column))).collect::<Vec<_>>()[..] {
        [&only] => Ok(Some(only)),
        _ if options.labels_optional => Ok(None),
        [] => Err("the list has no labels; add a column named label".into()),
        _ if names.is_empty() => Err("with no header, it is unclear which column holds the labels; add a header row \
                                      that names one label, and put quotes round numbers with a decimal comma"
            .into()),
        _ => Err(format!("it is unclear which of {} holds the labels; name that column label", some_of(candidates))),
    }
}

/// Finds the files that a list names.
pub(super) struct Finder {
    /// Folders that paths may start from, likeliest first.
    bases: Vec<PathBuf>,
}

impl Finder {
    pub fn new(list: &Path) -> Self {
        let folder = folder_of(list);
        let below = [
            "images".as_ref(),
            list.file_stem().unwrap_or_default(),
            "..".as_ref(),
        ];
        Self {
            bases: [folder.into()]
                .into_iter()
                .chain(below.map(|name| folder.join(name)))
                .chain([".".into()])
                .collect(),
        }
    }

    pub fn is_path(&self, cell: &str) -> bool {
        has_image_extension(cell)
            || !cell.is_empty() && self.bases.iter().any(|base| find(base, cell).is_some())
    }

    /// One base serves the whole list, so that a missing file is never swapped for a namesake elsewhere.
    fn base(&self, items: &[Item]) -> &Path {
        let found = |base: &&PathBuf| {
            items
                .iter()
                .take(50)
                .filter(|item| find(base, &item.path).is_some())
                .count()
        };
        let own = &self.bases[0];
        if found(&own) > 0 {
            own
        } else {
            self.bases.iter().rev().max_by_key(found).unwrap_or(own)
        }
    }
}

fn is_absolute(cell: &str) -> bool {
    matches!(
        cell.as_bytes(),
        [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]
    )
}

fn find(base: &Path, cell: &str) -> Option<PathBuf> {
    let portable = cell.replace('\\', "/");
    // A path from another computer keeps its end when the folder is copied. The longest end that exists wins.
    let ends = portable
        .match_indices('/')
        .filter(|_| is_absolute(cell))
        .map(|(at, _)| &portable[at + 1..]);
    let spellings = [cell, &portable]
        .into_iter()
        .chain(ends)
        .map(|path| base.join(path));
    let guesses = GUESSED_EXTENSIONS
        .iter()
        .filter(|_| !has_image_extension(cell));
    spellings
        .chain(guesses.map(|extension| base.join(format!("{portable}.{extension}"))))
        .find(|path| path.is_file())
}

fn classes_file(list: &Path) -> PathBuf {
    match list
        .file_stem()
        .is_some_and(|stem| FOLDER_LISTS.iter().any(|name| stem == *name))
    {
        true => list.with_file_name(CLASSES_FILE),
        false => list.with_extension(CLASSES_FILE),
    }
}

pub(super) fn assemble(
    list: &Path,
    format: Format,
    items: &[Item],
    style: Style,
    options: &ReadOptions,
    mut notes: Vec<String>,
) -> Parsed<Source> {
    if items.is_empty() {
        return Err("the set is empty: no row names an image file".into());
    }
    let labels = match items
        .iter()
        .map(|item| item.label.as_deref())
        .collect::<Option<Vec<_>>>()
    {
        Some(texts) => {
            let own_names = names_beside(&[classes_file(list)], options, &mut notes)?;
            let context = Context {
                options,
                own_names,
                place: &|index| format!("line {}", items[index].line),
            };
            Labels::from_texts(&texts, &[], &context, &mut notes)?
        }
        None => Labels::default(),
    };
    let finder = Finder::new(list);
    let base = finder.base(items);
    if base != folder_of(list) {
        notes.push(format!(
            "The listed files were found from {}.",
            base.display()
        ));
    }
    let mut moved = 0;
    let mut locate = |item: &Item| match find(base, &item.path) {
        Some(path) => {
            moved += usize::from(is_absolute(&item.path) && path != Path::new(&item.path));
            Encoded {
                origin: item.path.clone(),
                place: Place::File(path),
            }
        }
        None => Encoded {
            origin: format!("line {}, {:?}", item.line, item.path),
            place: Place::Missing(format!("no such file, starting from {}", base.display())),
        },
    };
    let files = items.iter().map(&mut locate).collect();
    if moved > 0 {
        notes.push(format!(
            "{} did not exist, and matched by the end below the list.",
            counted(moved, "absolute path")
        ));
    }
    let store = Store::from_files(files, options, &mut notes)?;
    Ok(Source {
        path: list.into(),
        format,
        store,
        labels,
        notes,
        style,
        companions: vec![classes_file(list)],
    })
}

/// Copies the images beside `list`, which is yet to be written, and returns their paths from there.
pub(super) fn write_images(job: &Job, list: &Path) -> Written<Vec<String>> {
    let own = !matches!(job.style(), Style::Plain);
    let (prefix, folder) = match job.owns_folder || job.format == Format::ImageFolder {
        true => (PathBuf::new(), if own { "generated" } else { "images" }),
        false => (
            format!("{}-images", list.file_stem().unwrap_or_default().display()).into(),
            "",
        ),
    };
    let kept = |index| {
        job.path_below(index, folder_of(&job.set.source.path))
            .filter(|_| own)
    };
    let paths = job.write_images(&folder_of(list).join(&prefix), kept, |_| Ok(folder.into()))?;
    job.write_class_names(&classes_file(list), own)?;
    let portable = |path: &PathBuf| {
        prefix
            .iter()
            .chain(path)
            .map(|part| part.to_string_lossy())
            .collect::<Vec<_>>()
            .join("/")
    };
    Ok(paths.iter().map(portable).collect())
}

/// The name of the path column in a list that is written afresh.
pub(super) fn path_key(job: &Job) -> &'static str {
    if job.format == Format::ImageFolder {
        "file_name"
    } else {
        "path"
    }
}
