//! One machine's part of a run's trainings.

use std::str::FromStr;

use serde::Serialize;

use crate::config::Settings;
use crate::family::instances::{Program, Roles};
use crate::observer::Observer;
use crate::open;
use crate::pipeline::{open_instances, plan_for};
use crate::store::with_earlier_settings;
use crate::{Error, Result};

/// Part K of N, written `K/N`. Parts may be counted from 0 or from 1, since `0/N` is `N/N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((index, count)) = text.split_once('/')
            && let (Ok(index), Ok(count)) = (index.parse::<usize>(), count.parse())
            && count > 0
            && index <= count
        {
            let index = index % count;
            return Ok(Self { index, count });
        }
        Err("expected K/N with K at most N, like 2/8".into())
    }
}

/// What a shard put into the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Filled {
    /// The instances in this shard.
    pub instances: usize,
    /// Those that the cache lacked.
    pub trained: usize,
}

/// Trains one part of every instance that `augment` or, without `searches`, `score` could ask for,
/// into `settings.cache`. Bisection needs earlier verdicts, so shards cover whole grids instead.
pub fn fill_cache(
    settings: &Settings,
    searches: bool,
    shard: Shard,
    observer: &dyn Observer,
) -> Result<Filled> {
    if settings.cache.is_none() || !settings.trains() {
        return Err(incomplete());
    }
    open::with_options(&with_earlier_settings(settings)?, |options| {
        let families = open::families(options, &[])?;
        let context = open::context(options, open::Load::Run, observer)?;
        let instances = open_instances(options, &families, &context)?.ok_or_else(incomplete)?;
        let plan = plan_for(&instances, &families)?;

        // The instances are dealt out in turn, so that every shard has a like amount of work.
        let mut dealt = 0;
        let mut own: Vec<(&Program, Vec<usize>)> = Vec::new();
        for program in [&Program::Healthy].into_iter().chain(plan.programs()) {
            let mut numbers = Vec::new();
            for number in possible_instances(&instances.roles, program, searches) {
                dealt += 1;
                if dealt % shard.count == shard.index {
                    numbers.push(number);
                }
            }
            own.push((program, numbers));
        }

        let total = own.iter().map(|(_, numbers)| numbers.len()).sum();
        observer.note(&format!(
            "This shard has {total} of the {dealt} trainings that the run could need."
        ));
        observer.stage("Training", total as u64);
        for (program, numbers) in own {
            instances.fill_cache(program, &numbers)?;
        }
        Ok(Filled {
            instances: total,
            trained: instances.trained_count(),
        })
    })
}

/// The numbers of all instances of `program` that a run could need.
fn possible_instances(roles: &Roles, program: &Program, searches: bool) -> Vec<usize> {
    let is_healthy = matches!(program, Program::Healthy);
    let mut numbers = Vec::from_iter(roles.judges.clone());
    if searches || is_healthy {
        numbers.extend(roles.guides.clone());
        numbers.extend(roles.screens.clone());
    }
    if is_healthy {
        numbers.extend(roles.spare.clone());
    }
    numbers
}

fn incomplete() -> Error {
    Error::Input(
        "--shard needs --train, --recipe or --retrain, and a --cache that all shards share".into(),
    )
}
