//! What a run will do, before it does any of it.

use super::pilot::Pilot;
use crate::Result;
use crate::config::{FamilyOptions, Options};
use crate::family::post_training::Drawn;
use crate::family::{Context, Family, KillRule, RunPlan, Scoring, SearchSetup};
use crate::harm::{MIN_GRADED_PER_MUTANT, RealMargins};
use crate::mutate::Role;
use crate::mutate::post::Mutant;
use crate::observer::{Observer, StageTime, stage};
use crate::open;
use crate::store::StoredImages;
use crate::subject::TestOrder;

/// Of every hundred graded images that are asked for, a run makes one for this many passes of its
/// budget, and at least this many.
const PASSES_PER_GRADED_IMAGE: usize = 150;
const MIN_PERCENT_GRADED: usize = 26;
/// The release faults spend one part in this many of the budget on the probes, and another on the
/// graded images.
const BUDGET_PARTS_FOR_PROBING: usize = 10;

/// What a run is prepared for.
pub enum Purpose<'a> {
    Score,
    Search,
    /// A search that adds to the reviewed `images` of an earlier run, against its `mutants`.
    Refill {
        images: &'a StoredImages,
        mutants: Vec<Mutant>,
    },
    /// One that adds to the images of a run on another model.
    Carry(&'a StoredImages),
    /// To judge images from elsewhere as the run with these `images`, `mutants` and this `rule` would.
    Judge {
        images: Option<&'a StoredImages>,
        mutants: Vec<Mutant>,
        rule: KillRule,
    },
}

impl<'a> Purpose<'a> {
    /// The seeds that reviews have ruled out.
    pub fn barred_seeds(&self) -> Vec<usize> {
        let images = match *self {
            Self::Carry(images) => Some(images),
            _ => self.own_images(),
        };
        images.map(StoredImages::barred_seeds).unwrap_or_default()
    }

    /// Those that the same run has made before.
    fn own_images(&self) -> Option<&'a StoredImages> {
        match *self {
            Self::Refill { images, .. } => Some(images),
            Self::Judge { images, .. } => images,
            _ => None,
        }
    }
}

pub struct Planned<'a> {
    pub real_margins: RealMargins,
    pub rule: KillRule,
    /// The post-training mutants and then the release faults, as far as the run has them.
    pub drawn: Vec<Drawn>,
    /// Never `auto`.
    pub scoring: Scoring,
    /// The order in which adaptive scoring takes the tests.
    pub order: TestOrder,
    /// Absent for a run that only scores. It has no healthy guides yet.
    pub setup: Option<SearchSetup<'a>>,
    /// The number of graded images.
    pub graded: usize,
    /// The probes and the graded images that each release fault meets, for `verify`.
    pub probed_per_fault: usize,
}

impl<'a> Planned<'a> {
    pub fn new(
        options: &Options,
        families: &FamilyOptions,
        context: &'a Context,
        purpose: Purpose,
    ) -> Result<Self> {
        let subject = context.subject();
        let searches = !matches!(purpose, Purpose::Score);
        let second_opinion = match searches {
            true => open::second_opinion(options, context)?,
            false => None,
        };
        context.log.stage(stage::PLANNING, 0);
        let mut drawn = Vec::new();
        if let Some(options) = &families.post_training {
            drawn.push(Drawn::post_training(context, options)?);
        }
        if let Some(options) = &families.release {
            drawn.push(Drawn::release(context, options)?);
        }
        // It is decided before a time limit or a stored run has a say in the mutants.
        let mutants = drawn.iter().map(|drawn| drawn.mutants.len()).sum();
        let scoring = options
            .mutants
            .scoring
            .resolved(subject, mutants, context.tests().len());

        let barred = purpose.barred_seeds();
        let frozen = match purpose {
            Purpose::Judge { rule, .. } => Some(rule),
            _ => None,
        };
        let reviewed = purpose.own_images();
        if let Purpose::Refill { mutants, .. } | Purpose::Judge { mutants, .. } = purpose {
            use_stored(&mut drawn, mutants);
        }
        let real_margins = options
            .harm
            .real_margins(&context.test_margins(), &*subject.task);
        let rule = match frozen {
            Some(rule) => rule,
            None => KillRule::new(context, &real_margins, options.mutants.kill_margin)?,
        };
        for drawn in &mut drawn {
            drawn.add_placebos(rule.rounding.bits, context.random_seed);
        }
        let mut setup = None;
        if searches {
            setup = Some(SearchSetup::prepare(
                context,
                &options.search,
                second_opinion,
                &barred,
                rule,
            )?);
        }
        if let Some((setup, images)) = setup.as_mut().zip(reviewed) {
            // All recipes of a run are shares of the same bounds.
            setup.bounds = images.bounds;
            setup.basis.profile = images.search.unwrap_or(setup.basis).profile;
        }

        let budget = options.search.sizing.budget(subject);
        let percent = budget.one_per(PASSES_PER_GRADED_IMAGE, MIN_PERCENT_GRADED..=100);
        let passes_per_probe = BUDGET_PARTS_FOR_PROBING * faulty(&drawn, Family::Release).max(1);
        Ok(Self {
            real_margins,
            rule,
            scoring,
            order: TestOrder::new(subject, &context.predictions, rule.margin),
            setup,
            graded: (options.harm.graded.saturating_mul(percent) / 100)
                .max(options.harm.graded.min(MIN_PERCENT_GRADED)),
            probed_per_fault: match searches && options.harm.graded > 0 {
                true => budget.one_per(passes_per_probe, MIN_GRADED_PER_MUTANT..=usize::MAX),
                false => 0,
            },
            drawn,
        })
    }

    /// The plan, and the time of each stage. Those come from timing a piece of the work.
    pub fn forecast(
        &self,
        options: &Options,
        families: &FamilyOptions,
        context: &Context,
    ) -> Result<(RunPlan, Vec<StageTime>)> {
        context.log.stage(stage::PLANNING, 0);
        let pilot = Pilot {
            options,
            context,
            drawn: &self.drawn,
            order: (self.scoring == Scoring::Adaptive).then_some(&self.order),
            kill_margin: self.rule.margin,
            graded: self.graded,
            probed_per_fault: self.probed_per_fault,
        };
        let mut stages = pilot.stages(families, self.setup.as_ref())?;
        let needed: f64 = stages.iter().map(|stage| stage.seconds).sum();
        let seconds = needed.min(
            options
                .running
                .budget
                .seconds_left()
                .unwrap_or(f64::INFINITY),
        );
        for stage in &mut stages {
            stage.seconds *= seconds / needed.max(f64::MIN_POSITIVE);
        }
        let mutants = self.drawn.iter().flat_map(|drawn| &drawn.mutants);
        let plan = RunPlan {
            operations: context.subject().model.graph.operations(),
            tests: context.tests().len(),
            mutants: faulty(&self.drawn, Family::PostTraining),
            release_faults: faulty(&self.drawn, Family::Release),
            placebos: mutants
                .filter(|mutant| mutant.role == Role::Placebo)
                .count(),
            scoring: self.scoring,
            seconds,
            seconds_without_limit: (seconds < needed).then_some(needed),
        };
        Ok((plan, stages))
    }
}

/// The `stored` mutants of an earlier run take the place of those that are drawn. The first family
/// has the placebos.
fn use_stored(families: &mut [Drawn], mut stored: Vec<Mutant>) {
    for drawn in families {
        let is_own =
            |mutant: &mut Mutant| drawn.kind == Family::Release || !mutant.is_release_fault();
        let own = stored.extract_if(.., is_own).collect();
        drawn.replace(own);
    }
}

fn faulty(families: &[Drawn], kind: Family) -> usize {
    let of_kind = families.iter().filter(|drawn| drawn.kind == kind);
    let mutants = of_kind.flat_map(|drawn| &drawn.mutants);
    mutants
        .filter(|mutant| mutant.role != Role::Placebo)
        .count()
}
