//! The images and labels that were read from a set's files.

use std::path::{Path, PathBuf};

use crate::error::{InFile, Result};
use crate::labels::Labels;
use crate::store::{Place, Store};
use crate::system::terminal;
use crate::{Encoding, Format, Image};

/// Everything in a set as it was read, skipped images too.
///
/// A *row* is a position in here. An *index* is a position in a [`Dataset`](crate::Dataset), which
/// holds some of the rows.
pub(crate) struct Source {
    pub path: PathBuf,
    pub format: Format,
    pub store: Store,
    pub labels: Labels,
    pub notes: Vec<String>,
    /// The files that were read besides `path` and the images: labels, class names and shards.
    pub companions: Vec<PathBuf>,
    /// Whether the set says which split its images are in.
    pub is_split: bool,
    /// That of its text files, which are written back in it.
    pub encoding: Encoding,
}

impl Source {
    pub fn image(&self, row: usize) -> Result<Image> {
        self.store
            .image(row)
            .map_err(|problem| problem.context(self.origin(row)))
            .in_file(&self.path)
    }

    pub fn image_size(&self, row: usize) -> [usize; 3] {
        self.store.size(row).expect("skipped images are in no set")
    }

    /// What messages call the image in `row`.
    pub fn origin(&self, row: usize) -> String {
        match self.store.encoded(row) {
            Some(file) => terminal::name(&file.origin),
            None => format!("{}, row {row}", terminal::name(self.path.display())),
        }
    }

    /// The size of every image, if the format allows only one.
    pub fn fixed_size(&self) -> Option<[usize; 3]> {
        match self.store {
            Store::Array { size, .. } => Some(size),
            Store::Files { .. } => None,
        }
    }

    /// Every file that the set is read from.
    pub fn files(&self) -> Vec<&Path> {
        let mut files = vec![self.path.as_path()];
        files.extend(self.companions.iter().map(PathBuf::as_path));
        files.retain(|file| file.is_file());
        for image in (0..self.store.len()).map_while(|row| self.store.encoded(row)) {
            if let Place::File(file) = &image.place {
                files.push(file);
            }
        }
        files
    }
}
