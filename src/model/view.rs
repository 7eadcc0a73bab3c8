//! What the model sees of an image file: resized, cropped and encoded as the user's own code does it.

use std::fmt;
use std::str::FromStr;

use mutaug_datasets::{Filter, Image, Resampler};
use serde::{Deserialize, Serialize};

use super::Preprocessing;

/// A size in pixels, written `224` or `HEIGHTxWIDTH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Extent {
    /// The shorter side when resizing, and both sides when cropping.
    Side(usize),
    /// Height and width.
    Exact([usize; 2]),
}

impl Extent {
    /// As a crop, `[height, width]`.
    pub(crate) fn sides(self) -> [usize; 2] {
        match self {
            Self::Side(side) => [side; 2],
            Self::Exact(size) => size,
        }
    }
}

impl FromStr for Extent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = match text.split_once(['x', 'X', ',']) {
            Some((height, width)) => height
                .parse()
                .and_then(|height| Ok(Self::Exact([height, width.parse()?]))),
            None => text.parse().map(Self::Side),
        };
        parsed.map_err(|_| "expected a size like 224 or 224x224".to_owned())
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Side(side) => write!(f, "{side}"),
            Self::Exact([height, width]) => write!(f, "{height}x{width}"),
        }
    }
}

/// Resizing and a centre crop, with torchvision's arithmetic.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub resize: Option<Extent>,
    pub crop: Option<Extent>,
    pub filter: Filter,
}

impl Framing {
    fn resized(&self, [height, width]: [usize; 2]) -> [usize; 2] {
        match self.resize {
            None => [height, width],
            Some(Extent::Exact(size)) => size,
            Some(Extent::Side(side)) => {
                [height, width].map(|length| side * length / height.min(width))
            }
        }
    }

    /// The size that an image ends up with, or why it cannot be framed.
    pub fn size(&self, original: [usize; 2]) -> Result<[usize; 2], String> {
        let resized = self.resized(original);
        match self.crop.map(Extent::sides) {
            _ if resized[0] * resized[1] > 1 << 26 => Err(format!(
                "--resize would make it {}x{}, which is too large",
                resized[0], resized[1]
            )),
            Some(crop) if crop[0] > resized[0] || crop[1] > resized[1] => Err(format!(
                "at {}x{} it is smaller than the crop; add or raise --resize",
                resized[0], resized[1]
            )),
            crop => Ok(crop.unwrap_or(resized)),
        }
    }

    /// The image after resizing, which resizing again leaves as it is.
    pub fn resize(&self, image: Image) -> Image {
        let (from, to) = (
            [image.height, image.width],
            self.resized([image.height, image.width]),
        );
        if from == to {
            image
        } else {
            Resampler::new(from, to, self.filter).apply(&image)
        }
    }
}

#[derive(Clone, Debug)]
pub struct View {
    pub framing: Framing,
    pub preprocessing: Preprocessing,
}

impl View {
    /// The pixels that the model sees, or why the image does not fit it.
    pub fn frame(&self, image: Image) -> Result<Vec<u8>, String> {
        let [height, width, channels] = self.preprocessing.size;
        let size = self.framing.size([image.height, image.width])?;
        if size != [height, width] {
            let remedy =
                format!("add --resize {height}x{width}, or --resize and --crop as in training");
            return Err(format!(
                "it is {}x{} but the model takes {height}x{width}; {remedy}",
                size[0], size[1]
            ));
        }
        let image = self.framing.resize(image.with_channels(channels));
        if [image.height, image.width] == size {
            return Ok(image.pixels);
        }
        Ok(self
            .crop_rows([image.height, image.width])
            .flat_map(|row| &image.pixels[row])
            .copied()
            .collect())
    }

    /// The model's input for images that have been framed.
    pub fn encode(&self, framed: &[impl AsRef<[u8]>]) -> Vec<f32> {
        let mut inputs = vec![0.0; framed.len() * self.preprocessing.input_size()];
        for (pixels, input) in framed
            .iter()
            .zip(inputs.chunks_exact_mut(self.preprocessing.input_size()))
        {
            self.preprocessing.encode(pixels.as_ref(), input);
        }
        inputs
    }

    /// The gradient by the pixels of an image of `size`, given the one by the model's input.
    pub fn gradient(&self, size: [usize; 3], by_input: &[f32]) -> Vec<f32> {
        self.unframed_gradient(size, self.preprocessing.pixel_gradient(by_input))
    }

    /// The same, given the `gradient` by the framed pixels.
    pub fn unframed_gradient(&self, size: [usize; 3], mut gradient: Vec<f32>) -> Vec<f32> {
        let [height, width, channels] = self.preprocessing.size;
        let (from, resized) = ([size[0], size[1]], self.framing.resized([size[0], size[1]]));
        if resized != [height, width] {
            let mut whole = vec![0.0; resized[0] * resized[1] * channels];
            self.crop_rows(resized)
                .zip(gradient.chunks_exact(width * channels))
                .for_each(|(row, values)| whole[row].copy_from_slice(values));
            gradient = whole;
        }
        if resized != from {
            gradient =
                Resampler::new(from, resized, self.framing.filter).adjoint(&gradient, channels);
        }
        match (size[2], channels) {
            (1, 3) => gradient
                .chunks_exact(3)
                .map(|pixel| pixel.iter().sum())
                .collect(),
            (3, 1) => gradient
                .iter()
                .flat_map(|grey| [0.299, 0.587, 0.114].map(|luma| luma * grey))
                .collect(),
            _ => gradient,
        }
    }

    /// Where each row of the crop lies in an image of `size`.
    fn crop_rows(&self, size: [usize; 2]) -> impl Iterator<Item = std::ops::Range<usize>> {
        let [height, width, channels] = self.preprocessing.size;
        let [top, left] = [size[0] - height, size[1] - width]
            .map(|spare| (spare as f64 / 2.0).round_ties_even() as usize);
        (top..top + height).map(move |row| {
            (row * size[1] + left) * channels..(row * size[1] + left + width) * channels
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gradient_is_the_adjoint_of_framing() {
        let framing = Framing {
            resize: Some(Extent::Side(9)),
            crop: Some(Extent::Side(6)),
            filter: Filter::Bilinear,
        };
        let view = View {
            framing,
            preprocessing: Preprocessing {
                bgr: true,
                std: vec![0.5, 1.0, 2.0],
                ..Preprocessing::unit([6, 6, 3])
            },
        };
        let image = Image {
            width: 20,
            height: 14,
            channels: 1,
            pixels: (0..280).map(|at| (at * 37 % 251) as u8).collect(),
        };
        let weights: Vec<f32> = (0..108).map(|at| (at % 7) as f32).collect();
        let input = view.encode(&[view.frame(image.clone()).unwrap()]);
        let forward: f32 = input.iter().zip(&weights).map(|(a, b)| a * b).sum();
        let backward: f32 = view
            .gradient([14, 20, 1], &weights)
            .iter()
            .zip(&image.pixels)
            .map(|(a, &b)| a * f32::from(b))
            .sum();
        assert!(
            (forward - backward).abs() < 2e-3 * forward,
            "{forward} {backward}"
        );
    }
}
