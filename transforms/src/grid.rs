//! Smooth fields over an image, from a coarse grid of control values.

/// Interpolates a grid up to an image. The weights of each pixel are positive and sum to one, so the
/// field stays within the bounds of its controls.
pub struct Grid {
    /// For each row, and each column: the control before it, and the share of the one after.
    rows: Vec<(usize, f32)>,
    columns: Vec<(usize, f32)>,
    size: [usize; 2],
    depth: usize,
}

impl Grid {
    /// At most `most` controls a side, each with `depth` values.
    pub fn new(image: [usize; 2], most: usize, depth: usize) -> Self {
        let size = image.map(|length| length.clamp(2, most));
        let axis = |axis: usize| {
            let locate = |at: usize| {
                let position = (at * (size[axis] - 1)) as f32 / (image[axis] - 1).max(1) as f32;
                let before = (position as usize).min(size[axis] - 2);
                let share = position - before as f32;
                (before, share * share * (3.0 - 2.0 * share))
            };
            (0..image[axis]).map(locate).collect()
        };
        Self {
            rows: axis(0),
            columns: axis(1),
            size,
            depth,
        }
    }

    pub fn controls(&self) -> usize {
        self.size[0] * self.size[1] * self.depth
    }

    pub fn field(&self, controls: &[f32]) -> Vec<f32> {
        if self.is_identity() {
            return controls.to_vec();
        }
        let (depth, line) = (self.depth, self.columns.len() * self.depth);
        let mut wide = Vec::with_capacity(self.size[0] * line);
        for row in controls.chunks_exact(self.size[1] * depth) {
            for &(before, share) in &self.columns {
                wide.extend(
                    (before * depth..(before + 1) * depth)
                        .map(|at| row[at] + share * (row[at + depth] - row[at])),
                );
            }
        }
        let mut field = Vec::with_capacity(self.rows.len() * line);
        for &(before, share) in &self.rows {
            let (above, below) = (&wide[before * line..][..line], &wide[(before + 1) * line..]);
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
        let (depth, line) = (self.depth, self.columns.len() * self.depth);
        let mut wide = vec![0.0; self.size[0] * line];
        for (values, &(before, share)) in field.chunks_exact(line).zip(&self.rows) {
            for (row, weight) in [(before, 1.0 - share), (before + 1, share)] {
                wide[row * line..]
                    .iter_mut()
                    .zip(values)
                    .for_each(|(sum, value)| *sum += weight * value);
            }
        }
        let mut controls = vec![0.0; self.controls()];
        for (row, values) in controls
            .chunks_exact_mut(self.size[1] * depth)
            .zip(wide.chunks_exact(line))
        {
            for (values, &(before, share)) in values.chunks_exact(depth).zip(&self.columns) {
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
