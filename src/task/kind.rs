//! The list of tasks.

use clap::ValueEnum;
use mutaug_datasets::LabelKind;
use serde::{Deserialize, Serialize};

/// Small enough to matter to most teams, and large enough to let ordinary int8 quantisation pass.
const ALLOWED_DROP: f64 = 0.005;
/// An image with several labels has more ways to go wrong.
const ALLOWED_DROP_OF_TAGS: f64 = 0.01;

/// What the model says of an image.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
#[non_exhaustive]
pub enum TaskKind {
    /// One class.
    Classify,
    /// One value, to within a tolerance.
    Regress,
    /// Any number of classes, each by its own threshold.
    Multilabel,
}

impl TaskKind {
    pub(crate) fn labels(self) -> LabelKind {
        match self {
            Self::Classify => LabelKind::Class,
            Self::Regress => LabelKind::Target,
            Self::Multilabel => LabelKind::Tags,
        }
    }

    /// The default of `--allowed-drop`.
    pub(crate) fn allowed_drop(self) -> f64 {
        match self.labels() {
            LabelKind::Tags => ALLOWED_DROP_OF_TAGS,
            _ => ALLOWED_DROP,
        }
    }

    /// As `--task` takes it.
    pub(crate) fn name(self) -> String {
        let value = self.to_possible_value();
        value.map_or(String::new(), |value| value.get_name().into())
    }
}
