//! The faults that operators offer in the settings of training.

use super::choice::{Choice, percentages, word};
use super::fault::Fault;
use super::program::Program;
use crate::engine::learner::Optimiser;
use crate::train::Loss;

/// A grid of counts has at most as many points as a grid of percentages.
const MAX_GRID_POINTS: usize = 20;
/// A learning rate of zero would not train at all.
const MAX_LOWERED_PERCENT: u8 = 99;
const BATCH_SIZES: [usize; 4] = [32, 64, 256, 512];
/// A loose and a tight bound for each kind of gradient clipping.
const CLIP_NORMS: [f32; 2] = [1.0, 0.01];
const CLIP_VALUES: [f32; 2] = [0.5, 0.001];

pub fn lower_learning_rate(program: &Program) -> Vec<Choice> {
    percentages(MAX_LOWERED_PERCENT)
        .map(|percent| {
            let rate = program.recipe.learning_rate * f32::from(100 - percent) / 100.0;
            Choice::on_grid(percent.into(), Fault::LearningRate(rate))
        })
        .collect()
}

pub fn cut_epochs(program: &Program) -> Vec<Choice> {
    fewer(program.recipe.epochs, Fault::Epochs)
}

pub fn cut_patience(program: &Program) -> Vec<Choice> {
    fewer(program.recipe.patience.unwrap_or(0), Fault::Patience)
}

/// A grid of counts from just below `original` down to 1.
fn fewer(original: usize, fault: fn(usize) -> Fault) -> Vec<Choice> {
    let range = original.saturating_sub(1);
    let points = range.min(MAX_GRID_POINTS);
    (1..=points)
        .map(|point| original - point * range / points)
        .map(|count| Choice::on_grid(count, fault(count)))
        .collect()
}

pub fn change_batch_size(program: &Program) -> Vec<Choice> {
    let examples = program.example_count();
    let current = program.recipe.batch_size.min(examples);
    BATCH_SIZES
        .into_iter()
        .filter(|&size| size <= examples && size != current)
        .map(|size| Choice::new([word(size)], Fault::BatchSize(size)))
        .collect()
}

pub fn disable_batching(program: &Program) -> Vec<Choice> {
    let examples = program.example_count();
    if program.recipe.batch_size >= examples {
        return Vec::new();
    }
    vec![Choice::new([], Fault::BatchSize(examples))]
}

pub fn change_loss(program: &Program) -> Vec<Choice> {
    Loss::ALL
        .into_iter()
        .filter(|&loss| loss != program.recipe.loss)
        .filter(|&loss| program.is_classification() || !needs_classes(loss))
        .map(|loss| Choice::new([word(loss)], Fault::Loss(loss)))
        .collect()
}

fn needs_classes(loss: Loss) -> bool {
    matches!(loss, Loss::CrossEntropy | Loss::CategoricalHinge)
}

pub fn change_optimiser(program: &Program) -> Vec<Choice> {
    Optimiser::ALL
        .into_iter()
        .filter(|&optimiser| optimiser != program.recipe.optimiser)
        .map(|optimiser| Choice::new([word(optimiser)], Fault::Optimiser(optimiser)))
        .collect()
}

pub fn change_clipping(program: &Program) -> Vec<Choice> {
    let mut choices = Vec::new();
    for bound in CLIP_NORMS {
        choices.push(clipping(format!("norm_{bound}"), Some(bound), None));
    }
    for bound in CLIP_VALUES {
        choices.push(clipping(format!("value_{bound}"), None, Some(bound)));
    }
    choices.push(clipping("none".to_owned(), None, None));

    let current = Fault::Clipping {
        norm: program.recipe.clip_norm,
        value: program.recipe.clip_value,
    };
    choices.retain(|choice| choice.fault != current);
    choices
}

fn clipping(name: String, norm: Option<f32>, value: Option<f32>) -> Choice {
    Choice::new([name], Fault::Clipping { norm, value })
}

pub fn remove_validation(program: &Program) -> Vec<Choice> {
    if program.recipe.validation_split > 0.0 {
        vec![Choice::new([], Fault::NoValidation)]
    } else {
        Vec::new()
    }
}
