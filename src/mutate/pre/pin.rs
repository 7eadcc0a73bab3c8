//! Pins, such as the `dense1:sigmoid` of `ACH:dense1:sigmoid`, which narrow an operator's faults.

use super::choice::Choice;
use super::program::{NamedLayer, Program};
use crate::train::Kind;

/// In a preset's pin, these stand for the first hidden dense layer and the first convolution.
const DENSE: &str = "@dense";
const CONV: &str = "@conv";

#[derive(Clone, Debug)]
pub struct Pin {
    /// What a configuration's id must contain. With none, all the usual ones match.
    pub words: Vec<String>,
    /// A preset must suit any recipe, so its pins take the one nearest configuration.
    pub takes_nearest: bool,
}

impl Pin {
    /// The positions of the `choices` that this pin selects.
    pub fn matches(&self, choices: &[Choice], program: &Program) -> Vec<usize> {
        let words: Vec<&str> = self
            .words
            .iter()
            .map(|word| resolve(word, program))
            .collect();
        let positions = 0..choices.len();
        if self.takes_nearest {
            // Earlier words weigh more. Of equals, `max_by_key` gives the last: here the first.
            let nearest = positions
                .rev()
                .max_by_key(|&at| matched_words(&choices[at], &words));
            return Vec::from_iter(nearest);
        }
        if words.is_empty() {
            return positions.filter(|&at| !choices[at].on_request).collect();
        }
        positions
            .filter(|&at| words.iter().all(|word| is_named(&choices[at], word)))
            .collect()
    }
}

fn matched_words(choice: &Choice, words: &[&str]) -> Vec<bool> {
    words.iter().map(|word| is_named(choice, word)).collect()
}

/// Whether `word` is in the choice's id, or is its layer's name in the recipe.
fn is_named(choice: &Choice, word: &str) -> bool {
    let word = normalised(word);
    let in_id = choice.words.iter().map(String::as_str);
    in_id
        .chain(choice.fault.layer())
        .any(|name| normalised(name) == word)
}

/// Case does not matter, and `l1+l2` is `l1_l2`.
fn normalised(word: &str) -> String {
    word.to_lowercase().replace('+', "_")
}

/// The layer that `word` stands for if it is a placeholder, and otherwise the word itself.
fn resolve<'a>(word: &'a str, program: &'a Program) -> &'a str {
    let layer = match word {
        DENSE => first_hidden_dense(program),
        CONV => program
            .layers
            .iter()
            .find(|named| matches!(named.layer.kind, Kind::Conv { .. })),
        _ => None,
    };
    layer.map_or(word, |named| &named.word)
}

/// Of the hidden layers with an activation, the first dense one, or else the last one of any kind.
fn first_hidden_dense<'a>(program: &'a Program) -> Option<&'a NamedLayer<'a>> {
    let mut activated = program
        .hidden_layers()
        .iter()
        .filter(|named| named.has_activation());
    let dense = activated
        .clone()
        .find(|named| matches!(named.layer.kind, Kind::Dense { .. }));
    dense.or(activated.next_back())
}
