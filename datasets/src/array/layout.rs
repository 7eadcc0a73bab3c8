//! How the values in one row of an array make an image.

use super::{Array, reverse_axes};
use crate::error::{Fallible, bail};

/// An image tells the order of its values if one order is this many times rougher than the other.
const CLEAR_ROUGHNESS_RATIO: f64 = 1.5;
/// The values that are searched for such an image, unless a single image has more.
const SAMPLE_VALUES: usize = 1 << 18;

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// Height, width and channels.
    pub size: [usize; 3],
    /// One colour channel after another, instead of one pixel after another.
    pub is_planar: bool,
}

impl Layout {
    pub fn interleaved(size: [usize; 3]) -> Self {
        Self {
            size,
            is_planar: false,
        }
    }

    pub fn planar(size @ [_, _, channels]: [usize; 3]) -> Self {
        Self {
            size,
            is_planar: channels > 1,
        }
    }

    pub fn infer(array: &Array, notes: &mut Vec<String>) -> Fallible<Self> {
        let shape = &array.shape;
        match shape[..] {
            [_, height, width] => Ok(Self::interleaved([height, width, 1])),
            [_, height, width, channels @ (1 | 3)] => {
                Ok(Self::interleaved([height, width, channels]))
            }
            [_, channels @ (1 | 3), height, width] => Ok(Self::planar([height, width, channels])),
            [_, _, _, 4] | [_, 4, _, _] => {
                bail!("an array of shape {shape:?} has 4 channels; drop the alpha channel")
            }
            [_, length] => Self::of_flat_rows(array, length, notes),
            _ => bail!(
                "an array of shape {shape:?} is not a stack of images; store it as N x height x \
                 width, with or without an axis of 1 or 3 channels"
            ),
        }
    }

    fn of_flat_rows(array: &Array, length: usize, notes: &mut Vec<String>) -> Fallible<Self> {
        if let Some(side) = side_of_square(length, 1) {
            notes.push(format!(
                "Rows of {length} values were read as grey images of {side} x {side}."
            ));
            return Ok(Self::interleaved([side, side, 1]));
        }
        let Some(side) = side_of_square(length, 3) else {
            bail!(
                "an array of shape {:?} has rows that make no square image; store it as N x \
                 height x width (x 3)",
                array.shape
            );
        };
        let is_planar = looks_planar(array, side);
        let order = if is_planar {
            "one channel after another"
        } else {
            "each pixel's channels together"
        };
        notes.push(format!(
            "Rows of {length} values were read as RGB images of {side} x {side} with {order}, \
             which gives the smoother pictures."
        ));
        Ok(Self {
            size: [side, side, 3],
            is_planar,
        })
    }

    /// The number of values in an image.
    pub fn len(&self) -> usize {
        self.size.iter().product()
    }

    /// The channel of an image's value number `at`.
    pub fn channel(&self, at: usize) -> usize {
        let [height, width, channels] = self.size;
        if self.is_planar {
            at / (height * width)
        } else {
            at % channels
        }
    }
}

/// From RGB pixels to a red, a green and a blue plane.
pub(crate) fn to_planes(pixels: &[u8]) -> Vec<u8> {
    reverse_axes(pixels, &[pixels.len() / 3, 3], 1)
}

pub(super) fn from_planes(planes: &[u8]) -> Vec<u8> {
    reverse_axes(planes, &[3, planes.len() / 3], 1)
}

/// The side of a square image with `length` values, if there is one of several pixels.
fn side_of_square(length: usize, channels: usize) -> Option<usize> {
    let side = (length / channels).isqrt();
    (side > 1 && side * side * channels == length).then_some(side)
}

/// Whether rows of RGB values are smoother with one channel after another. The first image that
/// shows it clearly decides, so that adding images to a set does not change how it is read. If none
/// does, the very first image decides.
fn looks_planar(array: &Array, side: usize) -> bool {
    let length = 3 * side * side;
    let sample: Vec<f64> = array.numbers().take(length.max(SAMPLE_VALUES)).collect();
    let mut first_verdict = None;
    for image in sample.chunks_exact(length) {
        let planar = roughness(image, side);
        let interleaved = roughness(image, 3 * side);
        if planar.max(interleaved) > CLEAR_ROUGHNESS_RATIO * planar.min(interleaved) {
            return planar < interleaved;
        }
        first_verdict.get_or_insert(planar < interleaved);
    }
    first_verdict.unwrap_or(false)
}

/// The mean difference between values that lie `step` apart. It is least when `step` leads to the
/// pixel below.
fn roughness(image: &[f64], step: usize) -> f64 {
    let total: f64 = image
        .iter()
        .zip(&image[step..])
        .map(|(a, b)| (a - b).abs())
        .sum();
    total / (image.len() - step).max(1) as f64
}
