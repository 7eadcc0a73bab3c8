//! Which faults in training `verify` catches in a single model, in a user's words.

use mutaug_datasets::system::terminal;

use super::{Family, MildestCaught, MutantReport, OperatorReport, Report};
use crate::family::CAUGHT_SHARE;
use crate::mutate::pre::{from_strength_on, strength, summary};

impl Report {
    /// For each new image and check, the pre-training operator that it was made for.
    pub(crate) fn operators_of_images(&self) -> Vec<Option<&str>> {
        let mut operators = Vec::new();
        for image in self.marked_images() {
            let mut mutants = self.of(Family::PreTraining);
            let target = mutants.find(|mutant| Some(&mutant.id) == image.target.as_ref());
            operators.push(target.map(|mutant| mutant.operator.as_str()));
        }
        operators
    }

    /// A sentence for each operator about which the run knows enough.
    pub(super) fn caught_faults(&self) -> Vec<String> {
        let sentences =
            self.operators
                .iter()
                .filter_map(|operator| match &operator.mildest_caught {
                    Some(caught) => on_a_grid(operator, caught),
                    None => self.newly_caught(operator),
                });
        sentences.collect()
    }

    fn newly_caught(&self, operator: &OperatorReport) -> Option<String> {
        let is_new = |mutant: &&MutantReport| {
            mutant.operator == operator.operator
                && mutant.gate_before < Some(CAUGHT_SHARE)
                && mutant.gate_after >= Some(CAUGHT_SHARE)
        };
        let mutants = self.of(Family::PreTraining).filter(is_new);
        let ids = Vec::from_iter(mutants.map(|mutant| terminal::name(&mutant.id)));
        let verb = match ids.len() {
            0 => return None,
            1 => "is",
            _ => "are",
        };
        Some(format!("{} {verb} now caught.", ids.join(", ")))
    }
}

fn on_a_grid(operator: &OperatorReport, caught: &MildestCaught) -> Option<String> {
    let Some(after) = &caught.after else {
        let fault = summary(&operator.operator);
        return Some(format!("\"{fault}\" is not caught at any strength."));
    };
    let fault = from_strength_on(after)?;
    Some(match &caught.before {
        Some(before) if before == after => format!("{fault} is caught by the original tests too."),
        Some(before) => format!(
            "{fault} is now caught; it took {} before.",
            strength(before)?
        ),
        None => format!("{fault} is now caught; no strength was before."),
    })
}
