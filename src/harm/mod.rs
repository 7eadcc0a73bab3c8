//! How much accuracy a changed model loses on real data, and why. Nothing here runs a model.
//!
//! A change moves the model's margins. Only real images near the decision boundary can lose their
//! answer by that, and a small test set has few of them. So the moves are measured on the tests and
//! the graded images, and then applied to the margins that real data is taken to have.
//! docs/release.md gives the formulas.

mod causes;
mod estimate;
mod flips;
mod real_margins;
mod reference;
mod shifts;
#[cfg(test)]
mod tests;
mod weights;

pub use causes::{Cause, causes};
pub use estimate::{
    EstimatedDrop, Estimator, Flips, MIN_GRADED_IMAGES, MIN_GRADED_PER_MUTANT, Observed,
};
pub use real_margins::{ErrorRateSource, RealMargins, TestMargins};
pub use reference::{ImageProbe, KnownFault, Reference, Response};
pub use weights::{WeightChange, WeightSample};
