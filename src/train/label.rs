//! The labels that a network can be trained on.

use mutaug_datasets::Label;

use crate::{Error, Result};

/// A label that is one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SingleLabel {
    Class(usize),
    Target(f32),
}

impl SingleLabel {
    pub fn all_of(labels: &[Label]) -> Result<Vec<Self>> {
        let single = |label: &Label| match *label {
            Label::Class(class) => Ok(Self::Class(class)),
            Label::Target(target) => Ok(Self::Target(target)),
            _ => Err(Error::Input(
                "mutaug trains only on one class or one target for each image; train your own \
                 models, and give them as --healthy and --mutants"
                    .into(),
            )),
        };
        labels.iter().map(single).collect()
    }

    pub fn class(self) -> Option<usize> {
        match self {
            Self::Class(class) => Some(class),
            Self::Target(_) => None,
        }
    }

    /// The class's index, or the target.
    pub fn number(self) -> f32 {
        match self {
            Self::Class(class) => class as f32,
            Self::Target(target) => target,
        }
    }
}

impl From<SingleLabel> for Label {
    fn from(label: SingleLabel) -> Self {
        match label {
            SingleLabel::Class(class) => Self::Class(class),
            SingleLabel::Target(target) => Self::Target(target),
        }
    }
}
