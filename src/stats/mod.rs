//! Verdicts, scores, significance tests, intervals and bisection. Nothing here runs a model.

mod averages;
mod bisection;
mod health;
mod intervals;
mod realism;
mod significance;
mod verdict;

pub use averages::{mean, mean_score, share};
pub use bisection::{
    Confirm, KilledBy, Reading, bisected_score, listed_score, max_probes, mildest_killed,
    strongest_survivor,
};
pub use health::{Performance, defects};
pub use intervals::{Estimate, max_failures, mean_with_interval, wilson};
pub use realism::{Similarity, coupling_and_iou, killing_probabilities};
pub use significance::{Comparison, KillTest};
pub use verdict::{Verdict, mutant_score};
