//! The register-tiled product of a matrix with panels.
//!
//! A panel holds [`PANEL`] columns of the right factor, one row after another. A tile is `R` rows
//! by `C` registers of sums.

use std::array;
use std::ops::Range;

use super::{Layout, Offsets, ProductShape, Store};
use crate::Lanes;
use crate::register::{Register, prefetch};

/// Three registers of two values, or three tiles that are two values wide.
pub const PANEL: usize = 6;
const CACHE_LINE_BYTES: usize = 64;

/// The room for a matrix of this size in panels.
pub fn panels_size(depth: usize, columns: usize) -> usize {
    depth * columns.next_multiple_of(PANEL)
}

/// Where an element of a matrix with `depth` rows lies among its panels.
#[inline(always)]
pub fn panel_index(depth: usize, row: usize, column: usize) -> usize {
    (column / PANEL * depth + row) * PANEL + column % PANEL
}

/// An element of the left factor: a weight, or a value for each image.
pub trait Factor: Copy {
    fn spread<V: Register>(self) -> V;
}

impl Factor for f32 {
    #[inline(always)]
    fn spread<V: Register>(self) -> V {
        V::filled_with(self)
    }
}

impl Factor for Lanes {
    #[inline(always)]
    fn spread<V: Register>(self) -> V {
        V::repeat(self)
    }
}

pub struct PanelProduct<'a, F> {
    pub shape: ProductShape,
    pub left: &'a [F],
    /// From one row of `left` to the next, and from one column to the next.
    pub left_steps: [usize; 2],
    pub panels: &'a [Lanes],
    pub output: &'a mut [Lanes],
    pub output_layout: Layout<'a>,
    /// The column of the output that the first one of the panels goes to.
    pub first_column: usize,
    pub store: Store<'a>,
}

impl<F: Factor> PanelProduct<'_, F> {
    pub fn dispatch(self) {
        #[cfg(target_arch = "x86_64")]
        {
            use crate::register::avx512;
            use crate::simd::avx2;
            if avx512::available() {
                // SAFETY: the CPU has the features that `run` is compiled for.
                return unsafe {
                    avx512::run(
                        #[inline(always)]
                        || self.run::<avx512::Avx512, 8>(),
                    )
                };
            }
            if avx2::available() {
                // SAFETY: the CPU has the features that `run` is compiled for.
                return unsafe {
                    avx2::run(
                        #[inline(always)]
                        || self.run::<avx2::Avx2, 6>(),
                    )
                };
            }
        }
        self.run::<Lanes, 4>();
    }

    /// `R` is the most rows that the registers hold sums for.
    #[inline(always)]
    pub(super) fn run<V: Register, const R: usize>(mut self) {
        self.check();
        let ProductShape { rows, columns, .. } = self.shape;
        let width = if V::PARTS == 2 { PANEL } else { 2 };
        for row in (0..rows).step_by(R) {
            let whole_columns = match V::PARTS {
                2 => self.whole_tiles::<V, R, 3>(row),
                _ => self.whole_tiles::<V, R, 2>(row),
            };
            for column in (whole_columns..columns).step_by(width) {
                match (columns - column).min(width).div_ceil(V::PARTS) {
                    3 if V::PARTS == 2 => self.tile::<V, R, 3>(row, column),
                    2 => self.tile::<V, R, 2>(row, column),
                    _ => self.tile::<V, R, 1>(row, column),
                }
            }
            self.activate(row..rows.min(row + R));
        }
    }

    /// Applies the activation to some `rows` of the output.
    fn activate(&mut self, rows: Range<usize>) {
        let Some(activate) = self.store.finish().and_then(|finish| finish.activation) else {
            return;
        };
        let layout = self.output_layout;
        let run = match layout.columns {
            Offsets::Step(1) => self.shape.columns,
            _ => 1,
        };
        for row in rows {
            for column in (0..self.shape.columns).step_by(run) {
                let start = layout.rows.at(row) + layout.columns.at(self.first_column + column);
                activate(&mut self.output[start..][..run]);
            }
        }
    }

    /// The check that the unchecked reads in `sum` rely on.
    fn check(&self) {
        let ProductShape {
            rows,
            depth,
            columns,
        } = self.shape;
        let last = |count: usize, step: usize| count.checked_sub(1)?.checked_mul(step);
        let last_of_left = last(rows, self.left_steps[0])
            .zip(last(depth, self.left_steps[1]))
            .and_then(|(row, column)| row.checked_add(column));
        assert!(last_of_left.is_some_and(|last| last < self.left.len()));
        assert!(columns.next_multiple_of(PANEL) <= self.panels.len() / depth);
    }

    /// Does the tiles from `row` on that lie within the output, if its columns lie side by side.
    /// Those are stored a register at a time, which matters where the depth is small. Returns the
    /// number of columns that it has done.
    #[inline(always)]
    fn whole_tiles<V: Register, const R: usize, const C: usize>(&mut self, row: usize) -> usize {
        let layout = self.output_layout;
        if !matches!(layout.columns, Offsets::Step(1)) || row + R > self.shape.rows {
            return 0;
        }
        let width = C * V::PARTS;
        let columns = self.shape.columns / width * width;
        let finish = self.store.finish();
        let addend = finish.and_then(|finish| finish.addend);
        let floor = finish.map(|finish| V::filled_with(finish.floor()));
        let length = addend.map_or(usize::MAX, <[_]>::len).min(self.output.len());
        let mut row_offsets = [0; R];
        for (r, offset) in row_offsets.iter_mut().enumerate() {
            *offset = layout.rows.at(row + r) + self.first_column;
            assert!(offset.saturating_add(columns) <= length);
        }
        let output = self.output.as_mut_ptr();
        let addend = addend.map(<[_]>::as_ptr);

        for column in (0..columns).step_by(width) {
            let place = |r: usize, c: usize| row_offsets[r] + column + c * V::PARTS;
            let sums = self.first_sums::<V, R, C>(
                row,
                // SAFETY: each row's end has been compared with the output.
                #[inline(always)]
                |r, c| unsafe { V::read(output.add(place(r, c))) },
            );
            for r in 0..R {
                for c in 0..C {
                    prefetch(output.wrapping_add(place(r, c)));
                    if let Some(addend) = addend {
                        prefetch(addend.wrapping_add(place(r, c)));
                    }
                }
            }
            let sums = self.sum(sums, row, column);
            for (r, sums) in sums.iter().enumerate() {
                for (c, &(mut sum)) in sums.iter().enumerate() {
                    // SAFETY: each row's end has been compared with the output and the addend.
                    unsafe {
                        let target = output.add(place(r, c));
                        if let Some(addend) = addend {
                            sum = sum.plus(V::read(addend.add(place(r, c))));
                        }
                        match floor {
                            Some(floor) => sum.at_least(floor).write(target),
                            None => V::read(target).plus(sum).write(target),
                        }
                    }
                }
            }
        }
        columns
    }

    /// Any tile. Beyond an edge, the last row or column is computed again and not stored.
    #[inline(always)]
    fn tile<V: Register, const R: usize, const C: usize>(&mut self, row: usize, column: usize) {
        let ProductShape { rows, columns, .. } = self.shape;
        let layout = self.output_layout;
        let mut row_offsets = [0; R];
        for (r, offset) in row_offsets.iter_mut().enumerate() {
            *offset = layout.rows.at((row + r).min(rows - 1));
        }
        let mut column_offsets = [[0; 2]; C];
        for (c, offsets) in column_offsets.iter_mut().enumerate() {
            for (part, offset) in offsets.iter_mut().enumerate().take(V::PARTS) {
                let own = (column + c * V::PARTS + part).min(columns - 1);
                *offset = layout.columns.at(self.first_column + own);
            }
        }
        let last_row = row_offsets.iter().fold(0, |last, &at| at.max(last));
        let last_column = column_offsets.as_flattened().iter();
        let last_column = last_column.fold(0, |last, &at| at.max(last));
        let last = last_row.saturating_add(last_column);
        let finish = self.store.finish();
        let addend = finish.and_then(|finish| finish.addend);
        assert!(last < self.output.len() && addend.is_none_or(|addend| last < addend.len()));
        let output = self.output.as_mut_ptr();

        let sums = self.first_sums::<V, R, C>(
            row,
            #[inline(always)]
            |r, c| {
                let [first, second] = column_offsets[c];
                // SAFETY: the largest offsets have just been compared with the output.
                V::join(unsafe {
                    let start = output.add(row_offsets[r]);
                    [*start.add(first), *start.add(second)]
                })
            },
        );
        // The outputs are often not in the cache, and can arrive while the sums are made.
        for start in row_offsets {
            for [offset, _] in column_offsets {
                prefetch(output.wrapping_add(start + offset));
                if let Some(addend) = addend {
                    prefetch(addend.as_ptr().wrapping_add(start + offset));
                }
            }
        }
        let sums = self.sum(sums, row, column);

        let real_rows = rows - row;
        let real_columns = columns - column;
        let floor = finish.map(|finish| Lanes::splat(finish.floor()));
        for r in 0..R {
            for c in 0..C {
                for (part, offset) in column_offsets[c].into_iter().enumerate().take(V::PARTS) {
                    if r < real_rows && c * V::PARTS + part < real_columns {
                        // SAFETY: the largest offsets have been compared with the output above.
                        let target = unsafe { &mut *output.add(row_offsets[r] + offset) };
                        let mut sum = sums[r][c].part(part);
                        if let Some(addend) = addend {
                            // SAFETY: they have been compared with the addend too.
                            sum += *unsafe { addend.get_unchecked(row_offsets[r] + offset) };
                        }
                        *target = match floor {
                            Some(floor) => sum.max(floor),
                            None => *target + sum,
                        };
                    }
                }
            }
        }
    }

    /// What the sums of a tile start from. `stored` reads a register of the output.
    #[inline(always)]
    fn first_sums<V: Register, const R: usize, const C: usize>(
        &self,
        row: usize,
        stored: impl Fn(usize, usize) -> V,
    ) -> [[V; C]; R] {
        let mut sums = [[V::filled_with(0.0); C]; R];
        match self.store {
            Store::Replace {
                bias: Some(bias), ..
            } => {
                for (r, sums) in sums.iter_mut().enumerate() {
                    *sums = [V::filled_with(bias[(row + r).min(self.shape.rows - 1)]); C];
                }
            }
            Store::Continue { .. } => {
                for (r, sums) in sums.iter_mut().enumerate() {
                    for (c, sum) in sums.iter_mut().enumerate() {
                        *sum = stored(r, c);
                    }
                }
            }
            _ => {}
        }
        sums
    }

    /// Adds the products over the whole depth to the tile's `sums`.
    #[inline(always)]
    fn sum<V: Register, const R: usize, const C: usize>(
        &self,
        mut sums: [[V; C]; R],
        row: usize,
        column: usize,
    ) -> [[V; C]; R] {
        let ProductShape { rows, depth, .. } = self.shape;
        let [row_step, step] = self.left_steps;
        let left = self.left.as_ptr();
        let starts: [*const F; R] =
            array::from_fn(|r| left.wrapping_add((row + r).min(rows - 1) * row_step));
        let mut right = self
            .panels
            .as_ptr()
            .wrapping_add(panel_index(depth, 0, column));
        // The rows of the next tile are asked for during this row's first one.
        let ahead = if column == 0 { R * row_step } else { 0 };
        let per_line = CACHE_LINE_BYTES / size_of::<f32>();
        let mut along = 0;
        for first in (0..depth).step_by(per_line) {
            if ahead > 0 {
                for start in starts {
                    prefetch(start.wrapping_add(along + ahead));
                }
            }
            for _ in first..depth.min(first + per_line) {
                // SAFETY: `check` has compared the shape with both factors, and a tile lies within
                // one panel.
                unsafe {
                    let mut values = [V::filled_with(0.0); C];
                    for (c, value) in values.iter_mut().enumerate() {
                        *value = V::read(right.add(c * V::PARTS));
                    }
                    for r in 0..R {
                        let factor: V = (*starts[r].add(along)).spread();
                        for c in 0..C {
                            sums[r][c] = sums[r][c].add_product(factor, values[c]);
                        }
                    }
                }
                along += step;
                right = right.wrapping_add(PANEL);
            }
        }
        sums
    }
}
