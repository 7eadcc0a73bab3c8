//! Which image a row of predictions is for.

use std::collections::HashMap;
use std::path::Path;

use super::columns::KeyKind;
use crate::Dataset;
use crate::decode::has_image_extension;
use crate::error::{Fallible, bail, some_of};
use crate::formats::number_in_name;
use crate::text;

pub(super) struct RowFinder<'a> {
    images: usize,
    /// The path of each image. It is empty if the rows go by index.
    paths: Vec<&'a str>,
    /// The images that have each file name, without its extension.
    by_stem: HashMap<&'a str, Vec<usize>>,
}

impl<'a> RowFinder<'a> {
    /// The rows have these `keys`.
    pub fn new(set: &'a Dataset, kind: KeyKind, keys: &[&str]) -> Self {
        let paths: Option<Vec<&str>> = (0..set.len()).map(|image| set.file_name(image)).collect();
        let are_numbered = |names: &[&str]| names.iter().all(|name| number_of(name).is_some());
        let paths = paths
            .filter(|paths| kind == KeyKind::File && (are_numbered(paths) || !are_numbered(keys)))
            .unwrap_or_default();
        let mut by_stem: HashMap<&str, Vec<usize>> = HashMap::new();
        for (image, path) in paths.iter().enumerate() {
            by_stem.entry(stem(path)).or_default().push(image);
        }
        Self {
            images: set.len(),
            paths,
            by_stem,
        }
    }

    /// The image that the `cell` names.
    pub fn find(&self, cell: &str) -> Fallible<usize> {
        if self.paths.is_empty() {
            return self.find_index(cell);
        }
        let namesakes = self.by_stem.get(stem(cell));
        self.find_file(cell, namesakes.map_or(&[], Vec::as_slice))
    }

    /// What a row would call the `image`.
    pub fn name(&self, image: usize) -> String {
        match self.paths.get(image) {
            Some(&path) => path.into(),
            None => format!("index {image}"),
        }
    }

    fn find_index(&self, cell: &str) -> Fallible<usize> {
        match number_of(cell).or(text::number(stem(cell))) {
            Some(index) if index.fract() == 0.0 && (0.0..self.images as f64).contains(&index) => {
                Ok(index as usize)
            }
            _ => bail!(
                "the set has no index `{}`; count its images from 0 to {}, or keep the names that \
                 `mutaug dataset convert` gives them",
                some_of([cell]),
                self.images - 1
            ),
        }
    }

    /// The set may have been copied to another machine, so only the ends of the paths are compared.
    fn find_file(&self, cell: &str, namesakes: &[usize]) -> Fallible<usize> {
        let likeness = |image: usize| {
            let path = self.paths[image];
            let folders = parts_from_end(cell).zip(parts_from_end(path)).skip(1);
            let shared = folders.take_while(|(given, own)| given == own).count();
            (shared, last_part(cell) == last_part(path))
        };
        let most = namesakes.iter().map(|&image| likeness(image)).max();
        let mut best = namesakes.to_vec();
        best.retain(|&image| Some(likeness(image)) == most);
        match best[..] {
            [image] => Ok(image),
            [] => bail!(
                "the set has no file `{}`; predict on the run's enlarged set and nothing else",
                some_of([cell])
            ),
            _ => bail!(
                "`{}` could be any of {}; give its folder and its extension too",
                some_of([cell]),
                some_of(best.iter().map(|&image| self.paths[image]))
            ),
        }
    }
}

/// `dataset convert` names each image after its index.
fn number_of(path: &str) -> Option<f64> {
    number_in_name(Path::new(last_part(path))).map(|number| number as f64)
}

fn parts_from_end(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit(['/', '\\'])
}

fn last_part(path: &str) -> &str {
    parts_from_end(path).next().unwrap_or(path)
}

fn stem(path: &str) -> &str {
    let name = last_part(path);
    match name.rsplit_once('.') {
        Some((stem, _)) if has_image_extension(name) => stem,
        _ => name,
    }
}
