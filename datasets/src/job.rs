//! The images and labels that a format's writer is given.

use std::path::{Path, PathBuf};

use crate::error::{Fallible, Result, bail};
use crate::raster::describe_size;
use crate::source::Source;
use crate::store::{Encoded, Place};
use crate::{Format, Image, Label, LabelKind, limits};

const FORMATS_WITH_TAGS: [Format; 6] = [
    Format::Csv,
    Format::Tsv,
    Format::JsonLines,
    Format::ImageFolder,
    Format::Npz,
    Format::Npy,
];

/// A set to write: the originals, then new images. An *index* counts through both.
pub(crate) struct Job<'a> {
    pub source: &'a Source,
    /// For each original, its row in the source.
    pub rows: &'a [usize],
    pub new: &'a [(Image, Label)],
    /// For each new image, its place among the numbered file names that follow the originals'.
    pub numbers: &'a [usize],
    /// For each new image, the source's row that it was made from, as far as that is known.
    pub seeds: &'a [usize],
    pub format: Format,
    /// The folder of the main file is the set's alone, so other files there need no prefix.
    pub owns_folder: bool,
}

/// Checks that an image fits a set whose images have `size` and whose labels are like `other`.
pub(crate) fn check_new_image(
    image: &Image,
    label: &Label,
    size: Option<[usize; 3]>,
    other: &Label,
) -> Fallible {
    image.check()?;
    if let Some(size) = size
        && size != image.size()
    {
        bail!(
            "it is {}, but the set's images are {}",
            describe_size(image.size()),
            describe_size(size)
        );
    }
    let is_finite = !matches!(label, Label::Target(target) if !target.is_finite());
    let is_in_range = label.classes().iter().all(|&class| class < limits::CLASSES);
    let is_for_image = label
        .photo_size()
        .is_none_or(|size| size == [image.height, image.width]);
    if label.kind() != other.kind() || !is_for_image || !is_finite || !is_in_range {
        bail!("the label {label:?} does not fit a set with labels like {other:?}");
    }
    Ok(())
}

impl<'a> Job<'a> {
    pub fn new(
        source: &'a Source,
        rows: &'a [usize],
        new: &'a [(Image, Label)],
        format: Format,
    ) -> Fallible<Self> {
        if rows.is_empty() && new.is_empty() {
            bail!("there are no images to write");
        }
        let Some(first_label) = source.labels.values.first() else {
            bail!("a set without labels cannot be written");
        };
        if first_label.kind() == LabelKind::Tags && !FORMATS_WITH_TAGS.contains(&format) {
            bail!("{format} holds one label for each image; write a list or an .npz instead");
        }
        match (source.format.places(), format.places()) {
            (own, wanted) if own == wanted => {}
            (Some(LabelKind::Boxes), _) => {
                bail!("{format} holds no boxes; use --format coco, yolo or voc")
            }
            (Some(_), _) => bail!("{format} holds no masks; use --format masks"),
            (None, _) => bail!("{format} is for boxes or masks, which this set does not have"),
        }
        for (index, (image, label)) in new.iter().enumerate() {
            check_new_image(image, label, source.fixed_size(), first_label)
                .map_err(|problem| problem.context(format!("new image {index}")))?;
        }
        Ok(Self {
            source,
            rows,
            new,
            numbers: &[],
            seeds: &[],
            format,
            owns_folder: false,
        })
    }

    pub fn len(&self) -> usize {
        self.rows.len() + self.new.len()
    }

    /// Whether the set is written in the format that it came in.
    pub fn is_own_format(&self) -> bool {
        self.format == self.source.format
    }

    pub fn is_regression(&self) -> bool {
        matches!(self.label(0), Label::Target(_))
    }

    /// In the order of the indices that are written.
    pub fn class_names(&self) -> &'a [String] {
        let labels = &self.source.labels;
        match &labels.own_order {
            Some(own) if self.is_own_format() => &own.names,
            _ => &labels.class_names,
        }
    }

    /// The source's row for `index`, or `None` for a new image.
    pub fn row(&self, index: usize) -> Option<usize> {
        self.rows.get(index).copied()
    }

    /// The row whose split the image at `index` is in: its own, its seed's, or else the first.
    pub fn row_for_split(&self, index: usize) -> usize {
        let seed = || self.seeds.get(index - self.rows.len()).copied();
        self.row(index).or_else(seed).or(self.row(0)).unwrap_or(0)
    }

    pub fn label(&self, index: usize) -> &'a Label {
        if let Some(row) = self.row(index) {
            return &self.source.labels.values[row];
        }
        let (_, label) = &self.new[index - self.rows.len()];
        label
    }

    pub fn labels(&self) -> impl Iterator<Item = &'a Label> {
        (0..self.len()).map(|index| self.label(index))
    }

    /// The label at `index` as text. In the set's own format it keeps the set's own spelling.
    pub fn spell(&self, index: usize) -> Fallible<String> {
        if self.is_own_format() {
            self.source.labels.spell(self.label(index))
        } else {
            Ok(self.label(index).to_string())
        }
    }

    pub fn image(&self, index: usize) -> Result<Image> {
        if let Some(row) = self.row(index) {
            return self.source.image(row);
        }
        let (image, _) = &self.new[index - self.rows.len()];
        Ok(image.clone())
    }

    /// The one size that an array needs. Grey images among colour ones count as colour.
    pub fn common_size(&self) -> Fallible<[usize; 3]> {
        if let Some(size) = self.source.fixed_size() {
            return Ok(size);
        }
        let first = self.rows[0];
        let [height, width, mut channels] = self.source.image_size(first);
        for &row in self.rows {
            let [own_height, own_width, own_channels] = self.source.image_size(row);
            if [own_height, own_width] != [height, width] {
                bail!(
                    "{} holds images of one size, but {} and {}; write class folders, a list or \
                     Parquet instead",
                    self.format,
                    self.describe_size_of(first),
                    self.describe_size_of(row)
                );
            }
            channels = channels.max(own_channels);
        }
        Ok([height, width, channels])
    }

    fn describe_size_of(&self, row: usize) -> String {
        let size = describe_size(self.source.image_size(row));
        format!("{} is {size}", self.source.origin(row))
    }

    /// An original file's bytes as they are, or else a PNG, which loses nothing.
    pub fn encoded(&self, index: usize) -> Fallible<Vec<u8>> {
        match self.original_file(index) {
            Some(file) => file
                .place
                .bytes()
                .map_err(|problem| problem.context(&file.origin)),
            None if self.source.store.is_deep() => {
                Ok(self.image(index)?.to_deep_png(self.source.store.white()))
            }
            None => Ok(self.image(index)?.to_png()),
        }
    }

    /// Where the image at `index` lies below `root`, if it is a file there.
    pub fn path_below(&self, index: usize, root: &Path) -> Option<PathBuf> {
        let Place::File(path) = &self.original_file(index)?.place else {
            return None;
        };
        Some(path.strip_prefix(root).ok()?.components().collect())
    }

    fn original_file(&self, index: usize) -> Option<&Encoded> {
        self.source.store.encoded(self.row(index)?)
    }
}
