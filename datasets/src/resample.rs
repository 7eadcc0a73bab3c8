//! Resizing that agrees with Pillow's, and its transpose for gradients.

use std::f64::consts::PI;
use std::fmt;
use std::str::FromStr;

use crate::{Error, Image};

/// Pillow's 8-bit resize holds its weights with this many fractional bits; the same rounding gives
/// the same bytes.
const WEIGHT_BITS: u32 = 22;

/// A resampling filter, named as in Pillow, or as in OpenCV.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The closest pixel.
    Nearest,
    /// A triangle, as in torchvision's default.
    Bilinear,
    /// The Catmull-Rom spline, as in timm's default.
    Bicubic,
    /// A sinc with three lobes.
    Lanczos,
    /// The mean of the pixels covered.
    Box,
    /// OpenCV's bilinear filter, which does not antialias.
    Linear,
}

/// In the order of [`Filter`]'s variants.
const FILTERS: [(Filter, &str); 6] = [
    (Filter::Nearest, "nearest"),
    (Filter::Bilinear, "bilinear"),
    (Filter::Bicubic, "bicubic"),
    (Filter::Lanczos, "lanczos"),
    (Filter::Box, "box"),
    (Filter::Linear, "linear"),
];

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        for (filter, name) in FILTERS {
            if name.eq_ignore_ascii_case(text) {
                return Ok(filter);
            }
        }
        let names = FILTERS.map(|(_, name)| name).join(", ");
        Err(Error::new(format!("unknown filter {text:?}; use {names}")))
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name) = FILTERS[*self as usize];
        out.pad(name)
    }
}

impl Filter {
    fn radius(self) -> f64 {
        match self {
            Self::Nearest | Self::Box => 0.5,
            Self::Bilinear | Self::Linear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    fn weight(self, offset: f64) -> f64 {
        let x = offset.abs();
        match self {
            Self::Nearest | Self::Box => f64::from(offset > -0.5 && offset <= 0.5),
            _ if x >= self.radius() => 0.0,
            Self::Bilinear | Self::Linear => 1.0 - x,
            Self::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Self::Bicubic => ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0,
            Self::Lanczos => sinc(x) * sinc(x / 3.0),
        }
    }
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 {
        1.0
    } else {
        (PI * x).sin() / (PI * x)
    }
}

/// The run of source positions that makes one output position.
#[derive(Clone, Debug)]
struct Taps {
    first: usize,
    weights: Vec<i32>,
}

impl Taps {
    /// The taps of each output position along an axis that is resized `from` one length `to`
    /// another.
    fn along(from: usize, to: usize, filter: Filter) -> Vec<Taps> {
        let step = from as f64 / to as f64;
        if filter == Filter::Nearest || from == to {
            // Repeated addition, not multiplication, decides ties as Pillow does.
            let centres = std::iter::successors(Some(step / 2.0), |centre| Some(centre + step));
            return centres
                .take(to)
                .map(|centre| Self::nearest(centre, from))
                .collect();
        }
        // Widening the filter when shrinking is what antialiases.
        let stretch = if filter == Filter::Linear {
            1.0
        } else {
            step.max(1.0)
        };
        (0..to)
            .map(|position| Self::around((position as f64 + 0.5) * step, from, filter, stretch))
            .collect()
    }

    /// The same for a filter that keeps its width, and a nearest pixel that is rounded down.
    fn without_antialiasing(from: usize, to: usize, filter: Filter) -> Vec<Taps> {
        let step = from as f64 / to as f64;
        let taps = (0..to).map(|position| match filter {
            Filter::Nearest => Self::nearest(position as f64 * step, from),
            _ => Self::around((position as f64 + 0.5) * step, from, filter, 1.0),
        });
        taps.collect()
    }

    fn nearest(centre: f64, length: usize) -> Self {
        Self {
            first: (centre as usize).min(length - 1),
            weights: vec![1 << WEIGHT_BITS],
        }
    }

    fn around(centre: f64, length: usize, filter: Filter, stretch: f64) -> Self {
        let reach = filter.radius() * stretch;
        let first = (centre - reach + 0.5) as usize;
        let end = ((centre + reach + 0.5) as usize).min(length);
        let raw: Vec<f64> = (first..end)
            .map(|at| filter.weight((at as f64 - centre + 0.5) * stretch.recip()))
            .collect();
        let total: f64 = raw.iter().sum();
        let weights = raw
            .iter()
            .map(|weight| (weight / total * f64::from(1 << WEIGHT_BITS)).round() as i32)
            .collect();
        Self { first, weights }
    }

    /// Each source position with its weight as a fraction.
    fn fractions(&self) -> impl Iterator<Item = (usize, f32)> {
        (self.first..).zip(
            self.weights
                .iter()
                .map(|&weight| weight as f32 / (1 << WEIGHT_BITS) as f32),
        )
    }
}

/// Resizes images of one size to another as Pillow's `Image.resize` does, antialiasing included.
#[derive(Clone, Debug)]
pub struct Resampler {
    from: [usize; 2],
    filter: Filter,
    rows: Vec<Taps>,
    columns: Vec<Taps>,
}

impl Resampler {
    /// Sizes are `[height, width]`.
    ///
    /// # Panics
    /// If a side is 0.
    pub fn new(from: [usize; 2], to: [usize; 2], filter: Filter) -> Self {
        assert!(
            !from.contains(&0) && !to.contains(&0),
            "cannot resize {from:?} to {to:?}"
        );
        Self {
            from,
            filter,
            rows: Taps::along(from[0], to[0], filter),
            columns: Taps::along(from[1], to[1], filter),
        }
    }

    /// Resizes much as OpenCV does, which mutaug needs only to imitate that as a fault.
    pub fn without_antialiasing(from: [usize; 2], to: [usize; 2], filter: Filter) -> Self {
        Self {
            from,
            filter,
            rows: Taps::without_antialiasing(from[0], to[0], filter),
            columns: Taps::without_antialiasing(from[1], to[1], filter),
        }
    }

    /// The resized image.
    ///
    /// # Panics
    /// If `image` is not of the `from` size.
    pub fn apply(&self, image: &Image) -> Image {
        assert_eq!(
            [image.height, image.width],
            self.from,
            "the resampler was made for another size"
        );
        let height = self.rows.len();
        let width = self.columns.len();
        if self.filter == Filter::Linear {
            return crate::linear::resized(image, [height, width]);
        }
        let channels = image.channels;
        // Each pass rounds and clips, so the order changes the result. Pillow 13 resizes vertically
        // first if that removes over twice as many rows as the other pass removes columns.
        let down_first =
            image.height > height && image.height + 2 * width > height + 2 * image.width;
        let pixels = if down_first {
            self.across(&self.down(&image.pixels, image.width * channels), channels)
        } else {
            self.down(&self.across(&image.pixels, channels), width * channels)
        };
        Image {
            width,
            height,
            channels,
            pixels,
        }
    }

    /// Resizes vertically an image whose rows have `line` bytes.
    fn down(&self, pixels: &[u8], line: usize) -> Vec<u8> {
        let mut resized = Vec::with_capacity(self.rows.len() * line);
        let mut sums = vec![0; line];
        for taps in &self.rows {
            sums.fill(0);
            for (source, &weight) in pixels[taps.first * line..]
                .chunks_exact(line)
                .zip(&taps.weights)
            {
                for (sum, &value) in sums.iter_mut().zip(source) {
                    *sum += i32::from(value) * weight;
                }
            }
            resized.extend(sums.iter().map(|&sum| to_byte(sum)));
        }
        resized
    }

    /// Resizes horizontally.
    fn across(&self, pixels: &[u8], channels: usize) -> Vec<u8> {
        if channels == 1 {
            self.across_with::<1>(pixels)
        } else {
            self.across_with::<3>(pixels)
        }
    }

    fn across_with<const CHANNELS: usize>(&self, pixels: &[u8]) -> Vec<u8> {
        let mut resized = Vec::with_capacity(pixels.len() / self.from[1] * self.columns.len());
        for row in pixels.as_chunks::<CHANNELS>().0.chunks_exact(self.from[1]) {
            for taps in &self.columns {
                let mut sums = [0; CHANNELS];
                for (pixel, &weight) in row[taps.first..].iter().zip(&taps.weights) {
                    for (sum, &value) in sums.iter_mut().zip(pixel) {
                        *sum += i32::from(value) * weight;
                    }
                }
                resized.extend_from_slice(&sums.map(to_byte));
            }
        }
        resized
    }

    /// Carries a gradient from the resized image back to the source, ignoring rounding and
    /// clipping. Both are laid out like [`Image::pixels`].
    ///
    /// # Panics
    /// If `gradient` is not of the `to` size.
    pub fn adjoint(&self, gradient: &[f32], channels: usize) -> Vec<f32> {
        let line = self.columns.len() * channels;
        let source_line = self.from[1] * channels;
        assert_eq!(
            gradient.len(),
            self.rows.len() * line,
            "the resampler was made for another size"
        );
        let mut source = vec![0.0; self.from[0] * source_line];
        let mut widened = vec![0.0; source_line];
        for (row, row_taps) in gradient.chunks_exact(line).zip(&self.rows) {
            widened.fill(0.0);
            // With a constant number of channels, the inner loop is unrolled.
            match channels {
                3 => self.add_widened(row, 3, &mut widened),
                _ => self.add_widened(row, channels, &mut widened),
            }
            for (at, weight) in row_taps.fractions() {
                add_scaled(&mut source[at * source_line..], &widened, weight);
            }
        }
        source
    }

    #[inline(always)]
    fn add_widened(&self, row: &[f32], channels: usize, widened: &mut [f32]) {
        for (pixel, taps) in row.chunks_exact(channels).zip(&self.columns) {
            // A crop leaves much of an image without a gradient.
            if pixel.iter().all(|&slope| slope == 0.0) {
                continue;
            }
            for (at, weight) in taps.fractions() {
                add_scaled(&mut widened[at * channels..][..channels], pixel, weight);
            }
        }
    }
}

#[inline(always)]
fn add_scaled(sums: &mut [f32], values: &[f32], weight: f32) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += weight * value;
    }
}

/// Rounds and clips a sum in fixed point.
fn to_byte(sum: i32) -> u8 {
    ((sum + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS).clamp(0, 255) as u8
}
