//! The element-wise steps that a layer can do while its sums are still in the cache.

use crate::{Lanes, vectorised};

/// Changes each of some values by itself.
pub type Activate<'a> = &'a dyn Fn(&mut [Lanes]);

/// What is done to a layer's sums, in this order.
#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    /// A value to add to each output, as in a residual connection.
    pub addend: Option<&'a [Lanes]>,
    pub relu: bool,
    pub activation: Option<Activate<'a>>,
}

impl Finish<'_> {
    /// The least value that the ReLU leaves.
    pub(crate) fn floor(self) -> f32 {
        if self.relu { 0.0 } else { f32::NEG_INFINITY }
    }

    /// The same for the outputs from `start` on.
    pub(crate) fn from(self, start: usize) -> Self {
        Self {
            addend: self.addend.map(|addend| &addend[start..]),
            ..self
        }
    }

    /// For a kernel that can only clip: whether it is to, before [`Self::complete`] does the rest.
    pub(crate) fn clips_first(self) -> bool {
        self.relu && self.addend.is_none()
    }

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
