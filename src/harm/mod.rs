//! How much accuracy a changed model loses on real data, and why. Nothing here runs a model.
//!
//! A change moves the model's margins. Only real images near the decision boundary can lose their
//! answer by a small move, and a small test set has few of them. So the moves are measured on the
//! tests and the graded images, and then applied to the margins that real data is taken to have.
//! docs/harm.md gives the formulas.

mod causes;
mod count;
mod disagreements;
mod drop;
mod estimate;
mod flips;
mod marks;
mod observation;
mod order;
mod outputs;
mod photo_marks;
mod photos;
mod real_margins;
mod reference;
mod separation;
mod shifts;
mod stakes;
#[cfg(test)]
mod tests;
mod training;
mod weights;

pub use causes::{Cause, causes};
pub use count::{Count, Flips};
pub use disagreements::Disagreements;
pub use drop::EstimatedDrop;
pub use estimate::{Estimator, MIN_GRADED_IMAGES, MIN_GRADED_PER_MUTANT, ROUND_DROPS};
pub use flips::failures_of_worse_model;
pub use marks::{Lost, Mark, MarkTrial, lowest_marked_margin};
pub use observation::{Evidence, Observation, Pair, ProbeKind};
pub use order::are_logits;
pub use outputs::Outputs;
pub use photo_marks::{SeenPhoto, max_detections, min_miou, object_marks};
pub use photos::PhotoEvidence;
pub use real_margins::{ErrorRateSource, PoolMargins, RealMargins, TestMargins, safe_margin_for};
pub use reference::{ImageProbe, KnownFault, Reference, Response};
pub use stakes::{Calibration, OwnLeads, is_far_below, loss_from_costs, reaching};
pub use training::Training;
pub use weights::{WeightChange, WeightSample};
