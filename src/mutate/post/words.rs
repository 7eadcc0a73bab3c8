//! Says what a mutant's fault is, like "blocks neuron 12 of dense".

use super::mutant::Mutant;
use crate::model::Edit;

/// More neurons than this are counted, and not listed.
const MAX_LISTED_NEURONS: usize = 4;

impl Mutant {
    /// `layer` is what to call its layer, and `summary` what its operator does in general.
    pub fn in_words(&self, layer: &str, summary: &str) -> String {
        let neurons = self.neurons();
        let strength = &self.strength;
        let weights = strength.split(", ").next().unwrap_or_default();
        match self.operator.as_str() {
            "GF" => format!("adds noise to {weights} in {layer}"),
            "WI" => format!("weakens {weights} in {layer}{}", self.remainder()),
            "WS" => format!("shuffles the weights of {neurons} of {layer}"),
            "NEB" => format!("blocks {neurons} of {layer}"),
            "NAI" => format!("inverts {neurons} of {layer}"),
            "NS" => format!("swaps {neurons} of {layer}"),
            "NI" => format!("weakens {neurons} of {layer}{}", self.remainder()),
            "LD" => format!("skips {layer}"),
            "LAm" => format!("adds a layer after {layer}"),
            "AFRm" => format!("drops the activation of {layer}"),
            _ if self.is_release_fault() => format!("{summary}: {strength}"),
            _ if strength.is_empty() => format!("{summary}, in {layer}"),
            _ => format!("{summary}, in {layer} ({strength})"),
        }
    }

    fn neurons(&self) -> String {
        let mut neurons = Vec::new();
        for edit in &self.edits {
            match edit {
                Edit::Rewire { neurons: own, .. } => {
                    neurons.extend(own.iter().map(|connection| connection.neuron));
                }
                Edit::ShuffleWeights { rows, .. } => neurons.extend(rows),
                _ => {}
            }
        }
        neurons.sort_unstable();
        let numbers = Vec::from_iter(neurons.iter().map(usize::to_string));
        match &numbers[..] {
            [only] => format!("neuron {only}"),
            [first @ .., last] if numbers.len() <= MAX_LISTED_NEURONS && self.edits.len() == 1 => {
                format!("neurons {} and {last}", first.join(", "))
            }
            _ => format!("{} neurons", numbers.len()),
        }
    }

    /// What a weakening leaves, like " to 25%".
    fn remainder(&self) -> String {
        let factor = match self.edits.first() {
            Some(Edit::ScaleWeights { factor, .. }) => Some(*factor),
            Some(Edit::Rewire { neurons, .. }) => neurons.first().map(|first| first.factor),
            _ => None,
        };
        factor.map_or(String::new(), |factor| {
            format!(" to {:.0}%", 100.0 * factor)
        })
    }
}
