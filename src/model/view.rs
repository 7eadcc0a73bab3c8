//! What the model sees of an image: resized, cropped and encoded as the user's own code does it.

use std::ops::Range;

use mutaug_datasets::{Image, Resampler};

use super::framing::Framing;
use super::preprocessing::Preprocessing;

/// The shares of red, green and blue in a grey value, from ITU-R BT.601.
const LUMA_WEIGHTS: [f32; 3] = [0.299, 0.587, 0.114];

/// All the steps from an image of any size to the model's input.
#[derive(Clone, Debug)]
pub struct View {
    pub framing: Framing,
    pub preprocessing: Preprocessing,
}

impl View {
    /// The pixels that the model sees, or why the image does not fit it.
    pub fn frame(&self, image: Image) -> Result<Vec<u8>, String> {
        let [height, width, channels] = self.preprocessing.size;
        let [framed_height, framed_width] = self.framing.size([image.height, image.width])?;
        if [framed_height, framed_width] != [height, width] {
            return Err(format!(
                "it is {framed_height}x{framed_width} but the model takes {height}x{width}; \
                 add --resize {height}x{width}, or --resize and --crop as in training"
            ));
        }
        let image = self.framing.resize(image.with_channels(channels));
        if [image.height, image.width] == [height, width] {
            return Ok(image.pixels);
        }
        if let Some(rows) = self.padded_rows([image.height, image.width]) {
            let mut padded = vec![self.framing.pad; self.preprocessing.input_size()];
            for (row, pixels) in rows.zip(image.pixels.chunks_exact(image.width * channels)) {
                padded[row].copy_from_slice(pixels);
            }
            return Ok(padded);
        }
        let mut cropped = Vec::with_capacity(self.preprocessing.input_size());
        for row in self.crop_rows([image.height, image.width]) {
            cropped.extend_from_slice(&image.pixels[row]);
        }
        Ok(cropped)
    }

    /// The image at the size in which a run saves it, and those that are made from it.
    pub fn at_saved_size(&self, image: Image) -> Image {
        let [_, _, channels] = self.preprocessing.size;
        self.framing.at_saved_size(image.with_channels(channels))
    }

    /// The model's input for images that have been framed.
    pub fn encode(&self, framed: &[impl AsRef<[u8]>]) -> Vec<f32> {
        let size = self.preprocessing.input_size();
        let mut inputs = vec![0.0; framed.len() * size];
        for (pixels, input) in framed.iter().zip(inputs.chunks_exact_mut(size)) {
            self.preprocessing.encode(pixels.as_ref(), input);
        }
        inputs
    }

    /// The gradient by the pixels of an image, given the gradient by the model's input.
    ///
    /// `size` is the image's height, width and channels before framing.
    pub fn gradient(&self, size: [usize; 3], by_input: &[f32]) -> Vec<f32> {
        self.unframed_gradient(size, self.preprocessing.pixel_gradient(by_input))
    }

    /// Like [`Self::gradient`], but starts from the `gradient` by the framed pixels.
    pub fn unframed_gradient(&self, size: [usize; 3], mut gradient: Vec<f32>) -> Vec<f32> {
        let [height, width, channels] = self.preprocessing.size;
        let [image_height, image_width, image_channels] = size;
        let original = [image_height, image_width];
        let resized = self.framing.resized(original);

        // The steps of `frame`, from the last to the first.
        if let Some(rows) = self.padded_rows(resized) {
            gradient = rows.flat_map(|row| &gradient[row]).copied().collect();
        } else if resized != [height, width] {
            gradient = self.uncropped_gradient(resized, &gradient);
        }
        if resized != original {
            let resampler = Resampler::new(original, resized, self.framing.filter);
            gradient = resampler.adjoint(&gradient, channels);
        }
        self.unconverted_gradient(image_channels, gradient)
    }

    /// Carries a gradient back through the conversion of an image to the model's grey or colour.
    pub(super) fn unconverted_gradient(
        &self,
        image_channels: usize,
        gradient: Vec<f32>,
    ) -> Vec<f32> {
        let [_, _, channels] = self.preprocessing.size;
        match (image_channels, channels) {
            (1, 3) => gradient
                .chunks_exact(3)
                .map(|pixel| pixel.iter().sum())
                .collect(),
            (3, 1) => gradient
                .iter()
                .flat_map(|grey| LUMA_WEIGHTS.map(|weight| weight * grey))
                .collect(),
            _ => gradient,
        }
    }

    /// Surrounds the gradient by the crop with zeros, up to an image of `size`.
    fn uncropped_gradient(&self, size: [usize; 2], gradient: &[f32]) -> Vec<f32> {
        let [_, width, channels] = self.preprocessing.size;
        let mut whole = vec![0.0; size[0] * size[1] * channels];
        for (row, values) in self
            .crop_rows(size)
            .zip(gradient.chunks_exact(width * channels))
        {
            whole[row].copy_from_slice(values);
        }
        whole
    }

    /// Where each row of an image that is `resized` lies among the model's pixels, if it is padded.
    fn padded_rows(&self, resized: [usize; 2]) -> Option<impl Iterator<Item = Range<usize>>> {
        let [_, width, channels] = self.preprocessing.size;
        let (_, [top, left]) = self.framing.padding(resized)?;
        Some((top..top + resized[0]).map(move |row| {
            let start = (row * width + left) * channels;
            start..start + resized[1] * channels
        }))
    }

    /// Where each row of the crop lies in an image of this height and width.
    fn crop_rows(
        &self,
        [image_height, image_width]: [usize; 2],
    ) -> impl Iterator<Item = Range<usize>> {
        let [height, width, channels] = self.preprocessing.size;
        let top = self.framing.crop_start(image_height, height);
        let left = self.framing.crop_start(image_width, width);
        (top..top + height).map(move |row| {
            let start = (row * image_width + left) * channels;
            start..start + width * channels
        })
    }
}

#[cfg(test)]
mod tests {
    use mutaug_datasets::Filter;

    use super::*;
    use crate::model::Extent;

    #[test]
    fn the_gradient_is_the_adjoint_of_framing() {
        let view = View {
            framing: Framing {
                crop_rounding: Default::default(),
                resize: Some(Extent::Side(9)),
                crop: Some(Extent::Side(6)),
                filter: Filter::Bilinear,
                photo_scale: 1,
                fit: Default::default(),
                pad: 0,
            },
            preprocessing: Preprocessing {
                bgr: true,
                std: vec![0.5, 1.0, 2.0],
                ..Preprocessing::unit([6, 6, 3])
            },
        };
        // Any uneven pixels and weights will do.
        let image = Image {
            width: 20,
            height: 14,
            channels: 1,
            pixels: (0..20 * 14).map(|at| (at * 37 % 251) as u8).collect(),
        };
        let weights: Vec<f32> = (0..6 * 6 * 3).map(|at| (at % 7) as f32).collect();

        let input = view.encode(&[view.frame(image.clone()).unwrap()]);
        let forward: f32 = input.iter().zip(&weights).map(|(a, b)| a * b).sum();
        let gradient = view.gradient([14, 20, 1], &weights);
        let pairs = gradient.iter().zip(&image.pixels);
        let backward: f32 = pairs.map(|(a, &b)| a * f32::from(b)).sum();

        // The two differ a little, because framing rounds to whole pixel values.
        assert!(
            (forward - backward).abs() < 2e-3 * forward,
            "{forward} {backward}"
        );
    }
}
