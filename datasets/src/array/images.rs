//! An array as a stack of images.

use super::{Array, Element, Scale};
use crate::error::Parsed;
use crate::store::Store;
use crate::system::memory;
use crate::writing::{Job, Written};
use crate::{Image, ReadOptions, limits};

/// How an array held its images.
pub(crate) struct ArrayImages {
    /// The array; without its data if the pixels give that back exactly.
    original: Array,
    size: [usize; 3],
    /// One channel after another, instead of one pixel after another.
    planar: bool,
    scale: Scale,
}

impl ArrayImages {
    /// Bytes, with channels last and no axis for a single channel.
    pub fn plain(size: [usize; 3]) -> Self {
        let shape = [0]
            .into_iter()
            .chain(size)
            .take(if size[2] == 1 { 3 } else { 4 })
            .collect();
        let original = Array {
            element: Element::U8,
            shape,
            data: Vec::new(),
            fortran: false,
        };
        Self {
            original,
            size,
            planar: false,
            scale: Scale::Bytes,
        }
    }

    pub fn read(
        array: Array,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Parsed<(Store, Self)> {
        if array.element.is_text() {
            return Err(
                "it holds text, not pixels; for paths of image files, use a CSV list".into(),
            );
        }
        let (size, planar) = arrangement(&array, notes)?;
        Self::read_as(array, size, planar, options, notes)
    }

    pub fn read_as(
        array: Array,
        size: [usize; 3],
        planar: bool,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Parsed<(Store, Self)> {
        limits::check_image_size(size[0], size[1])?;
        limits::check_image_count(array.shape[0])?;
        if array.shape[0] == 0 {
            return Err("the set is empty; give one with at least one image".into());
        }
        let mut this = Self {
            original: array,
            size,
            planar: planar && size[2] > 1,
            scale: Scale::Bytes,
        };
        let (element, length) = (this.original.element, size.iter().product::<usize>());
        let mut pixels;
        if element == Element::U8 {
            pixels = std::mem::take(&mut this.original.data);
        } else {
            if let Some(at) = this.original.numbers().position(|value| !value.is_finite()) {
                return Err(format!(
                    "row {} has a pixel that is NaN or infinite; remove or mend that image",
                    at / length
                ));
            }
            let channels: Vec<u8> = (0..length).map(|at| this.channel(at) as u8).collect();
            let values = || {
                channels
                    .iter()
                    .map(|&channel| usize::from(channel))
                    .cycle()
                    .zip(this.original.numbers())
            };
            let scale = Scale::infer(values, element.kind, options.normalisation.as_ref(), notes)?;
            pixels = values()
                .map(|(channel, value)| scale.pixel(channel, value))
                .collect();
            this.scale = scale;
            let mut again = Vec::new();
            let exact = pixels
                .chunks_exact(length)
                .enumerate()
                .all(|(row, pixels)| {
                    again.clear();
                    this.push_values(pixels, &mut again).is_ok() && again == this.original.row(row)
                });
            if exact {
                this.original.data = Vec::new();
            }
        }
        if this.planar {
            for image in pixels.chunks_exact_mut(length) {
                image.copy_from_slice(&super::reverse_axes(image, &[3, length / 3], 1));
            }
        }
        Ok((Store::Array { size, pixels }, this))
    }

    /// The channel of an image's value number `at`.
    fn channel(&self, at: usize) -> usize {
        if self.planar {
            at / (self.size[0] * self.size[1])
        } else {
            at % self.size[2]
        }
    }

    fn push_values(&self, pixels: &[u8], out: &mut Vec<u8>) -> Parsed<()> {
        let element = self.original.element;
        if element == Element::U8 {
            out.extend_from_slice(pixels);
            return Ok(());
        }
        let mut values = pixels
            .iter()
            .enumerate()
            .map(|(at, &pixel)| self.scale.value(self.channel(at), pixel));
        values.try_for_each(|value| element.push_number(value, out))
    }

    fn in_stored_order(&self, image: Image) -> Vec<u8> {
        let pixels = image.with_channels(self.size[2]).pixels;
        if self.planar {
            super::reverse_axes(&pixels, &[pixels.len() / 3, 3], 1)
        } else {
            pixels
        }
    }

    /// The numbers that stand for `image`, in the array's order.
    pub fn values(&self, image: Image) -> impl Iterator<Item = f64> {
        self.in_stored_order(image)
            .into_iter()
            .enumerate()
            .map(|(at, pixel)| self.scale.value(self.channel(at), pixel))
    }

    pub fn build(&self, job: &Job) -> Written<Array> {
        let bytes = job.len().saturating_mul(self.original.row_bytes());
        limits::check_bytes(bytes as u64, limits::ARRAY_BYTES)?;
        memory::require(bytes as u64)
            .map_err(|shortage| format!("writing it {shortage}; use a part of the set"))?;
        let mut data = Vec::new();
        data.try_reserve_exact(bytes)?;
        for index in 0..job.len() {
            match job.row(index).filter(|_| !self.original.data.is_empty()) {
                Some(row) => data.extend_from_slice(self.original.row(row)),
                None => self.push_values(&self.in_stored_order(job.image(index)?), &mut data)?,
            }
        }
        Ok(self.original.with_rows(job.len(), data))
    }

    /// Drops the original values, for a format that keeps them in another way.
    pub fn without_data(mut self) -> Self {
        self.original.data = Vec::new();
        self
    }
}

/// The images' `[height, width, channels]`, and whether channels come first.
fn arrangement(array: &Array, notes: &mut Vec<String>) -> Parsed<([usize; 3], bool)> {
    let square =
        |length: usize| Some(length.isqrt()).filter(|side| side * side == length && *side > 1);
    let refuse = |cause: &str| Err(format!("an array of shape {:?} {cause}", array.shape));
    match array.shape[..] {
        [_, height, width] => Ok(([height, width, 1], false)),
        [_, height, width, channels @ (1 | 3)] => Ok(([height, width, channels], false)),
        [_, channels @ (1 | 3), height, width] => Ok(([height, width, channels], true)),
        [_, _, _, 4] | [_, 4, _, _] => refuse("has 4 channels; drop the alpha channel"),
        [_, length] => match (
            square(length),
            square(length / 3).filter(|_| length % 3 == 0),
        ) {
            (Some(side), _) => {
                notes.push(format!(
                    "Rows of {length} values were read as grey images of {side} x {side}."
                ));
                Ok(([side, side, 1], false))
            }
            (_, Some(side)) => {
                let planar = looks_planar(array, side);
                let order = if planar {
                    "one channel after another"
                } else {
                    "each pixel's channels together"
                };
                notes.push(format!(
                    "Rows of {length} values were read as RGB images of {side} x {side} with {order}, which gives the \
                     smoother pictures."
                ));
                Ok(([side, side, 3], planar))
            }
            _ => refuse("has rows that make no square image; store it as N x height x width (x 3)"),
        },
        _ => refuse(
            "is not a stack of images; store it as N x height x width, with or without an axis of 1 or 3 channels",
        ),
    }
}

/// Whether rows of RGB values are smoother with one channel after another. The first image that shows it clearly
/// decides, so that adding images to a set does not change how it is read.
fn looks_planar(array: &Array, side: usize) -> bool {
    const CLEAR: f64 = 1.5;
    let length = 3 * side * side;
    let sample: Vec<f64> = array.numbers().take(length.max(1 << 18)).collect();
    // Values differ least from those `step` later when `step` leads to the pixel below.
    let roughness = |image: &[f64], step: usize| {
        image
            .iter()
            .zip(&image[step..])
            .map(|(a, b)| (a - b).abs())
            .sum::<f64>()
            / (length - step).max(1) as f64
    };
    let mut images = sample
        .chunks_exact(length)
        .map(|image| [side, 3 * side].map(|step| roughness(image, step)));
    let first = images.clone().next();
    let telling = images
        .find(|&[planar, mixed]| planar.max(mixed) > CLEAR * planar.min(mixed))
        .or(first);
    telling.is_some_and(|[planar, mixed]| planar < mixed)
}
