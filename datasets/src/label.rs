//! The right answer for an image.

use std::fmt;

/// The right answer for an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Label {
    /// The index of the model's output that should be highest.
    Class(usize),
    /// The value that a regression model should give.
    Target(f32),
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Class(class) => class.fmt(out),
            Self::Target(target) => target.fmt(out),
        }
    }
}

impl Label {
    /// The class, unless this is a regression target.
    pub fn class(self) -> Option<usize> {
        if let Self::Class(class) = self {
            Some(class)
        } else {
            None
        }
    }

    /// The class's index, or the target.
    pub fn number(self) -> f32 {
        self.value() as f32
    }

    pub(crate) fn value(self) -> f64 {
        match self {
            Self::Class(class) => class as f64,
            Self::Target(target) => target.into(),
        }
    }
}
