//! The files that a set in Parquet or WebDataset is divided into, like
//! `test-00000-of-00002.parquet`.

use std::path::{Path, PathBuf};

use super::folders;
use crate::decode::has_image_extension;
use crate::error::{Fallible, Problem, bail, some_of};
use crate::paths::{file_name, folder_of};
use crate::{Format, ReadOptions, splits};

/// The files of one split.
pub(super) struct Shards {
    /// The file or the folder that the user named.
    pub path: PathBuf,
    pub files: Vec<PathBuf>,
    /// Whether the folder has other splits too.
    pub is_split: bool,
    pub notes: Vec<String>,
}

/// The format of a file that holds a part of its folder's set.
pub(super) fn format_of(path: &Path) -> Option<Format> {
    let name = file_name(path).to_lowercase();
    let is_archive = [".tar", ".tar.gz", ".tgz"]
        .iter()
        .any(|end| name.ends_with(end));
    match name.ends_with(".parquet") {
        _ if folders::is_ignored(path) => None,
        true => Some(Format::Parquet),
        false => is_archive.then_some(Format::WebDataset),
    }
}

/// The format of the shards among a folder's `entries`, if it has any.
pub(super) fn format_in(entries: &[PathBuf]) -> Option<Format> {
    let has = |format| entries.iter().any(|entry| format_of(entry) == Some(format));
    // An archive beside folders or images is the one that they were unpacked from.
    let is_unpacked = |entry: &PathBuf| {
        !folders::is_ignored(entry) && (entry.is_dir() || has_image_extension(&file_name(entry)))
    };
    match has(Format::Parquet) {
        true => Some(Format::Parquet),
        false if entries.iter().any(is_unpacked) => None,
        false => has(Format::WebDataset).then_some(Format::WebDataset),
    }
}

impl Shards {
    /// `path` is a file, or a folder of files in this `format`.
    pub fn find(path: &Path, format: Format, options: &ReadOptions) -> Fallible<Self> {
        let mut shards = Self {
            path: path.into(),
            files: vec![path.into()],
            is_split: false,
            notes: Vec::new(),
        };
        if !path.is_dir() {
            shards.notes.extend(note_on_single_shard(path));
            return Ok(shards);
        }
        shards.files = folders::entries(path)?;
        shards.files.retain(|file| format_of(file) == Some(format));
        let mut names = Vec::from_iter(shards.files.iter().map(|file| split_of(file)));
        names.sort();
        names.dedup();
        if names.len() > 1 || (splits::asked_for(options).is_some() && names != [""]) {
            let names = Vec::from_iter(names.iter().map(String::as_str));
            let chosen = splits::choose(&names, options, &mut shards.notes)?;
            shards.files.retain(|file| split_of(file) == chosen);
            shards.is_split = true;
        }
        for count in shards.files.iter().filter_map(|file| declared_count(file)) {
            if count != shards.files.len() {
                let listed = some_of(shards.files.iter().map(|file| file_name(file)));
                bail!("it should hold {count} shards, but has {listed}; copy it again");
            }
        }
        Ok(shards)
    }

    /// Names the `file` that has a problem, unless it is the whole set.
    pub fn blame(&self, file: &Path, problem: Problem) -> Problem {
        if file == self.path {
            problem
        } else {
            problem.context(file_name(file))
        }
    }
}

/// What a shard's name has before its number.
fn split_of(file: &Path) -> String {
    let name = file_name(file);
    let stem = name.split('.').next().unwrap_or_default();
    let numbered = stem.split_once("-of-").map_or(stem, |(start, _)| start);
    let unnumbered = numbered.trim_end_matches(|c: char| c.is_ascii_digit());
    match splits::Role::mentioned_in(unnumbered) {
        Some(_) if stem.contains("-of-") => unnumbered,
        _ => stem
            .split(|c: char| c.is_ascii_digit())
            .next()
            .unwrap_or(stem),
    }
    .trim_end_matches(['-', '_'])
    .to_owned()
}

fn declared_count(file: &Path) -> Option<usize> {
    let name = file_name(file);
    let (_, rest) = name.split_once("-of-")?;
    rest.split(['-', '.']).next()?.parse().ok()
}

fn note_on_single_shard(file: &Path) -> Option<String> {
    let is_sibling =
        |other: &&PathBuf| format_of(other) == format_of(file) && split_of(other) == split_of(file);
    let siblings = || {
        let has_number = file_name(file).contains("000");
        let beside = folders::entries(folder_of(file))
            .ok()
            .filter(|_| has_number)?;
        Some(beside.iter().filter(is_sibling).count())
    };
    let count = declared_count(file).or_else(siblings)?;
    (count > 1).then(|| {
        format!(
            "This file is one of {count} shards, and the others are not used; give their \
             folder to use all."
        )
    })
}
