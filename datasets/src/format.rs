//! The formats and their names.

use std::fmt;
use std::str::FromStr;

use crate::LabelKind;
use crate::error::{Error, Result};

/// A way to store a labelled image set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A NumPy archive with an array of images and one of labels.
    Npz,
    /// A NumPy array of images beside one of labels.
    Npy,
    /// An IDX file of images beside one of labels, as in MNIST.
    Idx,
    /// A folder of image files for each class.
    Folders,
    /// A list of paths and labels, divided by commas, semicolons, bars or spaces.
    Csv,
    /// A list of paths and labels, divided by tabs.
    Tsv,
    /// A list with a JSON object on each line.
    JsonLines,
    /// A Hugging Face image folder, with its labels in metadata.csv or metadata.jsonl.
    ImageFolder,
    /// Parquet with encoded images in a column, as Hugging Face datasets writes it.
    Parquet,
    /// A binary batch of CIFAR-10 or CIFAR-100.
    Cifar,
    /// A table with a column for each pixel.
    PixelCsv,
    /// Tar archives with an image and a label file for each sample.
    WebDataset,
    /// COCO's JSON, with boxes.
    Coco,
    /// YOLO's text files of boxes, with a data.yaml.
    Yolo,
    /// Pascal VOC's XML files of boxes.
    Voc,
    /// A folder of photos and one of masks.
    Masks,
}

impl Format {
    /// Every format.
    pub fn all() -> impl Iterator<Item = Format> {
        [
            Self::Npz,
            Self::Npy,
            Self::Idx,
            Self::Folders,
            Self::Csv,
            Self::Tsv,
            Self::JsonLines,
            Self::ImageFolder,
            Self::Parquet,
            Self::Cifar,
            Self::PixelCsv,
            Self::WebDataset,
            Self::Coco,
            Self::Yolo,
            Self::Voc,
            Self::Masks,
        ]
        .into_iter()
    }

    fn name(self) -> &'static str {
        match self {
            Self::Npz => "npz",
            Self::Npy => "npy",
            Self::Idx => "idx",
            Self::Folders => "folders",
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::JsonLines => "jsonl",
            Self::ImageFolder => "imagefolder",
            Self::Parquet => "parquet",
            Self::Cifar => "cifar",
            Self::PixelCsv => "pixel-csv",
            Self::WebDataset => "webdataset",
            Self::Coco => "coco",
            Self::Yolo => "yolo",
            Self::Voc => "voc",
            Self::Masks => "masks",
        }
    }

    /// Its labels, if they are boxes or masks.
    pub(crate) fn places(self) -> Option<LabelKind> {
        match self {
            Self::Coco | Self::Yolo | Self::Voc => Some(LabelKind::Boxes),
            Self::Masks => Some(LabelKind::Mask),
            _ => None,
        }
    }

    /// The names of all formats, for a message.
    pub(crate) fn names() -> String {
        let names: Vec<&str> = Self::all().map(Self::name).collect();
        names.join(", ")
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::all()
            .find(|format| format.name().eq_ignore_ascii_case(text))
            .ok_or_else(|| Error::new(format!("unknown format {text:?}; use {}", Self::names())))
    }
}
