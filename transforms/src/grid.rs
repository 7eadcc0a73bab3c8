//! Smooth fields over an image, from a coarse grid of control values.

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
        let mut wide = Vec::with_capacity(self.size[0] * line);
        for row in controls.chunks_exact(self.size[1] * depth) {
            for &Place { before, share } in &self.columns {
                wide.extend(
                    (before * depth..(before + 1) * depth)
                        .map(|at| row[at] + share * (row[at + depth] - row[at])),
                );
            }
        }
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
        let mut controls = vec![0.0; self.controls()];
        for (row, values) in controls
            .chunks_exact_mut(self.size[1] * depth)
            .zip(wide.chunks_exact(line))
        {
            for (values, &Place { before, share }) in values.chunks_exact(depth).zip(&self.columns)
            {
                for (at, value) in (before * depth..).zip(values) {
                    row[at] += (1.0 - share) * value;
                    row[at + depth] += share * value;
                }
            }
        }
        controls
    }

    fn is_identity(&self) -> bool {
        self.size == [self.rows.len(), self.columns.len()]
    }
}
