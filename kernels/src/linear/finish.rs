//! The element-wise steps that a layer can do while its sums are still in the cache.

use crate::{Lanes, vectorised};

/// Applies an activation function to the values, in place.
pub type Activate<'a> = &'a dyn Fn(&mut [Lanes]);

/// What is done to a layer's sums, in this order.
#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    /// A value to add to each output, as in a residual connection.
    pub addend: Option<&'a [Lanes]>,
    pub relu: bool,
    pub activation: Option<Activate<'a>>,
}

/// The value at which outputs are clipped from below.
#[inline(always)]
pub(super) fn relu_floor(has_relu: bool) -> f32 {
    if has_relu { 0.0 } else { f32::NEG_INFINITY }
}

impl Finish<'_> {
    pub(crate) fn floor(self) -> f32 {
        relu_floor(self.relu)
    }

    /// The same for the outputs from `start` on.
    pub(crate) fn starting_at(self, start: usize) -> Self {
        Self {
            addend: self.addend.map(|addend| &addend[start..]),
            ..self
        }
    }

    /// Whether the ReLU is the first step. A kernel that takes no addend can then apply it.
    pub(crate) fn has_early_relu(self) -> bool {
        self.relu && self.addend.is_none()
    }

    /// Does the steps that such a kernel has left.
    pub(crate) fn complete(self, y: &mut [Lanes]) {
        if let Some(addend) = self.addend {
            let floor = Lanes::splat(self.floor());
            vectorised(
                #[inline(always)]
                || {
                    for (y, &addend) in y.iter_mut().zip(addend) {
                        *y = (*y + addend).max(floor);
                    }
                },
            );
        }
        if let Some(activate) = self.activation {
            activate(y);
        }
    }
}
