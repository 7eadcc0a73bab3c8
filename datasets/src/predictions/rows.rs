//! Which image a row of predictions is for.

use std::collections::HashMap;

use super::columns::KeyKind;
use crate::Dataset;
use crate::error::{Fallible, bail, some_of};
use crate::text;

pub(super) enum RowFinder<'a> {
    ByIndex {
        images: usize,
    },
    ByFile {
        /// The path of each image.
        paths: Vec<&'a str>,
        /// The images that have each file name.
        by_name: HashMap<&'a str, Vec<usize>>,
    },
}

impl<'a> RowFinder<'a> {
    pub fn new(set: &'a Dataset, kind: KeyKind) -> Fallible<Self> {
        let images = set.len();
        if let KeyKind::Index = kind {
            return Ok(Self::ByIndex { images });
        }
        let paths: Option<Vec<&str>> = (0..images).map(|image| set.file_name(image)).collect();
        let Some(paths) = paths else {
            bail!("the set's images are no files; give each row an `index`, counted from 0");
        };
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        for (image, path) in paths.iter().enumerate() {
            by_name.entry(last_part(path)).or_default().push(image);
        }
        Ok(Self::ByFile { paths, by_name })
    }

    /// The image that the `cell` names.
    pub fn find(&self, cell: &str) -> Fallible<usize> {
        match self {
            Self::ByIndex { images } => find_index(cell, *images),
            Self::ByFile { paths, by_name } => {
                let namesakes = by_name.get(last_part(cell));
                find_file(cell, namesakes.map_or(&[], Vec::as_slice), paths)
            }
        }
    }

    /// What a row would call the `image`.
    pub fn name(&self, image: usize) -> String {
        match self {
            Self::ByIndex { .. } => format!("index {image}"),
            Self::ByFile { paths, .. } => paths[image].into(),
        }
    }
}

fn find_index(cell: &str, images: usize) -> Fallible<usize> {
    match text::number(cell) {
        Some(index) if index.fract() == 0.0 && (0.0..images as f64).contains(&index) => {
            Ok(index as usize)
        }
        _ => bail!(
            "the set has no index `{}`; count its images from 0 to {}",
            some_of([cell]),
            images - 1
        ),
    }
}

/// The set may have been copied to another machine, so only the ends of the paths are compared.
fn find_file(cell: &str, namesakes: &[usize], paths: &[&str]) -> Fallible<usize> {
    let shared_parts = |image: usize| {
        let pairs = parts_from_end(cell).zip(parts_from_end(paths[image]));
        pairs.take_while(|(given, own)| given == own).count()
    };
    let most = namesakes.iter().map(|&image| shared_parts(image)).max();
    let mut best = namesakes.to_vec();
    best.retain(|&image| Some(shared_parts(image)) == most);
    match best[..] {
        [image] => Ok(image),
        [] => bail!(
            "the set has no file `{}`; predict on the run's enlarged set and nothing else",
            some_of([cell])
        ),
        _ => bail!(
            "`{}` could be any of {}; give its folder too",
            some_of([cell]),
            some_of(best.iter().map(|&image| paths[image]))
        ),
    }
}

fn parts_from_end(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit(['/', '\\'])
}

fn last_part(path: &str) -> &str {
    parts_from_end(path).next().unwrap_or(path)
}
