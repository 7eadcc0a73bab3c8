//! How an image is resized and cropped before the model sees it. Sizes are `[height, width]`.

use mutaug_datasets::{Filter, Image, Resampler};
use serde::{Deserialize, Serialize};

use super::extent::Extent;

/// Keeps a mistaken `--resize`, or a very thin image, from asking for too much memory.
const MAX_RESIZED_PIXELS: usize = 1 << 26;

/// The grey that YOLO's authors pad with.
pub const USUAL_PAD: u8 = 114;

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

/// How a photo is brought to the size of a model whose shape it does not have.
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
pub enum Fit {
    /// Each side is resized by itself.
    #[default]
    Stretch,
    /// It keeps its shape, and is padded on both sides, as by Ultralytics.
    Letterbox,
    /// It keeps its shape, and is padded below or to the right, as by YOLOX.
    Corner,
}

/// Where a photo lies in the model's input. An axis is 0 for the rows, and 1 for the columns.
#[derive(Clone, Copy)]
pub struct Placement {
    scale: [f32; 2],
    start: [f32; 2],
}

impl Placement {
    pub fn in_input(self, axis: usize, in_photo: f32) -> f32 {
        in_photo * self.scale[axis] + self.start[axis]
    }

    pub fn in_photo(self, axis: usize, in_input: f32) -> f32 {
        (in_input - self.start[axis]) / self.scale[axis]
    }
}

/// Resizing, and then a centre crop with torchvision's arithmetic, or else padding.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub resize: Option<Extent>,
    pub crop: Option<Extent>,
    pub crop_rounding: CropRounding,
    pub filter: Filter,
    pub fit: Fit,
    /// The grey level of the padding.
    pub pad: u8,
    /// A new image is saved at no more than this multiple of the size that it is resized to.
    pub photo_scale: usize,
}

impl Fit {
    pub(crate) const ALL: [Self; 3] = [Self::Stretch, Self::Letterbox, Self::Corner];

    /// As `--fit` takes it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Stretch => "stretch",
            Self::Letterbox => "letterbox",
            Self::Corner => "corner",
        }
    }
}

impl Framing {
    /// One that had no padding gets the usual grey.
    pub fn with_fit(self, fit: Fit) -> Self {
        let pad = match self.fit {
            Fit::Stretch => USUAL_PAD,
            _ => self.pad,
        };
        Self { fit, pad, ..self }
    }

    /// The size of an image after resizing and before cropping.
    pub fn resized(&self, [height, width]: [usize; 2]) -> [usize; 2] {
        match self.resize {
            None => [height, width],
            Some(extent) if self.fit != Fit::Stretch => {
                self.fitted([height, width], extent.sides())
            }
            Some(Extent::Exact(size)) => size,
            Some(Extent::Side(side)) => {
                let shorter = height.min(width);
                [side * height / shorter, side * width / shorter]
            }
        }
    }

    /// The largest size in the shape of the `original` within the `frame`, rounded as the authors of
    /// each fit do.
    fn fitted(&self, original: [usize; 2], frame: [usize; 2]) -> [usize; 2] {
        let [down, across] = [0, 1].map(|axis| frame[axis] as f64 / original[axis] as f64);
        let sides = original.map(|side| side as f64 * down.min(across));
        sides.map(|side| {
            if self.fit == Fit::Letterbox {
                side.round_ties_even()
            } else {
                side
            }
            .max(1.0) as usize
        })
    }

    /// The size after padding, and where an image that is `resized` starts in that.
    pub(super) fn padding(&self, resized: [usize; 2]) -> Option<([usize; 2], [usize; 2])> {
        let frame = self.resize.filter(|_| self.fit != Fit::Stretch)?.sides();
        let before = |axis: usize| match self.fit {
            Fit::Letterbox => (frame[axis] - resized[axis]) / 2,
            _ => 0,
        };
        Some((frame, [before(0), before(1)]))
    }

    /// For a framing without a crop.
    pub fn placement(&self, original: [usize; 2]) -> Placement {
        let resized = self.resized(original);
        let start = self.padding(resized).map_or([0; 2], |(_, start)| start);
        Placement {
            scale: [0, 1].map(|axis| resized[axis] as f32 / original[axis] as f32),
            start: start.map(|own| own as f32),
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
        if let Some((frame, _)) = self.padding([height, width]) {
            return Ok(frame);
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
        if self.photo_scale == 1 && self.fit == Fit::Stretch {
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
