//! A labelled image set, whatever format it came in.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::depth::White;
use crate::error::{InFile, Result};
use crate::formats::parts::PartsStyle;
use crate::formats::{self, Style};
use crate::job::{Job, check_new_image};
use crate::labels::{Labels, imagenet_remedy};
use crate::raster::describe_size;
use crate::source::Source;
use crate::splits::Role;
use crate::store::{Place, Store};
use crate::{Error, Format, Image, Label, LabelKind, ReadOptions, paths, writing};

/// Images and their labels. Cloning is cheap.
///
/// Arrays are held in memory at a byte a value. Image files are decoded whenever they are asked
/// for.
#[derive(Clone)]
pub struct Dataset {
    source: Arc<Source>,
    style: Arc<Style>,
    /// For each index, its row in the source.
    rows: Arc<[usize]>,
    labels: Arc<[Label]>,
    /// The indices of the generated images, in order.
    generated: Arc<[usize]>,
}

impl Dataset {
    /// Reads a set in any [`Format`] and checks every image and label in it. An empty set is an
    /// error.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Dataset> {
        let (mut source, style) = formats::read(path, options)?;
        source.companions.extend(options.classes.clone());
        let named = source.labels.class_names.len();
        // A model with one output tells two classes apart.
        if let Some(count) = options.model_classes
            && named > 0
            && named != count.max(2)
            && source.format.places() != Some(LabelKind::Boxes)
        {
            if let Some(remedy) = imagenet_remedy(&source.labels.class_names[0], Some(count)) {
                let cause =
                    format!("{named} classes are named and the model has {count}; {remedy}");
                return Err(Error::file(path, cause));
            }
            source.notes.push(format!(
                "{named} classes are named and the model has {count}; check that the indices agree."
            ));
        }
        let set = Self::whole(source, style);
        if set.is_empty() {
            return Err(Error::file(
                path,
                "the set is empty; give one with at least one image",
            ));
        }
        Ok(set)
    }

    /// [`LabelKind::Boxes`] or [`LabelKind::Mask`], if the set at `path` has such labels. It reads
    /// no image.
    pub fn kind_of_places(path: &Path, options: &ReadOptions) -> Option<LabelKind> {
        formats::parts::find(path, options).ok()??.format.places()
    }

    /// How a set with boxes or masks was stored, and the row there of each image.
    pub(crate) fn parts_style(&self) -> Option<(&PartsStyle, &[usize])> {
        match &*self.style {
            Style::Parts(style) => Some((style, &self.rows)),
            _ => None,
        }
    }

    /// The value that its masks have for pixels that do not count. A model may have a class for it.
    pub fn ignored_value(&self) -> Option<u8> {
        self.parts_style()?.0.ignored_value()
    }

    /// A set of images of one size, with a label each. Its format is .npz.
    pub fn from_images(images: Vec<Image>, labels: Vec<Label>) -> Result<Dataset> {
        let path = Path::new("images in memory");
        let Some(size) = images.first().map(Image::size) else {
            return Err(Error::file(
                path,
                "the set is empty; give at least one image",
            ));
        };
        if labels.len() != images.len() {
            return Err(Error::file(
                path,
                format!("{} images have {} labels", images.len(), labels.len()),
            ));
        }
        for (index, (image, label)) in images.iter().zip(&labels).enumerate() {
            check_new_image(image, label, Some(size), &labels[0])
                .map_err(|problem| problem.context(format!("image {index}")))
                .in_file(path)?;
        }
        let pixels = images.into_iter().flat_map(|image| image.pixels).collect();
        let source = Source {
            encoding: Default::default(),
            path: path.into(),
            format: Format::Npz,
            store: Store::Array {
                size,
                pixels,
                white: White::AnyDepth,
            },
            labels: Labels::from_values(labels),
            notes: Vec::new(),
            companions: Vec::new(),
            is_split: false,
        };
        Ok(Self::whole(source, Style::Plain))
    }

    /// The set of all images of `source` that were not skipped.
    pub(crate) fn whole(source: Source, style: Style) -> Self {
        let rows: Arc<[usize]> = (0..source.store.len())
            .filter(|&row| source.store.size(row).is_some())
            .collect();
        let stamped = (0..rows.len()).filter(|&index| source.store.is_stamped(rows[index]));
        let generated = stamped.collect();
        Self::of_rows(Arc::new(source), Arc::new(style), rows, generated)
    }

    fn of_rows(
        source: Arc<Source>,
        style: Arc<Style>,
        rows: Arc<[usize]>,
        generated: Arc<[usize]>,
    ) -> Self {
        let labels = rows
            .iter()
            .filter_map(|&row| source.labels.values.get(row).cloned())
            .collect();
        Self {
            source,
            style,
            rows,
            labels,
            generated,
        }
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no images. Only a [`subset`](Self::subset) can be empty.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// One image, grey or RGB as it was stored.
    pub fn image(&self, index: usize) -> Result<Image> {
        match self.rows.get(index) {
            Some(&row) => self.source.image(row),
            None => Err(Error::file(
                &self.source.path,
                format!("no image {index} among {}", self.len()),
            )),
        }
    }

    /// An image's `[height, width, channels]`, without decoding it.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn image_size(&self, index: usize) -> [usize; 3] {
        self.source.image_size(self.rows[index])
    }

    /// The clockwise quarter turns by which an image's EXIF or XMP tag has made it upright.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn quarter_turns(&self, index: usize) -> u8 {
        self.source.store.quarter_turns(self.rows[index])
    }

    /// A label for each image, or none at all if [`ReadOptions::labels_optional`] let a set without
    /// labels through.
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
        self.source.origin(self.rows[index])
    }

    /// The name of an image's file without its folders, if it is a file.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn image_name(&self, index: usize) -> Option<&str> {
        self.file_name(index)?.rsplit(['/', '\\']).next()
    }

    /// What a table of labels calls an image: its path as its set gives it, or else its row.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn name(&self, index: usize) -> String {
        match self.image_path(index).and(self.file_name(index)) {
            Some(path) => path.replace('\\', "/"),
            None => self.rows[index].to_string(),
        }
    }

    /// For each image, its cell in the further column of a list, or array of an .npz, that has one of
    /// these `names`. There may be none.
    pub fn column(&self, names: &[&str]) -> Result<Option<Vec<String>>> {
        let cells = formats::column(&self.source, &self.style, names).in_file(&self.source.path)?;
        let of_row = |cells: &[String], row: usize| cells.get(row).cloned().unwrap_or_default();
        Ok(cells.map(|cells| self.rows.iter().map(|&row| of_row(&cells, row)).collect()))
    }

    /// Whether the name of its file or folder says that it is for training.
    pub fn is_named_as_training(&self) -> bool {
        Role::mentioned_in(&paths::file_name(&self.source.path)) == Some(Role::Training)
    }

    /// Where an image lies, if it is a file of its own.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn image_path(&self, index: usize) -> Option<&Path> {
        match &self.source.store.encoded(self.rows[index])?.place {
            Place::File(path) => Some(path),
            _ => None,
        }
    }

    /// The path of an image as its set gives it, if it is a file.
    pub(crate) fn file_name(&self, index: usize) -> Option<&str> {
        Some(&self.source.store.encoded(self.rows[index])?.origin)
    }

    /// A digest of an image's pixels, if it is a file and so has to be decoded.
    pub fn file_digest(&self, index: usize) -> Option<[u8; 32]> {
        self.source.store.encoded(*self.rows.get(index)?)?;
        self.image_digest(index)
    }

    /// A digest of the pixels of any image.
    pub fn image_digest(&self, index: usize) -> Option<[u8; 32]> {
        self.source.store.digest(*self.rows.get(index)?).ok()
    }

    /// The `[height, width, channels]` that the format forces on new images; `None` for image
    /// files.
    pub fn fixed_size(&self) -> Option<[usize; 3]> {
        self.source.fixed_size()
    }

    /// The stored value that a pixel of 255 stands for. It is 255 unless the set has deeper samples
    /// and was read for a [`Normalisation`](crate::Normalisation) with a scale above 255.
    pub fn white(&self) -> f32 {
        self.source.store.white().value()
    }

    /// The format that the set came in.
    pub fn format(&self) -> Format {
        self.source.format
    }

    /// What the user should be told about how the set was read.
    pub fn notes(&self) -> &[String] {
        &self.source.notes
    }

    /// Every file that the whole set is read from: its list or array, labels, class names and
    /// images, skipped ones too.
    pub fn files(&self) -> Vec<&Path> {
        self.source.files()
    }

    /// A SHA-256 of the pixels and labels in order. It does not depend on the format or on file
    /// names.
    pub fn digest(&self) -> Result<[u8; 32]> {
        let mut hash = Sha256::new();
        for &row in self.rows.iter() {
            hash.update(self.source.store.digest(row).in_file(&self.source.path)?);
        }
        for label in self.labels() {
            hash.update([label.kind() as u8]);
            hash.update(label.content());
        }
        Ok(hash.finalize().into())
    }

    /// The images at `indices`, in that order and in the same format.
    ///
    /// # Panics
    /// If an index is out of range.
    #[must_use]
    pub fn subset(&self, indices: &[usize]) -> Dataset {
        let rows = indices.iter().map(|&index| self.rows[index]).collect();
        let generated = (0..indices.len()).filter(|&at| self.is_generated(indices[at]));
        let (source, style) = (Arc::clone(&self.source), Arc::clone(&self.style));
        Self::of_rows(source, style, rows, generated.collect())
    }

    /// The indices of the images that mutaug has generated, in order.
    pub fn generated(&self) -> &[usize] {
        &self.generated
    }

    /// Whether `index` is among those.
    pub fn is_generated(&self, index: usize) -> bool {
        self.generated.binary_search(&index).is_ok()
    }

    /// The indices of the others.
    pub fn real(&self) -> Vec<usize> {
        Vec::from_iter((0..self.len()).filter(|&index| !self.is_generated(index)))
    }

    /// The set of those.
    #[must_use]
    pub fn real_part(&self) -> Dataset {
        self.subset(&self.real())
    }

    /// The same set, in which an image also counts as generated if its digest `is_known`.
    #[must_use]
    pub fn with_generated(mut self, is_known: impl Fn(&[u8; 32]) -> bool) -> Dataset {
        let is_known = |index| self.image_digest(index).is_some_and(|own| is_known(&own));
        let generated =
            (0..self.len()).filter(|&index| self.is_generated(index) || is_known(index));
        self.generated = generated.collect();
        self
    }

    /// Writes the originals, unchanged, and then `new`, with the set's own format, keys, types and
    /// columns.
    ///
    /// The result appears in `dir` whole or not at all and replaces an earlier one. Every name
    /// created there starts with `stem`. Returns the path that [`open`](Self::open) takes.
    pub fn write_enlarged(
        &self,
        new: &[(Image, Label)],
        dir: &Path,
        stem: &str,
    ) -> Result<PathBuf> {
        self.write_enlarged_from_seeds(new, &Vec::from_iter(0..new.len()), &[], dir, stem)
    }

    /// Like [`write_enlarged`](Self::write_enlarged), with a rising number for each new image and
    /// the index of its seed. The number decides the name of its file, which it then keeps when
    /// others are left out. It is put in its seed's split, or without `seeds` in the first image's.
    ///
    /// # Panics
    /// If a seed is out of range.
    pub fn write_enlarged_from_seeds(
        &self,
        new: &[(Image, Label)],
        numbers: &[usize],
        seeds: &[usize],
        dir: &Path,
        stem: &str,
    ) -> Result<PathBuf> {
        let seeds = Vec::from_iter(seeds.iter().map(|&seed| self.rows[seed]));
        let target = dir.join(formats::enlarged_name(&self.source, &self.style, stem));
        if numbers.len() != new.len() || !numbers.is_sorted_by(|a, b| a < b) {
            return Err(Error::file(
                &target,
                "each new image needs a number above that of the one before",
            ));
        }
        let job = Job {
            owns_folder: true,
            numbers,
            seeds: &seeds,
            ..Job::new(&self.source, &self.rows, new, self.format()).in_file(&target)?
        };
        writing::replace(&job, &self.style, dir, stem, &target)?;
        Ok(target)
    }

    /// Writes the set to `out`, which must not exist unless it is a pipe or a link to nothing.
    /// Without a `format`, the name of `out` decides.
    pub fn save(&self, out: &Path, format: Option<Format>) -> Result<()> {
        let format = match format {
            Some(format) => format,
            None => formats::from_name(out, self.format()).in_file(out)?,
        };
        writing::check_outside(&self.source.path, out, format).in_file(out)?;
        let job = Job::new(&self.source, &self.rows, &[], format).in_file(out)?;
        writing::create(&job, &self.style, out)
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
