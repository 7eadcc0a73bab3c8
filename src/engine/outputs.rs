//! What an ensemble answers, and the gradients that come back to it.

use std::borrow::Borrow;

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
            values: mutaug_kernels::zeros(images * members * width),
            members,
            width,
        }
    }

    /// Those of a single member, with `width` values for each image.
    pub fn of_one_member(values: Vec<f32>, width: usize) -> Self {
        Self {
            values,
            members: 1,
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

    /// With the members of all the `parts`, of which there is at least one.
    pub fn joined(parts: &[impl Borrow<Self>]) -> Self {
        let parts = Vec::from_iter(parts.iter().map(Borrow::borrow));
        let members = parts.iter().map(|part| part.members).sum();
        let mut all = Self::zeros(parts[0].images(), members, parts[0].width);
        for (image, mut rows) in all.values.chunks_exact_mut(members * all.width).enumerate() {
            for own in parts.iter().map(|part| part.image(image)) {
                let (first, rest) = rows.split_at_mut(own.len());
                first.copy_from_slice(own);
                rows = rest;
            }
        }
        all
    }

    /// Takes the last output of each member off, and returns those of the last member.
    pub fn take_last_outputs(&mut self) -> Vec<f32> {
        let of_images = self.values.chunks_exact(self.members * self.width);
        let last = Vec::from_iter(of_images.filter_map(|image| image.last().copied()));
        let rows = self.values.chunks_exact(self.width);
        self.values = rows
            .flat_map(|row| &row[..self.width - 1])
            .copied()
            .collect();
        self.width -= 1;
        last
    }

    /// The first `members`, and the others.
    pub(super) fn split(&self, members: usize) -> [Self; 2] {
        let mut first = Self::zeros(0, members, self.width);
        let mut others = Self::zeros(0, self.members - members, self.width);
        for image in 0..self.images() {
            let (before, after) = self.image(image).split_at(members * self.width);
            first.values.extend_from_slice(before);
            others.values.extend_from_slice(after);
        }
        [first, others]
    }

    /// The outputs of one member for one image.
    pub fn row(&self, image: usize, member: usize) -> &[f32] {
        &self.values[(image * self.members + member) * self.width..][..self.width]
    }
}

/// Outputs, and the gradient of a loss by the inputs.
pub(super) type WithGradients = (Outputs, Vec<f32>);

/// Given an image's position and its outputs, as `[member][output]`, fills in the gradient of a
/// loss by those outputs, which starts at zero.
pub type Upstream<'a> = &'a (dyn Fn(usize, &[f32], &mut [f32]) + Sync);

#[derive(Clone, Copy)]
pub(super) struct Loss<'a> {
    pub upstream: Upstream<'a>,
    /// The outputs on nearly the same images. If they are given, a GPU shows them to `upstream` in
    /// the place of the new ones, and so needs no pass to find those first.
    pub earlier: Option<&'a Outputs>,
}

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
