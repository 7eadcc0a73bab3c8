//! One machine's part of a run's trainings.

use std::str::FromStr;

use serde::Serialize;

use super::Settings;
use super::context::Context;
use super::families::Chosen;
use super::instances::{Instances, Program};
use super::pre::Plan;
use crate::observer::Observer;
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
        match text
            .split_once('/')
            .map(|(index, count)| (index.parse::<usize>(), count.parse::<usize>()))
        {
            Some((Ok(index), Ok(count))) if count > 0 && index <= count => Ok(Self {
                index: index % count,
                count,
            }),
            _ => Err("expected K/N with K at most N, like 2/8".into()),
        }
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

/// Trains one part of every instance that `augment` or, without `searches`, `score` could ask for, into
/// `settings.cache`. Bisection needs earlier verdicts, so shards cover whole grids instead.
pub fn fill_cache(
    settings: &Settings,
    searches: bool,
    shard: Shard,
    observer: &dyn Observer,
) -> Result<Filled> {
    let incomplete = || {
        Error::Input("--shard needs --train, --recipe, and a --cache that all shards share".into())
    };
    settings
        .cache
        .as_ref()
        .and(settings.recipe.as_ref())
        .ok_or_else(incomplete)?;
    settings.on_threads(|| {
        let (chosen, context) = (Chosen::from(settings)?, Context::open(settings, observer)?);
        let instances = Instances::open(&context, chosen.pre.is_some())?.ok_or_else(incomplete)?;
        let plan = chosen.pre.map_or(Ok(Plan::default()), |selected| {
            Plan::new(&instances, &selected)
        })?;
        let roles = &instances.roles;
        let mutants = plan
            .operators
            .iter()
            .flat_map(|operator| &operator.programs);
        let (mut position, mut own) = (0, Vec::new());
        for program in [&Program::Healthy].into_iter().chain(mutants) {
            let is_healthy = matches!(program, Program::Healthy);
            let panel = roles
                .guides
                .clone()
                .chain(roles.screens.clone())
                .filter(|_| searches || is_healthy);
            let numbers = roles
                .judges
                .clone()
                .chain(panel)
                .chain(roles.spare.clone().filter(|_| is_healthy));
            let is_own = |_: &usize| {
                position += 1;
                position % shard.count == shard.index
            };
            own.push((program, numbers.filter(is_own).collect::<Vec<usize>>()));
        }
        let total = own.iter().map(|(_, numbers)| numbers.len()).sum();
        observer.note(&format!(
            "This shard has {total} of the {position} trainings that the run could need."
        ));
        observer.stage("Training", total as u64);
        own.into_iter()
            .try_for_each(|(program, numbers)| instances.models(program, numbers).map(drop))?;
        Ok(Filled {
            instances: total,
            trained: instances.trained(),
        })
    })
}
