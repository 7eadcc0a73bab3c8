//! A folder for each class, as torchvision, timm and Keras read them.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::dataset::{Source, Style};
use crate::decode::{has_image_extension, sniff_extension};
use crate::error::{InFile, Parsed, Result, counted, some_of};
use crate::labels::{Context, Labels, names_beside};
use crate::store::{Encoded, Place, Store};
use crate::writing::{Job, Written, number_in_name};
use crate::{Format, Label, ReadOptions, limits, text};

pub(super) const CLASSES_FILE: &str = "classes.txt";
/// What file managers and tools leave behind, besides names that start with a dot.
const LITTER: &[&str] = &[
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "__pycache__",
    "@eadir",
    "$recycle.bin",
];
const SPLITS: &[&str] = &[
    "train",
    "training",
    "test",
    "testing",
    "val",
    "valid",
    "validation",
    "dev",
    "eval",
];

pub(super) fn is_litter(path: &Path) -> bool {
    let name = text::file_name(path).to_lowercase();
    name.starts_with('.') || LITTER.contains(&name.as_str())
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

fn is_image(path: &Path) -> bool {
    let mut start = Vec::new();
    has_image_extension(&text::file_name(path))
        || limits::open_file(path).is_ok_and(|file| file.take(32).read_to_end(&mut start).is_ok())
            && sniff_extension(&start).is_some()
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
            return Err(format!(
                "folders link in a loop or nest over {limit} deep; remove this one"
            ))
            .in_file(folder);
        }
        self.open.push(real);
        for subfolder in self.take_files(folder)? {
            self.descend(&subfolder)?;
        }
        self.open.pop();
        limits::check_image_count(self.images.len()).in_file(folder)
    }

    /// Returns the subfolders.
    fn take_files(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut subfolders = Vec::new();
        for path in entries(folder)? {
            match path {
                path if is_litter(&path) => self.ignored.push(path),
                path if path.is_dir() => subfolders.push(path),
                path if is_image(&path) => self.images.push(path),
                path if path.ends_with(CLASSES_FILE) => {}
                path => self.ignored.push(path),
            }
        }
        Ok(subfolders)
    }
}

pub(super) fn read(root: &Path, options: &ReadOptions) -> Result<Source> {
    let relative = |path: &Path| {
        path.strip_prefix(root)
            .unwrap_or(path)
            .to_string_lossy()
            .replace('\\', "/")
    };
    let mut walk = Walk::default();
    let folders = walk.take_files(root)?;
    let names: Vec<String> = folders
        .iter()
        .map(|folder| text::file_name(folder))
        .collect();
    if let Some(name) = names.iter().find(|&name| {
        name.contains('\u{fffd}') && names.iter().filter(|&other| other == name).count() > 1
    }) {
        return Err(format!(
            "several folders are not named in UTF-8, and all read as {name:?}; rename them"
        ))
        .in_file(root);
    }
    let is_split = |name: &&String| SPLITS.contains(&name.to_lowercase().as_str());
    let splits = names.iter().filter(is_split).count();
    if options.classes.is_none() && (splits > 1 || splits == 1 && names.len() == 1) {
        return Err(format!(
            "its folders ({}) are splits, not classes; give one of them",
            some_of(&names)
        ))
        .in_file(root);
    }
    let loose = std::mem::take(&mut walk.images);
    let mut images = Vec::new();
    for (folder, name) in folders.iter().zip(&names) {
        walk.descend(folder)?;
        images.extend(walk.images.drain(..).map(|path| (path, name.as_str())));
    }
    // Numbered files come last and in order, so that an enlarged set reads back with its originals first.
    images.sort_by_key(|(path, _)| number_in_name(path));

    let mut notes = Vec::new();
    let (paths, labels) = if images.is_empty() && loose.is_empty() {
        return Err("the set is empty: there are no images in this folder").in_file(root);
    } else if images.is_empty() {
        let problem = "its images have no labels; move them into a folder for each class, or list them in labels.csv";
        (
            loose,
            Labels::absent(options, problem.into()).in_file(root)?,
        )
    } else {
        if !loose.is_empty() {
            let (count, list) = (
                counted(loose.len(), "image"),
                some_of(loose.iter().map(|path| relative(path))),
            );
            notes.push(format!("Ignored {count} outside any class folder: {list}."));
        }
        let (paths, texts): (Vec<PathBuf>, Vec<&str>) = images.into_iter().unzip();
        (
            paths,
            read_labels(root, &texts, &names, options, &mut notes).in_file(root)?,
        )
    };
    if !walk.ignored.is_empty() {
        let list = some_of(walk.ignored.iter().map(|path| relative(path)));
        notes.push(format!(
            "Ignored what is hidden or no image ({}): {list}.",
            walk.ignored.len()
        ));
    }
    let files = paths
        .into_iter()
        .map(|path| Encoded {
            origin: relative(&path),
            place: Place::File(path),
        })
        .collect();
    let store = Store::from_files(files, options, &mut notes).in_file(root)?;
    let companions = vec![root.join(CLASSES_FILE)];
    Ok(Source {
        path: root.into(),
        format: Format::Folders,
        store,
        labels,
        notes,
        style: Style::Folders,
        companions,
    })
}

fn read_labels(
    root: &Path,
    texts: &[&str],
    folders: &[String],
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Parsed<Labels> {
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
    let own_names = names_beside(&[root.join(CLASSES_FILE)], options, notes)?;
    let context = Context {
        options,
        own_names,
        place: &|index| format!("folder {:?}", texts[index]),
    };
    let labels = Labels::from_texts(texts, &empty, &context, notes)?;
    if !labels.by_name && !options.regression {
        let sorted_position = |name| folders.iter().position(|folder| folder == name);
        let differing = used.iter().find_map(|&name| {
            sorted_position(name)
                .filter(|&at| text::number(name) != Some(at as f64))
                .map(|at| (name, at))
        });
        notes.push(match differing {
            None => "Folder names are the class indices.".into(),
            Some((name, at)) => format!(
                "Folder names were taken as class indices. torchvision and Keras sort them as text and would make \
                 folder {name} class {at}; if the model was trained so, list that order in a file and pass --classes FILE."
            ),
        });
    }
    Ok(labels)
}

fn is_portable(name: &str) -> bool {
    !name.is_empty()
        && !is_litter(Path::new(name))
        && !name.starts_with('.')
        && name != CLASSES_FILE
        && !name.contains(|c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c))
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    if job.is_regression() {
        return Err(
            "class folders cannot hold regression targets; write a .csv list or an .npz instead"
                .into(),
        );
    }
    let (source, names) = (&job.set.source, job.set.class_names());
    let own = matches!(job.style(), Style::Folders);
    let distinct = names
        .iter()
        .map(|name| name.to_lowercase())
        .collect::<BTreeSet<_>>()
        .len()
        == names.len();
    let by_name = !names.is_empty() && distinct && names.iter().all(|name| is_portable(name));
    // Padded numbers sort alike as text and by value.
    let width = job
        .labels()
        .map(|label| label.to_string().len())
        .max()
        .unwrap_or(1);
    let mut class_folders = if own {
        entries(&source.path)?
    } else {
        Vec::new()
    };
    class_folders.retain(|path| path.is_dir());
    let folder = |index| match job.label(index) {
        label if own => {
            let name = source.labels.spell(label)?;
            // The folder's own name is used, because one that is not UTF-8 differs from the class name.
            match class_folders
                .iter()
                .find(|folder| text::file_name(folder) == name)
                .and_then(|folder| folder.file_name())
            {
                Some(own_name) => Ok(own_name.into()),
                None if is_portable(&name) => Ok(name.into()),
                None => Err(format!(
                    "the class name {name:?} cannot name a folder; rename it"
                )),
            }
        }
        Label::Class(class) if by_name => names
            .get(class)
            .map(PathBuf::from)
            .ok_or(format!("class {class} has no name")),
        label => Ok(format!("{label:0width$}").into()),
    };
    job.write_images(
        target,
        |index| job.path_below(index, &source.path).filter(|_| own),
        folder,
    )?;
    job.write_class_names(&target.join(CLASSES_FILE), own || by_name)
}
