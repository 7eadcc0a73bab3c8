//! 3 by 3 convolutions by Winograd's minimal filtering, F(2x2, 3x3): 16 products for each patch of
//! four outputs, where the definition takes 36.

use std::array;

use super::product::{Forward, Tables};
use crate::simd::Kernel;
use crate::{LANES, Lanes, Window, vectorised};

/// The points of a transformed patch. Each has a matrix product of its own.
const POINTS: usize = 16;
/// Patches per pass, so that they stay in cache from one transform to the other.
const PATCH_BLOCK: usize = 16;
/// With fewer channels or patches, the transforms cost more than they save.
const MIN_CHANNELS: usize = 16;
const MIN_PATCHES: usize = 16;

type Patch = [[Lanes; 4]; 4];

/// A convolution and its gradient by the input, which is a convolution too.
#[derive(Debug)]
pub struct WinogradPair {
    pub forward: Winograd,
    pub backward: Winograd,
}

impl WinogradPair {
    /// Returns `None` if this method does not suit the layer.
    pub fn new(input: [usize; 3], output: [usize; 3], window: &Window) -> Option<Self> {
        let suits = window.kernel == [3; 2]
            && window.stride == [1; 2]
            && window.dilation == [1; 2]
            && window.pad_before.iter().all(|&pad| pad <= 2)
            && input[0].min(output[0]) >= MIN_CHANNELS
            && patches(output) >= MIN_PATCHES;
        if !suits {
            return None;
        }
        let mirrored = window.pad_before.map(|pad| 2 - pad);
        Some(Self {
            forward: Winograd::new(input, output, window.pad_before, false),
            backward: Winograd::new(output, input, mirrored, true),
        })
    }
}

#[derive(Debug)]
pub struct Winograd {
    /// Both are `[channels, height, width]`.
    input: [usize; 3],
    output: [usize; 3],
    pad: [usize; 2],
    /// Whether this is the gradient by a convolution's input, which turns the filters around.
    reversed: bool,
    /// The products of a whole pass.
    whole_pass: Tables,
    /// Those of the last pass, which may have fewer patches.
    last_pass: Tables,
}

impl Winograd {
    fn new(input: [usize; 3], output: [usize; 3], pad: [usize; 2], reversed: bool) -> Self {
        let total = patches(output);
        // The products take patches in pairs.
        let whole = total
            .div_ceil(total.div_ceil(PATCH_BLOCK))
            .next_multiple_of(2);
        let last = (total - 1) % whole + 1;
        Self {
            input,
            output,
            pad,
            reversed,
            whole_pass: pass_tables(input[0], output[0], whole),
            last_pass: pass_tables(input[0], output[0], last),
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
        let whole = self.whole_pass.positions();
        let total = patches(self.output);
        let filter_plane = spaced((self.input[0] * self.output[0]).div_ceil(LANES));
        let input_plane = spaced(self.input[0] * whole);
        let sum_plane = spaced(self.output[0] * whole);
        scratch.resize(
            scratch
                .len()
                .max(POINTS * (filter_plane + input_plane + sum_plane)),
            Lanes::ZERO,
        );
        let (filters, rest) = scratch.split_at_mut(POINTS * filter_plane);
        let (inputs, rest) = rest.split_at_mut(POINTS * input_plane);
        let filters = bytemuck::cast_slice_mut(filters);
        let sums = &mut rest[..POINTS * sum_plane];

        self.transform_filters(weights, filters);
        let patches_in_row = self.output[2].div_ceil(2);
        let mut corners = [[0; 2]; PATCH_BLOCK];
        for first in (0..total).step_by(whole) {
            let is_last = first + whole >= total;
            let tables = if is_last {
                &self.last_pass
            } else {
                &self.whole_pass
            };
            let corners = &mut corners[..tables.positions()];
            for (corner, patch) in corners.iter_mut().zip(first..) {
                *corner = [patch / patches_in_row * 2, patch % patches_in_row * 2];
            }
            self.transform_inputs(x, corners, inputs);
            for (point, y) in sums.chunks_exact_mut(sum_plane).enumerate() {
                let x = &inputs[point * input_plane..];
                let weights = &filters[point * filter_plane * LANES..];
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
        let inputs = self.input[0];
        let outputs = self.output[0];
        let plane = transformed.len() / POINTS;
        // The strides of the 3 x 3 filters by output channel and by input channel.
        let [by_output, by_input] = if self.reversed {
            [1, outputs]
        } else {
            [inputs, 1]
        };
        let (filters, _) = weights.as_chunks::<9>();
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
                        let [a, b, c] = [
                            filter_transform(&taps[..3]),
                            filter_transform(&taps[3..6]),
                            filter_transform(&taps[6..]),
                        ];
                        for column in 0..4 {
                            for (row, values) in
                                filter_transform(&[a[column], b[column], c[column]])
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
        let [_, height, width] = self.input;
        let plane = transformed.len() / POINTS;
        vectorised(
            #[inline(always)]
            || {
                for (channel, x) in x.chunks_exact(height * width).enumerate() {
                    for (nth, corner) in corners.iter().enumerate() {
                        let mut rows: Patch = [[Lanes::ZERO; 4]; 4];
                        for (row, values) in rows.iter_mut().enumerate() {
                            // Places in the leading padding wrap around, and so lie beyond the end
                            // too.
                            let top = (corner[0] + row).wrapping_sub(self.pad[0]);
                            if top < height {
                                let line = &x[top * width..][..width];
                                for (column, value) in values.iter_mut().enumerate() {
                                    let left = (corner[1] + column).wrapping_sub(self.pad[1]);
                                    *value = *line.get(left).unwrap_or(&Lanes::ZERO);
                                }
                                *values = input_transform(*values);
                            }
                        }
                        for column in 0..4 {
                            let points = input_transform([
                                rows[0][column],
                                rows[1][column],
                                rows[2][column],
                                rows[3][column],
                            ]);
                            for (row, value) in points.into_iter().enumerate() {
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
        let [_, height, width] = self.output;
        let plane = sums.len() / POINTS;
        vectorised(
            #[inline(always)]
            || {
                for (channel, y) in y.chunks_exact_mut(height * width).enumerate() {
                    for (nth, &[top, left]) in corners.iter().enumerate() {
                        let sums = &sums[channel * corners.len() + nth..];
                        let mut rows = [[Lanes::ZERO; 2]; 4];
                        for (row, pair) in rows.iter_mut().enumerate() {
                            let at = 4 * row * plane;
                            *pair = output_transform([
                                sums[at],
                                sums[at + plane],
                                sums[at + 2 * plane],
                                sums[at + 3 * plane],
                            ]);
                        }
                        for column in 0..2 {
                            let outputs = output_transform([
                                rows[0][column],
                                rows[1][column],
                                rows[2][column],
                                rows[3][column],
                            ]);
                            for (row, sum) in outputs.into_iter().enumerate() {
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

/// The matrix product of one point, for a pass over `patches`.
fn pass_tables(inputs: usize, outputs: usize, patches: usize) -> Tables {
    Tables::new(
        (0..inputs).map(|channel| channel * patches),
        0..patches,
        outputs,
        [patches, 1],
    )
}

/// The room for a plane of `size` vectors: an odd number of cache lines, which hold two each.
/// Planes a multiple of 4 KiB apart would compete for one cache set.
#[inline(always)]
fn spaced(size: usize) -> usize {
    size.next_multiple_of(4) + 2
}

/// The number of patches of 2 x 2 that cover an output plane.
fn patches([_, height, width]: [usize; 3]) -> usize {
    height.div_ceil(2) * width.div_ceil(2)
}

/// The filter's transform along one axis.
#[inline(always)]
fn filter_transform(taps: &[Lanes]) -> [Lanes; 4] {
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
fn input_transform([a, b, c, d]: [Lanes; 4]) -> [Lanes; 4] {
    [a - c, b + c, c - b, b - d]
}

/// The output's transform along one axis.
#[inline(always)]
fn output_transform([a, b, c, d]: [Lanes; 4]) -> [Lanes; 2] {
    [a + b + c, b - c - d]
}
