//! Which operators a run uses: names, pins such as `ACH:dense1:sigmoid`, and presets.

use super::operators::{Choice, FROM_DEEPMUTATION, OPERATORS, Operator, Subject};
use super::{Configuration, Configurations};
use crate::train::{Activation, Kind, Recipe, Setting, TrainingSet, suggestion};
use crate::{Error, Result};

const PRESETS: [&str; 4] = ["quick", "deepmetis", "deepcrime", "deepmutation"];
/// In a preset's pin, these stand for the first hidden dense layer and the first convolution.
const DENSE: &str = "@dense";
const CONV: &str = "@conv";
const QUICK: &str = "TCL:40 TRD:80 HLR:90 ARM:@dense";
const DEEPMETIS: &str = "TCL TRD TUD TAN TCO HLR HNE ACH:@dense:sigmoid ARM:@dense RAW:@conv:l1_l2 WCI:@conv:ones OCH:rmsprop";

/// Operators in the order that they were first named.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    operators: Vec<(&'static Operator, Vec<Pin>)>,
}

#[derive(Clone, Debug)]
struct Pin {
    /// What a configuration's id must contain. With none, all the usual ones match.
    words: Vec<String>,
    /// A preset must suit any recipe, so it takes the one nearest configuration.
    nearest: bool,
}

impl Selection {
    /// The names of the presets and operators.
    pub fn names() -> impl Iterator<Item = &'static str> {
        PRESETS
            .into_iter()
            .chain(OPERATORS.iter().map(|operator| operator.id))
    }

    /// Whether an item of `--operators` belongs to this family.
    pub fn claims(item: &str) -> bool {
        let name = item.split(':').next().unwrap_or(item).trim();
        Self::names().any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Each item is a preset, an operator, or an operator and `:`-separated words of its ids.
    pub fn parse(items: &[impl AsRef<str>]) -> Result<Self> {
        let mut selection = Self::default();
        let (deepmutation, deepcrime) = OPERATORS.split_at(FROM_DEEPMUTATION);
        for item in items.iter().map(|item| item.as_ref().trim()) {
            match item.to_lowercase().as_str() {
                "quick" => QUICK
                    .split(' ')
                    .try_for_each(|item| selection.add(item, true)),
                "deepmetis" => DEEPMETIS
                    .split(' ')
                    .try_for_each(|item| selection.add(item, true)),
                "deepcrime" => deepcrime
                    .iter()
                    .try_for_each(|operator| selection.add(operator.id, true)),
                "deepmutation" => deepmutation
                    .iter()
                    .try_for_each(|operator| selection.add(operator.id, true)),
                _ => selection.add(item, false),
            }?;
        }
        Ok(selection)
    }

    fn add(&mut self, item: &str, from_preset: bool) -> Result<()> {
        let mut words = item.split(':').map(|word| word.trim().to_owned());
        let name = words.next().unwrap_or_default();
        let Some(operator) = OPERATORS
            .iter()
            .find(|operator| operator.id.eq_ignore_ascii_case(&name))
        else {
            let hint = if Self::claims(&name) {
                "; a preset takes no values".into()
            } else {
                suggestion(&name, Self::names())
            };
            return Err(Error::Input(format!(
                "--operators: `{item}` is not a pre-training operator{hint}"
            )));
        };
        let pin = Pin {
            words: words.collect(),
            nearest: from_preset && item.contains(':'),
        };
        match self
            .operators
            .iter_mut()
            .find(|(known, _)| known.id == operator.id)
        {
            Some((_, pins)) => pins.push(pin),
            None => self.operators.push((operator, vec![pin])),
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
        let subject = Subject::new(recipe, data)?;
        let configure = |(operator, pins): &(&'static Operator, Vec<Pin>)| {
            if !honours.contains(&operator.setting) {
                let setting = serde_json::to_string(&operator.setting).unwrap_or_default();
                return Ok((
                    *operator,
                    Configurations::NotApplicable(format!(
                        "the training command does not honour {setting}"
                    )),
                ));
            }
            Ok((*operator, configure(operator, pins, &subject)?))
        };
        self.operators.iter().map(configure).collect()
    }
}

fn configure(operator: &Operator, pins: &[Pin], subject: &Subject) -> Result<Configurations> {
    let choices = (operator.choices)(subject);
    if choices.is_empty() {
        return Ok(Configurations::NotApplicable(operator.otherwise.into()));
    }
    let name = |words: &[String], separator: &str| {
        words
            .iter()
            .fold(operator.id.to_owned(), |name, word| name + separator + word)
    };
    let mut chosen = Vec::new();
    for pin in pins {
        let matches = pin.matches(&choices, subject);
        if matches.is_empty() {
            let (pin, known) = (
                name(&pin.words, ":"),
                choices
                    .iter()
                    .map(|choice| name(&choice.words, ":"))
                    .collect::<Vec<_>>(),
            );
            let hint = suggestion(&pin, known.iter().map(String::as_str));
            return Err(Error::Input(format!(
                "--operators: `{pin}` is no fault of this recipe{hint}"
            )));
        }
        chosen.extend(matches);
    }
    chosen.sort_unstable();
    chosen.dedup();
    let configuration = |&index: &usize| Configuration {
        id: name(&choices[index].words, "-"),
        fault: choices[index].fault.clone(),
    };
    let all = chosen.iter().map(configuration).collect();
    Ok(
        match choices.iter().map(|choice| choice.grid_value).collect() {
            Some(values) if pins.iter().any(|pin| pin.words.is_empty()) => {
                Configurations::Bisected { grid: all, values }
            }
            _ => Configurations::Listed(all),
        },
    )
}

impl Pin {
    fn matches(&self, choices: &[Choice], subject: &Subject) -> Vec<usize> {
        let words: Vec<&str> = self
            .words
            .iter()
            .map(|word| resolve(word, subject).unwrap_or(word))
            .collect();
        // Layers answer to their own names too, and `l1+l2` to `l1_l2`.
        let hits = |choice: &Choice| -> Vec<bool> {
            let names = || {
                choice
                    .words
                    .iter()
                    .map(String::as_str)
                    .chain(choice.fault.layer())
            };
            let plain = |word: &str| word.to_lowercase().replace('+', "_");
            words
                .iter()
                .map(|word| names().any(|name| plain(name) == plain(word)))
                .collect()
        };
        let indices = 0..choices.len();
        if self.nearest {
            return indices
                .rev()
                .max_by_key(|&index| hits(&choices[index]))
                .into_iter()
                .collect();
        }
        let wanted = |choice: &Choice| {
            if words.is_empty() {
                !choice.on_request
            } else {
                !hits(choice).contains(&false)
            }
        };
        indices.filter(|&index| wanted(&choices[index])).collect()
    }
}

/// The layer that a preset's placeholder stands for.
fn resolve<'a>(word: &str, subject: &'a Subject) -> Option<&'a str> {
    let mut activated = subject
        .hidden()
        .iter()
        .filter(|(_, layer)| layer.activation != Activation::Linear);
    let found = match word {
        DENSE => activated
            .clone()
            .find(|(_, layer)| matches!(layer.kind, Kind::Dense { .. }))
            .or(activated.next_back()),
        CONV => subject
            .layers
            .iter()
            .find(|(_, layer)| matches!(layer.kind, Kind::Conv { .. })),
        _ => None,
    };
    found.map(|(word, _)| word.as_str())
}
