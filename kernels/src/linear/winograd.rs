//! 3 by 3 convolutions by Winograd's minimal filtering, F(2x2, 3x3): 16 products for each patch of
//! four outputs, where the definition takes 36.

use super::weights::{Direction, Weights};
use super::winograd_filters::{Filters, POINTS, spaced};
use crate::matrix::{
    Layout, PANEL, PanelProduct, ProductShape, Store, at_least, from_cache_line, panel_index,
    panels_size,
};
use crate::register::prefetch;
use crate::{LANES, Lanes, Window, vectorised};

/// Patches per pass, so that they stay in cache from one transform to the other.
const NARROW_PASS: usize = 2 * PANEL;
/// The filters of a layer with more pairs of channels than this leave the cache in every pass, so
/// it takes more patches at a time.
const MAX_NARROW_FILTERS: usize = 128 * 128;
const WIDE_PASS: usize = 3 * PANEL;
/// With fewer channels or patches, the transforms cost more than they save.
const MIN_CHANNELS: usize = 16;
const MIN_PATCHES: usize = 4;
const MIN_UNPREPARED_PATCHES: usize = 16;
/// A pass takes too short a piece of each channel for the processor to fetch the next by itself. So
/// the pieces are asked for this many channels early.
const CHANNELS_AHEAD: usize = 2;

type Patch = [[Lanes; 4]; 4];

/// A convolution and its gradient by the input, which is a convolution too.
#[derive(Debug)]
pub struct WinogradPair {
    forward: Winograd,
    backward: Winograd,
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

    pub fn of(&self, direction: Direction) -> &Winograd {
        match direction {
            Direction::Forward => &self.forward,
            Direction::Backward => &self.backward,
        }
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
    /// The patches in each pass but the last, which may have fewer.
    pass: usize,
}

impl Winograd {
    fn new(input: [usize; 3], output: [usize; 3], pad: [usize; 2], reversed: bool) -> Self {
        let total = patches(output);
        let is_narrow = input[0] * output[0] <= MAX_NARROW_FILTERS;
        let max_pass = if is_narrow { NARROW_PASS } else { WIDE_PASS };
        Self {
            input,
            output,
            pad,
            reversed,
            pass: total
                .div_ceil(total.div_ceil(max_pass))
                .next_multiple_of(PANEL),
        }
    }

    /// Whether it gains even if the filters must be transformed in every call.
    pub fn pays_unprepared(&self) -> bool {
        patches(self.output) >= MIN_UNPREPARED_PATCHES
    }

    pub fn filters(&self) -> Filters {
        Filters {
            inputs: self.input[0],
            outputs: self.output[0],
            reversed: self.reversed,
        }
    }

    /// Calls `store` with each output's channel, its place in `y`, and its sum over the taps.
    #[inline(always)]
    pub fn convolve(
        &self,
        x: &[Lanes],
        weights: Weights,
        y: &mut [Lanes],
        scratch: &mut Vec<Lanes>,
        store: impl Fn(usize, &mut Lanes, Lanes),
    ) {
        let total = patches(self.output);
        let filter_plane = self.filters().plane();
        let input_plane = spaced(panels_size(self.input[0], self.pass));
        let sum_plane = spaced(self.output[0] * self.pass.min(total));
        let own_filters = match weights.prepared {
            Some(_) => 0,
            None => POINTS * filter_plane,
        };
        let length = own_filters + POINTS * (input_plane + sum_plane) + 1;
        let scratch = from_cache_line(at_least(scratch, length));
        let (filters, rest) = scratch.split_at_mut(own_filters);
        let (inputs, rest) = rest.split_at_mut(POINTS * input_plane);
        let sums = &mut rest[..POINTS * sum_plane];
        let filters = weights.prepared.unwrap_or_else(|| {
            self.filters()
                .transform(weights.plain, bytemuck::cast_slice_mut(filters));
            bytemuck::cast_slice(filters)
        });

        let patches_in_row = self.output[2].div_ceil(2);
        let mut corners = [[0; 2]; WIDE_PASS];
        for first in (0..total).step_by(self.pass) {
            let corners = &mut corners[..self.pass.min(total - first)];
            for (corner, patch) in corners.iter_mut().zip(first..) {
                *corner = [patch / patches_in_row * 2, patch % patches_in_row * 2];
            }
            self.transform_inputs(x, corners, inputs);
            for (point, output) in sums.chunks_exact_mut(sum_plane).enumerate() {
                PanelProduct {
                    shape: ProductShape {
                        rows: self.output[0],
                        depth: self.input[0],
                        columns: corners.len(),
                    },
                    left: &filters[point * filter_plane * LANES..],
                    left_steps: [self.input[0], 1],
                    panels: &inputs[point * input_plane..],
                    output,
                    output_layout: Layout::strided([corners.len(), 1]),
                    first_column: 0,
                    store: Store::plain(),
                }
                .dispatch();
            }
            self.transform_sums(sums, corners, y, &store);
        }
    }

    /// Fills the panels of channels by patches of each point.
    fn transform_inputs(&self, x: &[Lanes], corners: &[[usize; 2]], transformed: &mut [Lanes]) {
        let [channels, height, width] = self.input;
        let plane = transformed.len() / POINTS;
        let ahead = CHANNELS_AHEAD * height * width;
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
                                // The patch before has asked for the first two columns.
                                prefetch(line.as_ptr().wrapping_add(ahead + corner[1] + 2));
                                for (column, value) in values.iter_mut().enumerate() {
                                    let left = (corner[1] + column).wrapping_sub(self.pad[1]);
                                    *value = *line.get(left).unwrap_or(&Lanes::ZERO);
                                }
                                *values = input_transform(*values);
                            }
                        }
                        let at = panel_index(channels, channel, nth);
                        for column in 0..4 {
                            let points = input_transform([
                                rows[0][column],
                                rows[1][column],
                                rows[2][column],
                                rows[3][column],
                            ]);
                            for (row, value) in points.into_iter().enumerate() {
                                transformed[(4 * row + column) * plane + at] = value;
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
        let ahead = CHANNELS_AHEAD * height * width;
        vectorised(
            #[inline(always)]
            || {
                for (channel, y) in y.chunks_exact_mut(height * width).enumerate() {
                    for (nth, &[top, left]) in corners.iter().enumerate() {
                        let sums = &sums[channel * corners.len() + nth..];
                        for row in [top, top + 1] {
                            prefetch(y.as_ptr().wrapping_add(ahead + row * width + left));
                        }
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

/// The number of patches of 2 x 2 that cover an output plane.
fn patches([_, height, width]: [usize; 3]) -> usize {
    height.div_ceil(2) * width.div_ceil(2)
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
