//! The stamp by which a generated image is known again.
//!
//! It is in the pixels, since nothing else outlasts every format, a new name and a trip through
//! NumPy. The first pixels fall into blocks. In each, the places of the odd values must XOR to a
//! fixed number, as in a Hamming code, and changing one value by one level always achieves that.

use crate::Image;

/// A real image has the stamp by a chance of one in two to this power.
const BITS: usize = 32;
/// Longer blocks would spare few further changes.
const MAX_BITS_PER_BLOCK: usize = 8;
/// Each block takes its number from one of these. They are odd, so that no flat image has them.
const SIGNATURE: &[u8] = b"mUsakimO";

/// Pixels from `first` on, whose places count from 1 to `length`.
struct Block {
    first: usize,
    length: usize,
    wanted: usize,
}

impl Image {
    /// The image with the stamp. That changes about five pixels by one level, and more in a tiny
    /// image. One of under 32 pixels has no room for it.
    #[must_use]
    pub fn stamped(mut self) -> Self {
        for block in blocks(self.width * self.height) {
            let place = block.sum(&self.pixels, self.channels) ^ block.wanted;
            if place > 0 {
                // All channels change, so that grey stays grey.
                let start = (block.first + place - 1) * self.channels;
                let pixel = &mut self.pixels[start..][..self.channels];
                pixel.iter_mut().for_each(|value| *value ^= 1);
            }
        }
        self
    }

    /// Whether it has the stamp of a generated image.
    pub fn is_stamped(&self) -> bool {
        is_stamped(&self.pixels, self.channels)
    }
}

pub(crate) fn is_stamped(pixels: &[u8], channels: usize) -> bool {
    let mut blocks = blocks(pixels.len() / channels).peekable();
    blocks.peek().is_some() && blocks.all(|block| block.sum(pixels, channels) == block.wanted)
}

/// The longest that fit into this many `pixels`.
fn blocks(pixels: usize) -> impl Iterator<Item = Block> {
    let shapes = (1..=MAX_BITS_PER_BLOCK).map(|bits| (BITS.div_ceil(bits), (1 << bits) - 1));
    let longest = shapes
        .rev()
        .find(|(count, length)| count * length <= pixels);
    let (count, length) = longest.unwrap_or((0, 0));
    (0..count).map(move |nth| Block {
        first: nth * length,
        length,
        // Blocks of one pixel would otherwise all want an odd value, as a flat image has.
        wanted: usize::from(SIGNATURE[nth % SIGNATURE.len()] >> (nth / SIGNATURE.len())) & length,
    })
}

impl Block {
    /// It reads the middle channel, which a swap of red and blue leaves alone.
    fn sum(&self, pixels: &[u8], channels: usize) -> usize {
        let values = pixels[self.first * channels + channels / 2..].iter();
        let places = (1..=self.length).zip(values.step_by(channels));
        places.fold(0, |sum, (place, value)| {
            sum ^ (place * usize::from(value & 1))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample;

    #[test]
    fn a_stamp_changes_little_and_outlasts_a_change_of_channels() {
        let digits = sample::mnist();
        for image in (0..digits.len()).map(|index| digits.image(index).unwrap()) {
            assert!(!image.is_stamped());
            let stamped = image.clone().stamped();
            let changes = image.pixels.iter().zip(&stamped.pixels);
            assert!(changes.map(|(a, b)| a.abs_diff(*b)).sum::<u8>() <= 5);
            assert!(stamped.clone().with_channels(3).is_stamped());
            assert_eq!(image.with_channels(3).stamped().with_channels(1), stamped);
        }
    }

    #[test]
    fn no_flat_image_has_it_and_any_of_32_pixels_can_take_it() {
        for (width, level) in (1..1100).flat_map(|width| [(width, 0), (width, 255)]) {
            let flat = Image {
                width,
                height: 1,
                channels: 1,
                pixels: vec![level; width],
            };
            assert!(!flat.is_stamped(), "{width}");
            assert_eq!(flat.stamped().is_stamped(), width >= BITS, "{width}");
        }
    }
}
