//! Convolutions and dense layers, as one product over tables of offsets:
//! `y[filter, position] = sum over taps of weight[filter, tap] * x[position + tap]`.

mod product;
#[cfg(test)]
mod tests;
mod winograd;

use crate::simd::Kernel;
use crate::{LANES, Lanes, Window, vectorised};
use product::{Forward, InputGradient, OuterProduct, Tables, WeightGradient};
use winograd::WinogradPair;

/// Planes that lie a multiple of 1 KiB apart compete for a few cache sets.
const CONFLICT_STRIDE: usize = 1024 / size_of::<Lanes>();
/// Up to this many planes fit into those sets together.
const MAX_CONFLICTING_PLANES: usize = 4;
/// More planes are moved apart by one cache line.
const CACHE_LINE: usize = 64 / size_of::<Lanes>();

/// A convolution or dense layer of a given geometry. The weights come with each call, as
/// `[filters, taps]`, so that training needs no repacking.
#[derive(Debug)]
pub struct Linear {
    tables: Tables,
    groups: usize,
    /// The elements of the input that one group reads.
    group_input: usize,
    padding: Option<Padding>,
    /// The faster way to the output and to the input gradient, where there is one.
    winograd: Option<WinogradPair>,
}

/// How the planes of the input lie in their padded copy.
#[derive(Debug)]
struct Padding {
    /// The height and width without padding.
    size: [usize; 2],
    /// Where the first element lies in its padded plane.
    corner: usize,
    /// The distance from one row to the next.
    row: usize,
    /// The distance from one plane to the next.
    plane: usize,
}

impl Linear {
    /// A convolution over `[channels, height, width]`.
    ///
    /// # Panics
    /// If the window does not fit the input.
    pub fn conv(input: [usize; 3], filters: usize, groups: usize, window: &Window) -> Self {
        let [channels, height, width] = input;
        let output = window
            .output([height, width])
            .expect("the window fits the input");
        let row = width + window.pad_before[1] + window.pad_after[1];
        let area = row * (height + window.pad_before[0] + window.pad_after[0]);
        let plane = if area.is_multiple_of(CONFLICT_STRIDE) && channels > MAX_CONFLICTING_PLANES {
            area + CACHE_LINE
        } else {
            area
        };
        let corner = window.pad_before[0] * row + window.pad_before[1];
        let padding = (plane != height * width).then_some(Padding {
            size: [height, width],
            corner,
            row,
            plane,
        });
        let taps = (0..channels / groups).flat_map(|channel| {
            grid_offsets(window.kernel, window.dilation, row).map(move |at| channel * plane + at)
        });
        let tables = Tables::new(
            taps,
            grid_offsets(output, window.stride, row),
            filters / groups,
            [output[0] * output[1], 1],
        );
        let winograd = if groups == 1 {
            WinogradPair::new(input, [filters, output[0], output[1]], window)
        } else {
            None
        };
        Self {
            tables,
            groups,
            group_input: channels / groups * height * width,
            padding,
            winograd,
        }
    }

    /// A dense layer from `[rows, inputs]` to `[rows, outputs]`.
    pub fn dense(rows: usize, inputs: usize, outputs: usize) -> Self {
        let tables = Tables::new(
            0..inputs,
            (0..rows).map(|row| row * inputs),
            outputs,
            [1, outputs],
        );
        Self {
            tables,
            groups: 1,
            group_input: rows * inputs,
            padding: None,
            winograd: None,
        }
    }

    pub fn input_size(&self) -> usize {
        self.groups * self.group_input
    }

    pub fn output_size(&self) -> usize {
        self.groups * self.tables.output_size()
    }

    /// Overwrites `y`, clipping it at zero if `relu` is set. `scratch` is reused between calls.
    pub fn forward(
        &self,
        x: &[Lanes],
        weights: &[f32],
        bias: Option<&[f32]>,
        relu: bool,
        y: &mut [Lanes],
        scratch: &mut Vec<Lanes>,
    ) {
        if let Some(winograd) = &self.winograd {
            let floor = Lanes::splat(if relu { 0.0 } else { f32::NEG_INFINITY });
            return winograd.forward.convolve(
                x,
                weights,
                y,
                scratch,
                #[inline(always)]
                |filter, y, sum| {
                    *y = (sum + Lanes::splat(bias.map_or(0.0, |bias| bias[filter]))).max(floor)
                },
            );
        }
        let tables = &self.tables;
        self.clear_padded(scratch);
        for (group, y) in y.chunks_exact_mut(tables.output_size()).enumerate() {
            let x = self.padded(&x[group * self.group_input..][..self.group_input], scratch);
            let weights = &weights[group * tables.weight_count()..];
            let bias = bias.map(|bias| &bias[group * tables.filters()..]);
            Forward {
                tables,
                x,
                weights,
                bias,
                relu,
                y,
            }
            .dispatch();
        }
    }

    /// Adds the gradient by the input to `dx`.
    pub fn add_input_gradient(
        &self,
        dy: &[Lanes],
        weights: &[f32],
        dx: &mut [Lanes],
        scratch: &mut Vec<Lanes>,
    ) {
        if let Some(winograd) = &self.winograd {
            return winograd
                .backward
                .convolve(dy, weights, dx, scratch, |_, dx, sum| *dx += sum);
        }
        let tables = &self.tables;
        let panel_size = tables.filters() * product::MAX_COLUMNS;
        scratch.resize(
            scratch.len().max(panel_size + self.padded_size()),
            Lanes::ZERO,
        );
        let (panel, padded) = scratch.split_at_mut(panel_size);
        let padded = &mut padded[..self.padded_size()];
        for (group, dx) in dx.chunks_exact_mut(self.group_input).enumerate() {
            let dy = &dy[group * tables.output_size()..];
            let weights = &weights[group * tables.weight_count()..];
            let Some(padding) = &self.padding else {
                InputGradient {
                    tables,
                    dy,
                    weights,
                    dx,
                    panel,
                }
                .dispatch();
                continue;
            };
            padded.fill(Lanes::ZERO);
            InputGradient {
                tables,
                dy,
                weights,
                dx: padded,
                panel,
            }
            .dispatch();
            vectorised(
                #[inline(always)]
                || {
                    for (row, start) in dx
                        .chunks_exact_mut(padding.size[1])
                        .zip(padding.row_starts())
                    {
                        row.iter_mut()
                            .zip(&padded[start..])
                            .for_each(|(sum, &part)| *sum += part);
                    }
                },
            );
        }
    }

    /// Adds the gradient by the weights, summed over the lanes, to `dw`.
    pub fn add_weight_gradient(
        &self,
        x: &[Lanes],
        dy: &[Lanes],
        dw: &mut [f32],
        scratch: &mut Vec<Lanes>,
    ) {
        let tables = &self.tables;
        self.clear_padded(scratch);
        for (group, dw) in dw.chunks_exact_mut(tables.weight_count()).enumerate() {
            let x = self.padded(&x[group * self.group_input..][..self.group_input], scratch);
            let dy = &dy[group * tables.output_size()..];
            if tables.positions() == 1 && tables.taps() >= LANES {
                OuterProduct { tables, x, dy, dw }.dispatch();
            } else {
                WeightGradient { tables, x, dy, dw }.dispatch();
            }
        }
    }

    /// Adds the gradient by the bias, summed over the lanes, to `db`.
    pub fn add_bias_gradient(&self, dy: &[Lanes], db: &mut [f32]) {
        let tables = &self.tables;
        vectorised(
            #[inline(always)]
            || {
                for (dy, db) in dy
                    .chunks_exact(tables.output_size())
                    .zip(db.chunks_exact_mut(tables.filters()))
                {
                    for (filter, db) in db.iter_mut().enumerate() {
                        let mut sum = Lanes::ZERO;
                        for position in 0..tables.positions() {
                            sum += dy[tables.output_index(filter, position)];
                        }
                        *db += sum.sum();
                    }
                }
            },
        );
    }

    fn padded_size(&self) -> usize {
        self.padding.as_ref().map_or(0, |padding| {
            self.group_input / (padding.size[0] * padding.size[1]) * padding.plane
        })
    }

    fn clear_padded(&self, scratch: &mut Vec<Lanes>) {
        scratch.resize(scratch.len().max(self.padded_size()), Lanes::ZERO);
        scratch[..self.padded_size()].fill(Lanes::ZERO);
    }

    /// `x`, or its copy in `scratch` if it needs padding. `clear_padded` must have been called.
    fn padded<'a>(&self, x: &'a [Lanes], scratch: &'a mut [Lanes]) -> &'a [Lanes] {
        let Some(padding) = &self.padding else {
            return x;
        };
        for (row, start) in x.chunks_exact(padding.size[1]).zip(padding.row_starts()) {
            scratch[start..][..row.len()].copy_from_slice(row);
        }
        scratch
    }
}

/// The offsets of a grid of `count` points that lie `step` apart, in a plane with rows of `row`.
fn grid_offsets(count: [usize; 2], step: [usize; 2], row: usize) -> impl Iterator<Item = usize> {
    (0..count[0]).flat_map(move |y| (0..count[1]).map(move |x| y * step[0] * row + x * step[1]))
}

impl Padding {
    #[inline(always)]
    fn row_starts(&self) -> impl Iterator<Item = usize> {
        (0..).flat_map(move |plane| {
            (0..self.size[0]).map(move |y| plane * self.plane + self.corner + y * self.row)
        })
    }
}
