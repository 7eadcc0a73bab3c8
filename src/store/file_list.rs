//! The files that a run wrote, with their contents' digests. Nothing else in its folder may be
//! replaced or removed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

use mutaug_datasets::system::terminal;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::names;
use crate::{Error, Result, files};

/// Files that later commands read as the run's state. An edit of one is taken up, so it is not lost
/// by a rewrite.
const STATE_FILES: [&str; 8] = [
    names::CONFIG,
    names::EXPECTATIONS,
    names::RECIPES,
    names::IDENTITY,
    names::MUTANTS,
    names::OUTCOMES,
    names::REFERENCE,
    names::REPORT,
];
/// Git may change the line ends of these, which is no edit.
const TEXT_EXTENSIONS: [&str; 8] = ["csv", "html", "json", "jsonl", "svg", "toml", "tsv", "txt"];

/// Paths are relative to the folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Vec<Entry>", try_from = "Vec<Entry>")]
pub struct FileList(BTreeMap<PathBuf, String>);

#[derive(Serialize, Deserialize)]
struct Entry {
    path: StoredPath,
    sha256: String,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredPath {
    Text(String),
    NotUtf8(OsString),
}

impl FileList {
    /// Lists those of the `paths` that are files in `folder`, as they are now.
    pub fn of(folder: &Path, paths: Vec<PathBuf>) -> Result<Self> {
        let present = paths
            .into_par_iter()
            .filter(|path| stays_inside(path) && folder.join(path).is_file());
        present
            .map(|path| digest(&folder.join(&path)).map(|digest| (path, digest)))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub fn retain(&mut self, keep: impl Fn(&Path) -> bool) {
        self.0.retain(|path, _| keep(path));
    }

    pub fn extend(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    /// Whether `path` is listed, and `folder` holds it with the listed contents.
    pub fn matches(&self, folder: &Path, path: &Path) -> bool {
        let file = folder.join(path);
        self.0.get(path).is_some_and(|listed| {
            file.is_file() && digest(&file).is_ok_and(|found| found == *listed)
        })
    }

    /// Fails if writing one of the `paths` in `folder` would replace anything but a listed file
    /// that nobody has edited.
    pub fn check_all_replaceable(&self, folder: &Path, paths: &[PathBuf]) -> Result<()> {
        paths
            .par_iter()
            .map(|path| self.check_replaceable(folder, path))
            .find_first(Result::is_err)
            .unwrap_or(Ok(()))
    }

    fn check_replaceable(&self, folder: &Path, path: &Path) -> Result<()> {
        let file = folder.join(path);
        for parent in path.ancestors().skip(1).map(|parent| folder.join(parent)) {
            if parent.symlink_metadata().is_ok() && !parent.is_dir() {
                return Err(in_the_way(&parent));
            }
        }
        if file.symlink_metadata().is_err() {
            return Ok(());
        }
        if !self.contains(path) || !file.is_file() {
            return Err(in_the_way(&file));
        }
        if STATE_FILES.iter().any(|name| path == Path::new(name)) || self.matches(folder, path) {
            return Ok(());
        }
        let cause = "it has changed since mutaug wrote it, and writing it again would lose that \
                     change; move it out of the way, or delete it";
        Err(Error::file(&file, cause))
    }
}

fn in_the_way(file: &Path) -> Error {
    let cause = "by its records, mutaug did not write it, and needs its name for a result; move it \
                 out of the way";
    Error::file(file, cause)
}

impl From<FileList> for Vec<Entry> {
    fn from(list: FileList) -> Self {
        let mut entries = Vec::new();
        for (path, sha256) in list.0 {
            let path = match path.to_str() {
                Some(text) => StoredPath::Text(text.replace(std::path::MAIN_SEPARATOR, "/")),
                None => StoredPath::NotUtf8(path.into()),
            };
            entries.push(Entry { path, sha256 });
        }
        entries
    }
}

impl TryFrom<Vec<Entry>> for FileList {
    type Error = String;

    fn try_from(entries: Vec<Entry>) -> Result<Self, String> {
        let mut list = BTreeMap::new();
        for entry in entries {
            let path = match entry.path {
                StoredPath::Text(text) => PathBuf::from(text),
                StoredPath::NotUtf8(name) => PathBuf::from(name),
            };
            if !stays_inside(&path) {
                return Err(format!(
                    "{} is outside the folder",
                    terminal::name(path.display())
                ));
            }
            list.insert(path, entry.sha256);
        }
        Ok(Self(list))
    }
}

fn stays_inside(path: &Path) -> bool {
    path.components().next().is_some()
        && path
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
}

fn digest(file: &Path) -> Result<String> {
    let mut hash = Sha256::new();
    let extension = file.extension().unwrap_or_default();
    if TEXT_EXTENSIONS.iter().any(|text| extension == *text) {
        for part in files::read(file)?.split(|&byte| byte == b'\r') {
            hash.update(part);
        }
    } else {
        File::open(file)
            .and_then(|mut contents| std::io::copy(&mut contents, &mut hash))
            .map_err(|source| Error::caused(file, "cannot read it", source))?;
    }
    Ok(format!("{:x}", hash.finalize()))
}

/// Everything but folders at any depth of `folder`, as sorted paths from there.
pub fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(folder)
        .min_depth(1)
        .sort_by_file_name()
    {
        let entry = entry.map_err(|source| Error::caused(folder, "cannot read it", source))?;
        if !entry.path().is_dir() {
            paths.extend(entry.path().strip_prefix(folder).map(PathBuf::from));
        }
    }
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_of(path: &str) -> serde_json::Result<FileList> {
        serde_json::from_value(serde_json::json!([{ "path": path, "sha256": "" }]))
    }

    #[test]
    fn a_list_cannot_name_a_file_outside_its_folder() {
        assert!(list_of("tests/a.png").is_ok());
        for path in ["../a", "/a", "tests/../../a", ""] {
            assert!(list_of(path).is_err(), "{path}");
        }
    }
}
