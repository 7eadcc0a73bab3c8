//! Large matrix products, in blocks that stay in the cache.
//!
//! The right factor is copied into panels, so that the inner loop reads it in order, however it
//! lies in memory. Each sum adds its terms in order, so every register width gives the same bits.

mod panels;
#[cfg(test)]
mod tests;

pub(crate) use panels::{Factor, PANEL, PanelProduct, panel_index, panels_size};

use crate::register::{VALUES_PER_LINE, is_wide, prefetch};
use crate::{Finish, Lanes, vectorised};

/// The depth of a block. A few rows of the left factor then stay in the first-level cache.
const MAX_DEPTH: usize = 512;
/// The panels of a block must leave most of the second-level cache to the other factor and the
/// output. Processors with AVX-512 have 1 MiB or more of it.
const MAX_BLOCK: usize = (384 << 10) / size_of::<Lanes>();
/// Many others have half as much.
const MAX_BLOCK_WITHOUT_AVX512: usize = MAX_BLOCK / 2;
/// A shallow block could be wider, but its input and output would then push it out of that cache.
const MAX_COLUMNS: usize = 192;
/// The room that [`Product::run`] needs for its panels.
pub(crate) const SCRATCH: usize = MAX_BLOCK + 1;

/// Where the rows or the columns of a matrix start.
#[derive(Clone, Copy)]
pub(crate) enum Offsets<'a> {
    Step(usize),
    Table(&'a [usize]),
}

impl Offsets<'_> {
    #[inline(always)]
    fn at(self, nth: usize) -> usize {
        match self {
            Self::Step(step) => nth * step,
            Self::Table(table) => table[nth],
        }
    }
}

/// An element lies at the offset of its row plus that of its column.
#[derive(Clone, Copy)]
pub(crate) struct Layout<'a> {
    pub rows: Offsets<'a>,
    pub columns: Offsets<'a>,
}

impl Layout<'_> {
    pub fn strided([row_step, column_step]: [usize; 2]) -> Self {
        Self {
            rows: Offsets::Step(row_step),
            columns: Offsets::Step(column_step),
        }
    }
}

/// The sizes in a product of matrices: `rows` by `depth`, times `depth` by `columns`.
#[derive(Clone, Copy, Debug)]
pub struct ProductShape {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

/// What becomes of the sums.
#[derive(Clone, Copy)]
pub(crate) enum Store<'a> {
    /// They start from each row's bias, are finished, and replace the output.
    Replace {
        bias: Option<&'a [f32]>,
        finish: Finish<'a>,
    },
    /// They start from the output, are finished, and replace it.
    Continue { finish: Finish<'a> },
    /// They are added to the output, whose elements may share places.
    Add,
}

impl<'a> Store<'a> {
    pub fn plain() -> Self {
        Self::Replace {
            bias: None,
            finish: Finish::default(),
        }
    }

    #[inline(always)]
    fn finish(self) -> Option<Finish<'a>> {
        match self {
            Self::Replace { finish, .. } | Self::Continue { finish } => Some(finish),
            Self::Add => None,
        }
    }

    /// The same for one block of the depth.
    fn of_block(self, is_first: bool, is_last: bool) -> Self {
        let Some(finish) = self.finish() else {
            return self;
        };
        let finish = if is_last { finish } else { Finish::default() };
        match self {
            Self::Replace { bias, .. } if is_first => Self::Replace { bias, finish },
            _ => Self::Continue { finish },
        }
    }
}

pub(crate) struct Product<'a, F> {
    pub shape: ProductShape,
    pub left: &'a [F],
    /// From one row of `left` to the next, and from one column to the next.
    pub left_steps: [usize; 2],
    pub right: &'a [Lanes],
    pub right_layout: Layout<'a>,
    pub output: &'a mut [Lanes],
    pub output_layout: Layout<'a>,
    pub store: Store<'a>,
}

impl<F: Factor> Product<'_, F> {
    /// `scratch` must hold [`SCRATCH`] values.
    pub fn run(self, scratch: &mut [Lanes]) {
        let shape = self.shape;
        let panels = from_cache_line(scratch);
        let depth_block = shape.depth.div_ceil(shape.depth.div_ceil(MAX_DEPTH));
        let max_block = if is_wide() {
            MAX_BLOCK
        } else {
            MAX_BLOCK_WITHOUT_AVX512
        };
        let max_columns = (max_block / depth_block).min(MAX_COLUMNS) / PANEL * PANEL;
        let column_blocks = shape.columns.div_ceil(max_columns);
        let column_block = shape
            .columns
            .div_ceil(column_blocks)
            .next_multiple_of(PANEL);
        for first_column in (0..shape.columns).step_by(column_block) {
            for first in (0..shape.depth).step_by(depth_block) {
                let block = ProductShape {
                    rows: shape.rows,
                    depth: depth_block.min(shape.depth - first),
                    columns: column_block.min(shape.columns - first_column),
                };
                let corner = [first, first_column];
                pack(self.right, self.right_layout, corner, block, panels);
                let is_last = first + block.depth == shape.depth;
                PanelProduct {
                    shape: block,
                    left: &self.left[first * self.left_steps[1]..],
                    left_steps: self.left_steps,
                    panels,
                    output: self.output,
                    output_layout: self.output_layout,
                    first_column,
                    store: self.store.of_block(first == 0, is_last),
                }
                .dispatch();
            }
        }
    }
}

/// `values` from the start of a cache line on, since a load across two lines costs double.
pub(crate) fn from_cache_line(values: &mut [Lanes]) -> &mut [Lanes] {
    const LINE_BYTES: usize = 64;
    let skipped = values.as_ptr().addr() % LINE_BYTES / size_of::<Lanes>();
    &mut values[skipped..]
}

/// Zero for a value so small that its products would be denormal, and so very slow.
#[inline(always)]
fn flushed(value: f32) -> f32 {
    const NEGLIGIBLE: f32 = 1e-28;
    if value.abs() < NEGLIGIBLE { 0.0 } else { value }
}

/// Copies the `block` of a matrix that starts at `corner` into `panels`.
fn pack(
    values: &[Lanes],
    layout: Layout,
    [first_row, first_column]: [usize; 2],
    block: ProductShape,
    panels: &mut [Lanes],
) {
    // A few rows at a time, so that a matrix whose rows lie far apart is read as a few streams.
    const ROWS_TOGETHER: usize = 16;
    let last_column = first_column + block.columns - 1;
    let (panels, _) = panels[..panels_size(block.depth, block.columns)].as_chunks_mut::<PANEL>();
    let together = match layout.rows {
        Offsets::Step(1) => block.depth,
        _ => ROWS_TOGETHER,
    };
    vectorised(
        #[inline(always)]
        || {
            for start in (0..block.depth).step_by(together) {
                for (nth, panel) in panels.chunks_exact_mut(block.depth).enumerate() {
                    let mut columns = [0; PANEL];
                    for (at, offset) in columns.iter_mut().enumerate() {
                        let column = first_column + nth * PANEL + at;
                        *offset = layout.columns.at(column.min(last_column));
                    }
                    for (row, packed) in (start..).zip(&mut panel[start..]).take(together) {
                        let offset = layout.rows.at(first_row + row);
                        // The streams are too short for the processor to fetch them by itself.
                        let ahead = match row + together < block.depth {
                            true => layout.rows.at(first_row + row + together),
                            false => layout.rows.at(first_row + row % together) + block.columns,
                        };
                        for column in columns.iter().step_by(VALUES_PER_LINE) {
                            prefetch(values.as_ptr().wrapping_add(ahead + column));
                        }
                        for at in 0..PANEL {
                            packed[at] = values[offset + columns[at]].map(flushed);
                        }
                    }
                }
            }
        },
    );
}

/// Overwrites `y` with the products of the matrices in `a` and `b`, which differ between images.
pub fn mat_mul(
    a: &[Lanes],
    b: &[Lanes],
    shape: ProductShape,
    y: &mut [Lanes],
    scratch: &mut Vec<Lanes>,
) {
    let ProductShape {
        rows,
        depth,
        columns,
    } = shape;
    let scratch = at_least(scratch, SCRATCH);
    for (nth, output) in y.chunks_exact_mut(rows * columns).enumerate() {
        Product {
            shape,
            left: &a[nth * rows * depth..],
            left_steps: [depth, 1],
            right: &b[nth * depth * columns..],
            right_layout: Layout::strided([columns, 1]),
            output,
            output_layout: Layout::strided([columns, 1]),
            store: Store::plain(),
        }
        .run(scratch);
    }
}

/// Adds to `da` the gradient by the left factors of [`mat_mul`].
pub fn add_left_gradient(
    b: &[Lanes],
    dy: &[Lanes],
    shape: ProductShape,
    da: &mut [Lanes],
    scratch: &mut Vec<Lanes>,
) {
    let ProductShape {
        rows,
        depth,
        columns,
    } = shape;
    let scratch = at_least(scratch, SCRATCH);
    for (nth, output) in da.chunks_exact_mut(rows * depth).enumerate() {
        Product {
            shape: ProductShape {
                rows,
                depth: columns,
                columns: depth,
            },
            left: &dy[nth * rows * columns..],
            left_steps: [columns, 1],
            right: &b[nth * depth * columns..],
            right_layout: Layout::strided([1, columns]),
            output,
            output_layout: Layout::strided([depth, 1]),
            store: Store::Add,
        }
        .run(scratch);
    }
}

/// Adds to `db` the gradient by the right factors of [`mat_mul`].
pub fn add_right_gradient(
    a: &[Lanes],
    dy: &[Lanes],
    shape: ProductShape,
    db: &mut [Lanes],
    scratch: &mut Vec<Lanes>,
) {
    let ProductShape {
        rows,
        depth,
        columns,
    } = shape;
    let scratch = at_least(scratch, SCRATCH);
    for (nth, output) in db.chunks_exact_mut(depth * columns).enumerate() {
        Product {
            shape: ProductShape {
                rows: depth,
                depth: rows,
                columns,
            },
            left: &a[nth * rows * depth..],
            left_steps: [1, depth],
            right: &dy[nth * rows * columns..],
            right_layout: Layout::strided([columns, 1]),
            output,
            output_layout: Layout::strided([columns, 1]),
            store: Store::Add,
        }
        .run(scratch);
    }
}

/// `scratch`, lengthened to `length` if it is shorter.
pub(crate) fn at_least(scratch: &mut Vec<Lanes>, length: usize) -> &mut [Lanes] {
    scratch.resize(scratch.len().max(length), Lanes::ZERO);
    scratch
}
