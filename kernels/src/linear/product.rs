//! The register-tiled inner loops of [`Linear`](super::Linear).
//!
//! A tile is `R` rows by `C` columns of accumulators. At an edge the last row or column is simply
//! computed again, so there is no code for remainders.

use std::array;

use crate::matrix::{Layout, Offsets};
use crate::simd::{Kernel, Vector};
use crate::{LANES, Lanes};

/// The widest tile that [`InputGradient`] packs.
pub const MAX_COLUMNS: usize = 3;
/// Taps per pass: the inputs of one tile then stay in the first-level cache across the filters.
const TAP_BLOCK: usize = 288;
/// Positions per pass of the weight gradient, for the same reason.
const POSITION_BLOCK: usize = 200;
/// Filters per pass of the input gradient, which keeps the packed part of `dy` small.
const FILTER_BLOCK: usize = 128;
/// The same at a single position. With few filters at a time, a large matrix is read as a few
/// sequential streams.
const STREAMED_FILTERS: usize = 8;

/// Offsets into the input. The fields are private because the unchecked reads rely on their sizes.
#[derive(Debug)]
pub struct Tables {
    taps: Vec<usize>,
    positions: Vec<usize>,
    /// One more than the largest position plus tap.
    reach: usize,
    weight_count: usize,
    output_size: usize,
    filters: usize,
    /// The output's strides by filter and by position.
    strides: [usize; 2],
}

impl Tables {
    pub fn new(
        taps: impl Iterator<Item = usize>,
        positions: impl Iterator<Item = usize>,
        filters: usize,
        strides: [usize; 2],
    ) -> Self {
        Self::checked(taps.collect(), positions.collect(), filters, strides)
            .expect("a layer's sizes fit in memory and its strides in its output")
    }

    /// Every step is checked, since a sum or product that wrapped around would let `check` pass
    /// slices that are too short.
    fn checked(
        taps: Vec<usize>,
        positions: Vec<usize>,
        filters: usize,
        strides: [usize; 2],
    ) -> Option<Self> {
        let reach = largest(&taps)
            .checked_add(largest(&positions))?
            .checked_add(1)?;
        let last_filter = filters.checked_sub(1)?.checked_mul(strides[0])?;
        let last_output = (positions.len() - 1)
            .checked_mul(strides[1])?
            .checked_add(last_filter)?;
        let output_size = filters.checked_mul(positions.len())?;
        if last_output >= output_size {
            return None;
        }
        let weight_count = filters.checked_mul(taps.len())?;
        Some(Self {
            taps,
            positions,
            reach,
            weight_count,
            output_size,
            filters,
            strides,
        })
    }

    pub fn filters(&self) -> usize {
        self.filters
    }

    pub fn taps(&self) -> usize {
        self.taps.len()
    }

    pub fn tap_offsets(&self) -> &[usize] {
        &self.taps
    }

    pub fn largest_tap(&self) -> usize {
        largest(&self.taps)
    }

    pub fn positions(&self) -> usize {
        self.positions.len()
    }

    /// Whether it has this many `filters`, and enough positions to fill a row of registers.
    pub fn has_at_least(&self, filters: usize) -> bool {
        self.filters >= filters && self.positions() >= 4
    }

    pub fn weight_count(&self) -> usize {
        self.weight_count
    }

    pub fn output_size(&self) -> usize {
        self.output_size
    }

    /// The input as a matrix of taps by positions.
    pub fn input_layout(&self) -> Layout<'_> {
        Layout {
            rows: as_offsets(&self.taps),
            columns: as_offsets(&self.positions),
        }
    }

    /// The output as a matrix of filters by positions.
    pub fn output_layout(&self) -> Layout<'_> {
        Layout::strided(self.strides)
    }

    #[inline(always)]
    pub fn output_index(&self, filter: usize, position: usize) -> usize {
        filter * self.strides[0] + position * self.strides[1]
    }

    /// The check that every unchecked access below relies on.
    fn check(&self, inputs: usize, weights: usize, outputs: usize) {
        assert!(
            inputs >= self.reach && weights >= self.weight_count() && outputs >= self.output_size()
        );
    }
}

/// A `table` rises from zero, so its last entry tells whether it has gaps.
fn as_offsets(table: &[usize]) -> Offsets<'_> {
    if table.last() == Some(&(table.len() - 1)) {
        Offsets::Step(1)
    } else {
        Offsets::Table(table)
    }
}

fn largest(offsets: &[usize]) -> usize {
    *offsets
        .iter()
        .max()
        .expect("a layer has taps and positions")
}

/// `N` indices from `first` on, repeating the last one below `end`.
#[inline(always)]
fn clamped<const N: usize>(first: usize, end: usize) -> [usize; N] {
    array::from_fn(|offset| (first + offset).min(end - 1))
}

/// The size of equal blocks of at most `max` that cover `total`.
fn even_block(total: usize, max: usize) -> usize {
    total.div_ceil(total.div_ceil(max))
}

/// Adds the product of `row(r)` and `columns[c]` to each accumulator of a tile.
#[inline(always)]
fn accumulate<V: Vector, const R: usize, const C: usize>(
    sums: &mut [[V; C]; R],
    row: impl Fn(usize) -> V,
    columns: [V; C],
) {
    for (r, sums) in sums.iter_mut().enumerate() {
        let factor = row(r);
        for c in 0..C {
            sums[c] = sums[c].plus_product(factor, columns[c]);
        }
    }
}

/// Overwrites `y` with the layer's output.
pub struct Forward<'a> {
    pub tables: &'a Tables,
    pub x: &'a [Lanes],
    pub weights: &'a [f32],
    pub bias: Option<&'a [f32]>,
    pub relu: bool,
    pub y: &'a mut [Lanes],
}

impl Kernel for Forward<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        self.tables
            .check(self.x.len(), self.weights.len(), self.y.len());
        match (self.tables.filters, self.tables.positions()) {
            (_, 1) => self.tiled::<V, 8, 1>(usize::MAX),
            (1, _) => self.tiled::<V, 1, 8>(TAP_BLOCK),
            (2, _) => self.tiled::<V, 2, 4>(TAP_BLOCK),
            (5 | 6 | 48.., _) => self.tiled::<V, 6, 2>(TAP_BLOCK),
            // 4 by 3 needs all sixteen AVX2 registers; one spills, which halves the speed.
            _ => self.tiled::<V, 4, 2>(TAP_BLOCK),
        }
    }
}

impl Forward<'_> {
    #[inline(always)]
    fn tiled<V: Vector, const R: usize, const C: usize>(self, max_taps: usize) {
        let Self {
            tables,
            x,
            weights,
            bias,
            relu,
            y,
        } = self;
        let block = even_block(tables.taps(), max_taps);
        let y = y.as_mut_ptr();
        for (pass, taps) in tables.taps.chunks(block).enumerate() {
            let floor = Lanes::splat(if relu && (pass + 1) * block >= tables.taps() {
                0.0
            } else {
                f32::NEG_INFINITY
            });
            for position in (0..tables.positions()).step_by(C) {
                let columns = clamped::<C>(position, tables.positions());
                let inputs =
                    columns.map(|column| x.as_ptr().wrapping_add(tables.positions[column]));
                for filter in (0..tables.filters).step_by(R) {
                    let rows = clamped::<R>(filter, tables.filters);
                    let filters = rows.map(|row| {
                        weights
                            .as_ptr()
                            .wrapping_add(row * tables.taps() + pass * block)
                    });
                    let mut sums = [[V::splat(0.0); C]; R];
                    // SAFETY: rows, columns and taps are within the tables, and `check` has
                    // compared the tables' reach with each slice.
                    unsafe {
                        for r in 0..R {
                            let start = V::splat(bias.map_or(0.0, |bias| bias[rows[r]]));
                            for c in 0..C {
                                sums[r][c] = if pass == 0 {
                                    start
                                } else {
                                    V::load(*y.add(tables.output_index(rows[r], columns[c])))
                                };
                            }
                        }
                        for (k, &tap) in taps.iter().enumerate() {
                            let mut values = [V::splat(0.0); C];
                            for c in 0..C {
                                values[c] = V::load(*inputs[c].add(tap));
                            }
                            accumulate(
                                &mut sums,
                                #[inline(always)]
                                |r| V::splat(*filters[r].add(k)),
                                values,
                            );
                        }
                        for r in 0..R {
                            for c in 0..C {
                                *y.add(tables.output_index(rows[r], columns[c])) =
                                    sums[r][c].lanes().max(floor);
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Adds the gradient by the input to `dx`.
pub struct InputGradient<'a> {
    pub tables: &'a Tables,
    pub dy: &'a [Lanes],
    pub weights: &'a [f32],
    pub dx: &'a mut [Lanes],
    /// Room for `MAX_COLUMNS` positions of every filter.
    pub panel: &'a mut [Lanes],
}

impl Kernel for InputGradient<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        self.tables
            .check(self.dx.len(), self.weights.len(), self.dy.len());
        match (self.tables.taps(), self.tables.positions()) {
            (..6, _) => self.tiled::<V, 1, 3>(usize::MAX),
            (8.., 1) => self.tiled::<V, 8, 1>(STREAMED_FILTERS),
            _ => self.tiled::<V, 6, 2>(FILTER_BLOCK),
        }
    }
}

impl InputGradient<'_> {
    #[inline(always)]
    fn tiled<V: Vector, const R: usize, const C: usize>(self, max_filters: usize) {
        let Self {
            tables,
            dy,
            weights,
            dx,
            panel,
        } = self;
        let taps = tables.taps();
        let block = even_block(tables.filters, max_filters);
        assert!(taps >= R);
        for first in (0..tables.filters).step_by(block) {
            let panel = &mut panel.as_chunks_mut::<C>().0[..block.min(tables.filters - first)];
            for position in (0..tables.positions()).step_by(C) {
                let columns = clamped::<C>(position, tables.positions());
                for (filter, packed) in panel.iter_mut().enumerate() {
                    for c in 0..C {
                        // A repeated column must add nothing.
                        let fresh = position + c == columns[c];
                        packed[c] = if fresh {
                            dy[tables.output_index(first + filter, columns[c])]
                        } else {
                            Lanes::ZERO
                        };
                    }
                }
                let targets =
                    columns.map(|column| dx.as_mut_ptr().wrapping_add(tables.positions[column]));
                for tap in (0..taps).step_by(R) {
                    // The last tile overlaps the one before, and skips the rows that it has done.
                    let start = tap.min(taps - R);
                    let mut sums = [[V::splat(0.0); C]; R];
                    let mut filter = weights.as_ptr().wrapping_add(first * taps + start);
                    // SAFETY: `start + R <= taps`, the panel has one entry per remaining filter,
                    // and `check` has compared the tables' reach with each slice.
                    unsafe {
                        for packed in panel.iter() {
                            let mut values = [V::splat(0.0); C];
                            for c in 0..C {
                                values[c] = V::load(packed[c]);
                            }
                            accumulate(
                                &mut sums,
                                #[inline(always)]
                                |r| V::splat(*filter.add(r)),
                                values,
                            );
                            filter = filter.wrapping_add(taps);
                        }
                        for (r, sums) in sums.iter().enumerate() {
                            if start + r >= tap {
                                let offset = *tables.taps.get_unchecked(start + r);
                                for c in 0..C {
                                    *targets[c].add(offset) += sums[c].lanes();
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Adds the gradient by the input of one filter to `dx`, as a depthwise convolution needs it.
pub fn add_gradient_of_one_filter(
    tables: &Tables,
    dy: &[Lanes],
    weights: &[f32],
    dx: &mut [Lanes],
) {
    tables.check(dx.len(), weights.len(), dy.len());
    crate::vectorised(
        #[inline(always)]
        || {
            // Within one tap no two positions share a place, so no sum waits for another.
            for (&tap, &weight) in tables.taps.iter().zip(weights) {
                let weight = Lanes::splat(weight);
                for (&position, &dy) in tables.positions.iter().zip(dy) {
                    // SAFETY: `check` has compared the tables' reach with `dx`.
                    *unsafe { dx.get_unchecked_mut(position + tap) } += weight * dy;
                }
            }
        },
    );
}

/// Adds the gradient by the weights, summed over the lanes, to `dw`.
pub struct WeightGradient<'a> {
    pub tables: &'a Tables,
    pub x: &'a [Lanes],
    pub dy: &'a [Lanes],
    pub dw: &'a mut [f32],
}

impl Kernel for WeightGradient<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        self.tables
            .check(self.x.len(), self.dw.len(), self.dy.len());
        match self.tables.filters {
            1 => self.tiled::<V, 1, 9>(),
            5 | 6 => self.tiled::<V, 6, 2>(),
            _ => self.tiled::<V, 4, 3>(),
        }
    }
}

impl WeightGradient<'_> {
    #[inline(always)]
    fn tiled<V: Vector, const R: usize, const C: usize>(self) {
        let Self { tables, x, dy, dw } = self;
        let block = even_block(tables.positions(), POSITION_BLOCK);
        for (pass, positions) in tables.positions.chunks(block).enumerate() {
            for filter in (0..tables.filters).step_by(R) {
                let rows = clamped::<R>(filter, tables.filters);
                let gradients = rows.map(|row| {
                    dy.as_ptr()
                        .wrapping_add(tables.output_index(row, pass * block))
                });
                for tap in (0..tables.taps()).step_by(C) {
                    let inputs = clamped::<C>(tap, tables.taps())
                        .map(|tap| x.as_ptr().wrapping_add(tables.taps[tap]));
                    let mut sums = [[V::splat(0.0); C]; R];
                    let mut along = 0;
                    for &position in positions {
                        // SAFETY: rows, taps and positions are within the tables, and `check` has
                        // compared the tables' reach with each slice.
                        unsafe {
                            let mut values = [V::splat(0.0); C];
                            for c in 0..C {
                                values[c] = V::load(*inputs[c].add(position));
                            }
                            accumulate(
                                &mut sums,
                                #[inline(always)]
                                |r| V::load(*gradients[r].add(along)),
                                values,
                            );
                        }
                        along += tables.strides[1];
                    }
                    for (r, sums) in sums.iter().enumerate() {
                        for (c, sum) in sums.iter().enumerate() {
                            if filter + r < tables.filters && tap + c < tables.taps() {
                                dw[(filter + r) * tables.taps() + tap + c] += sum.lanes().sum();
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The weight gradient at a single position. Summing over lanes would cost more than the products,
/// so the input is transposed, and eight taps take the place of the eight images.
pub struct OuterProduct<'a> {
    pub tables: &'a Tables,
    pub x: &'a [Lanes],
    pub dy: &'a [Lanes],
    pub dw: &'a mut [f32],
}

impl Kernel for OuterProduct<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        /// Vectors of taps per pass. Their transposed inputs take 16 KiB of the stack.
        const BLOCK: usize = 64;
        let Self { tables, x, dy, dw } = self;
        let mut transposed = [[Lanes::ZERO; LANES]; BLOCK];
        for (pass, taps) in tables.taps.chunks(BLOCK * LANES).enumerate() {
            for (k, &tap) in taps.iter().enumerate() {
                let value = x[tables.positions[0] + tap];
                for (image, row) in transposed[k / LANES].iter_mut().enumerate() {
                    row.0[k % LANES] = value.0[image];
                }
            }
            for filter in 0..tables.filters {
                let gradient = dy[tables.output_index(filter, 0)];
                let mut factors = [V::splat(0.0); LANES];
                for (factor, &value) in factors.iter_mut().zip(&gradient.0) {
                    *factor = V::splat(value);
                }
                let row = &mut dw[filter * tables.taps() + pass * BLOCK * LANES..][..taps.len()];
                let (whole, rest) = row.as_chunks_mut::<LANES>();
                for (weights, images) in whole.iter_mut().zip(&transposed) {
                    let mut sum = V::load(Lanes(*weights));
                    for image in 0..LANES {
                        sum = sum.plus_product(factors[image], V::load(images[image]));
                    }
                    *weights = sum.lanes().0;
                }
                for (weight, &tap) in rest.iter_mut().zip(&taps[whole.len() * LANES..]) {
                    *weight += (gradient * x[tables.positions[0] + tap]).sum();
                }
            }
        }
    }
}
