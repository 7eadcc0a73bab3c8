//! Model-free descriptions of an image, for telling how alike two images are.

/// Thumbnails have at most this many cells a side, so that small shifts barely change them.
const SIDE: usize = 14;

/// An image's layout: a thumbnail with zero mean and unit length, which ignores brightness and contrast.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature(Vec<f32>);

impl Signature {
    /// `size` is height, width and channels.
    pub fn new(pixels: &[u8], size: [usize; 3]) -> Self {
        Self::with_gains(pixels, size).0
    }

    /// Also how much a grey level of one pixel adds to each cell.
    fn with_gains(pixels: &[u8], size @ [height, width, channels]: [usize; 3]) -> (Self, Vec<f32>) {
        let mut cells = vec![(0u32, 0u32); height.min(SIDE) * width.min(SIDE) * channels];
        for_each_pixel(size, |at, cell| {
            cells[cell] = (cells[cell].0 + u32::from(pixels[at]), cells[cell].1 + 1)
        });
        let mut values: Vec<f32> = cells
            .iter()
            .map(|&(sum, count)| sum as f32 / count as f32)
            .collect();
        let mean = values.iter().sum::<f32>() / values.len() as f32;
        values.iter_mut().for_each(|value| *value -= mean);
        let length = dot(&values, &values).sqrt().max(1e-3);
        values.iter_mut().for_each(|value| *value /= length);
        (
            Self(values),
            cells
                .iter()
                .map(|&(_, count)| 1.0 / (count as f32 * length))
                .collect(),
        )
    }

    /// The gradient, by `pixels`, of a weighted sum of the distances from their signature to `others`.
    pub fn distance_gradient<'a>(
        pixels: &[u8],
        size: [usize; 3],
        others: impl IntoIterator<Item = (&'a Self, f32)>,
    ) -> Vec<f32> {
        let (own, gains) = Self::with_gains(pixels, size);
        let mut by_cell = vec![0.0; gains.len()];
        for (other, weight) in others {
            let (similarity, pull) = (
                own.similarity(other),
                weight / own.distance(other).max(1e-3),
            );
            for (slope, (own, other)) in by_cell.iter_mut().zip(own.0.iter().zip(&other.0)) {
                *slope += pull * (similarity * own - other);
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
    let (rows, columns) = (height.min(SIDE), width.min(SIDE));
    let across: Vec<usize> = (0..width * channels)
        .map(|at| at / channels * columns / width * channels + at % channels)
        .collect();
    for row in 0..height {
        let (first, first_cell) = (row * across.len(), row * rows / height * columns * channels);
        across
            .iter()
            .enumerate()
            .for_each(|(at, cell)| visit(first + at, first_cell + cell));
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
        let moment = |power: u32| {
            pixels
                .iter()
                .map(|&pixel| u64::from(pixel).pow(power))
                .sum::<u64>() as f64
                / count
        };
        let differences = |step: usize| {
            pixels
                .iter()
                .zip(&pixels[step..])
                .map(|(a, b)| u64::from(a.abs_diff(*b)))
                .sum::<u64>() as f64
        };
        Self {
            brightness: moment(1) as f32,
            contrast: (moment(2) - moment(1).powi(2)).max(0.0).sqrt() as f32,
            range: quantile(pixels, 0.99) - quantile(pixels, 0.01),
            roughness: ((differences(channels) + differences(width * channels)) / (2.0 * count))
                as f32,
        }
    }

    /// The gradients by the pixels of the brightness, the contrast, the range and the roughness. Each end of the
    /// range is taken to move with the pixels at and beyond it.
    pub fn gradients(pixels: &[u8], size @ [_, width, channels]: [usize; 3]) -> [Vec<f32>; 4] {
        let (
            Self {
                brightness,
                contrast,
                ..
            },
            share,
        ) = (Self::new(pixels, size), 1.0 / pixels.len() as f32);
        let values = || pixels.iter().map(|&pixel| f32::from(pixel));
        let by_contrast = values().map(|value| share * (value - brightness) / contrast.max(1e-3));
        let (low, high) = (quantile(pixels, 0.01), quantile(pixels, 0.99));
        let ends = |value: f32| [f32::from(value <= low), f32::from(value >= high)];
        let [darkest, brightest] =
            [0, 1].map(|end| values().map(|value| ends(value)[end]).sum::<f32>());
        let by_range = values()
            .map(ends)
            .map(|[is_dark, is_bright]| is_bright / brightest - is_dark / darkest);
        let mut by_roughness = vec![0.0; pixels.len()];
        for step in [channels, width * channels] {
            for at in step..pixels.len() {
                let slope = 0.5 * share * f32::from(pixels[at].cmp(&pixels[at - step]) as i8);
                (by_roughness[at], by_roughness[at - step]) =
                    (by_roughness[at] + slope, by_roughness[at - step] - slope);
            }
        }
        [
            vec![share; pixels.len()],
            by_contrast.collect(),
            by_range.collect(),
            by_roughness,
        ]
    }
}

pub(crate) fn quantile(pixels: &[u8], share: f32) -> f32 {
    let mut counts = [0usize; 256];
    pixels
        .iter()
        .for_each(|&pixel| counts[usize::from(pixel)] += 1);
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
    fn gradients_match_finite_differences() {
        use rand::{RngExt, SeedableRng};
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(0);
        for size in [[28, 28, 1], [17, 30, 3], [6, 9, 3]] {
            // Levels lie far apart, so that a nudge changes the order of no two pixels that differ.
            let mut image = || {
                Vec::from_iter(
                    (0..size.iter().product()).map(|_: usize| 8 * rng.random_range(1..30u8)),
                )
            };
            let (pixels, others) = (
                image(),
                [image(), image()].map(|other| Signature::new(&other, size)),
            );
            let figures = |pixels: &[u8]| {
                let (own, statistics) =
                    (Signature::new(pixels, size), Statistics::new(pixels, size));
                let Statistics {
                    brightness,
                    contrast,
                    range,
                    roughness,
                } = statistics;
                [
                    brightness,
                    contrast,
                    range,
                    roughness,
                    own.distance(&others[0]) - 0.5 * own.distance(&others[1]),
                ]
            };
            let by_distance =
                Signature::distance_gradient(&pixels, size, others.iter().zip([1.0, -0.5]));
            for (nth, gradient) in Statistics::gradients(&pixels, size)
                .iter()
                .chain([&by_distance])
                .enumerate()
            {
                let nudged = |by: f32| {
                    let nudge = |(&pixel, slope): (&u8, &f32)| {
                        (f32::from(pixel) + by * slope.signum()) as u8
                    };
                    figures(&Vec::from_iter(pixels.iter().zip(gradient).map(nudge)))[nth]
                };
                let expected: f32 = gradient.iter().map(|slope| slope.abs()).sum();
                assert!(
                    ((nudged(1.0) - nudged(-1.0)) / 2.0 / expected - 1.0).abs() < 0.02,
                    "{size:?} {nth}"
                );
            }
        }
    }

    #[test]
    fn statistics_of_stripes_are_as_computed_by_hand() {
        let statistics = Statistics::new(&[0, 100, 0, 100], [2, 2, 1]);
        assert_eq!(
            statistics,
            Statistics {
                brightness: 50.0,
                contrast: 50.0,
                range: 100.0,
                roughness: 37.5
            }
        );
    }
}
