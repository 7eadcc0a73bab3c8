//! An image's brightness, contrast, range and roughness.

use crate::numeric::quantiles;

/// The ends of the range are quantiles, so that a few stray pixels do not decide them.
const RANGE_QUANTILES: [f32; 2] = [0.01, 0.99];
/// Keeps a blank image from causing a division by zero.
const MIN_CONTRAST: f32 = 1e-3;
/// The squares of this many pixels fit 32 bits, whose sums are vectorised better than longer ones.
const SUMMED_AT_ONCE: usize = 1 << 16;

/// What a [`Signature`](crate::Signature) ignores, in grey levels.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// The mean.
    pub brightness: f32,
    /// The standard deviation.
    pub contrast: f32,
    /// From the 1st to the 99th percentile.
    pub range: f32,
    /// The mean difference between neighbouring pixels.
    pub roughness: f32,
}

impl Statistics {
    /// The statistics of an image, given its height, width and channels.
    pub fn new(pixels: &[u8], [_, width, channels]: [usize; 3]) -> Self {
        let count = pixels.len() as f64;
        let mean = sum_of_powers(pixels, 1) / count;
        let mean_square = sum_of_powers(pixels, 2) / count;
        let differences =
            sum_of_differences(pixels, channels) + sum_of_differences(pixels, width * channels);
        let [low, high] = quantiles(pixels, RANGE_QUANTILES);
        Self {
            brightness: mean as f32,
            contrast: (mean_square - mean.powi(2)).max(0.0).sqrt() as f32,
            range: high - low,
            roughness: (differences / (2.0 * count)) as f32,
        }
    }

    /// How fine an image's edges are, whatever its contrast. Unlike the roughness, it falls when a
    /// clean edge is blurred.
    pub fn fineness(pixels: &[u8], size: [usize; 3]) -> f32 {
        let [_, width, channels] = size;
        let bends = |step: usize| -> u64 {
            let [middle, last] = [step, 2 * step].map(|at| pixels.get(at..).unwrap_or_default());
            let triples = pixels.iter().zip(middle).zip(last);
            let bend = |((&a, &b), &c)| (i32::from(a) + i32::from(c) - 2 * i32::from(b)).pow(2);
            triples
                .map(|triple: ((&u8, &u8), &u8)| bend(triple) as u64)
                .sum()
        };
        let mean_square = (bends(channels) + bends(width * channels)) as f32 / pixels.len() as f32;
        mean_square.sqrt() / Self::new(pixels, size).contrast.max(MIN_CONTRAST)
    }

    /// The gradients by the pixels of the brightness, the contrast, the range and the roughness.
    /// Each end of the range is taken to move with the pixels at and beyond it.
    pub fn gradients(pixels: &[u8], size: [usize; 3]) -> [Vec<f32>; 4] {
        let statistics = Self::new(pixels, size);
        let share = 1.0 / pixels.len() as f32;
        let contrast = statistics.contrast.max(MIN_CONTRAST);
        let of_contrast = pixels
            .iter()
            .map(|&pixel| share * (f32::from(pixel) - statistics.brightness) / contrast)
            .collect();
        [
            vec![share; pixels.len()],
            of_contrast,
            range_gradient(pixels),
            roughness_gradient(pixels, size),
        ]
    }
}

#[inline(always)]
fn sum_of_powers(pixels: &[u8], power: u32) -> f64 {
    let sums = pixels.chunks(SUMMED_AT_ONCE).map(|block| {
        let powers = block.iter().map(|&pixel| u32::from(pixel).pow(power));
        u64::from(powers.sum::<u32>())
    });
    sums.sum::<u64>() as f64
}

/// The sum of the differences between values that lie `step` apart.
fn sum_of_differences(pixels: &[u8], step: usize) -> f64 {
    let blocks = pixels
        .chunks(SUMMED_AT_ONCE)
        .zip(pixels[step..].chunks(SUMMED_AT_ONCE));
    let sums = blocks.map(|(a, b)| {
        let differences = a.iter().zip(b).map(|(a, b)| u32::from(a.abs_diff(*b)));
        u64::from(differences.sum::<u32>())
    });
    sums.sum::<u64>() as f64
}

fn range_gradient(pixels: &[u8]) -> Vec<f32> {
    let [low, high] = quantiles(pixels, RANGE_QUANTILES);
    let values = pixels.iter().map(|&pixel| f32::from(pixel));
    let darkest: f32 = values.clone().map(|value| f32::from(value <= low)).sum();
    let brightest: f32 = values.clone().map(|value| f32::from(value >= high)).sum();
    values
        .map(|value| f32::from(value >= high) / brightest - f32::from(value <= low) / darkest)
        .collect()
}

fn roughness_gradient(pixels: &[u8], [_, width, channels]: [usize; 3]) -> Vec<f32> {
    let share = 1.0 / pixels.len() as f32;
    let mut gradient = vec![0.0; pixels.len()];
    for step in [channels, width * channels] {
        for at in step..pixels.len() {
            let sign = f32::from(pixels[at].cmp(&pixels[at - step]) as i8);
            let slope = 0.5 * share * sign;
            gradient[at] += slope;
            gradient[at - step] -= slope;
        }
    }
    gradient
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{IMAGE_SIZES, assert_is_gradient, coarse_image, config};

    #[test]
    fn statistics_of_stripes_are_as_computed_by_hand() {
        let expected = Statistics {
            brightness: 50.0,
            contrast: 50.0,
            range: 100.0,
            roughness: 37.5,
        };
        assert_eq!(Statistics::new(&[0, 100, 0, 100], [2, 2, 1]), expected);
    }

    #[test]
    fn gradients_match_finite_differences() {
        for size in IMAGE_SIZES {
            proptest!(config(4), |(pixels in coarse_image(size))| check_gradients(&pixels, size));
        }
    }

    fn check_gradients(pixels: &[u8], size: [usize; 3]) {
        let [brightness, contrast, range, roughness] = Statistics::gradients(pixels, size);
        assert_is_gradient(&brightness, pixels, |moved| {
            Statistics::new(moved, size).brightness
        });
        assert_is_gradient(&contrast, pixels, |moved| {
            Statistics::new(moved, size).contrast
        });
        assert_is_gradient(&range, pixels, |moved| Statistics::new(moved, size).range);
        assert_is_gradient(&roughness, pixels, |moved| {
            Statistics::new(moved, size).roughness
        });
    }
}
