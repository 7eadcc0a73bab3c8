//! The pool: real images, with or without labels, that show what the model meets in use.
//!
//! A [`Survey`] runs the model over all of it and keeps no pixels. A run then takes a sample.

mod image;
mod sample;
mod scan;
mod source;
mod survey;

pub use image::{PoolImage, PoolRecord, Standing};
pub use sample::{Sample, Sizes};
pub use scan::Readers;
pub use source::Pool;
pub use survey::{Accuracy, Entry, Survey};
