//! Which operators a run uses: names, pins such as `ACH:dense1:sigmoid`, and presets.

use std::collections::BTreeSet;

use super::choice::Choice;
use super::configuration::{Configuration, Configurations};
use super::operators::{self, DEEPCRIME, DEEPMUTATION, Operator};
use super::pin::Pin;
use super::program::Program;
use crate::train::{Recipe, Setting, TrainingSet, suggestion};
use crate::{Error, Result};

const PRESETS: [&str; 5] = [
    "quick",
    "finetuning",
    "deepmetis",
    "deepcrime",
    "deepmutation",
];
const FINE_TUNING: [&str; 7] = ["TLN", "TCC", "TFC", "TPM", "TRD", "TAN", "HNE"];
const QUICK: [&str; 4] = ["TCL:40", "TRD:80", "HLR:90", "ARM:@dense"];
const DEEPMETIS: [&str; 12] = [
    "TCL",
    "TRD",
    "TUD",
    "TAN",
    "TCO",
    "HLR",
    "HNE",
    "ACH:@dense:sigmoid",
    "ARM:@dense",
    "RAW:@conv:l1_l2",
    "WCI:@conv:ones",
    "OCH:rmsprop",
];

/// Operators in the order that they were first named.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    selected: Vec<Selected>,
}

/// An operator, with a pin for each time that it was named.
#[derive(Clone, Debug)]
struct Selected {
    operator: &'static Operator,
    pins: Vec<Pin>,
}

impl Selection {
    /// The names of the presets and operators.
    pub fn names() -> impl Iterator<Item = &'static str> {
        let ids = operators::all().map(|operator| operator.id);
        PRESETS.into_iter().chain(ids)
    }

    /// Whether an item of `--operators` belongs to this family.
    pub fn claims(item: &str) -> bool {
        let name = item.split(':').next().unwrap_or(item).trim();
        Self::names().any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Each item is a preset, an operator, or an operator and `:`-separated words of its ids.
    pub fn parse(items: &[impl AsRef<str>]) -> Result<Self> {
        let mut selection = Self::default();
        for item in items {
            let item = item.as_ref().trim();
            let Some(members) = preset(item) else {
                selection.add(item, false)?;
                continue;
            };
            for member in members {
                selection.add(member, true)?;
            }
        }
        Ok(selection)
    }

    pub fn operator_count(&self) -> usize {
        self.selected.len()
    }

    fn add(&mut self, item: &str, from_preset: bool) -> Result<()> {
        let mut words = item.split(':').map(|word| word.trim().to_owned());
        let name = words.next().unwrap_or_default();
        let operator = operators::all()
            .find(|operator| operator.id.eq_ignore_ascii_case(&name))
            .ok_or_else(|| unknown_operator(item, &name))?;
        let words: Vec<String> = words.collect();
        let pin = Pin {
            takes_nearest: from_preset && !words.is_empty(),
            words,
        };
        let earlier = self
            .selected
            .iter_mut()
            .find(|selected| selected.operator.id == operator.id);
        match earlier {
            Some(selected) => selected.pins.push(pin),
            None => self.selected.push(Selected {
                operator,
                pins: vec![pin],
            }),
        }
        Ok(())
    }

    /// What each operator can do, given the settings that the trainer `honours`. Fails if the
    /// recipe does not fit the data, or a pin matches nothing.
    pub fn configurations(
        &self,
        recipe: &Recipe,
        data: &TrainingSet,
        honours: &[Setting],
    ) -> Result<Vec<(&'static Operator, Configurations)>> {
        let program = Program::new(recipe, data)?;
        let mut found = Vec::new();
        for selected in &self.selected {
            found.push((selected.operator, selected.configure(&program, honours)?));
        }
        Ok(found)
    }
}

/// The items that a preset stands for, if `name` is one.
fn preset(name: &str) -> Option<Vec<&'static str>> {
    match name.to_lowercase().as_str() {
        "quick" => Some(QUICK.to_vec()),
        "finetuning" => Some(FINE_TUNING.to_vec()),
        "deepmetis" => Some(DEEPMETIS.to_vec()),
        "deepcrime" => Some(DEEPCRIME.iter().map(|operator| operator.id).collect()),
        "deepmutation" => Some(DEEPMUTATION.iter().map(|operator| operator.id).collect()),
        _ => None,
    }
}

fn unknown_operator(item: &str, name: &str) -> Error {
    let hint = if Selection::claims(name) {
        "; a preset takes no values".to_owned()
    } else {
        suggestion(name, Selection::names())
    };
    Error::Input(format!(
        "--operators: `{item}` is not a pre-training operator{hint}"
    ))
}

impl Selected {
    fn configure(&self, program: &Program, honours: &[Setting]) -> Result<Configurations> {
        let operator = self.operator;
        if !honours.contains(&operator.setting) {
            let setting = serde_json::to_string(&operator.setting).unwrap_or_default();
            let reason = format!("the training command does not honour {setting}");
            return Ok(Configurations::NotApplicable(reason));
        }
        let choices = (operator.choices)(program);
        if choices.is_empty() {
            return Ok(Configurations::NotApplicable(operator.why_none.into()));
        }

        let mut chosen = BTreeSet::new();
        for pin in &self.pins {
            let matches = pin.matches(&choices, program);
            if matches.is_empty() {
                return Err(self.unknown_pin(pin, &choices));
            }
            chosen.extend(matches);
        }
        let configurations = chosen
            .into_iter()
            .map(|at| Configuration {
                id: self.name_with(&choices[at].words, "-"),
                fault: choices[at].fault.clone(),
            })
            .collect();

        // Bisection needs the whole grid, which only a name without a pin asks for.
        let is_whole = self.pins.iter().any(|pin| pin.words.is_empty());
        let grid_values = choices.iter().map(|choice| choice.grid_value).collect();
        Ok(match grid_values {
            Some(values) if is_whole => Configurations::Bisected {
                grid: configurations,
                values,
            },
            _ => Configurations::Listed(configurations),
        })
    }

    fn unknown_pin(&self, pin: &Pin, choices: &[Choice]) -> Error {
        let item = self.name_with(&pin.words, ":");
        let known: Vec<String> = choices
            .iter()
            .map(|choice| self.name_with(&choice.words, ":"))
            .collect();
        let hint = suggestion(&item, known.iter().map(String::as_str));
        Error::Input(format!(
            "--operators: `{item}` is no fault of this recipe{hint}"
        ))
    }

    /// The operator's id, followed by `words`.
    fn name_with(&self, words: &[String], separator: &str) -> String {
        [&[self.operator.id.to_owned()], words]
            .concat()
            .join(separator)
    }
}
