//! Mistakes in the code that brings an image to the model's size.

use jpeg_encoder::{ChromaSubsamplingMethod, ColorType, Encoder, SamplingFactor};
use mutaug_datasets::{Filter, Image, Resampler};
use serde::{Deserialize, Serialize};

use super::extent::Extent;
use super::framing::{Fit, Framing};
use super::rearrangement::Rearrangement;
use super::view::View;

/// One difference from the user's own resizing and cropping.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fault", rename_all = "snake_case")]
pub enum InputFault {
    /// Resizes in another way.
    Resize { with: Resizer },
    /// The image has been shrunk to this `share` of its final size, and enlarged again.
    LowResolution { share: f32 },
    /// Resizes to `factor` times the right size, so that the crop shows more or less.
    Zoom { factor: f32 },
    /// Ignores the aspect ratio, and resizes to `factor` times the model's size before cropping.
    Stretch { factor: f32 },
    /// Fits the whole image inside the model's size, with black bars.
    Letterbox,
    /// Fits a detector's or segmenter's photo in another way.
    Refit { fit: Fit },
    /// Pads with this grey `level`.
    Pad { level: u8 },
    /// Crops at these shares of the way down and to the right. The centre is at 0.5.
    CropAt { down: f32, right: f32 },
    /// Moves the crop by this many pixels.
    Shift { down: isize, right: isize },
    /// Compresses the image as a JPEG, before or after it is resized and cropped.
    Jpeg { quality: u8, after_resizing: bool },
    /// Turns the image clockwise by `quarters`, after any mirroring.
    Turn { quarters: u8, mirrored: bool },
    /// Applies the EXIF tag this many `times`, and not once. A new image has no tag.
    Tag { times: u8 },
    /// Takes values that have their channels last for values that have them first, or the reverse.
    Layout { is_given_last: bool },
}

/// The first five are Pillow's. The others are like OpenCV's, which do not antialias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resizer {
    Nearest,
    Box,
    Bilinear,
    Bicubic,
    Lanczos,
    CornerNearest,
    AliasedBilinear,
    AliasedBicubic,
}

impl Resizer {
    fn resampler(self, from: [usize; 2], to: [usize; 2]) -> Resampler {
        match self {
            Self::Nearest => Resampler::new(from, to, Filter::Nearest),
            Self::Box => Resampler::new(from, to, Filter::Box),
            Self::Bilinear => Resampler::new(from, to, Filter::Bilinear),
            Self::Bicubic => Resampler::new(from, to, Filter::Bicubic),
            Self::Lanczos => Resampler::new(from, to, Filter::Lanczos),
            Self::CornerNearest => Resampler::without_antialiasing(from, to, Filter::Nearest),
            Self::AliasedBilinear => Resampler::without_antialiasing(from, to, Filter::Bilinear),
            Self::AliasedBicubic => Resampler::without_antialiasing(from, to, Filter::Bicubic),
        }
    }
}

/// Where the model's pixels come from. Sizes and positions are `[vertical, horizontal]`.
struct Geometry {
    resampler: Resampler,
    resized: [usize; 2],
    /// The crop's first pixel. What lies outside the resized image has the level `pad`.
    corner: [isize; 2],
    pad: u8,
    crop: [usize; 2],
}

impl InputFault {
    /// What it does to an image that its tag has turned by these `quarter_turns`.
    pub fn with_tag(self, quarter_turns: u8) -> Self {
        match self {
            // Three more turns undo one.
            Self::Tag { times } => Self::Turn {
                quarters: quarter_turns * (times % 4 + 3) % 4,
                mirrored: false,
            },
            other => other,
        }
    }

    /// The pixels that the model sees under this fault. `image` must fit the `view`.
    pub fn frame(self, view: &View, image: &Image) -> Result<Vec<u8>, String> {
        let [_, _, channels] = view.preprocessing.size;
        let mut image = image.clone().with_channels(channels);
        if let Self::Jpeg {
            quality,
            after_resizing: false,
        } = self
        {
            image = through_jpeg(&image, quality)?;
        }
        if let Some(turn) = self.turn(image.size()) {
            image = turn.apply(&image);
        }
        let geometry = self.geometry(view, [image.height, image.width]);
        let framed = geometry.frame(&image);
        let framed = match self {
            Self::Jpeg {
                quality,
                after_resizing: true,
            } => through_jpeg(&framed, quality)?,
            Self::LowResolution { share } => through_smaller_size(&framed, share),
            Self::Layout { is_given_last } => {
                Rearrangement::misread(framed.size(), is_given_last).apply(&framed)
            }
            _ => framed,
        };
        Ok(framed.pixels)
    }

    /// Like [`View::gradient`]. It passes straight through compression and a loss of resolution.
    pub fn gradient(self, view: &View, size: [usize; 3], by_input: &[f32]) -> Vec<f32> {
        let [height, width, image_channels] = size;
        let [_, _, channels] = view.preprocessing.size;
        let mut by_framed = view.preprocessing.pixel_gradient(by_input);
        if let Self::Layout { is_given_last } = self {
            let misread = Rearrangement::misread(view.preprocessing.size, is_given_last);
            by_framed = misread.adjoint(&by_framed);
        }
        let turn = self.turn([height, width, channels]);
        let [height, width, _] = turn.as_ref().map_or(size, |turn| turn.size);
        let geometry = self.geometry(view, [height, width]);
        let mut by_image = geometry.adjoint(&by_framed, channels);
        if let Some(turn) = turn {
            by_image = turn.adjoint(&by_image);
        }
        view.unconverted_gradient(image_channels, by_image)
    }

    fn turn(self, size: [usize; 3]) -> Option<Rearrangement> {
        match self {
            Self::Turn { quarters, mirrored } => {
                Some(Rearrangement::turn(size, quarters, mirrored))
            }
            _ => None,
        }
    }

    fn geometry(self, view: &View, original: [usize; 2]) -> Geometry {
        let [height, width, _] = view.preprocessing.size;
        let crop = [height, width];
        let framing = match self {
            Self::Refit { fit } => view.framing.with_fit(fit),
            _ => view.framing,
        };
        let resized = self.resized(framing, original, crop);
        let resampler = match self {
            Self::Resize { with } => with.resampler(original, resized),
            _ => Resampler::new(original, resized, framing.filter),
        };
        let spare = [0, 1].map(|axis| resized[axis] as isize - crop[axis] as isize);
        let padding = framing.padding(resized).map(|(_, start)| start);
        let [top, left] = [0, 1].map(|axis| match spare[axis] {
            _ if let Some(start) = padding => -(start[axis] as isize),
            0.. => framing.crop_start(resized[axis], crop[axis]) as isize,
            shortfall => shortfall / 2,
        });
        let corner = match self {
            Self::CropAt { down, right } => [
                (down * spare[0] as f32) as isize,
                (right * spare[1] as f32) as isize,
            ],
            Self::Shift { down, right } => [top + down, left + right],
            _ => [top, left],
        };
        Geometry {
            resampler,
            resized,
            corner,
            pad: match self {
                Self::Pad { level } => level,
                _ => framing.pad,
            },
            crop,
        }
    }

    fn resized(self, framing: Framing, original: [usize; 2], crop: [usize; 2]) -> [usize; 2] {
        match (self, framing.resize) {
            (Self::Zoom { factor }, Some(Extent::Side(side))) => {
                let resize = Some(Extent::Side(scaled(side, factor)));
                Framing { resize, ..framing }.resized(original)
            }
            (Self::Zoom { factor }, _) => {
                framing.resized(original).map(|side| scaled(side, factor))
            }
            (Self::Stretch { factor }, _) => crop.map(|side| scaled(side, factor)),
            (Self::Letterbox, _) => {
                let [vertical, horizontal] =
                    [0, 1].map(|axis| crop[axis] as f32 / original[axis] as f32);
                original.map(|side| scaled(side, vertical.min(horizontal)))
            }
            _ => framing.resized(original),
        }
    }
}

impl Geometry {
    fn frame(&self, image: &Image) -> Image {
        let channels = image.channels;
        let resized = self.resampler.apply(image).pixels;
        let [height, width] = self.crop;
        let mut pixels = vec![self.pad; height * width * channels];
        for (pixel, source) in pixels.chunks_exact_mut(channels).zip(self.sources()) {
            if let Some(source) = source {
                pixel.copy_from_slice(&resized[source * channels..][..channels]);
            }
        }
        Image {
            width,
            height,
            channels,
            pixels,
        }
    }

    /// Carries a gradient by the pixels of the crop back to those of the image.
    fn adjoint(&self, gradient: &[f32], channels: usize) -> Vec<f32> {
        let [height, width] = self.resized;
        let mut by_resized = vec![0.0; height * width * channels];
        for (pixel, source) in gradient.chunks_exact(channels).zip(self.sources()) {
            if let Some(source) = source {
                by_resized[source * channels..][..channels].copy_from_slice(pixel);
            }
        }
        self.resampler.adjoint(&by_resized, channels)
    }

    /// For each pixel of the crop, its position among those of the resized image.
    fn sources(&self) -> impl Iterator<Item = Option<usize>> {
        let [height, width] = self.crop;
        (0..height * width).map(move |pixel| {
            let row = self.source_along(0, pixel / width)?;
            let column = self.source_along(1, pixel % width)?;
            Some(row * self.resized[1] + column)
        })
    }

    fn source_along(&self, axis: usize, position: usize) -> Option<usize> {
        position
            .checked_add_signed(self.corner[axis])
            .filter(|&source| source < self.resized[axis])
    }
}

fn scaled(side: usize, factor: f32) -> usize {
    ((side as f32 * factor).round() as usize).max(1)
}

fn through_smaller_size(image: &Image, share: f32) -> Image {
    let size = [image.height, image.width];
    let smaller = size.map(|side| scaled(side, share));
    let shrunk = Resampler::new(size, smaller, Filter::Bilinear).apply(image);
    Resampler::new(smaller, size, Filter::Bilinear).apply(&shrunk)
}

/// Colour is stored at half the resolution, as Pillow and OpenCV do by default.
fn through_jpeg(image: &Image, quality: u8) -> Result<Image, String> {
    let (Ok(width), Ok(height)) = (image.width.try_into(), image.height.try_into()) else {
        return Err("it is too large for a JPEG; scale it down".into());
    };
    let colour = match image.channels {
        1 => ColorType::Luma,
        _ => ColorType::Rgb,
    };
    let mut jpeg = Vec::new();
    let mut encoder = Encoder::new(&mut jpeg, quality);
    // These are the defaults of libjpeg, which Pillow and OpenCV use.
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.set_chroma_subsampling_method(ChromaSubsamplingMethod::Average);
    encoder
        .encode(&image.pixels, width, height, colour)
        .map_err(|cause| format!("it cannot be compressed as a JPEG: {cause}"))?;
    let decoded = image::load_from_memory(&jpeg)
        .map_err(|cause| format!("its JPEG cannot be read back: {cause}"))?;
    Ok(Image {
        pixels: decoded.into_bytes(),
        ..*image
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Preprocessing;

    fn view() -> View {
        View {
            framing: Framing {
                crop_rounding: Default::default(),
                resize: Some(Extent::Side(9)),
                crop: Some(Extent::Side(6)),
                filter: Filter::Bilinear,
                photo_scale: 1,
                fit: Default::default(),
                pad: 0,
            },
            preprocessing: Preprocessing::unit([6, 6, 3]),
        }
    }

    /// Any uneven pixels will do.
    fn image() -> Image {
        Image {
            width: 20,
            height: 14,
            channels: 3,
            pixels: (0..20 * 14 * 3).map(|at| (at * 37 % 251) as u8).collect(),
        }
    }

    #[test]
    fn a_fault_of_no_size_changes_nothing() {
        let right = view().frame(image()).unwrap();
        let with = Resizer::Bilinear;
        for fault in [
            InputFault::Resize { with },
            InputFault::Zoom { factor: 1.0 },
            InputFault::Shift { down: 0, right: 0 },
            InputFault::LowResolution { share: 1.0 },
            InputFault::Tag { times: 0 }.with_tag(0),
            InputFault::Tag { times: 1 }.with_tag(3),
        ] {
            assert_eq!(fault.frame(&view(), &image()).unwrap(), right, "{fault:?}");
        }
    }

    #[test]
    fn the_gradient_is_the_adjoint_of_framing() {
        let view = view();
        let weights: Vec<f32> = (0..6 * 6 * 3).map(|at| (at % 7) as f32).collect();
        let with = Resizer::AliasedBilinear;
        for fault in [
            InputFault::Resize { with },
            InputFault::Zoom { factor: 0.5 },
            InputFault::Stretch { factor: 1.2 },
            InputFault::Letterbox,
            InputFault::CropAt {
                down: 0.0,
                right: 1.0,
            },
            InputFault::Shift { down: 3, right: -5 },
            InputFault::Turn {
                quarters: 1,
                mirrored: true,
            },
            InputFault::Layout {
                is_given_last: true,
            },
        ] {
            let input = view.encode(&[fault.frame(&view, &image()).unwrap()]);
            let forward: f32 = input.iter().zip(&weights).map(|(a, b)| a * b).sum();
            let gradient = fault.gradient(&view, image().size(), &weights);
            let pairs = gradient.iter().zip(image().pixels);
            let backward: f32 = pairs.map(|(a, b)| a * f32::from(b)).sum();
            // Framing rounds to whole pixel values.
            assert!((forward - backward).abs() < 4e-3 * forward, "{fault:?}");
        }
    }
}
