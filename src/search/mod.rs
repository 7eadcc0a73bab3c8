//! The search for new tests. It is given guides and screens, and has no way to reach a judge.
//!
//! A search is made of attempts. In an [`Attempt`], a [`SearchStrategy`] transforms a few seed
//! images until one mutant gets them wrong, and the driver passes what it returns through the
//! gate. [`against_targets`] and [`against_instances`] run many attempts, for post-training and
//! pre-training mutants, and then choose among the results.

mod activity;
mod attempt;
mod baselines;
mod candidate;
mod context;
mod cover;
mod decorrelate;
mod driver;
mod generated;
mod graded;
mod guides;
mod margin;
mod objective;
mod post_training;
mod profile;
mod ranking;
mod seed_use;
mod seeds;
mod shrink;
mod size;
mod strategies;
mod strategy;
#[cfg(test)]
mod tests;
mod transforms;

pub use attempt::{Attempt, Evaluation};
pub use baselines::{boundary_baseline, random_baseline, without_mutants};
pub use candidate::Candidate;
pub use context::{Panel, Search};
pub use cover::smallest_subset;
pub use decorrelate::{IMAGES_PER_TARGET, Quota, against_instances};
pub use generated::{GeneratedTest, ImagePurpose, Origin, as_tests};
pub use graded::add_graded;
pub use margin::margin_against_rounding;
pub use post_training::{Goal, against_targets};
pub use profile::Profile;
pub use seeds::{UsableImage, choose_seeds};
pub use size::SearchSize;
pub use strategies::{Strategy, StrategyChoice};
pub use strategy::SearchStrategy;
pub use transforms::{Changes, Kind as TransformKind, Transforms};
