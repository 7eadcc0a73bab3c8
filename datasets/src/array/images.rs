//! An array as a stack of images.

use super::layout::{Layout, from_planes, to_planes};
use super::scale::Scale;
use super::{Array, Element};
use crate::depth::White;
use crate::error::{Fallible, Problem, bail};
use crate::job::Job;
use crate::store::Store;
use crate::system::memory;
use crate::{Image, ReadOptions, limits};

/// How an array held its images.
pub(crate) struct ArrayImages {
    /// The array. Its data is dropped if the pixels give that back exactly.
    original: Array,
    layout: Layout,
    scale: Scale,
}

impl ArrayImages {
    /// Bytes, with channels last and no axis for a single channel.
    pub fn plain(size: [usize; 3]) -> Self {
        let shape = match size {
            [height, width, 1] => vec![0, height, width],
            [height, width, channels] => vec![0, height, width, channels],
        };
        Self {
            original: Array::new(Element::U8, shape, Vec::new()),
            layout: Layout::interleaved(size),
            scale: Scale::Bytes,
        }
    }

    pub fn read(
        array: Array,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Fallible<(Store, Self)> {
        if array.element.is_text() {
            bail!("it holds text, not pixels; for paths of image files, use a CSV list");
        }
        let layout = Layout::infer(&array, notes)?;
        Self::read_as(array, layout, options, notes)
    }

    pub fn read_as(
        array: Array,
        layout: Layout,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Fallible<(Store, Self)> {
        let size @ [height, width, _] = layout.size;
        limits::check_image_size(height, width)?;
        limits::check_image_count(array.shape[0])?;
        if array.shape[0] == 0 {
            bail!("the set is empty; give one with at least one image");
        }
        let mut images = Self {
            original: array,
            layout,
            scale: Scale::Bytes,
        };
        let (mut pixels, white) = if images.original.element == Element::U8 {
            (std::mem::take(&mut images.original.data), White::AnyDepth)
        } else {
            images.convert_to_pixels(options, notes)?
        };
        if layout.is_planar {
            for image in pixels.chunks_exact_mut(layout.len()) {
                image.copy_from_slice(&from_planes(image));
            }
        }
        images.swap_channels_if_bgr(&mut pixels);
        Ok((
            Store::Array {
                size,
                pixels,
                white,
            },
            images,
        ))
    }

    /// `pixels` have their channels together.
    fn swap_channels_if_bgr(&self, pixels: &mut [u8]) {
        if let Scale::NormalisedBgr(_) = self.scale {
            pixels.chunks_exact_mut(3).for_each(<[u8]>::reverse);
        }
    }

    /// Works out the scale, and returns the pixels in the array's order.
    fn convert_to_pixels(
        &mut self,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Fallible<(Vec<u8>, White)> {
        let length = self.layout.len();
        if let Some(at) = self.original.numbers().position(|value| !value.is_finite()) {
            bail!(
                "row {} has a pixel that is NaN or infinite; remove or mend that image",
                at / length
            );
        }
        let channels: Vec<u8> = (0..length)
            .map(|at| self.layout.channel(at) as u8)
            .collect();
        let white;
        (self.scale, white) = Scale::infer(
            || with_channels(&self.original, &channels),
            self.original.element.kind,
            options,
            notes,
        )?;
        let pixels: Vec<u8> = with_channels(&self.original, &channels)
            .map(|(channel, value)| self.scale.pixel(channel, value))
            .collect();
        if self.is_given_back_by(&pixels) {
            self.original.data = Vec::new();
        }
        Ok((pixels, white))
    }

    /// Whether writing `pixels` gives exactly the original values.
    fn is_given_back_by(&self, pixels: &[u8]) -> bool {
        let mut written = Vec::new();
        for (row, image) in pixels.chunks_exact(self.layout.len()).enumerate() {
            written.clear();
            if self.push_values(image, &mut written).is_err() || written != self.original.row(row) {
                return false;
            }
        }
        true
    }

    fn push_values(&self, pixels: &[u8], out: &mut Vec<u8>) -> Fallible {
        let element = self.original.element;
        if element == Element::U8 {
            out.extend_from_slice(pixels);
            return Ok(());
        }
        for (at, &pixel) in pixels.iter().enumerate() {
            element.push_number(self.scale.value(self.layout.channel(at), pixel), out)?;
        }
        Ok(())
    }

    fn in_stored_order(&self, image: Image) -> Vec<u8> {
        let [_, _, channels] = self.layout.size;
        let mut pixels = image.with_channels(channels).pixels;
        self.swap_channels_if_bgr(&mut pixels);
        if self.layout.is_planar {
            to_planes(&pixels)
        } else {
            pixels
        }
    }

    /// The numbers that stand for `image`, in the array's order.
    pub fn values(&self, image: Image) -> impl Iterator<Item = f64> {
        self.in_stored_order(image)
            .into_iter()
            .enumerate()
            .map(|(at, pixel)| self.scale.value(self.layout.channel(at), pixel))
    }

    pub fn build(&self, job: &Job) -> Fallible<Array> {
        let bytes = job.len().saturating_mul(self.original.row_bytes());
        limits::check_bytes(bytes as u64, limits::ARRAY_BYTES)?;
        memory::require(bytes as u64).map_err(|shortage| {
            let message = format!("writing it {shortage}; use a part of the set");
            Problem::caused(message, shortage)
        })?;
        let mut data = Vec::new();
        data.try_reserve_exact(bytes)?;
        let has_data = !self.original.data.is_empty();
        for index in 0..job.len() {
            match job.row(index) {
                Some(row) if has_data => data.extend_from_slice(self.original.row(row)),
                _ => self.push_values(&self.in_stored_order(job.image(index)?), &mut data)?,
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

/// Each number of `array` after its channel, given the `channels` of one image's values.
fn with_channels(array: &Array, channels: &[u8]) -> impl Iterator<Item = (usize, f64)> {
    channels
        .iter()
        .map(|&channel| usize::from(channel))
        .cycle()
        .zip(array.numbers())
}
