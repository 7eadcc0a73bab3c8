//! Other forms of a layer's weights, which pay if the weights are used many times.

use super::winograd_filters::Filters;

/// Equal preparations give equal results, whichever layers they come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Preparation(pub(super) Form);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Winograd(Filters),
    /// Within each group.
    Transposed {
        filters: usize,
        taps: usize,
    },
}

impl Preparation {
    pub fn apply(self, weights: &[f32]) -> Vec<f32> {
        match self.0 {
            Form::Winograd(filters) => {
                let mut transformed = vec![0.0; filters.transformed_size()];
                filters.transform(weights, &mut transformed);
                transformed
            }
            Form::Transposed { filters, taps } => transposed(weights, filters, taps),
        }
    }
}

/// Each matrix of `rows` by `columns` in `values`, transposed.
fn transposed(values: &[f32], rows: usize, columns: usize) -> Vec<f32> {
    // This many rows fill a cache line of the result.
    const ROWS_TOGETHER: usize = 16;
    let size = rows * columns;
    let mut result = vec![0.0; values.len()];
    for (matrix, result) in values.chunks_exact(size).zip(result.chunks_exact_mut(size)) {
        for first in (0..rows).step_by(ROWS_TOGETHER) {
            for column in 0..columns {
                for row in first..rows.min(first + ROWS_TOGETHER) {
                    result[column * rows + row] = matrix[row * columns + column];
                }
            }
        }
    }
    result
}
