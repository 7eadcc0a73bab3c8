//! A folder for each class, as torchvision, timm and Keras read them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::files::{self, CLASSES_FILE, number_in_name};
use crate::decode::{has_image_extension, sniff_extension};
use crate::error::{Fallible, InFile, Result, bail, counted, some_of};
use crate::job::Job;
use crate::labels::{Context, Labels, given_classes, names_beside};
use crate::paths::file_name;
use crate::source::Source;
use crate::store::{Encoded, Place, Store};
use crate::{Error, Format, Label, Purpose, ReadOptions, limits, text};

/// Enough of a file's start to hold the signature of an image format.
const SIGNATURE_BYTES: u64 = 32;
/// What file managers and tools leave behind, besides names that start with a dot.
const IGNORED_NAMES: &[&str] = &[
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "__pycache__",
    "@eadir",
    "$recycle.bin",
];

pub(super) fn is_ignored(path: &Path) -> bool {
    let name = file_name(path).to_lowercase();
    name.starts_with('.') || IGNORED_NAMES.contains(&name.as_str())
}

/// A folder's entries in sorted order.
pub(super) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).in_file(folder)?;
    let mut paths = listing
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<Vec<_>, _>>()
        .in_file(folder)?;
    paths.sort();
    Ok(paths)
}

pub(super) fn is_image(path: &Path) -> bool {
    has_image_extension(&file_name(path))
        || limits::read_start(path, SIGNATURE_BYTES)
            .is_ok_and(|start| sniff_extension(&start).is_some())
}

#[derive(Default)]
struct Walk {
    images: Vec<PathBuf>,
    ignored: Vec<PathBuf>,
    /// The folders that are being walked, by their real paths.
    open: Vec<PathBuf>,
}

impl Walk {
    /// Takes a folder's files before its subfolders, as torchvision does.
    fn descend(&mut self, folder: &Path) -> Result<()> {
        let real = folder.canonicalize().in_file(folder)?;
        if self.open.contains(&real) || self.open.len() > limits::FOLDER_DEPTH {
            let limit = limits::FOLDER_DEPTH;
            let message =
                format!("folders link in a loop or nest over {limit} deep; remove this one");
            return Err(Error::file(folder, message));
        }
        self.open.push(real);
        for subfolder in self.take_files(folder)? {
            self.descend(&subfolder)?;
        }
        self.open.pop();
        limits::check_image_count(self.images.len()).in_file(folder)
    }

    /// Records the files in `folder`, and returns its subfolders.
    fn take_files(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut subfolders = Vec::new();
        for path in entries(folder)? {
            if is_ignored(&path) {
                self.ignored.push(path);
            } else if path.is_dir() {
                subfolders.push(path);
            } else if is_image(&path) {
                self.images.push(path);
            } else if !path.ends_with(CLASSES_FILE) {
                self.ignored.push(path);
            }
        }
        Ok(subfolders)
    }
}

pub(super) fn read(root: &Path, options: &ReadOptions) -> Result<Source> {
    let mut walk = Walk::default();
    let folders = walk.take_files(root)?;
    let names: Vec<String> = folders.iter().map(|folder| file_name(folder)).collect();
    check_folder_names(&names).in_file(root)?;
    let loose = std::mem::take(&mut walk.images);
    let mut images = Vec::new();
    for (folder, name) in folders.iter().zip(&names) {
        walk.descend(folder)?;
        images.extend(walk.images.drain(..).map(|path| (path, name.as_str())));
    }
    // Numbered files come last and in order, so that an enlarged set reads back with its originals
    // first.
    images.sort_by_key(|(path, _)| number_in_name(path));
    let (mut paths, texts): (Vec<PathBuf>, Vec<&str>) = images.into_iter().unzip();
    if paths.is_empty() && loose.is_empty() {
        return Err(Error::file(
            root,
            "the set is empty: there are no images in this folder",
        ));
    }

    let mut notes = Vec::new();
    let labels = if paths.is_empty() || !may_be_classes(&names, options)? {
        paths.splice(..0, loose);
        let problem = "its images have no labels; move them into a folder for each class, or list \
                       them in labels.csv";
        Labels::absent(options, problem).in_file(root)?
    } else {
        if !loose.is_empty() {
            let count = counted(loose.len(), "image");
            let list = some_of(loose.iter().map(|path| relative(path, root)));
            notes.push(format!("Ignored {count} outside any class folder: {list}."));
        }
        read_labels(root, &texts, &names, options, &mut notes).in_file(root)?
    };
    if !walk.ignored.is_empty() {
        let count = walk.ignored.len();
        let list = some_of(walk.ignored.iter().map(|path| relative(path, root)));
        notes.push(format!(
            "Ignored what is hidden or no image ({count}): {list}."
        ));
    }
    let files = paths
        .into_iter()
        .map(|path| Encoded {
            origin: relative(&path, root),
            place: Place::File(path),
        })
        .collect();
    let store = Store::from_files(files, options, &mut notes).in_file(root)?;
    Ok(Source {
        encoding: options.encoding,
        path: root.into(),
        format: Format::Folders,
        store,
        labels,
        notes,
        companions: vec![root.join(CLASSES_FILE)],
        is_split: false,
    })
}

/// Images from real use are often kept in folders by date or by camera.
fn may_be_classes(folders: &[String], options: &ReadOptions) -> Result<bool> {
    let list =
        given_classes(options).in_file(options.classes.as_deref().unwrap_or(Path::new("")))?;
    let is_class = |name: &String| match &list {
        Some(list) if list.position(name).is_some() => true,
        _ => {
            text::index(name).is_some_and(|index| Some(index) < options.model_classes.max(Some(2)))
        }
    };
    Ok(options.purpose != Purpose::Pool || folders.iter().any(is_class))
}

/// `path` from `root`, with forward slashes.
fn relative(path: &Path, root: &Path) -> String {
    path.strip_prefix(root)
        .unwrap_or(path)
        .to_string_lossy()
        .replace('\\', "/")
}

fn check_folder_names(names: &[String]) -> Fallible {
    for name in names {
        if name.contains(char::REPLACEMENT_CHARACTER)
            && names.iter().filter(|&other| other == name).count() > 1
        {
            bail!("several folders are not named in UTF-8, and all read as {name:?}; rename them");
        }
    }
    Ok(())
}

/// `texts` has the folder of each image, and `folders` has every folder once.
fn read_labels(
    root: &Path,
    texts: &[&str],
    folders: &[String],
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Fallible<Labels> {
    let used: BTreeSet<&str> = texts.iter().copied().collect();
    let empty: Vec<&str> = folders
        .iter()
        .map(String::as_str)
        .filter(|name| !used.contains(name))
        .collect();
    if !empty.is_empty() {
        notes.push(format!(
            "These class folders hold no images: {}.",
            some_of(&empty)
        ));
    }
    let own_names = names_beside(&root.join(CLASSES_FILE), options, notes)?;
    let context = Context {
        options,
        own_names,
        place: &|index| format!("folder {:?}", texts[index]),
    };
    let labels = Labels::from_texts(texts, &empty, &context, notes)?;
    if !labels.by_name && !options.is_regression() {
        notes.push(note_on_indices(&used, folders));
    }
    Ok(labels)
}

/// Says that folder names are indices, and warns if sorting them gives other indices.
fn note_on_indices(used: &BTreeSet<&str>, folders: &[String]) -> String {
    for &name in used {
        if let Some(at) = folders.iter().position(|folder| folder == name)
            && text::number(name) != Some(at as f64)
        {
            return format!(
                "Folder names were taken as class indices. torchvision and Keras sort them as \
                 text and would make folder {name} class {at}; if the model was trained so, list \
                 that order in a file and pass --classes FILE."
            );
        }
    }
    "Folder names are the class indices.".into()
}

/// Whether a folder can have this name on any system, and would be read as a class.
fn is_portable(name: &str) -> bool {
    !name.is_empty()
        && !is_ignored(Path::new(name))
        && !name.starts_with('.')
        && name != CLASSES_FILE
        && !name.contains(|c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c))
}

/// How the folder of each class is named.
enum Naming {
    /// As in the source, which has these folders.
    AsInSource(Vec<PathBuf>),
    ByName,
    /// Indices are padded to `digits`, so that they sort alike as text and by value.
    ByIndex {
        digits: usize,
    },
}

impl Naming {
    fn choose(job: &Job) -> Fallible<Self> {
        if job.is_own_format() {
            let mut folders = entries(&job.source.path)?;
            folders.retain(|path| path.is_dir());
            return Ok(Self::AsInSource(folders));
        }
        let names = job.class_names();
        let distinct: BTreeSet<String> = names.iter().map(|name| name.to_lowercase()).collect();
        if !names.is_empty()
            && distinct.len() == names.len()
            && names.iter().all(|name| is_portable(name))
        {
            return Ok(Self::ByName);
        }
        let digits = job
            .labels()
            .map(|label| label.to_string().len())
            .max()
            .unwrap_or(1);
        Ok(Self::ByIndex { digits })
    }

    fn folder(&self, job: &Job, label: &Label) -> Fallible<PathBuf> {
        match self {
            Self::AsInSource(folders) => source_folder(folders, job.source.labels.spell(label)?),
            Self::ByName => match label.class().and_then(|class| job.class_names().get(class)) {
                Some(name) => Ok(name.into()),
                None => bail!("class {label} has no name"),
            },
            &Self::ByIndex { digits } => Ok(format!("{label:0digits$}").into()),
        }
    }
}

/// The name that the source has, or would have, for the folder of the class `name`.
fn source_folder(folders: &[PathBuf], name: String) -> Fallible<PathBuf> {
    // The folder's own name is used, because one that is not UTF-8 differs from the class name.
    let existing = folders.iter().find(|folder| file_name(folder) == name);
    match existing.and_then(|folder| folder.file_name()) {
        Some(own_name) => Ok(own_name.into()),
        None if is_portable(&name) => Ok(name.into()),
        None => bail!("the class name {name:?} cannot name a folder; rename it"),
    }
}

pub(super) fn write(job: &Job, target: &Path) -> Fallible {
    if job.is_regression() {
        bail!("class folders cannot hold regression targets; write a .csv list or an .npz instead");
    }
    let naming = Naming::choose(job)?;
    files::write_images(job, target, &job.source.path, |index| {
        naming.folder(job, job.label(index))
    })?;
    let as_in_source = !matches!(naming, Naming::ByIndex { .. });
    files::write_class_names(job, &target.join(CLASSES_FILE), as_in_source)
}
