//! The mutants that the selected operators could make, and how many of them a run will train.

use crate::Result;
use crate::family::instances::{Instances, Program, operator_in_name};
use crate::family::results::NotApplicable;
use crate::mutate::pre::{Configurations, Selection};
use crate::stats::max_probes;

/// The bisections of one operator with different images begin with the same two probes.
const SHARED_PROBES: usize = 2;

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
    /// The mutants in `--mutants` or, where instances are trained, those of the `selected`
    /// operators.
    pub fn new(instances: &Instances, selected: &[String]) -> Result<Self> {
        let Some(training) = instances.training() else {
            return Ok(Self::of_given(&instances.given));
        };
        let honoured = training.trainer.honours();
        let selection = Selection::parse(selected)?;
        let operators = selection.configurations(&training.recipe, &training.data, honoured)?;
        let mut plan = Self::default();
        for (operator, configurations) in operators {
            let id = operator.id.to_owned();
            let programs = configurations.all().iter().cloned().map(Program::Mutated);
            let programs = programs.collect();
            let grid = match configurations {
                Configurations::Bisected { values, .. } => Some(values),
                Configurations::Listed(_) => None,
                Configurations::NotApplicable(reason) => {
                    plan.not_applicable.push(NotApplicable {
                        operator: id,
                        reason,
                    });
                    continue;
                }
            };
            plan.operators.push(OperatorPlan { id, programs, grid });
        }
        Ok(plan)
    }

    fn of_given(programs: &[Program]) -> Self {
        let mut plan = Self::default();
        for program in programs {
            let id = operator_in_name(program.id());
            match plan.operators.iter_mut().find(|operator| operator.id == id) {
                Some(operator) => operator.programs.push(program.clone()),
                None => plan.operators.push(OperatorPlan {
                    id: id.into(),
                    programs: vec![program.clone()],
                    grid: None,
                }),
            }
        }
        plan
    }

    /// Every mutant of every operator.
    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        self.operators
            .iter()
            .flat_map(|operator| &operator.programs)
    }

    pub fn program(&self, id: &str) -> Option<&Program> {
        self.programs().find(|program| program.id() == id)
    }

    /// The id of the operator of the mutant with this `id`.
    pub fn operator_of(&self, id: &str) -> Option<&str> {
        let has_it =
            |operator: &&OperatorPlan| operator.programs.iter().any(|program| program.id() == id);
        Some(&self.operators.iter().find(has_it)?.id)
    }

    /// The number of mutants of the operators that are not bisected.
    pub fn listed_mutants(&self) -> usize {
        self.operators
            .iter()
            .filter(|operator| operator.grid.is_none())
            .map(|operator| operator.programs.len())
            .sum()
    }

    /// The number of mutants that a typical run trains to choose its targets.
    pub fn mutants_for_targets(&self) -> usize {
        self.mutants_probed(1)
    }

    /// The number of mutants whose judges a typical run trains. It bisects with the training set,
    /// with the tests and, if it `searches`, with the enlarged set.
    pub fn mutants_to_judge(&self, searches: bool) -> usize {
        self.mutants_probed(if searches { 3 } else { 2 })
    }

    fn mutants_probed(&self, bisections: usize) -> usize {
        let mut total = 0;
        for operator in &self.operators {
            let all = operator.programs.len();
            if operator.grid.is_none() {
                total += all;
                continue;
            }
            let probes = max_probes(all);
            // A further bisection also shares about half of its later probes with the first.
            let further = (bisections - 1) * probes.saturating_sub(SHARED_PROBES) / 2;
            total += (probes + further).min(all);
        }
        total
    }
}
