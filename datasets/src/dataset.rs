//! A labelled image set, whatever format it came in.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::error::{InFile, Result};
use crate::formats;
pub(crate) use crate::formats::Style;
use crate::labels::Labels;
use crate::raster::describe_size;
use crate::store::{Place, Store};
use crate::system::terminal;
use crate::writing::{self, Job};
use crate::{Error, Format, Image, Label, ReadOptions};

/// Everything that reading a set produced. A *row* is a position in here; an *index* is one in a [`Dataset`].
pub(crate) struct Source {
    pub path: PathBuf,
    pub format: Format,
    pub store: Store,
    pub labels: Labels,
    pub notes: Vec<String>,
    pub style: Style,
    /// The files that were read besides `path` and the images: labels, class names and shards.
    pub companions: Vec<PathBuf>,
}

/// Images and their labels. Cloning is cheap.
///
/// Arrays are held in memory at a byte a value. Image files are decoded whenever they are asked for.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) source: Arc<Source>,
    pub(crate) rows: Arc<[usize]>,
    labels: Arc<[Label]>,
}

impl Dataset {
    /// Reads a set in any [`Format`] and checks every image and label in it. An empty set is an error.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Dataset> {
        let mut source = formats::read(path, options)?;
        source.companions.extend(options.classes.clone());
        let named = source.labels.class_names.len();
        if let Some(count) = options
            .model_classes
            .filter(|&count| named > 0 && named != count.max(2))
        {
            source.notes.push(format!(
                "{named} classes are named and the model has {count}; check that the indices agree."
            ));
        }
        let set = Self::whole(source);
        if set.is_empty() {
            return Err(Error::file(
                path,
                "the set is empty; give one with at least one image",
            ));
        }
        Ok(set)
    }

    /// A set of images of one size, with a label each. Its format is .npz.
    pub fn from_images(images: Vec<Image>, labels: Vec<Label>) -> Result<Dataset> {
        let path = Path::new("images in memory");
        let size = images
            .first()
            .ok_or("the set is empty; give at least one image")
            .in_file(path)?
            .size();
        if labels.len() != images.len() {
            return Err(Error::file(
                path,
                format!("{} images have {} labels", images.len(), labels.len()),
            ));
        }
        for (index, (image, &label)) in images.iter().zip(&labels).enumerate() {
            writing::check_addition(image, label, Some(size), labels[0])
                .map_err(|cause| Error::file(path, format!("image {index}: {cause}")))?;
        }
        Ok(Self::whole(Source {
            path: path.into(),
            format: Format::Npz,
            store: Store::Array {
                size,
                pixels: images.into_iter().flat_map(|image| image.pixels).collect(),
            },
            labels: Labels::from_values(labels),
            notes: Vec::new(),
            style: Style::Plain,
            companions: Vec::new(),
        }))
    }

    pub(crate) fn whole(source: Source) -> Self {
        let rows = (0..source.store.len())
            .filter(|&row| source.store.size(row).is_some())
            .collect();
        Self::of_rows(Arc::new(source), rows)
    }

    fn of_rows(source: Arc<Source>, rows: Arc<[usize]>) -> Self {
        let labels = rows
            .iter()
            .filter_map(|&row| source.labels.values.get(row).copied())
            .collect();
        Self {
            source,
            rows,
            labels,
        }
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Only a [`subset`](Self::subset) can be empty.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// One image, grey or RGB as it was stored.
    pub fn image(&self, index: usize) -> Result<Image> {
        let path = &self.source.path;
        let row = self
            .rows
            .get(index)
            .ok_or_else(|| format!("no image {index} among {}", self.len()))
            .in_file(path)?;
        self.source
            .store
            .image(*row)
            .map_err(|cause| Error::file(path, format!("{}: {cause}", self.origin(index))))
    }

    /// An image's `[height, width, channels]`, without decoding it.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn image_size(&self, index: usize) -> [usize; 3] {
        self.source
            .store
            .size(self.rows[index])
            .expect("skipped images are in no set")
    }

    /// A label for each image, or none at all if [`ReadOptions::labels_optional`] let a set without labels through.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// Names by class index; empty when the set has only numbers.
    pub fn class_names(&self) -> &[String] {
        &self.source.labels.class_names
    }

    /// An image's file name, or its set and row (counted from 0), for messages.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn origin(&self, index: usize) -> String {
        let row = self.rows[index];
        match self.source.store.encoded(row) {
            Some(file) => terminal::name(&file.origin),
            None => format!("{}, row {row}", terminal::name(self.source.path.display())),
        }
    }

    /// The `[height, width, channels]` that the format forces on new images; `None` for image files.
    pub fn fixed_size(&self) -> Option<[usize; 3]> {
        match self.source.store {
            Store::Array { size, .. } => Some(size),
            Store::Files { .. } => None,
        }
    }

    /// The format that the set came in.
    pub fn format(&self) -> Format {
        self.source.format
    }

    /// What the user should be told about how the set was read.
    pub fn notes(&self) -> &[String] {
        &self.source.notes
    }

    /// Every file that the whole set is read from: its list or array, labels, class names and images, skipped ones too.
    pub fn files(&self) -> Vec<&Path> {
        let Source {
            path,
            companions,
            store,
            ..
        } = &*self.source;
        let mut files: Vec<&Path> = [path]
            .into_iter()
            .chain(companions)
            .map(PathBuf::as_path)
            .collect();
        files.retain(|file| file.is_file());
        for image in (0..store.len()).map_while(|row| store.encoded(row)) {
            if let Place::File(file) = &image.place {
                files.push(file);
            }
        }
        files
    }

    /// A SHA-256 of the pixels and labels in order. It does not depend on the format or on file names.
    pub fn digest(&self) -> Result<[u8; 32]> {
        let mut hash = Sha256::new();
        for &row in self.rows.iter() {
            hash.update(self.source.store.digest(row).in_file(&self.source.path)?);
        }
        for label in self.labels() {
            hash.update([u8::from(matches!(label, Label::Target(_)))]);
            hash.update(label.value().to_le_bytes());
        }
        Ok(hash.finalize().into())
    }

    /// The images at `indices`, in that order and in the same format.
    ///
    /// # Panics
    /// If an index is out of range.
    #[must_use]
    pub fn subset(&self, indices: &[usize]) -> Dataset {
        Self::of_rows(
            Arc::clone(&self.source),
            indices.iter().map(|&index| self.rows[index]).collect(),
        )
    }

    /// Writes the originals, unchanged, and then `new`, with the set's own format, keys, types and columns.
    ///
    /// The result appears in `dir` whole or not at all and replaces an earlier one. Every name created there starts
    /// with `stem`. Returns the path that [`open`](Self::open) takes.
    pub fn write_enlarged(
        &self,
        new: &[(Image, Label)],
        dir: &Path,
        stem: &str,
    ) -> Result<PathBuf> {
        self.write_enlarged_numbered(new, &Vec::from_iter(0..new.len()), dir, stem)
    }

    /// Like [`write_enlarged`](Self::write_enlarged), but with a rising number for each new image, which decides the name
    /// of its file. An image then keeps its name when others are left out.
    pub fn write_enlarged_numbered(
        &self,
        new: &[(Image, Label)],
        numbers: &[usize],
        dir: &Path,
        stem: &str,
    ) -> Result<PathBuf> {
        let target = dir.join(formats::enlarged_name(&self.source, stem));
        if numbers.len() != new.len() || !numbers.is_sorted_by(|a, b| a < b) {
            return Err(Error::file(
                &target,
                "each new image needs a number above that of the one before",
            ));
        }
        let job = Job {
            owns_folder: true,
            numbers,
            ..Job::new(self, new, self.format()).in_file(&target)?
        };
        writing::replace(&job, dir, stem, &target)?;
        Ok(target)
    }

    /// Writes the set to `out`, which must not exist unless it is a pipe or a link to nothing. Without a `format`, the name of `out` decides.
    pub fn save(&self, out: &Path, format: Option<Format>) -> Result<()> {
        let format = format
            .map_or_else(|| formats::from_name(out, self), Ok)
            .in_file(out)?;
        // A folder of images ignores array files, as long as they need no new folder.
        let is_array = matches!(
            format,
            Format::Npz | Format::Npy | Format::Idx | Format::Cifar
        );
        if writing::lies_below(out, &self.source.path)
            && !(is_array && writing::folder_of(out).is_dir())
        {
            return Err(Error::file(
                out,
                "it lies inside the set, and would become part of it; write it elsewhere",
            ));
        }
        writing::create(&Job::new(self, &[], format).in_file(out)?, out)
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Dataset")
            .field("path", &self.source.path)
            .field("format", &self.format())
            .field("len", &self.len())
            .field("size", &self.fixed_size().map(describe_size))
            .finish_non_exhaustive()
    }
}
