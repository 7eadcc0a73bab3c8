//! The table of pre-training operators: DeepMutation's 8 source-level ones, DeepCrime's 24, and
//! the slips of fine-tuning.

use super::choice::Choice;
use super::program::Program;
use super::{on_data, on_layers, on_training};
use crate::train::Setting;

#[derive(Debug)]
pub struct Operator {
    pub id: &'static str,
    pub summary: &'static str,
    /// What a trainer must honour for the fault to reach the model.
    pub setting: Setting,
    /// The faults that it offers. If it is bisected, the mildest comes first.
    pub(super) choices: fn(&Program) -> Vec<Choice>,
    /// Why the operator does not apply when it offers none.
    pub(super) why_none: &'static str,
}

/// For operators that always offer a fault.
const NOTHING_TO_CHANGE: &str = "there is nothing to change";
const ONE_CLASS: &str = "the training set has only one class";
const NO_ACTIVATION: &str = "no hidden layer has an activation";
const NO_PENALTY: &str = "no layer has a penalty";

pub fn all() -> impl Iterator<Item = &'static Operator> {
    DEEPMUTATION.iter().chain(&DEEPCRIME).chain(&FINE_TUNING)
}

/// An operator's fault in words. It is empty for any other id.
pub fn summary(id: &str) -> &'static str {
    let operator = all().find(|operator| operator.id == id);
    operator.map_or("", |operator| operator.summary)
}

static FINE_TUNING: [Operator; 4] = [
    Operator {
        id: "TLN",
        summary: "Mislabel part of all classes",
        setting: Setting::Data,
        choices: on_data::mislabel_any_class,
        why_none: ONE_CLASS,
    },
    Operator {
        id: "TCC",
        summary: "Confuse the two commonest classes",
        setting: Setting::Data,
        choices: on_data::confuse_two_classes,
        why_none: ONE_CLASS,
    },
    Operator {
        id: "TFC",
        summary: "Leave one class too few images",
        setting: Setting::Data,
        choices: on_data::drop_from_commonest_class,
        why_none: "the training set has only one class, or no class of two images",
    },
    Operator {
        id: "TPM",
        summary: "Train with other preprocessing",
        setting: Setting::Preprocessing,
        choices: on_data::change_preprocessing,
        why_none: NOTHING_TO_CHANGE,
    },
];

pub static DEEPMUTATION: [Operator; 8] = [
    Operator {
        id: "DR",
        summary: "Repeat 1% of the data",
        setting: Setting::Data,
        choices: on_data::repeat_one_percent,
        why_none: NOTHING_TO_CHANGE,
    },
    Operator {
        id: "LE",
        summary: "Mislabel 1% of the data",
        setting: Setting::Data,
        choices: on_data::mislabel_one_percent,
        why_none: ONE_CLASS,
    },
    Operator {
        id: "DM",
        summary: "Drop 1% of the data",
        setting: Setting::Data,
        choices: on_data::drop_one_percent,
        why_none: NOTHING_TO_CHANGE,
    },
    Operator {
        id: "DF",
        summary: "Shuffle 1% of the data",
        setting: Setting::Data,
        choices: on_data::shuffle_one_percent,
        why_none: "the recipe shuffles the data anyway",
    },
    Operator {
        id: "NP",
        summary: "Add noise to 1% of the images",
        setting: Setting::Data,
        choices: on_data::add_noise_to_one_percent,
        why_none: NOTHING_TO_CHANGE,
    },
    Operator {
        id: "LR",
        summary: "Remove a layer",
        setting: Setting::Layers,
        choices: on_layers::remove_layer,
        why_none: "no hidden layer keeps the shape of its input",
    },
    Operator {
        id: "LAs",
        summary: "Add an activation or batch-norm layer",
        setting: Setting::Layers,
        choices: on_layers::add_layer,
        why_none: "there is no hidden layer",
    },
    Operator {
        id: "AFRs",
        summary: "Remove an activation",
        setting: Setting::Activation,
        choices: on_layers::remove_activation,
        why_none: NO_ACTIVATION,
    },
];

pub static DEEPCRIME: [Operator; 24] = [
    Operator {
        id: "TCL",
        summary: "Mislabel part of the commonest class",
        setting: Setting::Data,
        choices: on_data::mislabel_commonest_class,
        why_none: ONE_CLASS,
    },
    Operator {
        id: "TRD",
        summary: "Drop part of every class",
        setting: Setting::Data,
        choices: on_data::drop_from_every_class,
        why_none: "no class has two images",
    },
    Operator {
        id: "TUD",
        summary: "Drop part of the smaller classes",
        setting: Setting::Data,
        choices: on_data::drop_from_small_classes,
        why_none: "no class of two or more images is smaller than average",
    },
    Operator {
        id: "TAN",
        summary: "Add noise to part of the images",
        setting: Setting::Data,
        choices: on_data::add_noise,
        why_none: NOTHING_TO_CHANGE,
    },
    Operator {
        id: "TCO",
        summary: "Make the two commonest classes overlap",
        setting: Setting::Data,
        choices: on_data::overlap_classes,
        why_none: ONE_CLASS,
    },
    Operator {
        id: "HLR",
        summary: "Lower the learning rate",
        setting: Setting::LearningRate,
        choices: on_training::lower_learning_rate,
        why_none: NOTHING_TO_CHANGE,
    },
    Operator {
        id: "HNE",
        summary: "Train for fewer epochs",
        setting: Setting::Epochs,
        choices: on_training::cut_epochs,
        why_none: "the recipe has only one epoch",
    },
    Operator {
        id: "HBS",
        summary: "Change the batch size",
        setting: Setting::BatchSize,
        choices: on_training::change_batch_size,
        why_none: "the training set is smaller than the other batch sizes",
    },
    Operator {
        id: "HDB",
        summary: "Train without batches",
        setting: Setting::BatchSize,
        choices: on_training::disable_batching,
        why_none: "the training set is one batch already",
    },
    Operator {
        id: "ACH",
        summary: "Change an activation",
        setting: Setting::Activation,
        choices: on_layers::change_activation,
        why_none: NO_ACTIVATION,
    },
    Operator {
        id: "ARM",
        summary: "Remove an activation",
        setting: Setting::Activation,
        choices: on_layers::remove_activation,
        why_none: NO_ACTIVATION,
    },
    Operator {
        id: "AAL",
        summary: "Add an activation",
        setting: Setting::Activation,
        choices: on_layers::add_activation,
        why_none: "every hidden layer with weights has an activation",
    },
    Operator {
        id: "RAW",
        summary: "Add a weight penalty",
        setting: Setting::Penalty,
        choices: on_layers::add_penalty,
        why_none: "every layer has a penalty already",
    },
    Operator {
        id: "RCW",
        summary: "Change a weight penalty",
        setting: Setting::Penalty,
        choices: on_layers::change_penalty,
        why_none: NO_PENALTY,
    },
    Operator {
        id: "RRW",
        summary: "Remove a weight penalty",
        setting: Setting::Penalty,
        choices: on_layers::remove_penalty,
        why_none: NO_PENALTY,
    },
    Operator {
        id: "RCD",
        summary: "Change a dropout rate",
        setting: Setting::Dropout,
        choices: on_layers::change_dropout,
        why_none: "there is no dropout layer",
    },
    Operator {
        id: "WCI",
        summary: "Change an initialiser",
        setting: Setting::Initialiser,
        choices: on_layers::change_initialiser,
        why_none: "no layer has weights of its own",
    },
    Operator {
        id: "WAB",
        summary: "Add a bias",
        setting: Setting::Bias,
        choices: on_layers::add_bias,
        why_none: "every layer has a bias",
    },
    Operator {
        id: "WRB",
        summary: "Remove a bias",
        setting: Setting::Bias,
        choices: on_layers::remove_bias,
        why_none: "no layer has a bias",
    },
    Operator {
        id: "LCH",
        summary: "Change the loss",
        setting: Setting::Loss,
        choices: on_training::change_loss,
        why_none: NOTHING_TO_CHANGE,
    },
    Operator {
        id: "OCH",
        summary: "Change the optimiser",
        setting: Setting::Optimiser,
        choices: on_training::change_optimiser,
        why_none: NOTHING_TO_CHANGE,
    },
    Operator {
        id: "OCG",
        summary: "Change the gradient clipping",
        setting: Setting::Clipping,
        choices: on_training::change_clipping,
        why_none: NOTHING_TO_CHANGE,
    },
    Operator {
        id: "VRM",
        summary: "Remove the validation set",
        setting: Setting::ValidationSplit,
        choices: on_training::remove_validation,
        why_none: "the recipe has no validation split",
    },
    Operator {
        id: "RCP",
        summary: "Stop early with less patience",
        setting: Setting::Patience,
        choices: on_training::cut_patience,
        why_none: "the recipe has no patience above 1",
    },
];
