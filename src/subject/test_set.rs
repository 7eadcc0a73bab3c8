//! The labelled images that a model is run on.

use mutaug_datasets::{Dataset, Label};

/// Labelled images to run.
#[derive(Clone, Copy)]
pub enum Tests<'a> {
    Set(&'a Dataset),
    /// Pixels that are already resized and cropped for the model.
    Framed(&'a [(&'a [u8], Label)]),
}

impl Tests<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Set(set) => set.len(),
            Self::Framed(images) => images.len(),
        }
    }

    pub fn label(self, test: usize) -> Label {
        match self {
            Self::Set(set) => set.labels()[test],
            Self::Framed(images) => images[test].1,
        }
    }
}

/// At most `max_len` images of `set`, at even distances.
pub fn even_sample(set: &Dataset, max_len: usize) -> Dataset {
    let count = set.len().min(max_len);
    let positions: Vec<usize> = (0..count).map(|nth| nth * set.len() / count).collect();
    set.subset(&positions)
}
