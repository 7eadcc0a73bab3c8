//! A layer's weights, as its kernels take them.

/// Which way a pass goes through a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Forward,
    /// From the gradient by the output to that by the input.
    Backward,
}

#[derive(Clone, Copy)]
pub struct Weights<'a> {
    /// As `[filters, taps]`.
    pub plain: &'a [f32],
    /// What the layer's [`Preparation`](super::Preparation) has made of them for this pass.
    /// Training does without, since its weights change at every step.
    pub prepared: Option<&'a [f32]>,
}

impl Weights<'_> {
    /// Those from the position `start` on.
    pub(super) fn from(self, start: usize) -> Self {
        Self {
            plain: &self.plain[start..],
            prepared: self.prepared.map(|prepared| &prepared[start..]),
        }
    }
}
