//! Turns 8-bit pixels at the model's resolution into its input, and carries gradients back.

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

/// Where the values of one channel lie in the model's input.
struct Placement {
    start: usize,
    /// The distance from one value to the next.
    step: usize,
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

    /// The number of input values per image.
    pub fn input_size(&self) -> usize {
        self.size.iter().product()
    }

    /// Whether `other` gives the same inputs, even if it lists a value for each channel.
    pub fn acts_like(&self, other: &Self) -> bool {
        let [_, _, channels] = self.size;
        let spelled_out = |how: &Self| Self {
            mean: (0..channels).map(|at| for_channel(&how.mean, at)).collect(),
            std: (0..channels).map(|at| for_channel(&how.std, at)).collect(),
            ..how.clone()
        };
        spelled_out(self) == spelled_out(other)
    }

    /// Writes the input for `pixels`, which are in height, width, channel order.
    pub fn encode<P: Copy + Into<f32>>(&self, pixels: &[P], input: &mut [f32]) {
        let [_, _, channels] = self.size;
        if channels == 1 {
            // A loop without steps can be vectorised.
            self.encode_channel(0, pixels.iter(), input.iter_mut());
            return;
        }
        for channel in 0..channels {
            let Placement { start, step } = self.placement(channel);
            let sources = pixels[channel..].iter().step_by(channels);
            let targets = input[start..].iter_mut().step_by(step);
            self.encode_channel(channel, sources, targets);
        }
    }

    fn encode_channel<'a, P: Copy + Into<f32> + 'a>(
        &self,
        channel: usize,
        pixels: impl Iterator<Item = &'a P>,
        inputs: impl Iterator<Item = &'a mut f32>,
    ) {
        let scale = self.scale;
        let mean = for_channel(&self.mean, channel);
        let std = for_channel(&self.std, channel);
        for (input, &pixel) in inputs.zip(pixels) {
            *input = (pixel.into() / scale - mean) / std;
        }
    }

    /// The gradient by the pixels, given the gradient by the input.
    pub fn pixel_gradient(&self, gradient: &[f32]) -> Vec<f32> {
        let [_, _, channels] = self.size;
        let mut by_pixels = vec![0.0; self.input_size()];
        for channel in 0..channels {
            let gain = 1.0 / (self.scale * for_channel(&self.std, channel));
            let Placement { start, step } = self.placement(channel);
            let sources = gradient[start..].iter().step_by(step);
            let targets = by_pixels[channel..].iter_mut().step_by(channels);
            for (by_pixel, by_input) in targets.zip(sources) {
                *by_pixel = by_input * gain;
            }
        }
        by_pixels
    }

    fn placement(&self, channel: usize) -> Placement {
        let [height, width, channels] = self.size;
        let position = if self.bgr {
            channels - 1 - channel
        } else {
            channel
        };
        match self.layout {
            Layout::Nchw => Placement {
                start: position * height * width,
                step: 1,
            },
            Layout::Nhwc => Placement {
                start: position,
                step: channels,
            },
        }
    }
}

/// Picks from a list that has either one value for all channels or one for each.
fn for_channel(values: &[f32], channel: usize) -> f32 {
    values[channel % values.len()]
}
