//! What a run will train, before it starts.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::Settings;
use super::context::Context;
use super::families::Chosen;
use super::instances::{Instances, Program};
use super::pre::Plan;
use crate::Result;
use crate::observer::Observer;

/// The trainings that a run needs. Bisection decides their exact number as it goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// In a typical run.
    pub trainings: usize,
    /// If bisection asked about every mutant, as shards assume.
    pub most_trainings: usize,
    /// For a typical run with an empty cache; unknown for a training command.
    pub seconds: Option<f64>,
}

impl Forecast {
    pub(crate) fn new(instances: &Instances, plan: &Plan, searches: bool) -> Result<Self> {
        let (Some(training), roles) = (instances.training(), &instances.roles) else {
            return Ok(Self::default());
        };
        let (judged, scouted) = (
            plan.mutants_to_train(2 + usize::from(searches)),
            plan.mutants_to_train(1) * usize::from(searches),
        );
        let healthy = roles.total() + roles.spare.len();
        // Early verdicts spare a typical bisection about a quarter of its judges, and all but its last probe the guides.
        let (listed, panel) = (
            plan.listed_mutants(),
            roles.screens.len() + roles.guides.len(),
        );
        let guided = (listed + plan.operators.len()).min(scouted);
        let trainings = healthy
            + (listed + 3 * judged) * roles.judges.len() / 4
            + scouted * roles.screens.len()
            + guided * roles.guides.len();
        let all: usize = plan
            .operators
            .iter()
            .map(|operator| operator.programs.len())
            .sum();
        let most_trainings =
            healthy + all * (roles.judges.len() + if searches { panel } else { 0 });
        let each = instances
            .jobs(&Program::Healthy, &[0])
            .first()
            .map(|job| training.trainer.seconds_per_job(job))
            .transpose()?
            .flatten();
        Ok(Self {
            trainings,
            most_trainings,
            seconds: each.map(|each| each * trainings as f64),
        })
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.trainings == 0 {
            return write!(f, "This run trains nothing.");
        }
        write!(f, "This run needs about {} trainings.", self.trainings)?;
        let rounded = |seconds: f64| {
            Duration::from_secs(if seconds > 120.0 {
                (seconds / 60.0).round() as u64 * 60
            } else {
                seconds.ceil() as u64
            })
        };
        self.seconds.iter().try_for_each(|&seconds| {
            write!(
                f,
                " Unless they are cached, they take about {}.",
                humantime::format_duration(rounded(seconds))
            )
        })
    }
}

/// What `augment` would train with these settings or, without `searches`, what `score` would.
pub fn forecast(settings: &Settings, searches: bool, observer: &dyn Observer) -> Result<Forecast> {
    let scratch = tempfile::tempdir().map_err(|cause| {
        crate::Error::Internal(format!("cannot make a temporary folder: {cause}"))
    })?;
    let settings = &Settings {
        cache: Some(scratch.path().into()),
        ..settings.clone()
    };
    settings.on_threads(|| {
        let (chosen, context) = (Chosen::from(settings)?, Context::open(settings, observer)?);
        let Some(instances) = Instances::open(&context, chosen.pre.is_some())? else {
            return Ok(Forecast::default());
        };
        Forecast::new(
            &instances,
            &chosen.pre.map_or(Ok(Plan::default()), |selected| {
                Plan::new(&instances, &selected)
            })?,
            searches,
        )
    })
}
