//! What a run says of its work before it starts.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::sizing::Scoring;
use crate::observer::roughly;

/// What a run will do with post-training and release mutants.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunPlan {
    /// The multiply-adds and other operations of the model for one image.
    pub operations: u64,
    /// The number of original tests.
    pub tests: usize,
    /// The number of post-training mutants. A time limit may leave fewer, as it may of the next
    /// two.
    pub mutants: usize,
    /// The number of release faults.
    pub release_faults: usize,
    /// The number of placebos.
    pub placebos: usize,
    /// Never `auto`.
    pub scoring: Scoring,
    /// The estimated time, without trainings.
    pub seconds: f64,
    /// The same without the time limit, if that would be longer.
    pub seconds_without_limit: Option<f64>,
}

impl Display for RunPlan {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let scoring = match self.scoring {
            Scoring::Adaptive => "adaptive",
            _ => "exact",
        };
        write!(
            f,
            "Plan: {} post-training mutants, {} release faults and {} placebos on {} tests, with \
             {scoring} scoring. ",
            self.mutants, self.release_faults, self.placebos, self.tests
        )?;
        let time = roughly(self.seconds);
        match self.seconds_without_limit.map(roughly) {
            None => write!(f, "That takes about {time}."),
            Some(needed) => write!(
                f,
                "That would take about {needed}, so the run does less and ends in about {time}."
            ),
        }
    }
}
