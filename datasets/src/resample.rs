//! Resizing that agrees with Pillow's, and its transpose for gradients.

use std::f64::consts::PI;
use std::fmt;
use std::str::FromStr;

use crate::{Error, Image};

/// Pillow's 8-bit resize holds its weights with this many fractional bits; the same rounding gives the same bytes.
const WEIGHT_BITS: u32 = 22;

/// A resampling filter, named as in Pillow.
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
}

const FILTERS: [(Filter, &str); 5] = [
    (Filter::Nearest, "nearest"),
    (Filter::Bilinear, "bilinear"),
    (Filter::Bicubic, "bicubic"),
    (Filter::Lanczos, "lanczos"),
    (Filter::Box, "box"),
];

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let known = FILTERS
            .iter()
            .find(|(_, name)| name.eq_ignore_ascii_case(text))
            .map(|&(filter, _)| filter);
        known.ok_or_else(|| {
            Error(format!(
                "unknown filter {text:?}; use {}",
                FILTERS.map(|(_, name)| name).join(", ")
            ))
        })
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(FILTERS[*self as usize].1)
    }
}

impl Filter {
    fn radius(self) -> f64 {
        match self {
            Self::Nearest | Self::Box => 0.5,
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    fn weight(self, offset: f64) -> f64 {
        let sinc = |x: f64| {
            if x == 0.0 {
                1.0
            } else {
                (PI * x).sin() / (PI * x)
            }
        };
        let x = offset.abs();
        match self {
            Self::Nearest | Self::Box => f64::from(offset > -0.5 && offset <= 0.5),
            _ if x >= self.radius() => 0.0,
            Self::Bilinear => 1.0 - x,
            Self::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Self::Bicubic => ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0,
            Self::Lanczos => sinc(x) * sinc(x / 3.0),
        }
    }
}

/// The run of source positions that makes one output position.
#[derive(Clone, Debug)]
struct Taps {
    first: usize,
    weights: Vec<i32>,
}

impl Taps {
    fn along(from: usize, to: usize, filter: Filter) -> Vec<Taps> {
        let step = from as f64 / to as f64;
        if filter == Filter::Nearest || from == to {
            // Repeated addition, not multiplication, decides ties as Pillow does.
            let centres = std::iter::successors(Some(step / 2.0), |centre| Some(centre + step));
            let copy = |centre: f64| Taps {
                first: (centre as usize).min(from - 1),
                weights: vec![1 << WEIGHT_BITS],
            };
            return centres.take(to).map(copy).collect();
        }
        // Widening the filter when shrinking is what antialiases.
        let stretch = step.max(1.0);
        let reach = filter.radius() * stretch;
        let taps = |position: usize| {
            let centre = (position as f64 + 0.5) * step;
            let (first, end) = (
                (centre - reach + 0.5) as usize,
                ((centre + reach + 0.5) as usize).min(from),
            );
            let raw: Vec<f64> = (first..end)
                .map(|at| filter.weight((at as f64 - centre + 0.5) * stretch.recip()))
                .collect();
            let total: f64 = raw.iter().sum();
            let fixed =
                |weight: &f64| (weight / total * f64::from(1 << WEIGHT_BITS)).round() as i32;
            Taps {
                first,
                weights: raw.iter().map(fixed).collect(),
            }
        };
        (0..to).map(taps).collect()
    }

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
            rows: Taps::along(from[0], to[0], filter),
            columns: Taps::along(from[1], to[1], filter),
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
        let (height, width, channels) = (self.rows.len(), self.columns.len(), image.channels);
        let across = |pixels: &[u8]| {
            if channels == 1 {
                self.across::<1>(pixels)
            } else {
                self.across::<3>(pixels)
            }
        };
        // Each pass rounds and clips, so the order shows. Pillow 13 goes down first when that sheds far more.
        let pixels =
            match image.height > height && image.height + 2 * width > height + 2 * image.width {
                true => across(&self.down(&image.pixels, image.width * channels)),
                false => self.down(&across(&image.pixels), width * channels),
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
                sums.iter_mut()
                    .zip(source)
                    .for_each(|(sum, &value)| *sum += i32::from(value) * weight);
            }
            resized.extend(sums.iter().map(|&sum| to_byte(sum)));
        }
        resized
    }

    fn across<const CHANNELS: usize>(&self, pixels: &[u8]) -> Vec<u8> {
        let mut resized = Vec::with_capacity(pixels.len() / self.from[1] * self.columns.len());
        for row in pixels.as_chunks::<CHANNELS>().0.chunks_exact(self.from[1]) {
            for taps in &self.columns {
                let mut sums = [0; CHANNELS];
                for (pixel, &weight) in row[taps.first..].iter().zip(&taps.weights) {
                    sums.iter_mut()
                        .zip(pixel)
                        .for_each(|(sum, &value)| *sum += i32::from(value) * weight);
                }
                resized.extend_from_slice(&sums.map(to_byte));
            }
        }
        resized
    }

    /// Carries a gradient from the resized image back to the source, ignoring rounding and clipping.
    /// Both are laid out like [`Image::pixels`].
    ///
    /// # Panics
    /// If `gradient` is not of the `to` size.
    pub fn adjoint(&self, gradient: &[f32], channels: usize) -> Vec<f32> {
        let (line, source_line) = (self.columns.len() * channels, self.from[1] * channels);
        assert_eq!(
            gradient.len(),
            self.rows.len() * line,
            "the resampler was made for another size"
        );
        let add = |sums: &mut [f32], values: &[f32], weight: f32| {
            sums.iter_mut()
                .zip(values)
                .for_each(|(sum, value)| *sum += weight * value);
        };
        let mut source = vec![0.0; self.from[0] * source_line];
        let mut widened = vec![0.0; source_line];
        for (row, row_taps) in gradient.chunks_exact(line).zip(&self.rows) {
            widened.fill(0.0);
            for (pixel, taps) in row.chunks_exact(channels).zip(&self.columns) {
                taps.fractions()
                    .for_each(|(at, weight)| add(&mut widened[at * channels..], pixel, weight));
            }
            row_taps
                .fractions()
                .for_each(|(at, weight)| add(&mut source[at * source_line..], &widened, weight));
        }
        source
    }
}

fn to_byte(sum: i32) -> u8 {
    ((sum + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS).clamp(0, 255) as u8
}
