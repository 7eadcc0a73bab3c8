//! Finds a label among the names of the classes, however either is spelled.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::text;

/// Class names in the order of the model's outputs.
pub(crate) struct ClassList {
    pub names: Vec<String>,
    /// Where they come from, for messages.
    pub source: String,
    /// The class of each accepted spelling. A spelling that two classes share identifies neither.
    positions: HashMap<String, Option<usize>>,
}

/// Given a class's index and name. They are in the order of preference.
const WAYS_TO_SPELL: [fn(usize, &str) -> Option<String>; 7] = [
    |_, name| Some(name.to_owned()),
    |_, name| Some(folded(name)),
    |_, name| split_identifier(name).map(|(identifier, _)| identifier.to_owned()),
    |_, name| words(name),
    |index, name| words(&format!("{index} {name}")),
    |_, name| words(without_identifier(name)),
    |_, name| words(first_synonym(name)),
];

impl ClassList {
    pub fn new(names: Vec<String>, source: String) -> Self {
        let mut positions = HashMap::new();
        for spell in WAYS_TO_SPELL {
            let mut found = HashMap::new();
            for (class, name) in names.iter().enumerate() {
                if let Some(spelling) = spell(class, name) {
                    found
                        .entry(spelling)
                        .and_modify(|shared| *shared = None)
                        .or_insert(Some(class));
                }
            }
            for (spelling, class) in found {
                positions.entry(spelling).or_insert(class);
            }
        }
        Self {
            names,
            source,
            positions,
        }
    }

    pub fn position(&self, label: &str) -> Option<usize> {
        self.look_up(label)
            .or_else(|| self.look_up(&folded(label)))
            .or_else(|| self.look_up(&words(label)?))
            .or_else(|| self.look_up(&words(first_synonym(label))?))
    }

    /// The same for the name that another list has at `index`. That tells apart two classes of one
    /// name, such as ImageNet's cranes.
    pub fn position_of_listed(&self, index: usize, name: &str) -> Option<usize> {
        let spelled = |name: &str| words(first_synonym(name));
        let is_alike = |own: &String| own == name || (spelled(own) == spelled(name));
        let in_place = self.names.get(index).is_some_and(is_alike) && !text::is_number(name);
        self.position(name).or(in_place.then_some(index))
    }

    pub fn are_numbers(&self) -> bool {
        self.names.iter().all(|name| text::is_number(name))
    }

    /// Whether the names stand after the numbers 1, 2, 3 and so on.
    pub fn counts_from_one(&self) -> bool {
        let numbers = self
            .names
            .iter()
            .map(|name| split_identifier(name)?.0.parse().ok());
        numbers.eq((1..=self.names.len()).map(Some))
    }

    fn look_up(&self, spelling: &str) -> Option<usize> {
        *self.positions.get(spelling)?
    }
}

/// `name` in lower case, with composed accents and single spaces between its words.
pub(super) fn folded(name: &str) -> String {
    let composed: String = name.to_lowercase().nfc().collect();
    Vec::from_iter(composed.split_whitespace()).join(" ")
}

/// Like [`folded`], with spaces for underscores and hyphens. A number has no such spelling.
fn words(name: &str) -> Option<String> {
    (!text::is_number(name)).then(|| folded(&name.replace(['_', '-'], " ")))
}

/// A first word with a digit in it, such as `n01440764` in ImageNet's list, and the rest.
fn split_identifier(name: &str) -> Option<(&str, &str)> {
    let (word, rest) = name.split_once(|c: char| c.is_whitespace() || c == ',' || c == ';')?;
    word.contains(|c: char| c.is_ascii_digit())
        .then_some((word, rest.trim_start()))
}

pub(crate) fn without_identifier(name: &str) -> &str {
    split_identifier(name).map_or(name, |(_, rest)| rest)
}

/// Of a name like "n01440764 tench, Tinca tinca".
fn first_synonym(name: &str) -> &str {
    let synonyms = without_identifier(name);
    synonyms
        .split_once(", ")
        .map_or(synonyms, |(first, _)| first)
}
