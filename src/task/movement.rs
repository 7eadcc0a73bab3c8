//! Where a transformation takes the pixels of a seed.

use mutaug_datasets::Image;
use mutaug_transforms::{Bounds, Map, Recipe, shown_window};

/// A pixel counts as background if it is within this many grey levels of the first one, which
/// allows for a little noise.
const BACKGROUND_TOLERANCE: u8 = 8;

pub struct Movement<'a> {
    pub seed: &'a Image,
    pub recipe: &'a Recipe,
    pub bounds: &'a Bounds,
}

impl Movement<'_> {
    /// Whether anything but plain background leaves the frame.
    pub fn cuts_off_content(&self) -> bool {
        let Image { height, width, .. } = *self.seed;
        let [rows, columns] = shown_window([height, width], self.recipe, self.bounds);
        let is_shown = |at: usize| rows.contains(&(at / width)) && columns.contains(&(at % width));
        let mut pixels = Self::background_of(self.seed).enumerate();
        pixels.any(|(at, is_background)| !is_background && !is_shown(at))
    }

    /// For a label of a photo with this height and width.
    pub fn map_from(&self, labelled: [usize; 2]) -> Map {
        let size = [self.seed.height, self.seed.width];
        Map::new(size, labelled, self.recipe, self.bounds)
    }

    /// For each pixel, whether it has the colour of the first.
    pub fn background_of(image: &Image) -> impl ExactSizeIterator<Item = bool> {
        let corner = &image.pixels[..image.channels];
        let is_alike = |(a, b): (&u8, &u8)| a.abs_diff(*b) <= BACKGROUND_TOLERANCE;
        let pixels = image.pixels.chunks_exact(image.channels);
        pixels.map(move |pixel| pixel.iter().zip(corner).all(is_alike))
    }
}
