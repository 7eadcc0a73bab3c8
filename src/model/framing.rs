//! How an image is resized and cropped before the model sees it. Sizes are `[height, width]`.

use mutaug_datasets::{Filter, Image, Resampler};
use serde::{Deserialize, Serialize};

use super::extent::Extent;

/// Keeps a mistaken `--resize`, or a very thin image, from asking for too much memory.
const MAX_RESIZED_PIXELS: usize = 1 << 26;

/// Where a centre crop starts if an odd number of pixels is left over.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CropRounding {
    /// On the even pixel, as in torchvision and timm.
    #[default]
    Even,
    /// On the earlier pixel, as in Hugging Face's processors.
    Down,
}

/// Resizing and a centre crop, with torchvision's arithmetic.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub resize: Option<Extent>,
    pub crop: Option<Extent>,
    pub crop_rounding: CropRounding,
    pub filter: Filter,
    /// A new image is saved at no more than this multiple of the size that it is resized to.
    pub photo_scale: usize,
}

impl Framing {
    /// The size of an image after resizing and before cropping.
    pub fn resized(&self, [height, width]: [usize; 2]) -> [usize; 2] {
        match self.resize {
            None => [height, width],
            Some(Extent::Exact(size)) => size,
            Some(Extent::Side(side)) => {
                let shorter = height.min(width);
                [side * height / shorter, side * width / shorter]
            }
        }
    }

    /// The size that an image ends up with, or why it cannot be framed.
    pub fn size(&self, original: [usize; 2]) -> Result<[usize; 2], String> {
        let [height, width] = self.resized(original);
        if height * width > MAX_RESIZED_PIXELS {
            return Err(format!(
                "--resize would make it {height}x{width}, which is too large"
            ));
        }
        let Some(crop) = self.crop else {
            return Ok([height, width]);
        };
        let [crop_height, crop_width] = crop.sides();
        if crop_height > height || crop_width > width {
            return Err(format!(
                "at {height}x{width} it is smaller than the crop; add or raise --resize"
            ));
        }
        Ok([crop_height, crop_width])
    }

    /// Where the crop starts on an axis of this `length`.
    pub(super) fn crop_start(&self, length: usize, crop_length: usize) -> usize {
        let centred = (length - crop_length) as f64 / 2.0;
        match self.crop_rounding {
            CropRounding::Even => centred.round_ties_even() as usize,
            CropRounding::Down => centred as usize,
        }
    }

    /// The image after resizing. Resizing the result again leaves it as it is.
    pub fn resize(&self, image: Image) -> Image {
        let to = self.resized([image.height, image.width]);
        self.resize_to(image, to)
    }

    /// A seed at the size in which the images made from it are saved.
    pub fn at_saved_size(&self, image: Image) -> Image {
        if self.photo_scale == 1 {
            return self.resize(image);
        }
        let own = [image.height, image.width];
        let resized = self.resized(own);
        let [vertical, horizontal] = [0, 1].map(|axis| resized[axis] as f32 / own[axis] as f32);
        let factor = (self.photo_scale as f32 * vertical.max(horizontal)).min(1.0);
        self.resize_to(
            image,
            own.map(|side| (side as f32 * factor).round() as usize),
        )
    }

    /// The middle of the image, resized so that it fills this `[height, width]`.
    pub fn filling(&self, image: Image, [height, width]: [usize; 2]) -> Image {
        let factor = (height as f32 / image.height as f32).max(width as f32 / image.width as f32);
        let scaled = |side: usize, least: usize| least.max((side as f32 * factor).round() as usize);
        let size = [scaled(image.height, height), scaled(image.width, width)];
        let image = self.resize_to(image, size);
        let rows = image.pixels.chunks(image.width * image.channels);
        let rows = rows.skip((image.height - height) / 2).take(height);
        let left = (image.width - width) / 2 * image.channels;
        let pixels = rows.flat_map(|row| &row[left..][..width * image.channels]);
        Image {
            height,
            width,
            pixels: pixels.copied().collect(),
            ..image
        }
    }

    fn resize_to(&self, image: Image, to: [usize; 2]) -> Image {
        let from = [image.height, image.width];
        if from == to {
            image
        } else {
            Resampler::new(from, to, self.filter).apply(&image)
        }
    }
}
