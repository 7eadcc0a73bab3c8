//! Moves an image's values to other places, without changing any.

use mutaug_datasets::Image;

pub struct Rearrangement {
    /// The height, width and channels of the result.
    pub size: [usize; 3],
    /// For each value of the result, its position in the original.
    sources: Vec<u32>,
}

impl Rearrangement {
    /// Turns an image of this size clockwise by `quarters`, after any mirroring.
    pub fn turn([height, width, channels]: [usize; 3], quarters: u8, mirrored: bool) -> Self {
        let size = match quarters % 2 {
            0 => [height, width, channels],
            _ => [width, height, channels],
        };
        Self::new(size, |[row, column, channel]| {
            let (row, column) = match quarters % 4 {
                0 => (row, column),
                1 => (height - 1 - column, row),
                2 => (height - 1 - row, width - 1 - column),
                _ => (column, width - 1 - row),
            };
            let column = if mirrored { width - 1 - column } else { column };
            (row * width + column) * channels + channel
        })
    }

    /// What a model sees that takes the channels to come first although they are given last, or the
    /// reverse.
    pub fn misread(size: [usize; 3], is_given_last: bool) -> Self {
        let [height, width, channels] = size;
        let pixels = height * width;
        Self::new(size, |[row, column, channel]| {
            let pixel = row * width + column;
            if is_given_last {
                return channel * pixels + pixel;
            }
            let in_memory = pixel * channels + channel;
            in_memory % pixels * channels + in_memory / pixels
        })
    }

    fn new(size: [usize; 3], source_of: impl Fn([usize; 3]) -> usize) -> Self {
        let [height, width, channels] = size;
        let mut sources = Vec::with_capacity(height * width * channels);
        for row in 0..height {
            for column in 0..width {
                sources
                    .extend((0..channels).map(|channel| source_of([row, column, channel]) as u32));
            }
        }
        Self { size, sources }
    }

    pub fn apply(&self, image: &Image) -> Image {
        let [height, width, channels] = self.size;
        let values = self.sources.iter().map(|&at| image.pixels[at as usize]);
        Image {
            width,
            height,
            channels,
            pixels: values.collect(),
        }
    }

    /// Carries a gradient by the result back to the original.
    pub fn adjoint(&self, gradient: &[f32]) -> Vec<f32> {
        let mut by_original = vec![0.0; gradient.len()];
        for (&source, &value) in self.sources.iter().zip(gradient) {
            by_original[source as usize] = value;
        }
        by_original
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_move_as_in_numpy() {
        // np.rot90(np.arange(6).reshape(2, 3), -1), and the same after np.fliplr.
        assert_eq!(
            Rearrangement::turn([2, 3, 1], 1, false).sources,
            [3, 0, 4, 1, 5, 2]
        );
        assert_eq!(
            Rearrangement::turn([2, 3, 1], 1, true).sources,
            [5, 2, 4, 1, 3, 0]
        );
        // x.reshape(3, 1, 2).transpose(1, 2, 0), and x.transpose(2, 0, 1).reshape(1, 2, 3).
        assert_eq!(
            Rearrangement::misread([1, 2, 3], true).sources,
            [0, 2, 4, 1, 3, 5]
        );
        assert_eq!(
            Rearrangement::misread([1, 2, 3], false).sources,
            [0, 3, 1, 4, 2, 5]
        );
    }
}
