//! A loss of accuracy, with its interval.

use serde::Serialize;

/// The accuracy that a version loses on real data, as a fraction. A gain is negative.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EstimatedDrop {
    /// The estimate.
    pub value: f64,
    /// The lower end of its 90% interval.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

impl EstimatedDrop {
    pub(super) fn times(self, factor: f64) -> Self {
        self.combined(self, |own, _| factor * own)
    }

    pub(crate) fn plus(self, loss: f64) -> Self {
        self.combined(self, |own, _| own + loss)
    }

    pub(crate) fn at_least(self, other: Self) -> Self {
        self.combined(other, f64::max)
    }

    pub(crate) fn combined(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            value: combine(self.value, other.value),
            low: combine(self.low, other.low),
            high: combine(self.high, other.high),
        }
    }
}
