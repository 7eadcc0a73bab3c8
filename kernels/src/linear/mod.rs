//! Convolutions and dense layers, as one product over tables of offsets:
//! `y[filter, position] = sum over taps of weight[filter, tap] * x[position + tap]`.

mod depthwise;
mod finish;
mod preparation;
mod product;
#[cfg(test)]
mod tests;
mod weights;
mod winograd;
mod winograd_filters;

use crate::matrix::{Product, ProductShape, SCRATCH, Store, at_least};
use crate::register::{VALUES_PER_LINE, is_wide};
use crate::simd::Kernel;
use crate::{LANES, Lanes, Window, vectorised};
use depthwise::{Depthwise, Rows};
use finish::relu_floor;
pub use finish::{Activate, Finish};
use preparation::Form;
pub use preparation::Preparation;
use product::{
    Forward, InputGradient, OuterProduct, Tables, WeightGradient, add_gradient_of_one_filter,
};
pub use weights::{Direction, Weights};
use winograd::{Winograd, WinogradPair};

/// Planes that lie a multiple of 1 KiB apart compete for a few cache sets.
const CONFLICT_STRIDE: usize = 1024 / size_of::<Lanes>();
/// Up to this many planes fit into those sets together. More are moved apart by a cache line.
const MAX_CONFLICTING_PLANES: usize = 4;
/// A blocked product copies its input, which pays once this many filters read the copy.
const MIN_BLOCKED_FILTERS: usize = 32;
/// In a forward pass it can pay sooner: see [`min_forward_filters`].
const FEW_BLOCKED_FILTERS: usize = 12;
/// A larger input does not stay in the second-level cache.
const MAX_CACHED_INPUT: usize = (1 << 20) / size_of::<Lanes>();

/// A convolution or dense layer of a given geometry. The weights come with each call.
#[derive(Debug)]
pub struct Linear {
    tables: Tables,
    groups: usize,
    /// The elements of the input that one group reads.
    group_input: usize,
    padding: Option<Padding>,
    /// The faster way to the output and to the input gradient, where there is one.
    winograd: Option<WinogradPair>,
    /// The way to them otherwise.
    method: Method,
    /// From this many filters on, the forward pass is a blocked product.
    min_forward_filters: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    /// Straight from the input, for narrow layers.
    Tiled,
    /// As a large matrix product.
    Blocked,
    /// One filter for each channel.
    Depthwise(Rows),
}

impl Method {
    fn of(tables: &Tables) -> Self {
        if tables.has_at_least(MIN_BLOCKED_FILTERS) {
            Self::Blocked
        } else {
            Self::Tiled
        }
    }
}

/// Only blocked products use registers of two values. They also read a large input of a 1x1
/// convolution in longer pieces, which memory delivers faster.
fn min_forward_filters(is_large_and_1x1: bool) -> usize {
    if is_wide() || is_large_and_1x1 {
        FEW_BLOCKED_FILTERS
    } else {
        MIN_BLOCKED_FILTERS
    }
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
        let group_input = channels / groups * height * width;
        let min_forward_filters =
            min_forward_filters(window.kernel == [1, 1] && group_input > MAX_CACHED_INPUT);
        // A blocked product reads a copy of its own, so it needs no further one.
        let min_blocked_filters = match window.kernel {
            [1, 1] => min_forward_filters,
            _ => MIN_BLOCKED_FILTERS,
        };
        let has_conflicts = area.is_multiple_of(CONFLICT_STRIDE)
            && channels / groups > MAX_CONFLICTING_PLANES
            && (area != height * width || filters / groups < min_blocked_filters);
        let plane = if has_conflicts {
            area + VALUES_PER_LINE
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
        let method = if groups > 1 && filters == groups {
            Method::Depthwise(Rows {
                width: output[1],
                steps: [window.stride[0] * row, window.stride[1]],
            })
        } else {
            Method::of(&tables)
        };
        Self {
            method,
            tables,
            groups,
            group_input,
            min_forward_filters,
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
            method: Method::of(&tables),
            tables,
            groups: 1,
            group_input: rows * inputs,
            min_forward_filters: min_forward_filters(false),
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

    /// The form of the weights that a pass in this `direction` reads fastest, if that is not their
    /// own.
    pub fn preparation(&self, direction: Direction) -> Option<Preparation> {
        if let Some(winograd) = &self.winograd {
            return Some(Preparation(Form::Winograd(
                winograd.of(direction).filters(),
            )));
        }
        let transposes = direction == Direction::Backward && self.method == Method::Blocked;
        transposes.then_some(Preparation(Form::Transposed {
            filters: self.tables.filters(),
            taps: self.tables.taps(),
        }))
    }

    /// Overwrites `y`. `scratch` is reused between calls.
    pub fn forward(
        &self,
        x: &[Lanes],
        weights: Weights,
        bias: Option<&[f32]>,
        finish: Finish,
        y: &mut [Lanes],
        scratch: &mut Vec<Lanes>,
    ) {
        let relu = finish.has_early_relu();
        if let Some(winograd) = self.winograd_for(weights, Direction::Forward) {
            let floor = Lanes::splat(relu_floor(relu));
            winograd.convolve(
                x,
                weights,
                y,
                scratch,
                #[inline(always)]
                |filter, y, sum| {
                    *y = (sum + Lanes::splat(bias.map_or(0.0, |bias| bias[filter]))).max(floor)
                },
            );
            return finish.complete(y);
        }
        let tables = &self.tables;
        let padded_size = self.padded_size();
        let (padded, panels) = at_least(scratch, padded_size + SCRATCH).split_at_mut(padded_size);
        self.clear_border(padded);
        let is_blocked = tables.has_at_least(self.min_forward_filters);
        for (group, y) in y.chunks_exact_mut(tables.output_size()).enumerate() {
            let (x, later) = x[group * self.group_input..].split_at(self.group_input);
            let x = self.padded(x, padded);
            let weights = &weights.plain[group * tables.weight_count()..];
            let bias = bias.map(|bias| &bias[group * tables.filters()..]);
            let finish = finish.starting_at(group * tables.output_size());
            if is_blocked {
                Product {
                    shape: ProductShape {
                        rows: tables.filters(),
                        depth: tables.taps(),
                        columns: tables.positions(),
                    },
                    left: weights,
                    left_steps: [tables.taps(), 1],
                    right: x,
                    right_layout: tables.input_layout(),
                    output: y,
                    output_layout: tables.output_layout(),
                    store: Store::Replace { bias, finish },
                }
                .run(panels);
                continue;
            }
            match self.method {
                Method::Depthwise(rows) if rows.suit_kernel() => Depthwise {
                    tables,
                    rows,
                    x,
                    next: &later[..self.group_input.min(later.len())],
                    weights,
                    bias: bias.map_or(0.0, |bias| bias[0]),
                    relu,
                    y,
                }
                .dispatch(),
                _ => Forward {
                    tables,
                    x,
                    weights,
                    bias,
                    relu,
                    y,
                }
                .dispatch(),
            }
            finish.complete(y);
        }
    }

    /// Adds the gradient by the input to `dx`.
    pub fn add_input_gradient(
        &self,
        dy: &[Lanes],
        weights: Weights,
        dx: &mut [Lanes],
        scratch: &mut Vec<Lanes>,
    ) {
        if let Some(winograd) = self.winograd_for(weights, Direction::Backward) {
            return winograd.convolve(dy, weights, dx, scratch, |_, dx, sum| *dx += sum);
        }
        let tables = &self.tables;
        let panel_size = SCRATCH.max(tables.filters() * product::MAX_COLUMNS);
        let padded_size = self.padded_size();
        let (padded, panels) =
            at_least(scratch, padded_size + panel_size).split_at_mut(padded_size);
        for (group, dx) in dx.chunks_exact_mut(self.group_input).enumerate() {
            let dy = &dy[group * tables.output_size()..];
            let weights = weights.from(group * tables.weight_count());
            let Some(padding) = &self.padding else {
                self.add_group_gradient(dy, weights, dx, panels);
                continue;
            };
            padded.fill(Lanes::ZERO);
            self.add_group_gradient(dy, weights, padded, panels);
            padding.add_inside(padded, dx);
        }
    }

    /// Adds the gradient by one group's padded input to `dx`.
    fn add_group_gradient(
        &self,
        dy: &[Lanes],
        weights: Weights,
        dx: &mut [Lanes],
        panels: &mut [Lanes],
    ) {
        let tables = &self.tables;
        match (self.method, weights.prepared) {
            (Method::Blocked, Some(transposed)) => Product {
                shape: ProductShape {
                    rows: tables.taps(),
                    depth: tables.filters(),
                    columns: tables.positions(),
                },
                left: transposed,
                left_steps: [tables.filters(), 1],
                right: dy,
                right_layout: tables.output_layout(),
                output: dx,
                output_layout: tables.input_layout(),
                store: Store::Add,
            }
            .run(panels),
            (Method::Depthwise(_), _) => add_gradient_of_one_filter(tables, dy, weights.plain, dx),
            _ => InputGradient {
                tables,
                dy,
                weights: weights.plain,
                dx,
                panel: panels,
            }
            .dispatch(),
        }
    }

    fn winograd_for(&self, weights: Weights, direction: Direction) -> Option<&Winograd> {
        let winograd = self.winograd.as_ref()?.of(direction);
        (weights.prepared.is_some() || winograd.pays_unprepared()).then_some(winograd)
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
        self.clear_border(at_least(scratch, self.padded_size()));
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

    /// Zeroes the part of the `padded` copy that the input does not fill.
    fn clear_border(&self, padded: &mut [Lanes]) {
        let Some(padding) = &self.padding else {
            return;
        };
        let [_, width] = padding.size;
        let mut end = 0;
        for start in padding.row_starts().take(self.group_input / width) {
            padded[end..start].fill(Lanes::ZERO);
            end = start + width;
        }
        padded[end..self.padded_size()].fill(Lanes::ZERO);
    }

    /// `x`, or its copy in `scratch` if it needs padding. `clear_border` must have been called.
    fn padded<'a>(&self, x: &'a [Lanes], scratch: &'a mut [Lanes]) -> &'a [Lanes] {
        let Some(padding) = &self.padding else {
            return x;
        };
        vectorised(
            #[inline(always)]
            || {
                for (row, start) in x.chunks_exact(padding.size[1]).zip(padding.row_starts()) {
                    // Adding zero keeps this a loop. A call to copy costs more than a short row
                    // does.
                    for (padded, &value) in scratch[start..].iter_mut().zip(row) {
                        *padded = value + Lanes::ZERO;
                    }
                }
            },
        );
        scratch
    }
}

/// The offsets of a grid of `count` points that lie `step` apart, in a plane with rows of `row`.
fn grid_offsets(count: [usize; 2], step: [usize; 2], row: usize) -> impl Iterator<Item = usize> {
    (0..count[0]).flat_map(move |y| (0..count[1]).map(move |x| y * step[0] * row + x * step[1]))
}

impl Padding {
    /// Adds the part of `padded` that is no padding to `sums`.
    fn add_inside(&self, padded: &[Lanes], sums: &mut [Lanes]) {
        vectorised(
            #[inline(always)]
            || {
                for (row, start) in sums.chunks_exact_mut(self.size[1]).zip(self.row_starts()) {
                    for (sum, &part) in row.iter_mut().zip(&padded[start..]) {
                        *sum += part;
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn row_starts(&self) -> impl Iterator<Item = usize> {
        (0..).flat_map(move |plane| {
            (0..self.size[0]).map(move |y| plane * self.plane + self.corner + y * self.row)
        })
    }
}
