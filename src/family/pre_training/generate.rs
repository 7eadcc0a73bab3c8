//! The search's side of the family. It is given guides and screens, and cannot load a judge.

use super::plan::{OperatorPlan, Plan};
use crate::Result;
use crate::family::context::Context;
use crate::family::gate::{CAUGHT_SHARE, GateGroup, MIN_HEALTHY};
use crate::family::instances::{Panels, Program};
use crate::family::results::Family;
use crate::family::{Request, Searcher, Survivor};
use crate::model::Graph;
use crate::mutate::Role;
use crate::observer::stage;
use crate::search::{
    GeneratedTest, IMAGES_PER_TARGET, Panel, Quota, against_instances, without_mutants,
};
use crate::stats::{Confirm, KillTest, Reading, mean, mildest_killed, share, strongest_survivor};
use crate::subject::Tests;

/// While bisecting for a target, screens that are worse than the healthy ones with a p-value below
/// this are taken for a kill. That spares training the guides, and a wrong guess is corrected
/// later.
const LIKELY_P: f64 = 0.15;
/// With fewer screens, their p-value says too little to steer by.
const MIN_SCREENS_TO_STEER: usize = 3;

/// Finds the mutants that survive the tests, as far as guides and screens can tell.
pub struct TargetChooser<'a> {
    context: &'a Context<'a>,
    panels: Panels<'a>,
    kill_test: KillTest,
    healthy_accuracies: Vec<f64>,
    /// If present, a mutant survives unless the gate fails most of its single instances. Those are
    /// the ones with an accuracy below this.
    min_passing_accuracy: Option<f64>,
}

impl<'a> TargetChooser<'a> {
    pub fn new(
        context: &'a Context,
        panels: Panels<'a>,
        healthy: &Panel,
        kill_test: KillTest,
        goes_by_gate: bool,
    ) -> Result<Self> {
        let healthy_accuracies = accuracies(context, &all_of(healthy))?;
        let tests = context.tests().len();
        Ok(Self {
            min_passing_accuracy: (goes_by_gate && healthy_accuracies.len() >= MIN_HEALTHY)
                .then(|| min_passing_accuracy(&healthy_accuracies, tests)),
            context,
            panels,
            kill_test,
            healthy_accuracies,
        })
    }

    /// Every survivor of a listed operator, and the most aggressive one of a bisected operator.
    pub fn choose(&self, plan: &Plan) -> Result<Vec<Survivor>> {
        let mut targets = Vec::new();
        for operator in &plan.operators {
            for program in self.survivors_of(operator)? {
                if self.min_passing_accuracy.is_some() && self.seems_better(program)? {
                    continue;
                }
                targets.push(Survivor {
                    id: program.id().into(),
                    operator: operator.id.clone(),
                    family: Family::PreTraining,
                    role: Role::Targeted,
                });
            }
        }
        Ok(targets)
    }

    fn survivors_of<'p>(&self, operator: &'p OperatorPlan) -> Result<Vec<&'p Program>> {
        let programs = &operator.programs;
        let mut survivors = Vec::new();
        if operator.grid.is_some() {
            let killed_from = mildest_killed(programs.len(), Confirm::Survivor, |at, sure| {
                self.read(&programs[at], sure)
            })?;
            if let Some(strongest) = strongest_survivor(programs.len(), killed_from) {
                survivors.push(&programs[strongest]);
            }
        } else {
            for program in programs {
                if !self.is_killed(program)? {
                    survivors.push(program);
                }
            }
        }
        Ok(survivors)
    }

    fn read(&self, program: &Program, must_be_sure: bool) -> Result<Reading> {
        let can_steer = self.min_passing_accuracy.is_none()
            && self.panels.roles().screens.len() >= MIN_SCREENS_TO_STEER;
        if must_be_sure || !can_steer {
            self.is_killed(program).map(Reading::Sure)
        } else {
            self.looks_killed(program).map(Reading::Likely)
        }
    }

    /// By the guides and the screens. A mutant whose guides all diverge is no use as a target.
    fn is_killed(&self, program: &Program) -> Result<bool> {
        let panel = self.panels.panel(program)?;
        if panel.guides.is_empty() {
            return Ok(true);
        }
        let accuracies = accuracies(self.context, &all_of(&panel))?;
        if let Some(least) = self.min_passing_accuracy {
            let failed = share(accuracies.iter().map(|&accuracy| accuracy < least));
            return Ok(failed >= Some(CAUGHT_SHARE));
        }
        let healthy = &self.healthy_accuracies;
        Ok(self.kill_test.compare(healthy, &accuracies).killed())
    }

    /// Images against such a mutant would make the gate fail a change for the better.
    fn seems_better(&self, program: &Program) -> Result<bool> {
        let accuracies = accuracies(self.context, &all_of(&self.panels.panel(program)?))?;
        Ok(mean(accuracies) > mean(self.healthy_accuracies.iter().copied()))
    }

    /// By the screens alone.
    fn looks_killed(&self, program: &Program) -> Result<bool> {
        let screens = self.panels.screens(program)?;
        let accuracies = accuracies(self.context, &screens)?;
        let comparison = KillTest::Welch.compare(&self.healthy_accuracies, &accuracies);
        let mostly_diverged = screens.len() < 2;
        Ok(mostly_diverged || (comparison.effect_size > 0.0 && comparison.p_value < LIKELY_P))
    }
}

/// What `verify` would ask of a model on the original `tests` alone.
fn min_passing_accuracy(healthy: &[f64], tests: usize) -> f64 {
    let failures = healthy
        .iter()
        .map(|accuracy| ((1.0 - accuracy) * tests as f64).round() as usize);
    let allowed = GateGroup::all(tests, &[])[0].allowed(&Vec::from_iter(failures));
    (tests - allowed) as f64 / tests as f64
}

fn all_of(panel: &Panel) -> Vec<Graph> {
    [&panel.screens[..], &panel.guides].concat()
}

/// The accuracy of each graph on the original tests.
fn accuracies(context: &Context, graphs: &[Graph]) -> Result<Vec<f64>> {
    let answers = context.answers(graphs, Tests::Set(context.tests()))?;
    Ok(answers.into_iter().filter_map(share).collect())
}

/// Images that bring each of the `targets` up to an equal share of the request's images.
pub fn against_targets(
    searcher: Searcher,
    panels: Panels,
    targets: &[&Program],
    request: &Request,
) -> Result<Vec<GeneratedTest>> {
    let Searcher { search, strategy } = searcher;
    let observer = search.observer;
    observer.stage(stage::SEARCHING_RETRAINED, targets.len() as u64);
    if !strategy.looks_at_mutants() {
        return without_mutants(&search, strategy, request.max_images);
    }
    let equal_share = request.max_images.div_ceil(targets.len().max(1));
    let per_target = equal_share.min(IMAGES_PER_TARGET);
    let mut quotas = Vec::new();
    for target in targets {
        let kept = request
            .kept
            .iter()
            .filter(|image| image.origin.target.as_deref() == Some(target.id()))
            .count();
        quotas.push(Quota {
            name: target.id(),
            images: per_target.saturating_sub(kept),
        });
    }
    let load_panel = |position: usize| panels.panel(targets[position]);
    against_instances(&search, strategy, &quotas, load_panel, request.kept)
}
