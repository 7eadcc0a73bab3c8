//! What an ensemble answers, and the gradients that come back to it.

/// Values laid out as `[image][member][output]`: an ensemble's outputs, or gradients by them.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub values: Vec<f32>,
    members: usize,
    /// The number of outputs of one member.
    width: usize,
}

impl Outputs {
    pub(super) fn zeros(images: usize, members: usize, width: usize) -> Self {
        Self {
            values: vec![0.0; images * members * width],
            members,
            width,
        }
    }

    pub fn images(&self) -> usize {
        self.values.len() / (self.members * self.width)
    }

    /// The rows of all members for one image.
    pub fn image(&self, image: usize) -> &[f32] {
        let length = self.members * self.width;
        &self.values[image * length..][..length]
    }

    /// With the members of `others` after its own.
    pub fn joined(&self, others: &Self) -> Self {
        let mut values = Vec::with_capacity(self.values.len() + others.values.len());
        for image in 0..self.images() {
            values.extend_from_slice(self.image(image));
            values.extend_from_slice(others.image(image));
        }
        Self {
            values,
            members: self.members + others.members,
            width: self.width,
        }
    }

    /// The outputs of one member for one image.
    pub fn row(&self, image: usize, member: usize) -> &[f32] {
        &self.values[(image * self.members + member) * self.width..][..self.width]
    }
}

/// Given an image's position and its outputs, as `[member][output]`, fills in the gradient of a
/// loss by those outputs, which starts at zero.
pub type Upstream<'a> = &'a (dyn Fn(usize, &[f32], &mut [f32]) + Sync);

/// The gradients that `upstream` gives for `outputs`, which holds `row_size` values for each image
/// from the position `first_image` on.
pub(super) fn output_gradients(
    upstream: Upstream,
    first_image: usize,
    outputs: &[f32],
    row_size: usize,
) -> Vec<f32> {
    let mut gradients = vec![0.0; outputs.len()];
    let rows = outputs.chunks(row_size).zip(gradients.chunks_mut(row_size));
    for (offset, (row, gradient)) in rows.enumerate() {
        upstream(first_image + offset, row, gradient);
    }
    gradients
}
