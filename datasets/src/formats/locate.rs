//! Finds the set in a folder that may be a data set's root, with splits, lists and further folders.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::folders::{self, entries, is_ignored};
use super::listed::FOLDER_LISTS;
use super::shards;
use crate::decode::has_image_extension;
use crate::error::{Fallible, InFile, Result, bail, some_of};
use crate::labels::given_classes;
use crate::paths::{extension, file_name};
use crate::splits::{self, Role};
use crate::{ReadOptions, limits, text};

const LIST_EXTENSIONS: [&str; 4] = ["csv", "tsv", "jsonl", "txt"];
/// Folders with these words in their names hold a list's images, and are no classes.
const IMAGE_WORDS: [&str; 5] = ["images", "image", "imgs", "img", "jpegimages"];
/// Enough of a list's start to hold a few rows.
const LIST_START_BYTES: u64 = 1 << 16;

/// Where a set lies.
pub(super) struct Location {
    /// A file, or a folder of classes or of shards.
    pub path: PathBuf,
    /// Whether it is one of several splits.
    pub is_split: bool,
    pub notes: Vec<String>,
}

pub(super) fn locate(path: &Path, options: &ReadOptions) -> Result<Location> {
    let mut location = Location {
        path: path.into(),
        is_split: false,
        notes: Vec::new(),
    };
    for _ in 0..limits::FOLDER_DEPTH {
        let folder = location.path.clone();
        if !folder.is_dir() {
            break;
        }
        let contents = Contents::of(&folder)?;
        match location.next(&contents, options).in_file(&folder)? {
            Some(inner) => location.path = inner,
            None => break,
        }
    }
    Ok(location)
}

impl Location {
    /// What holds the set inside the present folder, unless that does itself.
    fn next(&mut self, contents: &Contents, options: &ReadOptions) -> Fallible<Option<PathBuf>> {
        if let Some(list) = contents.own_list()? {
            return Ok(Some(list));
        }
        if contents.has_shards() {
            return Ok(None);
        }
        let classes = given_classes(options)?;
        let is_class = |folder: &PathBuf| {
            let classes = classes.as_ref();
            classes.is_some_and(|classes| classes.position(&file_name(folder)).is_some())
        };
        if contents.folders.iter().any(is_class) && !contents.folders_are_splits() {
            return Ok(None);
        }
        if contents.folders_are_splits() && !contents.folders.iter().all(is_class) {
            return self.choose_split(contents, options).map(Some);
        }
        if !options.labels_optional && contents.folders.iter().all(|folder| is_for_images(folder)) {
            match &contents.lists()[..] {
                [] => {}
                [list] => {
                    let name = file_name(list);
                    self.notes.push(format!("The images are listed in {name}."));
                    return Ok(Some(list.clone()));
                }
                lists if lists.iter().any(|list| role_of(list).is_some()) => {
                    return self.choose_split(contents, options).map(Some);
                }
                lists => {
                    let names = some_of(lists.iter().map(|list| file_name(list)));
                    bail!("it has several lists ({names}); give one of them");
                }
            }
        }
        let inner = contents.only_inner_set(options)?;
        if let Some(inner) = &inner {
            self.notes
                .push(format!("The set lies in {}.", inner.display()));
        }
        Ok(inner)
    }

    /// A split's list is preferred to its folder, which then only holds the images.
    fn choose_split(&mut self, contents: &Contents, options: &ReadOptions) -> Fallible<PathBuf> {
        let mut parts = contents.lists();
        parts.retain(|list| role_of(list).is_some());
        let listed = BTreeSet::from_iter(parts.iter().map(|list| role_of(list)));
        let is_unlisted =
            |folder: &&PathBuf| role_of(folder).is_some() && !listed.contains(&role_of(folder));
        parts.extend(contents.folders.iter().filter(is_unlisted).cloned());
        let names = Vec::from_iter(parts.iter().map(|part| file_name(part)));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let chosen = splits::choose(&names, options, &mut self.notes)?;
        self.is_split = true;
        Ok(self.path.join(chosen))
    }
}

fn role_of(path: &Path) -> Option<Role> {
    Role::mentioned_in(&file_name(path))
}

fn is_for_images(folder: &Path) -> bool {
    let name = file_name(folder).to_lowercase();
    let mut words = name.split(|c: char| !c.is_alphabetic());
    words.any(|word| IMAGE_WORDS.contains(&word))
}

/// What a folder holds, without what is hidden.
struct Contents {
    path: PathBuf,
    folders: Vec<PathBuf>,
    files: Vec<PathBuf>,
}

impl Contents {
    fn of(path: &Path) -> Result<Self> {
        let shown = entries(path)?.into_iter().filter(|path| !is_ignored(path));
        let (folders, files) = shown.partition(|path| path.is_dir());
        Ok(Self {
            path: path.into(),
            folders,
            files,
        })
    }

    /// The list whose name says that it describes this folder.
    fn own_list(&self) -> Fallible<Option<PathBuf>> {
        for stem in FOLDER_LISTS {
            let mut lists = ["csv", "tsv", "jsonl"]
                .map(|end| self.path.join(stem).with_extension(end))
                .to_vec();
            // One that names no images and stands beside class folders is a table of class names.
            lists.retain(|list| list.is_file() && (self.folders.len() < 2 || names_an_image(list)));
            if lists.len() > 1 {
                bail!("it has several lists named {stem}; give one of them");
            }
            if let Some(list) = lists.pop() {
                return Ok(Some(list));
            }
        }
        Ok(None)
    }

    /// The other files that may list images. One that is named after a split may have ids instead.
    fn lists(&self) -> Vec<PathBuf> {
        let mut lists = self.files.clone();
        lists.retain(|file| {
            let is_named_table = extension(file) != "txt" && role_of(file).is_some();
            LIST_EXTENSIONS.contains(&extension(file).as_str())
                && (is_named_table || names_an_image(file))
        });
        lists
    }

    fn has_shards(&self) -> bool {
        shards::format_in(&[&self.files[..], &self.folders].concat()).is_some()
    }

    /// One such name among others may be a class, as "train" is among vehicles. Longer names count
    /// if they differ only in the split, as "seg_train" and "seg_test" do.
    fn folders_are_splits(&self) -> bool {
        let names = Vec::from_iter(self.folders.iter().map(|folder| file_name(folder)));
        let plain = names.iter().filter_map(|name| Role::named(name)).count();
        let rests = names
            .iter()
            .filter(|name| Role::mentioned_in(name).is_some())
            .map(|name| {
                let words = name.split(|c: char| !c.is_alphabetic());
                text::key(&String::from_iter(
                    words.filter(|word| Role::named(word).is_none()),
                ))
            });
        let rests = Vec::from_iter(rests);
        (plain == 1 && names.len() == 1)
            || BTreeSet::from_iter(&rests).len() < rests.len()
            || plain > 1
    }

    /// The only folder in this one, if it holds a set and so is no class.
    fn only_inner_set(&self, options: &ReadOptions) -> Fallible<Option<PathBuf>> {
        let [inner] = &self.folders[..] else {
            return Ok(None);
        };
        let name = file_name(inner);
        let names_classes = self.path.join(super::files::CLASSES_FILE).is_file();
        if names_classes
            || text::is_number(&name)
            || self.files.iter().any(|file| folders::is_image(file))
        {
            return Ok(None);
        }
        let contents = Self::of(inner)?;
        let has_images = contents.files.iter().any(|file| folders::is_image(file));
        // No model has a single class.
        let has_classes = contents.folders.len() > 1
            && !has_images
            && (options.model_classes.is_some() || name == file_name(&self.path));
        let holds_set = has_classes
            || contents.has_shards()
            || contents.folders_are_splits()
            || contents.own_list()?.is_some();
        Ok(holds_set.then(|| inner.clone()))
    }
}

fn names_an_image(list: &Path) -> bool {
    let mut start = limits::read_start(list, LIST_START_BYTES).unwrap_or_default();
    // A file's ending is ASCII, which without these is the same in every encoding.
    start.retain(|&byte| byte != 0);
    let text = String::from_utf8_lossy(&start);
    text.split(|c: char| !c.is_alphanumeric() && c != '.')
        .any(has_image_extension)
}
