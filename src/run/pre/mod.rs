//! The pre-training family in a run: its operators, and what it costs to train their mutants.

mod hearings;
mod targets;
mod verdicts;

pub use targets::{IMAGES_PER_TARGET, attack_placebos, choose_targets, search};
pub use verdicts::{Court, Ruling};

use super::instances::{Instances, Program};
use crate::Result;
use crate::mutate::pre::{Configurations, Selection};
use crate::report::NotApplicable;
use crate::score::bisection::most_probes;

/// The mutants of one operator.
pub struct OperatorPlan {
    pub id: String,
    pub programs: Vec<Program>,
    /// If it is bisected, the parameter of each mutant, from the mildest on.
    pub grid: Option<Vec<f64>>,
}

#[derive(Default)]
pub struct Plan {
    pub operators: Vec<OperatorPlan>,
    pub not_applicable: Vec<NotApplicable>,
}

impl Plan {
    /// The mutants in `--mutants`, grouped by what their names start with, or else those of `selected`.
    pub fn new(instances: &Instances, selected: &[String]) -> Result<Self> {
        let mut plan = Self::default();
        for program in &instances.given {
            let id = program.id().split('-').next().unwrap_or_default();
            match plan.operators.iter_mut().find(|operator| operator.id == id) {
                Some(operator) => operator.programs.push(program.clone()),
                None => plan.operators.push(OperatorPlan {
                    id: id.into(),
                    programs: vec![program.clone()],
                    grid: None,
                }),
            }
        }
        let Some(training) = instances.training() else {
            return Ok(plan);
        };
        for (operator, configurations) in Selection::parse(selected)?.configurations(
            &training.recipe,
            &training.data,
            training.trainer.honours(),
        )? {
            let (id, programs) = (
                operator.id.to_owned(),
                configurations
                    .all()
                    .iter()
                    .cloned()
                    .map(Program::Mutated)
                    .collect(),
            );
            match configurations {
                Configurations::NotApplicable(reason) => plan.not_applicable.push(NotApplicable {
                    operator: id,
                    reason,
                }),
                Configurations::Bisected { values, .. } => plan.operators.push(OperatorPlan {
                    id,
                    programs,
                    grid: Some(values),
                }),
                Configurations::Listed(_) => plan.operators.push(OperatorPlan {
                    id,
                    programs,
                    grid: None,
                }),
            }
        }
        Ok(plan)
    }

    /// The mutants that a typical run asks about when it bisects with `sets` sets of images. The sets share
    /// their first probes, and about half of the rest.
    pub fn mutants_to_train(&self, sets: usize) -> usize {
        let count = |operator: &OperatorPlan| {
            let (all, probes) = (
                operator.programs.len(),
                most_probes(operator.programs.len()),
            );
            if operator.grid.is_some() {
                (probes + (sets - 1) * probes.saturating_sub(2) / 2).min(all)
            } else {
                all
            }
        };
        self.operators.iter().map(count).sum()
    }

    /// The mutants of the operators that are not bisected.
    pub fn listed_mutants(&self) -> usize {
        self.operators
            .iter()
            .filter(|operator| operator.grid.is_none())
            .map(|operator| operator.programs.len())
            .sum()
    }
}
