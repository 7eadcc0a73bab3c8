//! A description of an image's layout, for telling how alike two images are without a model.

use crate::numeric::dot;

/// Thumbnails have at most this many cells a side, so that small shifts barely change them.
const MAX_SIDE: usize = 14;
/// Keeps a blank image, or two equal ones, from causing a division by zero.
const MIN_DIVISOR: f32 = 1e-3;

/// An image's layout: a thumbnail with zero mean and unit length, which ignores brightness and
/// contrast.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature(Vec<f32>);

/// The pixels that fall into one cell of the thumbnail.
#[derive(Clone, Copy, Default)]
struct Cell {
    sum: u32,
    count: u32,
}

impl Signature {
    /// The signature of an image. `size` is its height, width and channels.
    pub fn new(pixels: &[u8], size: [usize; 3]) -> Self {
        let (signature, _) = Self::with_gains(pixels, size);
        signature
    }

    /// The signature, and for each cell how much a grey level of one pixel adds to it.
    fn with_gains(pixels: &[u8], size: [usize; 3]) -> (Self, Vec<f32>) {
        let [height, width, channels] = size;
        let mut cells =
            vec![Cell::default(); height.min(MAX_SIDE) * width.min(MAX_SIDE) * channels];
        for_each_pixel(size, |at, cell| {
            let cell = &mut cells[cell];
            cell.sum += u32::from(pixels[at]);
            cell.count += 1;
        });
        let mut values: Vec<f32> = cells
            .iter()
            .map(|cell| cell.sum as f32 / cell.count as f32)
            .collect();
        let mean = values.iter().sum::<f32>() / values.len() as f32;
        for value in &mut values {
            *value -= mean;
        }
        let length = dot(&values, &values).sqrt().max(MIN_DIVISOR);
        for value in &mut values {
            *value /= length;
        }
        let gains = cells
            .iter()
            .map(|cell| 1.0 / (cell.count as f32 * length))
            .collect();
        (Self(values), gains)
    }

    /// The gradient, by `pixels`, of a weighted sum of the distances from their signature to
    /// `others`.
    pub fn distance_gradient<'a>(
        pixels: &[u8],
        size: [usize; 3],
        others: impl IntoIterator<Item = (&'a Self, f32)>,
    ) -> Vec<f32> {
        let (own, gains) = Self::with_gains(pixels, size);
        let mut by_cell = vec![0.0; gains.len()];
        for (other, weight) in others {
            let similarity = own.similarity(other);
            let factor = weight / own.distance(other).max(MIN_DIVISOR);
            for (slope, (own, other)) in by_cell.iter_mut().zip(own.0.iter().zip(&other.0)) {
                *slope += factor * (similarity * own - other);
            }
        }
        let mut gradient = vec![0.0; pixels.len()];
        for_each_pixel(size, |at, cell| gradient[at] = by_cell[cell] * gains[cell]);
        gradient
    }

    /// The correlation of the two layouts: 1 if they are equal, 0 if either is blank.
    #[inline(always)]
    pub fn similarity(&self, other: &Self) -> f32 {
        dot(&self.0, &other.0)
    }

    /// The Euclidean distance of the two layouts, from 0 to 2.
    #[inline(always)]
    pub fn distance(&self, other: &Self) -> f32 {
        (2.0 - 2.0 * self.similarity(other)).max(0.0).sqrt()
    }
}

/// Calls `visit` with the index of each value of an image, and that of its cell in the thumbnail.
#[inline(always)]
fn for_each_pixel([height, width, channels]: [usize; 3], mut visit: impl FnMut(usize, usize)) {
    let rows = height.min(MAX_SIDE);
    let columns = width.min(MAX_SIDE);
    let cells_in_row: Vec<usize> = (0..width * channels)
        .map(|at| {
            let column = at / channels * columns / width;
            column * channels + at % channels
        })
        .collect();
    for row in 0..height {
        let first = row * cells_in_row.len();
        let first_cell = row * rows / height * columns * channels;
        for (at, cell) in cells_in_row.iter().enumerate() {
            visit(first + at, first_cell + cell);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{IMAGE_SIZES, assert_is_gradient, coarse_image, config};

    /// An image of 10 x 10 that gets brighter by `step` from each column to the next.
    fn ramp(step: u8) -> Vec<u8> {
        (0..100).map(|at| step * (at % 10) + 5).collect()
    }

    fn signature(pixels: &[u8]) -> Signature {
        Signature::new(pixels, [10, 10, 1])
    }

    #[test]
    fn signatures_ignore_tone_but_not_layout() {
        let steep = signature(&ramp(20));
        let reversed: Vec<u8> = ramp(20).into_iter().rev().collect();
        assert!(steep.distance(&signature(&ramp(3))) < 1e-2);
        assert!((steep.distance(&signature(&reversed)) - 2.0).abs() < 1e-3);
        assert_eq!(steep.similarity(&signature(&ramp(0))), 0.0);
    }

    #[test]
    fn the_gradient_matches_finite_differences() {
        for size in IMAGE_SIZES {
            let images = [size; 3].map(coarse_image);
            proptest!(config(4), |([pixels, first, second] in images)| {
                check_gradient(&pixels, [&first, &second], size);
            });
        }
    }

    fn check_gradient(pixels: &[u8], others: [&[u8]; 2], size: [usize; 3]) {
        let [first, second] = others.map(|other| Signature::new(other, size));
        let gradient = Signature::distance_gradient(pixels, size, [(&first, 1.0), (&second, -0.5)]);
        assert_is_gradient(&gradient, pixels, |pixels| {
            let own = Signature::new(pixels, size);
            own.distance(&first) - 0.5 * own.distance(&second)
        });
    }
}
