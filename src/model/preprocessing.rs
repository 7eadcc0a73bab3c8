//! From 8-bit pixels at the model's resolution to its input, and gradients back.

use serde::{Deserialize, Serialize};

/// The order of an image's axes in the model's input.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Layout {
    /// Channels first.
    Nchw,
    /// Channels last.
    Nhwc,
}

/// The input is `(pixel / scale - mean) / std`, with `mean` and `std` in RGB order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    /// Height, width and channels.
    pub size: [usize; 3],
    pub layout: Layout,
    pub scale: f32,
    /// One value, or one per channel.
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub bgr: bool,
}

impl Preprocessing {
    /// Pixels divided by 255, channels first.
    #[cfg(test)]
    pub fn unit(size: [usize; 3]) -> Self {
        Self {
            size,
            layout: Layout::Nchw,
            scale: 255.0,
            mean: vec![0.0],
            std: vec![1.0],
            bgr: false,
        }
    }

    pub fn input_size(&self) -> usize {
        self.size.iter().product()
    }

    /// Writes the input for `pixels`, which are in height, width, channel order.
    pub fn encode<P: Copy + Into<f32>>(&self, pixels: &[P], input: &mut [f32]) {
        for channel in 0..self.size[2] {
            let (mean, std) = (
                self.mean[channel % self.mean.len()],
                self.std[channel % self.std.len()],
            );
            let convert =
                |(input, &pixel): (&mut f32, &P)| *input = (pixel.into() / self.scale - mean) / std;
            let (start, step) = self.placement(channel);
            if self.size[2] == 1 {
                input.iter_mut().zip(pixels).for_each(convert);
            } else {
                input[start..]
                    .iter_mut()
                    .step_by(step)
                    .zip(pixels[channel..].iter().step_by(self.size[2]))
                    .for_each(convert);
            }
        }
    }

    /// The gradient by the pixels, given the gradient by the input.
    pub fn pixel_gradient(&self, gradient: &[f32]) -> Vec<f32> {
        let mut pixels = vec![0.0; self.input_size()];
        for channel in 0..self.size[2] {
            let gain = 1.0 / (self.scale * self.std[channel % self.std.len()]);
            let (start, step) = self.placement(channel);
            let pairs = pixels[channel..]
                .iter_mut()
                .step_by(self.size[2])
                .zip(gradient[start..].iter().step_by(step));
            pairs.for_each(|(pixel, gradient)| *pixel = gradient * gain);
        }
        pixels
    }

    /// Where a channel starts in the input, and the distance between its values.
    fn placement(&self, channel: usize) -> (usize, usize) {
        let [height, width, channels] = self.size;
        let position = if self.bgr {
            channels - 1 - channel
        } else {
            channel
        };
        match self.layout {
            Layout::Nchw => (position * height * width, 1),
            Layout::Nhwc => (position, channels),
        }
    }
}
