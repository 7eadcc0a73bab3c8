//! The first step of a run or a study: make the mutants, score them, and get ready to search.

use std::rc::Rc;

use super::plan::{Planned, Purpose};
use crate::config::{FIRST_DEVICE, FamilyOptions, Options, Phase};
use crate::family::instances::{InstanceOptions, Instances};
use crate::family::post_training::{Drawn, Method, PostTraining};
use crate::family::pre_training::{Forecast, Plan, PreTraining};
use crate::family::{
    Baselines, Context, Family, HarmBasis, KillRule, MarkBasis, MutantFamily, Scoring,
    ScoringReport, SearchSetup,
};
use crate::memo::Memo;
use crate::observer::Observer;
use crate::search::{GeneratedTest, Panel, Search};
use crate::store::{Identity, InputPaths, RunFolder};
use crate::subject::{Probe, TestOrder};
use crate::train::TrainCommand;
use crate::{Error, Result};

/// The parts of a run. Those that the options do not call for are absent.
pub struct PreparedRun<'a> {
    pub options: &'a Options,
    pub context: &'a Context<'a>,
    /// Never `auto`.
    scoring: Scoring,
    pub post_training: Option<PostTraining<'a>>,
    pub pre_training: Option<PreTraining<'a>>,
    pub release: Option<PostTraining<'a>>,
    /// Absent if the options ask for no graded images.
    pub harm: Option<HarmBasis>,
    /// Healthy instances are a control for every family, so a run can have them without
    /// `pre_training`.
    pub instances: Option<Rc<Instances<'a>>>,
    /// The healthy guides and screens.
    pub healthy: Panel,
    pub rule: KillRule,
    /// The number of graded images.
    pub graded: usize,
    pub search_setup: Option<SearchSetup<'a>>,
    pub memo: Memo,
}

impl<'a> PreparedRun<'a> {
    pub fn new(
        options: &'a Options,
        families: FamilyOptions,
        context: &'a Context,
        purpose: Purpose,
        memo: Memo,
    ) -> Result<Self> {
        let searches = !matches!(purpose, Purpose::Score);
        let only_judges = matches!(purpose, Purpose::Judge { .. });
        let barred_seeds = purpose.barred_seeds();
        let planned = Planned::new(options, &families, context, purpose)?;
        let mut search_seconds = None;
        if !only_judges {
            let (plan, stages) = planned.forecast(options, &families, context)?;
            if planned.drawn.is_empty() {
                search_seconds = searches.then_some(plan.seconds);
            } else {
                context.log.mention(&plan.to_string());
            }
            context.log.expect(stages, options.running.budget.end());
        }

        let mut run = Self {
            options,
            context,
            scoring: planned.scoring,
            post_training: None,
            pre_training: None,
            release: None,
            harm: None,
            instances: None,
            healthy: Panel::default(),
            rule: planned.rule,
            graded: planned.graded,
            search_setup: planned.setup,
            memo,
        };
        if let Some(instances) = open_instances(options, &families, context)? {
            run.add_instances(instances, &families, searches, search_seconds)?;
        }
        if let Some(setup) = &mut run.search_setup {
            setup.require(run.healthy.clone())?;
        }
        let order = (planned.scoring == Scoring::Adaptive).then_some(&planned.order);
        if options.harm.graded > 0 {
            let first_round = order.map(TestOrder::first_round).unwrap_or_default();
            run.harm = Some(HarmBasis::new(context, planned.real_margins, &first_round));
        }
        run.score_edited_families(planned.drawn, order, planned.probed_per_fault)?;
        // Searches with other seeds find other images, so they must not be taken for these.
        run.memo = run.memo.within(&format!("{barred_seeds:?}"));
        for family in run.post_training.iter_mut().chain(&mut run.release) {
            let profile = match &run.search_setup {
                Some(setup) => setup.basis.profile,
                None => options.search.transforms.profile,
            };
            family.probe_equivalents(&options.search.transforms, profile)?;
        }
        Ok(run)
    }

    /// The families in use, in the order of the report.
    pub fn families(&self) -> Vec<&dyn MutantFamily> {
        let mut families: Vec<&dyn MutantFamily> = Vec::new();
        if let Some(family) = &self.post_training {
            families.push(family);
        }
        if let Some(family) = &self.pre_training {
            families.push(family);
        }
        if let Some(family) = &self.release {
            families.push(family);
        }
        families
    }

    /// Those whose mutants are edits of the user's model or of its input.
    pub fn edited_families(&self) -> impl Iterator<Item = &PostTraining<'a>> + Clone {
        self.post_training.iter().chain(&self.release)
    }

    /// The original tests on which the mutants' leads are kept.
    pub fn probes(&self) -> &[Probe] {
        self.harm.as_ref().map_or(&[], |basis| &basis.probes)
    }

    /// A search with the time of `phase`, from now on.
    pub fn search(&self, phase: Phase) -> Result<Search<'_>> {
        let Some(setup) = &self.search_setup else {
            return Err(Error::Internal("this run is not prepared to search".into()));
        };
        Ok(setup.search(&self.memo, self.options.running.budget.deadline(phase)))
    }

    pub fn mark_basis(&self) -> MarkBasis {
        let Self {
            context, options, ..
        } = self;
        let task = &*context.subject().task;
        let allowed_drop = options.harm.allowed_drop(task);
        let real_margins = options.harm.real_margins(&context.test_margins(), task);
        MarkBasis {
            allowed_drop,
            safe_margin: real_margins.safe_margin(allowed_drop),
            kill_margin: self.rule.margin,
            scoring: options.mutants.scoring,
            budget: options.search.sizing.budget(context.subject()),
        }
    }

    /// An image from the pool is judged by the model's answer, even if a review has corrected
    /// that, since the review can be undone.
    pub fn as_answered(&self, test: &GeneratedTest) -> GeneratedTest {
        let real = self.context.inputs.pool_images.get(&test.origin.seed);
        let answer = real
            .filter(|_| test.is_real())
            .map(|real| real.record.answer());
        GeneratedTest {
            label: answer.unwrap_or(test.label.clone()),
            ..test.clone()
        }
    }

    /// The baselines for a run that has generated `count` images.
    pub fn baselines(&self, count: usize) -> Result<Baselines> {
        Baselines::generate(&self.search(Phase::Baselines)?, count)
    }

    pub fn scoring_report(&self) -> ScoringReport {
        let mut report = ScoringReport {
            method: self.scoring,
            ..ScoringReport::default()
        };
        let mut pairs = 0;
        let mut mutants = 0;
        for family in self.edited_families() {
            report.audited += family.audit.audited;
            report.missed += family.audit.missed;
            mutants += family.mutants.len();
            pairs += family
                .mutants
                .iter()
                .map(|scored| scored.row.tests_met)
                .sum::<usize>();
        }
        if mutants > 0 {
            report.share_of_pairs = pairs as f64 / (mutants * self.context.tests().len()) as f64;
        }
        report.miss_rate =
            (report.audited > 0).then(|| report.missed as f64 / report.audited as f64);
        report
    }

    fn score_edited_families(
        &mut self,
        mut families: Vec<Drawn>,
        order: Option<&TestOrder>,
        probed_per_fault: usize,
    ) -> Result<()> {
        let searches = self.search_setup.is_some();
        let budget = self.options.running.budget;
        for drawn in &mut families {
            let time = drawn.scoring_time;
            drawn.scoring_time = time.and_then(|time| budget.scoring_time_from_now(time, searches));
        }
        // The release faults go first, since `verify` needs them.
        for drawn in families.into_iter().rev() {
            let is_release = drawn.kind == Family::Release;
            let method = Method {
                order,
                scoring: self.options.mutants.scoring,
                kill_margin: self.rule.margin,
                probes: self.probes(),
                fewest_probed: if is_release { probed_per_fault } else { 0 },
            };
            let scored = Some(drawn.score(self.context, method, &self.memo)?);
            match is_release {
                true => self.release = scored,
                false => self.post_training = scored,
            }
        }
        Ok(())
    }

    /// Trains or loads the healthy guides and screens, and adds the pre-training family if it is
    /// used.
    fn add_instances(
        &mut self,
        instances: Instances<'a>,
        families: &FamilyOptions,
        searches: bool,
        search_seconds: Option<f64>,
    ) -> Result<()> {
        let plan = plan_for(&instances, families)?;
        if instances.training().is_some() {
            if !searches && families.pre_training.is_none() {
                // There would be neither a mutant nor a new image to show them.
                return Ok(());
            }
            self.announce(&Forecast {
                search_seconds,
                ..Forecast::new(&instances, &plan, searches)?
            });
        }
        self.healthy = instances.healthy_panel()?;
        let instances = Rc::new(instances);
        if let Some(options) = &families.pre_training {
            self.pre_training = Some(PreTraining::new(
                self.context,
                instances.clone(),
                plan,
                self.healthy.clone(),
                options.clone(),
                searches,
            ));
        }
        self.instances = Some(instances);
        Ok(())
    }

    fn announce(&self, forecast: &Forecast) {
        let log = &self.context.log;
        log.mention(&forecast.to_string());
        log.expect_trainings(forecast.seconds);
        if let (Some(needed), Some(left)) =
            (forecast.seconds, self.options.running.budget.seconds_left())
            && needed > left
        {
            log.note(
                "Trainings are never cut short, so this run may take longer than its time limit.",
            );
        }
    }
}

/// The instances, if the options give a way to get healthy ones. Nothing is trained yet.
pub fn open_instances<'a>(
    options: &Options,
    families: &FamilyOptions,
    context: &'a Context,
) -> Result<Option<Instances<'a>>> {
    let Some(source) = options.retraining.instances(families, options.out_path())? else {
        return Ok(None);
    };
    if let InstanceOptions::Training(training) = &source {
        InputPaths::folders_in(&options.settings).check_output_folder(&training.cache)?;
    }
    Instances::open(context, &source).map(Some)
}

/// The pre-training mutants, of which there are none if that family is not in use.
pub fn plan_for(instances: &Instances, families: &FamilyOptions) -> Result<Plan> {
    match &families.pre_training {
        Some(options) => Plan::new(instances, &options.selected),
        None => Ok(Plan::default()),
    }
}

/// Where the finished pieces of the run with this `identity` are kept, so that it can resume.
pub fn memo_for(
    options: &Options,
    context: &Context,
    folder: &RunFolder,
    identity: &Identity,
) -> Memo {
    // Nothing tells whether the code of an extension has changed, so its work is never reused.
    if !options.extensions.describe().is_empty() {
        return Memo::default();
    }
    let engine = &context.subject().engine;
    // If `auto` could not take its first choice again, what that has done still counts.
    let first = options.running.device.first;
    let first = first.filter(|&first| engine.alternative() == Some(first));
    let backend = first.unwrap_or(engine.device()).name();
    let time_limit = options.running.budget.limit;
    // An edited training script gives other instances, and so other searches.
    let command = options.retraining.command.as_deref();
    let script = command.map(TrainCommand::digest_of);
    let key = format!("{} {backend} {time_limit:?} {script:?}", identity.digest());
    let memo = folder.memo(key.as_bytes());
    memo.marking(folder.path(FIRST_DEVICE), backend)
}
