//! What a run will do, before it does any of it.

use crate::Result;
use crate::config::{FamilyOptions, Options};
use crate::family::post_training::Drawn;
use crate::family::{Context, Retrainings, RunPlan, Workload};
use crate::mutate::post::Mutant;
use crate::mutate::pre::Selection;
use crate::observer::{Observer, StageTime, stage};

pub struct Planned {
    /// The post-training mutants and then the release faults, as far as the run has them.
    pub drawn: Vec<Drawn>,
    pub plan: RunPlan,
    pub stages: Vec<StageTime>,
}

impl Planned {
    /// The `stored` mutants of an earlier run take the place of those that are drawn.
    pub fn new(
        options: &Options,
        families: &FamilyOptions,
        context: &Context,
        stored: Option<Vec<Mutant>>,
        searches: bool,
    ) -> Result<Self> {
        context.log.stage(stage::PLANNING, 0);
        let mut post_training = families
            .post_training
            .as_ref()
            .map(|options| Drawn::post_training(context, options))
            .transpose()?;
        let mut release = families
            .release
            .as_ref()
            .map(|options| Drawn::release(context, options))
            .transpose()?;
        // It is decided before a time limit or a stored run has a say in the mutants.
        let mutants = post_training
            .iter()
            .chain(&release)
            .map(|drawn| drawn.mutants.len());
        let scoring =
            options
                .scoring
                .resolved(context.subject(), mutants.sum(), context.tests().len());
        if let Some(mut stored) = stored {
            if let Some(drawn) = &mut post_training {
                drawn.replace(
                    stored
                        .extract_if(.., |mutant| !mutant.is_release_fault())
                        .collect(),
                );
            }
            if let Some(drawn) = &mut release {
                drawn.replace(stored);
            }
        }

        let drawn = Vec::from_iter(post_training.into_iter().chain(release));
        let retrainings = match &families.pre_training {
            Some(family) => Some(Retrainings {
                operators: Selection::parse(&family.selected)?.operator_count(),
                placebos: family.placebos,
                judges: options.judges,
            }),
            None => None,
        };
        let workload = Workload {
            context,
            drawn: &drawn,
            scoring,
            search: searches.then(|| options.search.size(context.subject())),
            graded: options.graded,
            max_new: options.given.max_new,
            retrainings: retrainings.filter(|_| options.given.mutants.is_none()),
        };
        let (plan, stages) = workload.plan(options.budget.seconds_left())?;
        Ok(Self {
            drawn,
            plan,
            stages,
        })
    }

    /// The time that the margin's calibration would take without a time limit.
    pub fn calibration_seconds(&self) -> f64 {
        let mut stages = self.stages.iter();
        let calibration = stages.find(|planned| planned.name == stage::CALIBRATING_MARGIN);
        let shortened = calibration.map_or(0.0, |planned| planned.seconds);
        // A limit shortens all planned stages by the same factor.
        match self.plan.seconds_without_limit {
            Some(needed) => shortened * needed / self.plan.seconds.max(f64::MIN_POSITIVE),
            None => shortened,
        }
    }

    /// The time of the searches, if they are all that the plan has.
    pub fn search_seconds(&self) -> Option<f64> {
        let seconds = self.plan.seconds;
        (self.drawn.is_empty() && seconds > 0.0).then_some(seconds)
    }
}
