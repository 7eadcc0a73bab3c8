//! Resampling by cubic convolution (Keys, 1981), from the 4 by 4 pixels around a place.

use crate::locate::locate;
use crate::numeric::Lanes;

/// The kernel's slope at a distance of one pixel, as in OpenCV and PyTorch. Halfway between two
/// pixels it keeps 97% of a pattern that repeats every four, where linear resampling keeps 71%.
const SLOPE: f32 = -0.75;
const TAPS: usize = 4;

#[derive(Clone, Copy)]
pub struct Cubic {
    pub height: usize,
    pub width: usize,
    pub reflects: bool,
}

/// The pixels that a place reads along one axis.
struct Taps {
    pixels: [usize; TAPS],
    /// The share of the way from the second to the third.
    share: f32,
    /// How that share changes with the place.
    slope: f32,
}

impl Cubic {
    /// The value at a column and row of the `image`, or of its mirror image.
    #[inline(always)]
    pub fn read<const CHANNELS: usize>(
        self,
        image: &[[f32; CHANNELS]],
        place: [f32; 2],
        is_mirrored: bool,
    ) -> [f32; CHANNELS] {
        let [columns, rows] = self.taps(place, is_mirrored);
        let across = columns.weights().map(Lanes::splat);
        let mut pixel = Lanes::ZERO;
        for (row, along) in rows.pixels.into_iter().zip(rows.weights()) {
            let line = &image[row * self.width..][..self.width];
            let tap = |nth: usize| across[nth] * as_vector(line[columns.pixels[nth]]);
            pixel += along * ((tap(0) + tap(1)) + (tap(2) + tap(3)));
        }
        let pixel = pixel.to_array();
        std::array::from_fn(|channel| pixel[channel])
    }

    /// Adds the `slopes` by that value to `by_image`, and returns the gradient by the place.
    #[inline(always)]
    pub fn backward<const CHANNELS: usize>(
        self,
        image: &[[f32; CHANNELS]],
        place: [f32; 2],
        is_mirrored: bool,
        slopes: [Lanes; CHANNELS],
        by_image: &mut [[Lanes; CHANNELS]],
    ) -> [Lanes; 2] {
        let [columns, rows] = self.taps(place, is_mirrored);
        let (across, across_slopes) = (columns.weights(), columns.weight_slopes());
        let (along, along_slopes) = (rows.weights(), rows.weight_slopes());
        let mut by_column = Lanes::ZERO;
        let mut by_row = Lanes::ZERO;
        for row in 0..TAPS {
            for column in 0..TAPS {
                let at = rows.pixels[row] * self.width + columns.pixels[column];
                let weight = along[row] * across[column];
                let mut by_weight = Lanes::ZERO;
                for (channel, slope) in slopes.into_iter().enumerate() {
                    by_weight += slope * image[at][channel];
                    by_image[at][channel] += slope * weight;
                }
                by_column += by_weight * along[row] * across_slopes[column];
                by_row += by_weight * along_slopes[row] * across[column];
            }
        }
        [by_column * columns.slope, by_row * rows.slope]
    }

    #[inline(always)]
    fn taps(self, [column, row]: [f32; 2], is_mirrored: bool) -> [Taps; 2] {
        let mut columns = Taps::around(column, self.width, self.reflects);
        if is_mirrored {
            for pixel in &mut columns.pixels {
                *pixel = self.width - 1 - *pixel;
            }
        }
        [columns, Taps::around(row, self.height, self.reflects)]
    }
}

/// A pixel of at most four channels.
#[inline(always)]
fn as_vector<const CHANNELS: usize>(pixel: [f32; CHANNELS]) -> Lanes {
    Lanes::from_array(std::array::from_fn(|at| {
        pixel.get(at).copied().unwrap_or(0.0)
    }))
}

impl Taps {
    /// At the ends of the axis, the outermost pixel stands in for those beyond it.
    #[inline(always)]
    fn around(position: f32, length: usize, reflects: bool) -> Self {
        let located = locate(position, length, reflects);
        let [before, after] = located.pixels;
        Self {
            pixels: [
                before.saturating_sub(1),
                before,
                after,
                (after + 1).min(length - 1),
            ],
            share: located.share,
            slope: located.slope,
        }
    }

    #[inline(always)]
    fn weights(&self) -> [f32; TAPS] {
        let (share, rest) = (self.share, 1.0 - self.share);
        let near = |x: f32| ((SLOPE + 2.0) * x - (SLOPE + 3.0)) * x * x + 1.0;
        [
            SLOPE * share * rest * rest,
            near(share),
            near(rest),
            SLOPE * rest * share * share,
        ]
    }

    /// By the share.
    #[inline(always)]
    fn weight_slopes(&self) -> [f32; TAPS] {
        let (share, rest) = (self.share, 1.0 - self.share);
        let near = |x: f32| (3.0 * (SLOPE + 2.0) * x - 2.0 * (SLOPE + 3.0)) * x;
        [
            SLOPE * rest * (1.0 - 3.0 * share),
            near(share),
            -near(rest),
            SLOPE * share * (2.0 - 3.0 * share),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_those_of_pytorch() {
        let image = Vec::from_iter((0..20).map(|at| [(at * at % 11) as f32]));
        let cubic = Cubic {
            height: 4,
            width: 5,
            reflects: false,
        };
        // grid_sample with mode="bicubic", padding_mode="border" and align_corners=True.
        for (place, expected) in [
            ([1.5, 1.25], 2.90234),
            ([0.3, 2.6], 2.81923),
            ([3.9, 0.1], 5.25775),
            ([2.0, 3.0], 3.0),
        ] {
            let [found] = cubic.read(&image, place, false);
            assert!((found - expected).abs() < 1e-4, "{place:?}: {found}");
        }
    }
}
