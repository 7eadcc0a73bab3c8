//! What a run will train, before it starts.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::plan::Plan;
use crate::Result;
use crate::family::instances::Instances;
use crate::family::run_plan::RunPlan;
use crate::observer::roughly;

/// The work that a run needs. Bisection decides the exact number of trainings as it goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// In a typical run.
    pub trainings: usize,
    /// If bisection asked about every mutant, as shards assume.
    pub most_trainings: usize,
    /// For the trainings of a typical run with an empty cache. It is unknown for a training command
    /// whose first job is cached.
    pub seconds: Option<f64>,
    /// The time of the searches and baselines, if there is no `plan` that includes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_seconds: Option<f64>,
    /// The work with post-training and release mutants, if the run has such.
    pub plan: Option<RunPlan>,
}

impl Forecast {
    pub(crate) fn new(instances: &Instances, plan: &Plan, searches: bool) -> Result<Self> {
        if instances.training().is_none() {
            return Ok(Self::default());
        }
        let roles = &instances.roles;
        let healthy = roles.total() + roles.spare.len();
        // A listed mutant needs all its judges. Early verdicts spare a bisected one about a
        // quarter.
        let quarters = plan.listed_mutants() + 3 * plan.mutants_to_judge(searches);
        let mut trainings = healthy + quarters * roles.judges.len() / 4;
        let mut per_mutant = roles.judges.len();
        if searches {
            // Choosing targets takes the screens of every probe, but the guides of the last only.
            let screened = plan.mutants_for_targets();
            let guided = (plan.listed_mutants() + plan.operators.len()).min(screened);
            trainings += screened * roles.screens.len() + guided * roles.guides.len();
            per_mutant += roles.panel_size();
        }
        if instances.vary_their_data() {
            // The bisections by the gate ask about as many further mutants as one other does.
            trainings += (plan.mutants_for_targets() - plan.listed_mutants()) * roles.judges.len();
        }
        let most_trainings = healthy + plan.programs().count() * per_mutant;
        let trainings = trainings.min(most_trainings);
        let seconds_each = instances.seconds_per_training()?;
        Ok(Self {
            trainings,
            most_trainings,
            seconds: seconds_each.map(|seconds| seconds * trainings as f64),
            search_seconds: None,
            plan: None,
        })
    }
}

impl Display for Forecast {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if let Some(plan) = &self.plan {
            writeln!(f, "{plan}")?;
        }
        if self.trainings == 0 {
            return write!(f, "This run trains nothing.");
        }
        write!(f, "This run needs about {} trainings.", self.trainings)?;
        if let Some(seconds) = self.seconds {
            let time = roughly(seconds);
            write!(f, " Unless they are cached, they take about {time}.")?;
        }
        if let Some(seconds) = self.search_seconds {
            write!(f, " Its searches take about {}.", roughly(seconds))?;
        }
        Ok(())
    }
}
