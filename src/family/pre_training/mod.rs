//! Pre-training mutants: faults in the data or the recipe, with which the model is trained again.
//!
//! Training is random, so a mutant is many instances, and a kill is a statistical test of their
//! accuracies against those of healthy instances. An operator with a parameter is bisected to find
//! the mildest fault that is killed.

mod evaluate;
mod forecast;
mod generate;
mod kill_test;
mod placebos;
mod plan;

use std::cell::RefCell;
use std::rc::Rc;

pub use forecast::Forecast;
pub use plan::Plan;

use self::evaluate::{Evaluator, Untrained};
use self::generate::TargetChooser;
use self::kill_test::SequentialKillTest;
use super::context::Context;
use super::instances::{Instances, Program, Training};
use super::outcomes::Outcomes;
use super::results::{Family, MutantReport, OperatorReport};
use super::{BaselineResult, Evaluation, Evidence, MutantFamily, Request, Searcher, Survivor};
use crate::Result;
use crate::observer::Observer;
use crate::search::{GeneratedTest, IMAGES_PER_TARGET, Panel};
use crate::stats::KillTest;

#[derive(Clone)]
pub struct PreTrainingOptions {
    /// The items of `--operators` that belong to this family.
    pub selected: Vec<String>,
    pub kill_test: KillTest,
    pub placebos: usize,
}

pub struct PreTraining<'a> {
    context: &'a Context<'a>,
    pub instances: Rc<Instances<'a>>,
    pub plan: Rc<Plan>,
    /// The healthy guides and screens.
    healthy: Panel,
    options: PreTrainingOptions,
    /// Whether the run searches, and so has an enlarged set to bisect with.
    searches: bool,
    /// It remembers every answer of a judge, since judges are expensive to train and to load.
    evaluator: RefCell<Evaluator<'a>>,
}

impl<'a> PreTraining<'a> {
    /// Nothing is trained until a method needs it.
    pub fn new(
        context: &'a Context,
        instances: Rc<Instances<'a>>,
        plan: Plan,
        healthy: Panel,
        options: PreTrainingOptions,
        searches: bool,
    ) -> Self {
        let plan = Rc::new(plan);
        let kill_test = SequentialKillTest::new(context, instances.clone(), options.kill_test);
        let evaluator = Evaluator::new(context, kill_test, plan.clone());
        Self {
            context,
            instances,
            plan,
            healthy,
            options,
            searches,
            evaluator: RefCell::new(evaluator),
        }
    }

    /// Enters in `outcomes` what the judges of the reported `mutants` make of the `images`.
    pub fn record_outcomes(
        &self,
        mutants: &[MutantReport],
        operators: &[OperatorReport],
        images: &[GeneratedTest],
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        let mut evaluator = self.evaluator.borrow_mut();
        evaluator.record_outcomes(mutants, operators, images, outcomes)
    }

    fn programs(&self, survivors: &[Survivor]) -> Vec<&Program> {
        survivors
            .iter()
            .filter_map(|survivor| self.plan.program(&survivor.id))
            .collect()
    }
}

impl MutantFamily for PreTraining<'_> {
    fn kind(&self) -> Family {
        Family::PreTraining
    }

    /// They are chosen with guides and screens alone, so the judges may disagree about some.
    fn survivors(&self) -> Result<Vec<Survivor>> {
        let panels = self.instances.panels();
        let trainings = self.plan.mutants_for_targets() * panels.roles().panel_size();
        self.context.log.stage("Training", trainings as u64);
        let kill_test = self.options.kill_test;
        let goes_by_gate = self.instances.vary_their_data();
        TargetChooser::new(self.context, panels, &self.healthy, kill_test, goes_by_gate)?
            .choose(&self.plan)
    }

    fn image_quota(&self, targets: &[Survivor], share: Option<usize>) -> usize {
        let wanted = IMAGES_PER_TARGET * targets.len();
        share.map_or(wanted, |share| share.min(wanted))
    }

    fn generate(&self, searcher: Searcher, request: &Request) -> Result<Vec<GeneratedTest>> {
        let targets = self.programs(request.targets);
        generate::against_targets(searcher, self.instances.panels(), &targets, request)
    }

    fn kills(&self, mutants: &[Survivor], evidence: Evidence) -> Result<Vec<bool>> {
        let mut evaluator = self.evaluator.borrow_mut();
        self.programs(mutants)
            .into_iter()
            .map(|program| evaluator.kills(program, evidence))
            .collect()
    }

    fn evaluate(
        &self,
        images: &[GeneratedTest],
        targets: &[Survivor],
        outcomes: &mut Outcomes,
    ) -> Result<Evaluation> {
        let log = &self.context.log;
        let judges = self.instances.roles.judges.len();
        let trainings = self.plan.mutants_to_judge(self.searches) * judges;
        log.stage("Training and judging", trainings as u64);
        // Every target gets a verdict from all its judges, whether or not bisection asks about it.
        self.kills(targets, Evidence::TestsWith(&[]))?;

        let scored = &images[..outcomes.scored];
        if self.instances.vary_their_data() {
            let mut evaluator = self.evaluator.borrow_mut();
            evaluator.bisect_by_gate(self.context, scored)?;
        }
        let mut evaluation = self.evaluator.borrow_mut().evaluate(scored, targets)?;
        outcomes.pre_training_curve = self.evaluator.borrow_mut().curve(scored)?;
        log.stage("Judging", 0);
        self.record_outcomes(&evaluation.mutants, &evaluation.operators, images, outcomes)?;
        placebos::evaluate(self, images, &mut evaluation, outcomes)?;
        Ok(evaluation)
    }

    fn score_curve(&self, images: &[GeneratedTest]) -> Result<Vec<f64>> {
        let mut evaluator = self.evaluator.borrow_mut();
        let before = evaluator.score(&[], Untrained::Train)?;
        // The curve trains nothing, so the mutants that its last point needs are trained first.
        evaluator.score(images, Untrained::Train)?;
        Ok(before.into_iter().chain(evaluator.curve(images)?).collect())
    }

    /// Unless trainings are quick, it makes none. An untrained mutant then counts as killed, which
    /// can only favour the baseline.
    fn baseline_result(
        &self,
        images: &[GeneratedTest],
        _max_mutants: usize,
    ) -> Result<BaselineResult> {
        let mut evaluator = self.evaluator.borrow_mut();
        let untrained = match self.instances.training().is_some_and(Training::is_quick) {
            true => Untrained::Train,
            false => Untrained::AssumeKilled,
        };
        Ok(BaselineResult {
            score: evaluator.score(images, untrained)?,
            kills: Default::default(),
        })
    }

    fn attack_placebos(&self, searcher: Searcher) -> Result<Vec<(String, bool)>> {
        placebos::attack(self, searcher)
    }
}
