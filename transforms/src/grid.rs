//! Smooth fields over an image, from a coarse grid of control values.

use crate::numeric::with_channels;

/// Interpolates a grid up to an image. The weights of each pixel are positive and sum to one, so
/// the field stays within the bounds of its controls.
pub struct Grid {
    /// Where each row and each column of the image lies among the controls.
    rows: Vec<Place>,
    columns: Vec<Place>,
    /// The rows and columns of controls.
    size: [usize; 2],
    depth: usize,
}

/// A place between two controls along one axis.
#[derive(Clone, Copy)]
struct Place {
    /// The control before it.
    before: usize,
    /// The weight of the control after it.
    share: f32,
}

/// The place of each of `pixels` among evenly spread `controls`.
fn places(pixels: usize, controls: usize) -> Vec<Place> {
    (0..pixels)
        .map(|at| {
            let position = (at * (controls - 1)) as f32 / (pixels - 1).max(1) as f32;
            let before = (position as usize).min(controls - 2);
            Place {
                before,
                share: smoothstep(position - before as f32),
            }
        })
        .collect()
}

/// Rises from 0 to 1 and is flat at both ends, so that the field has no kinks at the controls.
fn smoothstep(x: f32) -> f32 {
    x * x * (3.0 - 2.0 * x)
}

impl Grid {
    /// A grid over an `image` of that height and width. It has at most `max_side` controls a side,
    /// each with `depth` values.
    pub fn new(image: [usize; 2], max_side: usize, depth: usize) -> Self {
        let size = image.map(|length| length.clamp(2, max_side));
        Self {
            rows: places(image[0], size[0]),
            columns: places(image[1], size[1]),
            size,
            depth,
        }
    }

    pub fn controls(&self) -> usize {
        self.size[0] * self.size[1] * self.depth
    }

    /// Interpolates along the rows, and then along the columns.
    pub fn field(&self, controls: &[f32]) -> Vec<f32> {
        if self.is_identity() {
            return controls.to_vec();
        }
        let depth = self.depth;
        let line = self.columns.len() * depth;
        let wide = with_channels!(depth, self.widened(controls));
        let mut field = Vec::with_capacity(self.rows.len() * line);
        for &Place { before, share } in &self.rows {
            let above = &wide[before * line..][..line];
            let below = &wide[(before + 1) * line..];
            field.extend(
                above
                    .iter()
                    .zip(below)
                    .map(|(above, below)| above + share * (below - above)),
            );
        }
        field
    }

    /// The gradient by the controls, given the gradient by the field.
    pub fn adjoint(&self, field: &[f32]) -> Vec<f32> {
        if self.is_identity() {
            return field.to_vec();
        }
        let depth = self.depth;
        let line = self.columns.len() * depth;
        let mut wide = vec![0.0; self.size[0] * line];
        for (values, &Place { before, share }) in field.chunks_exact(line).zip(&self.rows) {
            for (row, weight) in [(before, 1.0 - share), (before + 1, share)] {
                for (sum, value) in wide[row * line..].iter_mut().zip(values) {
                    *sum += weight * value;
                }
            }
        }
        with_channels!(depth, self.narrowed(&wide))
    }

    /// Each row of controls, interpolated to the image's width.
    fn widened<const DEPTH: usize>(&self, controls: &[f32]) -> Vec<f32> {
        let (controls, _) = controls.as_chunks::<DEPTH>();
        let mut wide = Vec::with_capacity(self.size[0] * self.columns.len());
        for row in controls.chunks_exact(self.size[1]) {
            wide.extend(self.columns.iter().map(|&Place { before, share }| {
                let mut values = row[before];
                for (value, after) in values.iter_mut().zip(row[before + 1]) {
                    *value += share * (after - *value);
                }
                values
            }));
        }
        wide.into_flattened()
    }

    /// The adjoint of [`Self::widened`].
    fn narrowed<const DEPTH: usize>(&self, wide: &[f32]) -> Vec<f32> {
        let (wide, _) = wide.as_chunks::<DEPTH>();
        let mut controls = vec![[0.0; DEPTH]; self.size[0] * self.size[1]];
        let rows = controls.chunks_exact_mut(self.size[1]);
        for (row, values) in rows.zip(wide.chunks_exact(self.columns.len())) {
            for (values, &Place { before, share }) in values.iter().zip(&self.columns) {
                for (at, value) in values.iter().enumerate() {
                    row[before][at] += (1.0 - share) * value;
                    row[before + 1][at] += share * value;
                }
            }
        }
        controls.into_flattened()
    }

    fn is_identity(&self) -> bool {
        self.size == [self.rows.len(), self.columns.len()]
    }
}
