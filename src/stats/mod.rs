//! Verdicts, scores, significance tests, intervals and bisection. Nothing here runs a model.

mod bisection;
mod health;
mod intervals;
mod significance;
mod verdict;

pub use bisection::{
    Confirm, KilledBy, Reading, bisected_score, listed_score, max_probes, mildest_killed,
    strongest_survivor,
};
pub use health::{Performance, defects};
pub use intervals::{max_failures, variance, wilson};
pub use significance::{Comparison, KillTest};
pub use verdict::{Verdict, is_trivial, mutant_score, score_from_sample};

pub use crate::averages::{mean, mean_score, median, share};
