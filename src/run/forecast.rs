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
    /// In the worst case.
    pub most_trainings: usize,
    /// For a typical run with an empty cache; unknown for a training command.
    pub seconds: Option<f64>,
}

impl Forecast {
    pub(crate) fn new(instances: &Instances, plan: &Plan, searches: bool) -> Result<Self> {
        let (Some(training), roles) = (instances.training(), &instances.roles) else { return Ok(Self::default()) };
        let (judged, scouted) = (
            plan.mutants_to_train(2 + usize::from(searches)),
            plan.mutants_to_train(1).map(|count| count * usize::from(searches)),
        );
        let healthy = roles.total() + roles.spare.len();
        let trainings =
            healthy + judged[0] * roles.judges.len() + scouted[0] * (roles.screens.len() + roles.guides.len() / 2);
        let most_trainings = healthy
            + (judged[1] + plan.operators.len().min(scouted[1])) * roles.judges.len()
            + scouted[1] * (roles.screens.len() + roles.guides.len());
        let each = instances
            .jobs(&Program::Healthy, &[0])
            .first()
            .map(|job| training.trainer.seconds_per_job(job))
            .transpose()?
            .flatten();
        Ok(Self { trainings, most_trainings, seconds: each.map(|each| each * trainings as f64) })
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.trainings == 0 {
            return write!(f, "This run trains nothing.");
        }
        write!(f, "This run needs about {} trainings, and at most {}.", self.trainings, self.most_trainings)?;
        let rounded = |seconds: f64| {
            Duration::from_secs(if seconds > 120.0 {
                (seconds / 60.0).round() as u64 * 60
            } else {
                seconds.ceil() as u64
            })
        };
        self.seconds.iter().try_for_each(|&seconds| {
            write!(f, " Unless they are cached, they take about {}.", humantime::format_duration(rounded(seconds)))
        })
    }
}

/// What `augment` would train with these settings or, without `searches`, what `score` would.
pub fn forecast(settings: &Settings, searches: bool, observer: &dyn Observer) -> Result<Forecast> {
    let scratch = tempfile::tempdir()
        .map_err(|cause| crate::Error::Internal(format!("cannot make a temporary folder: {cause}")))?;
    let settings = &Settings { cache: Some(scratch.path().into()), ..settings.clone() };
    settings.on_threads(|| {
        let (chosen, context) = (Chosen::from(settings)?, Context::open(settings, observer)?);
        let Some(instances) = Instances::open(&context, chosen.pre.is_some())? else { return Ok(Forecast::default()) };
        Forecast::new(
            &instances,
            &chosen.pre.map_or(Ok(Plan::default()), |selected| Plan::new(&instances, &selected))?,
            searches,
        )
    })
}
