//! Reads labelled image sets in the formats that people keep them in, and writes them back in the
//! same form.
//!
//! It is internal to mutaug. Only [`sample`], [`Image`], and the methods of [`Dataset`] that
//! mutaug's examples use keep working from one release to the next.
//!
//! ```
//! use mutaug_datasets::{Dataset, ReadOptions, sample};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("digits.npz");
//! sample::mnist().subset(&[0, 1, 2]).save(&path, None)?;
//!
//! let digits = Dataset::open(&path, &ReadOptions::default())?;
//! assert_eq!(digits.labels()[0].to_string(), "7");
//! assert_eq!(digits.image(0)?.width, 28);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod array;
mod boxes;
mod dataset;
mod decode;
mod depth;
mod error;
mod format;
mod formats;
mod job;
mod label;
mod labelling;
mod labels;
mod limits;
mod linear;
mod mask;
mod options;
mod paths;
mod predictions;
mod raster;
mod resample;
pub mod sample;
mod source;
mod splits;
mod spool;
mod stamp;
mod store;
pub mod system;
mod table;
mod text;
mod writing;

pub use boxes::{Boxes, Corners, Object, Standing};
pub use dataset::Dataset;
pub use error::{Error, Result};
pub use format::Format;
pub use formats::npy::write_npy;
pub use formats::results::{NpzMember, write_npz};
pub use label::{Label, LabelKind};
pub use labelling::Labelling;
pub use labels::{parse_class_names, read_class_names};
pub use mask::Mask;
pub use options::{Normalisation, Purpose, ReadOptions};
pub use predictions::Predictions;
pub use raster::Image;
pub use resample::{Filter, Resampler};
pub use system::text::Encoding;
