//! Labels as reports hold them.

use std::fmt;

use mutaug_datasets::Label;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A label or an answer.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum LabelValue {
    /// A class index or a regression target.
    Number(f64),
    /// The class indices of an image with several labels, with boxes or with a mask.
    Classes(Vec<usize>),
}

impl From<&Label> for LabelValue {
    fn from(label: &Label) -> Self {
        match label {
            Label::Tags(_) | Label::Boxes(_) | Label::Mask(_) => {
                Self::Classes(label.classes().to_vec())
            }
            // Going through text keeps the digits that a target was written with.
            _ => Self::Number(label.to_string().parse().unwrap_or_default()),
        }
    }
}

impl fmt::Display for LabelValue {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(out),
            Self::Classes(classes) => Label::tags(classes.iter().copied()).fmt(out),
        }
    }
}

impl LabelValue {
    /// It means nothing for a regression target.
    pub(crate) fn classes(&self) -> Vec<usize> {
        match self {
            Self::Number(class) => vec![*class as usize],
            Self::Classes(classes) => classes.clone(),
        }
    }

    /// With each class by its `name`, if it has one.
    pub(crate) fn in_words(&self, name: impl Fn(usize) -> Option<String>) -> String {
        let named = |&class: &usize| name(class).unwrap_or(class.to_string());
        match self {
            Self::Number(number) => name(*number as usize).unwrap_or(number.to_string()),
            Self::Classes(classes) if classes.is_empty() => "nothing".into(),
            Self::Classes(classes) => Vec::from_iter(classes.iter().map(named)).join(" + "),
        }
    }
}
