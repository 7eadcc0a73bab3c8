//! How much a command will ask of its device, for `auto` to judge whether a GPU is worth a trial.

use super::model::retrained_layer;
use crate::Result;
use crate::config::Options;
use crate::engine::{Activity, Work};
use crate::model::Graph;
use crate::subject::Budget;

/// Beside its budget, a run has about this many passes for each test: the model's, its rounded
/// copies', and those of the mutants that meet every test.
const PASSES_PER_TEST: usize = 20;
/// A run trains at least this many instances together.
const INSTANCES: usize = 16;

/// What a command runs the model on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Load {
    /// Each test, once or twice.
    Tests,
    /// Mutants too, and the images of a search.
    Run,
}

pub fn work_of<'a>(
    options: &Options,
    load: Load,
    graph: &'a Graph,
    tests: usize,
) -> Result<Work<'a>> {
    let retraining = &options.retraining;
    let (activity, amount) = match load {
        Load::Tests => (Activity::Inference, tests as f64),
        // Behind a frozen backbone, the passes of the search are most of the work.
        Load::Run
            if retraining.recipe.is_some()
                && retraining.command.is_none()
                && retrained_layer(retraining)?.is_none() =>
        {
            let instances = INSTANCES;
            (Activity::Training { instances }, f64::INFINITY)
        }
        Load::Run => {
            let passes = Budget::of(graph).passes() + (PASSES_PER_TEST * tests) as f64;
            (Activity::Inference, passes)
        }
    };
    Ok(Work {
        graph,
        activity,
        amount,
    })
}
