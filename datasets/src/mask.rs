//! A class for each pixel of a photo.

use std::collections::BTreeSet;

/// A class for each pixel. It is held as runs, so that a set's masks fit into memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    size: [usize; 2],
    /// A class and a number of pixels.
    runs: Vec<(u8, u16)>,
    classes: Vec<usize>,
}

impl Mask {
    /// Stands for a pixel that has no class, and does not count.
    pub const IGNORED: u8 = u8::MAX;

    /// From the `pixels` of a photo of this height and width, row by row.
    pub fn new(size: [usize; 2], pixels: &[u8]) -> Self {
        let runs = pixels.chunk_by(u8::eq);
        let runs = runs.flat_map(|run| run.chunks(u16::MAX.into()));
        let runs = Vec::from_iter(runs.map(|run| (run[0], run.len() as u16)));
        let mut classes = BTreeSet::from_iter(runs.iter().map(|&(class, _)| class));
        classes.remove(&Self::IGNORED);
        Self {
            size,
            runs,
            classes: classes.into_iter().map(usize::from).collect(),
        }
    }

    /// The height and width.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// Row by row.
    pub fn pixels(&self) -> Vec<u8> {
        let mut pixels = Vec::with_capacity(self.size[0] * self.size[1]);
        for &(class, length) in &self.runs {
            pixels.resize(pixels.len() + usize::from(length), class);
        }
        pixels
    }

    /// Those that it has, in rising order.
    pub fn classes(&self) -> &[usize] {
        &self.classes
    }

    /// With each value replaced by the one at that position of the `table`.
    pub(crate) fn renumbered(&self, table: &[u8; 256]) -> Self {
        let pixels = self.pixels().into_iter();
        let pixels = Vec::from_iter(pixels.map(|value| table[usize::from(value)]));
        Self::new(self.size, &pixels)
    }

    pub(crate) fn has_ignored(&self) -> bool {
        self.runs.iter().any(|&(class, _)| class == Self::IGNORED)
    }
}
