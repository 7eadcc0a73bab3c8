//! Recognises the generated images of releases that did not stamp them yet.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::path::Path;

use mutaug_datasets::{Dataset, Image};
use rayon::prelude::*;

/// The `set` at `path`. If that lies in a run folder, it knows all the images of that run.
pub fn with_images_of_its_run(set: Dataset, path: &Path) -> Dataset {
    let real_path = path.canonicalize().unwrap_or_default();
    let mut folders = real_path.ancestors().map(|run| run.join("generated"));
    let own = folders.find(|folder| folder.join("recipes.json").is_file());
    let Some(Ok(entries)) = own.map(fs::read_dir) else {
        return set;
    };
    let has_seed = |file: &DirEntry| file.file_name().as_encoded_bytes().starts_with(b"seed");
    let files = Vec::from_iter(entries.flatten().filter(has_seed));
    let images = files.par_iter().flat_map(|file| Image::open(&file.path()));
    let digests: HashSet<[u8; 32]> = images.map(|image| image.digest()).collect();
    set.with_generated(|digest| digests.contains(digest))
}
