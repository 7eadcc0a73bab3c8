//! One filter over one plane, as a depthwise convolution needs it. It has so few products for each
//! output that looking up every position in a table would cost more than they do.

use super::finish::relu_floor;
use super::product::Tables;
use crate::Lanes;
use crate::register::{VALUES_PER_LINE, prefetch};
use crate::simd::{Kernel, Vector};

/// The outputs that are summed together. It divides the widths of models for 224 pixels.
const TILE: usize = 7;
/// The same for planes that are narrower.
const NARROW_TILE: usize = 4;

/// The rows of an output plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    pub width: usize,
    /// How far the window moves in the input from one row to the next, and within a row.
    pub steps: [usize; 2],
}

impl Rows {
    pub fn suit_kernel(self) -> bool {
        self.width >= NARROW_TILE
    }
}

/// Overwrites `y` with the filter's output.
pub struct Depthwise<'a> {
    pub tables: &'a Tables,
    pub rows: Rows,
    pub x: &'a [Lanes],
    /// The input of the next call. It is fetched meanwhile, since memory is slower than the sums.
    pub next: &'a [Lanes],
    pub weights: &'a [f32],
    pub bias: f32,
    pub relu: bool,
    pub y: &'a mut [Lanes],
}

impl Kernel for Depthwise<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        match (self.rows.width, self.rows.steps[1]) {
            (TILE.., 1) => self.tiled::<V, TILE>(1),
            (TILE.., 2) => self.tiled::<V, TILE>(2),
            (_, step) => self.tiled::<V, NARROW_TILE>(step),
        }
    }
}

impl Depthwise<'_> {
    /// `step` is that within a row. As a constant, it saves a register for each column.
    #[inline(always)]
    fn tiled<V: Vector, const C: usize>(self, step: usize) {
        let Rows { width, steps } = self.rows;
        let taps = self.tables.tap_offsets();
        let last_tap = self.tables.largest_tap();
        let floor = Lanes::splat(relu_floor(self.relu));
        let tiles = self.y.len() / width * width.div_ceil(C);
        let lines_per_tile = self.next.len().div_ceil(VALUES_PER_LINE * tiles);
        let mut lines = self.next.iter().step_by(VALUES_PER_LINE);
        for (row, y) in self.y.chunks_exact_mut(width).enumerate() {
            for column in (0..width).step_by(C) {
                // The last tile overlaps the one before.
                let column = column.min(width - C);
                for line in lines.by_ref().take(lines_per_tile) {
                    prefetch(line);
                }
                let x = &self.x[row * steps[0] + column * step..][..=last_tap + (C - 1) * step];
                let mut sums = [V::splat(self.bias); C];
                for (&tap, &weight) in taps.iter().zip(self.weights) {
                    let weight = V::splat(weight);
                    for (c, sum) in sums.iter_mut().enumerate() {
                        // SAFETY: `x` reaches to the last column of the largest tap.
                        let value = unsafe { *x.get_unchecked(tap + c * step) };
                        *sum = sum.plus_product(weight, V::load(value));
                    }
                }
                for (y, sum) in y[column..][..C].iter_mut().zip(sums) {
                    *y = sum.lanes().max(floor);
                }
            }
        }
    }
}
