//! The list of tasks.

use clap::ValueEnum;
use mutaug_datasets::LabelKind;
use serde::{Deserialize, Serialize};

use crate::model::onnx::Answers;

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
    /// A box for each object.
    Detect,
    /// A class for each pixel.
    Segment,
}

impl TaskKind {
    pub(crate) fn labels(self) -> LabelKind {
        match self {
            Self::Classify => LabelKind::Class,
            Self::Regress => LabelKind::Target,
            Self::Multilabel => LabelKind::Tags,
            Self::Detect => LabelKind::Boxes,
            Self::Segment => LabelKind::Mask,
        }
    }

    /// Whether a photo holds many tests: its objects, or its pixels.
    pub(crate) fn has_parts(self) -> bool {
        self.labels().has_places()
    }

    /// The name of its measure, unless that is the share of right answers.
    pub(crate) fn measure(self) -> Option<&'static str> {
        match self {
            Self::Detect => Some("AP50"),
            Self::Segment => Some("mIoU"),
            _ => None,
        }
    }

    /// The default of `--allowed-drop`.
    pub(crate) fn allowed_drop(self) -> f64 {
        match self.labels() {
            LabelKind::Class | LabelKind::Target => ALLOWED_DROP,
            _ => ALLOWED_DROP_OF_TAGS,
        }
    }

    /// As `--task` takes it.
    pub(crate) fn name(self) -> String {
        let value = self.to_possible_value();
        value.map_or(String::new(), |value| value.get_name().into())
    }
}

/// What the outputs of a model for such `labels` stand for.
pub fn answers_of(labels: Option<LabelKind>) -> Answers {
    match labels {
        Some(LabelKind::Target) => Answers::Value,
        Some(LabelKind::Boxes) => Answers::Boxes,
        Some(LabelKind::Mask) => Answers::Pixels,
        _ => Answers::Classes,
    }
}
