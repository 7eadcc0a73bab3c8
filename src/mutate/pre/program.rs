//! The unmutated training program, as the operators see it.

use std::collections::HashSet;

use super::data::{Class, classes};
use crate::Result;
use crate::train::{Activation, Layer, Network, Recipe, TrainingSet};

/// A layer's name goes into file names, whose length is limited.
const MAX_WORD_LEN: usize = 60;

/// A recipe with its data.
pub struct Program<'a> {
    pub recipe: &'a Recipe,
    pub data: &'a TrainingSet,
    /// The commonest first.
    pub classes: Vec<Class>,
    pub layers: Vec<NamedLayer<'a>>,
    /// The names of the layers whose output has the shape of their input.
    pub shape_preserving: Vec<String>,
}

pub struct NamedLayer<'a> {
    /// Its name in mutant ids, which is unique and safe in a file name.
    pub word: String,
    pub layer: &'a Layer,
}

impl NamedLayer<'_> {
    pub fn has_activation(&self) -> bool {
        self.layer.activation != Activation::Linear
    }
}

impl<'a> Program<'a> {
    /// Fails if the recipe does not fit the data.
    pub fn new(recipe: &'a Recipe, data: &'a TrainingSet) -> Result<Self> {
        let shape_preserving = Network::new(recipe, data, 0)?.shape_preserving;
        let mut taken = HashSet::new();
        let layers = recipe
            .layers
            .iter()
            .map(|layer| NamedLayer {
                word: unique_word(&layer.name, &mut taken),
                layer,
            })
            .collect();
        Ok(Self {
            recipe,
            data,
            classes: classes(data),
            layers,
            shape_preserving,
        })
    }

    /// The layers before the last one with weights.
    pub fn hidden_layers(&self) -> &[NamedLayer<'a>] {
        let last = self
            .layers
            .iter()
            .rposition(|named| named.layer.weights.is_some());
        &self.layers[..last.unwrap_or(0)]
    }

    pub fn is_classification(&self) -> bool {
        self.data.classes().is_some()
    }

    pub fn example_count(&self) -> usize {
        self.data.examples().len()
    }
}

/// `name` in letters, digits and underscores, made to differ from the words already `taken`.
fn unique_word(name: &str, taken: &mut HashSet<String>) -> String {
    let plain: String = name
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
        .collect();
    // A long name is usually a path, whose end says the most.
    let end = &plain[plain.len().saturating_sub(MAX_WORD_LEN)..];
    let mut word = end.trim_matches('_').to_owned();
    // Some file systems ignore case.
    while word.is_empty() || !taken.insert(word.to_lowercase()) {
        word = format!("{word}_{}", taken.len());
    }
    word
}
