//! Model-free descriptions of an image, for telling how alike two images are.

/// Thumbnails have at most this many cells a side, so that small shifts barely change them.
const SIDE: usize = 14;

/// An image's layout: a thumbnail with zero mean and unit length, which ignores brightness and contrast.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature(Vec<f32>);

impl Signature {
    /// `size` is height, width and channels.
    pub fn new(pixels: &[u8], [height, width, channels]: [usize; 3]) -> Self {
        let (rows, columns) = (height.min(SIDE), width.min(SIDE));
        let mut cells = vec![(0u32, 0u32); rows * columns * channels];
        for (row, line) in pixels.chunks_exact(width * channels).enumerate() {
            let cells = &mut cells[row * rows / height * columns * channels..];
            for (column, pixel) in line.chunks_exact(channels).enumerate() {
                for (cell, &value) in cells[column * columns / width * channels..].iter_mut().zip(pixel) {
                    *cell = (cell.0 + u32::from(value), cell.1 + 1);
                }
            }
        }
        let mut values: Vec<f32> = cells.iter().map(|&(sum, count)| sum as f32 / count as f32).collect();
        let mean = values.iter().sum::<f32>() / values.len() as f32;
        values.iter_mut().for_each(|value| *value -= mean);
        let length = dot(&values, &values).sqrt().max(1e-3);
        values.iter_mut().for_each(|value| *value /= length);
        Self(values)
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

/// What a [`Signature`] ignores, in grey levels.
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
    /// `size` is height, width and channels.
    pub fn new(pixels: &[u8], [_, width, channels]: [usize; 3]) -> Self {
        let count = pixels.len() as f64;
        let moment = |power: u32| pixels.iter().map(|&pixel| u64::from(pixel).pow(power)).sum::<u64>() as f64 / count;
        let differences = |step: usize| {
            pixels.iter().zip(&pixels[step..]).map(|(a, b)| u64::from(a.abs_diff(*b))).sum::<u64>() as f64
        };
        Self {
            brightness: moment(1) as f32,
            contrast: (moment(2) - moment(1).powi(2)).max(0.0).sqrt() as f32,
            range: quantile(pixels, 0.99) - quantile(pixels, 0.01),
            roughness: ((differences(channels) + differences(width * channels)) / (2.0 * count)) as f32,
        }
    }
}

pub(crate) fn quantile(pixels: &[u8], share: f32) -> f32 {
    let mut counts = [0usize; 256];
    pixels.iter().for_each(|&pixel| counts[usize::from(pixel)] += 1);
    let mut below = 0;
    let reaches = |count: &usize| {
        below += count;
        below as f32 > share * pixels.len() as f32
    };
    counts.iter().position(reaches).unwrap_or(255) as f32
}

/// Sums in sixteen strands, which lets the compiler use vector instructions.
#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for strand in 0..16 {
            sums[strand] += a[strand] * b[strand];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_ignore_tone_but_not_layout() {
        let ramp = |gain: u8| (0..100).map(|at| gain * (at % 10) + 5).collect::<Vec<u8>>();
        let signature = |pixels: &[u8]| Signature::new(pixels, [10, 10, 1]);
        let reversed: Vec<u8> = ramp(20).into_iter().rev().collect();
        assert!(signature(&ramp(20)).distance(&signature(&ramp(3))) < 1e-2);
        assert!((signature(&ramp(20)).distance(&signature(&reversed)) - 2.0).abs() < 1e-3);
        assert_eq!(signature(&ramp(20)).similarity(&signature(&ramp(0))), 0.0);
    }

    #[test]
    fn statistics_of_stripes_are_as_computed_by_hand() {
        let statistics = Statistics::new(&[0, 100, 0, 100], [2, 2, 1]);
        assert_eq!(statistics, Statistics { brightness: 50.0, contrast: 50.0, range: 100.0, roughness: 37.5 });
    }
}
