//! DeepMutation's 8 source-level operators and DeepCrime's 24, and the faults that each offers.

use std::collections::HashSet;

use serde::Serialize;

use super::data::{Action, Class, DataFault, Scope, classes};
use super::fault::{Fault, LayerFault};
use crate::Result;
use crate::engine::learner::Optimiser;
use crate::train::{
    Activation, Initialiser, Kind, Layer, Loss, Network, Recipe, Setting, TrainingSet, Weights,
};

#[derive(Debug)]
pub struct Operator {
    pub id: &'static str,
    pub summary: &'static str,
    /// What a trainer must honour for the fault to reach the model.
    pub setting: Setting,
    /// Why the operator does not apply when it finds no choices.
    pub(super) otherwise: &'static str,
    pub(super) choices: fn(&Subject) -> Vec<Choice>,
}

const fn operator(
    id: &'static str,
    setting: Setting,
    summary: &'static str,
    choices: fn(&Subject) -> Vec<Choice>,
    otherwise: &'static str,
) -> Operator {
    Operator {
        id,
        summary,
        setting,
        otherwise,
        choices,
    }
}

/// For operators that always have a choice.
const ALWAYS: &str = "there is nothing to change";
const ONE_CLASS: &str = "the training set has only one class";
const NO_ACTIVATION: &str = "no hidden layer has an activation";
const NO_PENALTY: &str = "no layer has a penalty";
/// How many of [`OPERATORS`] are DeepMutation's. They come first.
pub(super) const FROM_DEEPMUTATION: usize = 8;

#[rustfmt::skip]
pub static OPERATORS: [Operator; 32] = [
    operator("DR", Setting::Data, "Repeat 1% of the data", |s| s.one_percent(Action::Repeat), ALWAYS),
    operator("LE", Setting::Data, "Mislabel 1% of the data", |s| when(s.classes.len() > 1, s.one_percent(Action::Mislabel)), ONE_CLASS),
    operator("DM", Setting::Data, "Drop 1% of the data", |s| s.one_percent(Action::Drop), ALWAYS),
    operator("DF", Setting::Data, "Shuffle 1% of the data", |s| when(!s.recipe.shuffle, s.one_percent(Action::Shuffle)), "the recipe shuffles the data anyway"),
    operator("NP", Setting::Data, "Add noise to 1% of the images", |s| s.one_percent(Action::PixelNoise(0.5)), ALWAYS),
    operator("LR", Setting::Layers, "Remove a layer", remove_layer, "no hidden layer keeps the shape of its input"),
    operator("LAs", Setting::Layers, "Add an activation or batch-norm layer", add_layer, "there is no hidden layer"),
    operator("AFRs", Setting::Activation, "Remove an activation", remove_activation, NO_ACTIVATION),
    operator("TCL", Setting::Data, "Mislabel part of the commonest class", mislabel, ONE_CLASS),
    operator("TRD", Setting::Data, "Drop part of every class", |s| drop_part(s, Scope::EachClass), "no class has two images"),
    operator("TUD", Setting::Data, "Drop part of the smaller classes", |s| drop_part(s, Scope::SmallClasses), "no class of two or more images is smaller than average"),
    operator("TAN", Setting::Data, "Add noise to part of the images", |_| data_grid(100, Scope::All, Action::PixelNoise), ALWAYS),
    operator("TCO", Setting::Data, "Make the two commonest classes overlap", |s| s.on_commonest(|_| Action::Overlap), ONE_CLASS),
    operator("HLR", Setting::LearningRate, "Lower the learning rate", lower_rate, ALWAYS),
    operator("HNE", Setting::Epochs, "Train for fewer epochs", |s| fewer(s.recipe.epochs, Fault::Epochs), "the recipe has only one epoch"),
    operator("HBS", Setting::BatchSize, "Change the batch size", change_batch_size, "the training set is smaller than the other batch sizes"),
    operator("HDB", Setting::BatchSize, "Train without batches", disable_batching, "the training set is one batch already"),
    operator("ACH", Setting::Activation, "Change an activation", |s| set_activation(s, true), NO_ACTIVATION),
    operator("ARM", Setting::Activation, "Remove an activation", remove_activation, NO_ACTIVATION),
    operator("AAL", Setting::Activation, "Add an activation", |s| set_activation(s, false), "every hidden layer with weights has an activation"),
    operator("RAW", Setting::Penalty, "Add a weight penalty", |s| set_penalty(s, false), "every layer has a penalty already"),
    operator("RCW", Setting::Penalty, "Change a weight penalty", |s| set_penalty(s, true), NO_PENALTY),
    operator("RRW", Setting::Penalty, "Remove a weight penalty", remove_penalty, NO_PENALTY),
    operator("RCD", Setting::Dropout, "Change a dropout rate", change_dropout, "there is no dropout layer"),
    operator("WCI", Setting::Initialiser, "Change an initialiser", change_initialiser, "no layer has weights of its own"),
    operator("WAB", Setting::Bias, "Add a bias", |s| set_bias(s, true), "every layer has a bias"),
    operator("WRB", Setting::Bias, "Remove a bias", |s| set_bias(s, false), "no layer has a bias"),
    operator("LCH", Setting::Loss, "Change the loss", change_loss, ALWAYS),
    operator("OCH", Setting::Optimiser, "Change the optimiser", change_optimiser, ALWAYS),
    operator("OCG", Setting::Clipping, "Change the gradient clipping", change_clipping, ALWAYS),
    operator("VRM", Setting::ValidationSplit, "Remove the validation set", remove_validation, "the recipe has no validation split"),
    operator("RCP", Setting::Patience, "Stop early with less patience", |s| fewer(s.recipe.patience.unwrap_or(0), Fault::Patience), "the recipe has no patience above 1"),
];

const ACTIVATIONS: [Activation; 10] = [
    Activation::Elu,
    Activation::Softmax,
    Activation::Selu,
    Activation::Softplus,
    Activation::Softsign,
    Activation::Relu,
    Activation::Tanh,
    Activation::Sigmoid,
    Activation::HardSigmoid,
    Activation::Exponential,
];
/// Keras's default strength.
const PENALTY: f32 = 0.01;
const GRID_POINTS: usize = 20;

/// A fault, with the words that name it in an id or a pin.
pub(super) struct Choice {
    pub words: Vec<String>,
    pub fault: Fault,
    /// The parameter, if the operator is bisected.
    pub grid_value: Option<f64>,
    /// Whether it is left out unless a pin names it.
    pub on_request: bool,
}

/// What the operators look at.
pub(super) struct Subject<'a> {
    recipe: &'a Recipe,
    data: &'a TrainingSet,
    classes: Vec<Class>,
    shape_preserving: Vec<String>,
    /// Each layer, with its name as it appears in ids.
    pub layers: Vec<(String, &'a Layer)>,
}

impl<'a> Subject<'a> {
    pub fn new(recipe: &'a Recipe, data: &'a TrainingSet) -> Result<Self> {
        // Some file systems ignore case.
        let mut taken = HashSet::new();
        let layers = recipe.layers.iter().map(|layer| {
            let plain: String = layer
                .name
                .chars()
                .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
                .collect();
            let mut word = plain[plain.len().saturating_sub(60)..]
                .trim_matches('_')
                .to_owned();
            while word.is_empty() || !taken.insert(word.to_lowercase()) {
                word = format!("{word}_{}", taken.len());
            }
            (word, layer)
        });
        let shape_preserving = Network::new(recipe, data, 0)?.shape_preserving;
        Ok(Self {
            recipe,
            data,
            classes: classes(data),
            shape_preserving,
            layers: layers.collect(),
        })
    }

    /// The layers before the last one with weights.
    pub fn hidden(&self) -> &[(String, &'a Layer)] {
        &self.layers[..self
            .layers
            .iter()
            .rposition(|(_, layer)| layer.weights.is_some())
            .unwrap_or(0)]
    }

    /// Over all the data, or over one class: by default the commonest.
    fn one_percent(&self, action: Action) -> Vec<Choice> {
        let over = |word: String, scope| {
            choice(
                [word],
                Fault::Data(DataFault {
                    action,
                    scope,
                    percent: 1,
                }),
            )
        };
        let classes = self.classes.iter().enumerate().map(|(rank, class)| Choice {
            on_request: rank > 0,
            ..over(format!("class{}", class.index), Scope::Class(class.index))
        });
        std::iter::once(over("all".into(), Scope::All))
            .chain(classes)
            .collect()
    }

    fn on_commonest(&self, action: fn(f32) -> Action) -> Vec<Choice> {
        when(
            self.classes.len() > 1,
            data_grid(100, Scope::Class(self.classes[0].index), action),
        )
    }

    fn on_weights(&self, faults: impl Fn(Weights) -> Vec<(String, LayerFault)>) -> Vec<Choice> {
        on_layers(&self.layers, |layer| {
            layer.weights.map(&faults).unwrap_or_default()
        })
    }
}

fn choice(words: impl IntoIterator<Item = String>, fault: Fault) -> Choice {
    Choice {
        words: words.into_iter().filter(|word| !word.is_empty()).collect(),
        fault,
        grid_value: None,
        on_request: false,
    }
}

fn grid_point(value: usize, fault: Fault) -> Choice {
    Choice {
        grid_value: Some(value as f64),
        ..choice([value.to_string()], fault)
    }
}

fn when<T>(condition: bool, items: Vec<T>) -> Vec<T> {
    if condition { items } else { Vec::new() }
}

/// A value's name in a recipe.
fn word(value: impl Serialize) -> String {
    serde_json::to_string(&value)
        .unwrap_or_default()
        .replace('"', "")
}

fn on_layers(
    layers: &[(String, &Layer)],
    faults: impl Fn(&Layer) -> Vec<(String, LayerFault)>,
) -> Vec<Choice> {
    let mut choices = Vec::new();
    for (name, layer) in layers {
        let named = |(value, fault)| {
            choice(
                [name.clone(), value],
                Fault::Layer(layer.name.clone(), fault),
            )
        };
        choices.extend(faults(layer).into_iter().map(named));
    }
    choices
}

/// A layer's single, nameless fault, if `condition` holds.
fn only(condition: bool, fault: LayerFault) -> Vec<(String, LayerFault)> {
    when(condition, vec![(String::new(), fault)])
}

/// 5, 10 and so on to 95, and then `most`.
fn percentages(most: u8) -> impl Iterator<Item = u8> {
    (5..100).step_by(5).chain([most])
}

/// `action` gets the percentage as a share.
fn data_grid(most: u8, scope: Scope, action: fn(f32) -> Action) -> Vec<Choice> {
    let fault = |percent| {
        Fault::Data(DataFault {
            action: action(f32::from(percent) / 100.0),
            scope,
            percent,
        })
    };
    percentages(most)
        .map(|percent| grid_point(percent.into(), fault(percent)))
        .collect()
}

fn mislabel(subject: &Subject) -> Vec<Choice> {
    subject.on_commonest(if subject.data.classes().is_some() {
        |_| Action::Mislabel
    } else {
        Action::LabelNoise
    })
}

fn drop_part(subject: &Subject, scope: Scope) -> Vec<Choice> {
    let is_small = |size: usize| size * subject.classes.len() < subject.data.examples().len();
    let mut sizes = subject.classes.iter().map(|class| class.members.len());
    when(
        sizes.any(|size| size > 1 && (scope == Scope::EachClass || is_small(size))),
        data_grid(99, scope, |_| Action::Drop),
    )
}

fn lower_rate(subject: &Subject) -> Vec<Choice> {
    let lowered = |percent: u8| {
        Fault::LearningRate(subject.recipe.learning_rate * f32::from(100 - percent) / 100.0)
    };
    percentages(99)
        .map(|percent| grid_point(percent.into(), lowered(percent)))
        .collect()
}

/// Counts from just below `original` down to 1.
fn fewer(original: usize, fault: fn(usize) -> Fault) -> Vec<Choice> {
    let points = original.saturating_sub(1).min(GRID_POINTS);
    (1..=points)
        .map(|point| original - point * (original - 1) / points)
        .map(|count| grid_point(count, fault(count)))
        .collect()
}

fn change_batch_size(subject: &Subject) -> Vec<Choice> {
    let effective = |size: usize| size.min(subject.data.examples().len());
    let sizes = [32, 64, 256, 512]
        .into_iter()
        .filter(|&size| size == effective(size) && size != effective(subject.recipe.batch_size));
    sizes
        .map(|size| choice([word(size)], Fault::BatchSize(size)))
        .collect()
}

fn disable_batching(subject: &Subject) -> Vec<Choice> {
    let all = subject.data.examples().len();
    when(
        subject.recipe.batch_size < all,
        vec![choice([], Fault::BatchSize(all))],
    )
}

fn remove_layer(subject: &Subject) -> Vec<Choice> {
    on_layers(subject.hidden(), |layer| {
        only(
            subject.shape_preserving.contains(&layer.name),
            LayerFault::Remove,
        )
    })
}

fn add_layer(subject: &Subject) -> Vec<Choice> {
    on_layers(subject.hidden(), |layer| {
        // A second ReLU would change nothing.
        let activation = if layer.activation == Activation::Relu {
            Activation::Tanh
        } else {
            Activation::Relu
        };
        let activation = (
            word(activation),
            LayerFault::FollowWithActivation(activation),
        );
        when(
            layer.weights.is_some(),
            vec![
                activation,
                ("batch_norm".into(), LayerFault::FollowWithBatchNorm),
            ],
        )
    })
}

fn remove_activation(subject: &Subject) -> Vec<Choice> {
    on_layers(subject.hidden(), |layer| {
        only(
            layer.activation != Activation::Linear,
            LayerFault::Activation(Activation::Linear),
        )
    })
}

/// On the layers that have an activation, or on those with weights that have none.
fn set_activation(subject: &Subject, has_one: bool) -> Vec<Choice> {
    on_layers(subject.hidden(), |layer| {
        let others = ACTIVATIONS
            .into_iter()
            .filter(|&activation| activation != layer.activation);
        let fits = (layer.activation != Activation::Linear) == has_one
            && (has_one || layer.weights.is_some());
        when(
            fits,
            others
                .map(|activation| (word(activation), LayerFault::Activation(activation)))
                .collect(),
        )
    })
}

fn is_penalised(weights: Weights) -> bool {
    weights.l1 > 0.0 || weights.l2 > 0.0
}

fn set_penalty(subject: &Subject, has_one: bool) -> Vec<Choice> {
    subject.on_weights(|weights| {
        let kinds = [
            ("l1", PENALTY, 0.0),
            ("l2", 0.0, PENALTY),
            ("l1_l2", PENALTY, PENALTY),
        ];
        let others = kinds
            .into_iter()
            .filter(|&(_, l1, l2)| (l1 > 0.0, l2 > 0.0) != (weights.l1 > 0.0, weights.l2 > 0.0));
        when(
            is_penalised(weights) == has_one,
            others
                .map(|(name, l1, l2)| (name.into(), LayerFault::Penalty { l1, l2 }))
                .collect(),
        )
    })
}

fn remove_penalty(subject: &Subject) -> Vec<Choice> {
    subject.on_weights(|weights| {
        only(
            is_penalised(weights),
            LayerFault::Penalty { l1: 0.0, l2: 0.0 },
        )
    })
}

fn change_dropout(subject: &Subject) -> Vec<Choice> {
    on_layers(&subject.layers, |layer| {
        let differs = |&other: &f32| matches!(layer.kind, Kind::Dropout { rate } if rate != other);
        [0.125, 0.25, 0.75, 1.0]
            .into_iter()
            .filter(differs)
            .map(|rate| (rate.to_string(), LayerFault::DropoutRate(rate)))
            .collect()
    })
}

fn change_initialiser(subject: &Subject) -> Vec<Choice> {
    subject.on_weights(|weights| {
        let others = Initialiser::ALL
            .into_iter()
            .filter(|&initialiser| initialiser != weights.initialiser);
        others
            .map(|initialiser| (word(initialiser), LayerFault::Initialiser(initialiser)))
            .collect()
    })
}

fn set_bias(subject: &Subject, bias: bool) -> Vec<Choice> {
    subject.on_weights(|weights| only(weights.bias != bias, LayerFault::Bias(bias)))
}

fn change_loss(subject: &Subject) -> Vec<Choice> {
    let fits = |loss| {
        subject.data.classes().is_some()
            || !matches!(loss, Loss::CrossEntropy | Loss::CategoricalHinge)
    };
    let others = Loss::ALL
        .into_iter()
        .filter(|&loss| loss != subject.recipe.loss && fits(loss));
    others
        .map(|loss| choice([word(loss)], Fault::Loss(loss)))
        .collect()
}

fn change_optimiser(subject: &Subject) -> Vec<Choice> {
    let others = Optimiser::ALL
        .into_iter()
        .filter(|&optimiser| optimiser != subject.recipe.optimiser);
    others
        .map(|optimiser| choice([word(optimiser)], Fault::Optimiser(optimiser)))
        .collect()
}

fn change_clipping(subject: &Subject) -> Vec<Choice> {
    let by_norm = [1.0, 0.01].map(|bound| (format!("norm_{bound}"), Some(bound), None));
    let by_value = [0.5, 0.001].map(|bound| (format!("value_{bound}"), None, Some(bound)));
    let all = by_norm
        .into_iter()
        .chain(by_value)
        .chain([("none".into(), None, None)]);
    let others = all.filter(|&(_, norm, value)| {
        (norm, value) != (subject.recipe.clip_norm, subject.recipe.clip_value)
    });
    others
        .map(|(name, norm, value)| choice([name], Fault::Clipping { norm, value }))
        .collect()
}

fn remove_validation(subject: &Subject) -> Vec<Choice> {
    when(
        subject.recipe.validation_split > 0.0,
        vec![choice([], Fault::NoValidation)],
    )
}
