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
mod many_parts;
mod margins;
mod objective;
mod pace;
mod post_training;
mod profile;
mod ranking;
mod screens;
mod seed_use;
mod seeds;
mod shrink;
mod size;
mod strategies;
mod strategy;
mod tasks;
#[cfg(test)]
mod tests;
mod transforms;

pub use attempt::{Attempt, Evaluation};
pub use baselines::{boundary_baseline, random_baseline, without_mutants};
pub use candidate::Candidate;
pub use context::{Panel, RoundedScreens, Search};
pub use cover::{Offer, cover, smallest_subset};
pub use decorrelate::{IMAGES_PER_TARGET, Quota, against_instances};
pub use generated::{GeneratedTest, ImagePurpose, Origin, as_tests};
pub use graded::add_graded;
pub use pace::seconds_per_step;
pub use post_training::against_targets;
pub use profile::Profile;
pub use seeds::{UsableImage, choose_seeds};
pub use shrink::FAINT_CHANGE;
pub use size::{STARTS, SearchSize};
pub use strategies::{Strategy, StrategyChoice};
pub use strategy::SearchStrategy;
pub use tasks::Goal;
pub use transforms::{Changes, Kind as TransformKind, Transforms};
