//! 3 by 3 convolutions by Winograd's minimal filtering, F(2x2, 3x3): 16 products for each patch of four outputs,
//! where the definition takes 36.

use std::array;

use super::product::{Forward, Tables};
use crate::simd::Kernel;
use crate::{LANES, Lanes, Window, vectorised};

/// The points of a transformed patch. Each has a matrix product of its own.
const POINTS: usize = 16;
/// Patches per pass, so that they stay in cache from one transform to the other.
const PATCH_BLOCK: usize = 16;
/// With fewer channels or patches, the transforms cost more than they save.
const FEWEST_CHANNELS: usize = 16;
const FEWEST_PATCHES: usize = 16;

type Patch = [[Lanes; 4]; 4];

#[derive(Debug)]
pub struct Winograd {
    /// Both are `[channels, height, width]`.
    input: [usize; 3],
    output: [usize; 3],
    pad: [usize; 2],
    /// Whether this is the gradient by a convolution's input, which turns the filters around.
    reversed: bool,
    /// The products of a whole pass, and of the last one.
    passes: [Tables; 2],
}

impl Winograd {
    /// The convolution and its input gradient, if this method suits them.
    pub fn pair(input: [usize; 3], output: [usize; 3], window: &Window) -> Option<[Self; 2]> {
        let suits = (window.kernel, window.stride, window.dilation) == ([3; 2], [1; 2], [1; 2])
            && window.pad_before.iter().all(|&pad| pad <= 2)
            && input[0].min(output[0]) >= FEWEST_CHANNELS
            && patches(output) >= FEWEST_PATCHES;
        suits.then(|| {
            let mirrored = window.pad_before.map(|pad| 2 - pad);
            [
                Self::new(input, output, window.pad_before, false),
                Self::new(output, input, mirrored, true),
            ]
        })
    }

    fn new(input: [usize; 3], output: [usize; 3], pad: [usize; 2], reversed: bool) -> Self {
        let total = patches(output);
        // The products take patches in pairs.
        let whole = total
            .div_ceil(total.div_ceil(PATCH_BLOCK))
            .next_multiple_of(2);
        let tables = |count| {
            Tables::new(
                (0..input[0]).map(|channel| channel * count),
                0..count,
                output[0],
                [count, 1],
            )
        };
        Self {
            input,
            output,
            pad,
            reversed,
            passes: [whole, (total - 1) % whole + 1].map(tables),
        }
    }

    /// Calls `store` with each output's channel, its place in `y`, and its sum over the taps.
    #[inline(always)]
    pub fn convolve(
        &self,
        x: &[Lanes],
        weights: &[f32],
        y: &mut [Lanes],
        scratch: &mut Vec<Lanes>,
        store: impl Fn(usize, &mut Lanes, Lanes),
    ) {
        let (whole, total) = (self.passes[0].positions(), patches(self.output));
        // Planes a multiple of 4 KiB apart would compete for one cache set.
        let [filter_plane, input_plane, sum_plane] = [
            (self.input[0] * self.output[0]).div_ceil(LANES),
            self.input[0] * whole,
            self.output[0] * whole,
        ]
        .map(|size| size.next_multiple_of(4) + 2);
        scratch.resize(
            scratch
                .len()
                .max(POINTS * (filter_plane + input_plane + sum_plane)),
            Lanes::ZERO,
        );
        let (filters, rest) = scratch.split_at_mut(POINTS * filter_plane);
        let (inputs, rest) = rest.split_at_mut(POINTS * input_plane);
        let (filters, sums) = (
            bytemuck::cast_slice_mut(filters),
            &mut rest[..POINTS * sum_plane],
        );

        self.transform_filters(weights, filters);
        let (across, mut corners) = (self.output[2].div_ceil(2), [[0; 2]; PATCH_BLOCK]);
        for first in (0..total).step_by(whole) {
            let tables = &self.passes[usize::from(first + whole >= total)];
            let corners = &mut corners[..tables.positions()];
            corners
                .iter_mut()
                .zip(first..)
                .for_each(|(corner, at)| *corner = [at / across * 2, at % across * 2]);
            self.transform_inputs(x, corners, inputs);
            for (point, y) in sums.chunks_exact_mut(sum_plane).enumerate() {
                let (x, weights) = (
                    &inputs[point * input_plane..],
                    &filters[point * filter_plane * LANES..],
                );
                Forward {
                    tables,
                    x,
                    weights,
                    bias: None,
                    relu: false,
                    y,
                }
                .dispatch();
            }
            self.transform_sums(sums, corners, y, &store);
        }
    }

    /// Fills `[point, output channel, input channel]`, with eight input channels in the lanes.
    fn transform_filters(&self, weights: &[f32], transformed: &mut [f32]) {
        let (inputs, outputs, plane) = (self.input[0], self.output[0], transformed.len() / POINTS);
        let ([by_output, by_input], filters) = (
            if self.reversed {
                [1, outputs]
            } else {
                [inputs, 1]
            },
            weights.as_chunks::<9>().0,
        );
        vectorised(
            #[inline(always)]
            || {
                for output in 0..outputs {
                    // The last eight channels may overlap those before them.
                    for first in (0..inputs)
                        .step_by(LANES)
                        .map(|first| first.min(inputs - LANES))
                    {
                        let eight: [&[f32; 9]; LANES] = array::from_fn(|lane| {
                            &filters[output * by_output + (first + lane) * by_input]
                        });
                        let mut taps = [Lanes::ZERO; 9];
                        for (at, tap) in taps.iter_mut().enumerate() {
                            let at = if self.reversed { 8 - at } else { at };
                            (0..LANES).for_each(|lane| tap.0[lane] = eight[lane][at]);
                        }
                        let [a, b, c] =
                            [spread(&taps[..3]), spread(&taps[3..6]), spread(&taps[6..])];
                        for column in 0..4 {
                            for (row, values) in spread(&[a[column], b[column], c[column]])
                                .iter()
                                .enumerate()
                            {
                                let at = (4 * row + column) * plane + output * inputs + first;
                                transformed[at..at + LANES].copy_from_slice(&values.0);
                            }
                        }
                    }
                }
            },
        );
    }

    /// Fills `[point, channel, patch]`.
    fn transform_inputs(&self, x: &[Lanes], corners: &[[usize; 2]], transformed: &mut [Lanes]) {
        let ([_, height, width], plane) = (self.input, transformed.len() / POINTS);
        vectorised(
            #[inline(always)]
            || {
                for (channel, x) in x.chunks_exact(height * width).enumerate() {
                    for (nth, corner) in corners.iter().enumerate() {
                        let mut rows: Patch = [[Lanes::ZERO; 4]; 4];
                        for (row, values) in rows.iter_mut().enumerate() {
                            // Places in the leading padding wrap around, and so lie beyond the end too.
                            let top = (corner[0] + row).wrapping_sub(self.pad[0]);
                            if top < height {
                                let line = &x[top * width..][..width];
                                for (column, value) in values.iter_mut().enumerate() {
                                    let left = (corner[1] + column).wrapping_sub(self.pad[1]);
                                    *value = *line.get(left).unwrap_or(&Lanes::ZERO);
                                }
                                *values = mix(*values);
                            }
                        }
                        for column in 0..4 {
                            let mixed = mix([
                                rows[0][column],
                                rows[1][column],
                                rows[2][column],
                                rows[3][column],
                            ]);
                            for (row, value) in mixed.into_iter().enumerate() {
                                transformed
                                    [(4 * row + column) * plane + channel * corners.len() + nth] =
                                    value;
                            }
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn transform_sums(
        &self,
        sums: &[Lanes],
        corners: &[[usize; 2]],
        y: &mut [Lanes],
        store: &impl Fn(usize, &mut Lanes, Lanes),
    ) {
        let ([_, height, width], plane) = (self.output, sums.len() / POINTS);
        vectorised(
            #[inline(always)]
            || {
                for (channel, y) in y.chunks_exact_mut(height * width).enumerate() {
                    for (nth, &[top, left]) in corners.iter().enumerate() {
                        let (sums, mut rows) = (
                            &sums[channel * corners.len() + nth..],
                            [[Lanes::ZERO; 2]; 4],
                        );
                        for (row, pair) in rows.iter_mut().enumerate() {
                            let at = 4 * row * plane;
                            *pair = fold([
                                sums[at],
                                sums[at + plane],
                                sums[at + 2 * plane],
                                sums[at + 3 * plane],
                            ]);
                        }
                        for column in 0..2 {
                            let folded = fold([
                                rows[0][column],
                                rows[1][column],
                                rows[2][column],
                                rows[3][column],
                            ]);
                            for (row, sum) in folded.into_iter().enumerate() {
                                if top + row < height && left + column < width {
                                    store(
                                        channel,
                                        &mut y[(top + row) * width + left + column],
                                        sum,
                                    );
                                }
                            }
                        }
                    }
                }
            },
        );
    }
}

fn patches([_, height, width]: [usize; 3]) -> usize {
    height.div_ceil(2) * width.div_ceil(2)
}

/// The filter's transform along one axis.
#[inline(always)]
fn spread(taps: &[Lanes]) -> [Lanes; 4] {
    let (ends, half) = (taps[0] + taps[2], Lanes::splat(0.5));
    [
        taps[0],
        (ends + taps[1]) * half,
        (ends - taps[1]) * half,
        taps[2],
    ]
}

/// The input's transform along one axis.
#[inline(always)]
fn mix([a, b, c, d]: [Lanes; 4]) -> [Lanes; 4] {
    [a - c, b + c, c - b, b - d]
}

/// The output's transform along one axis.
#[inline(always)]
fn fold([a, b, c, d]: [Lanes; 4]) -> [Lanes; 2] {
    [a + b + c, b - c - d]
}
