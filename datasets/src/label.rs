//! The right answer for an image.

use std::fmt;
use std::sync::Arc;

/// The right answer for an image.
#[derive(Clone, Debug, PartialEq)]
pub enum Label {
    /// The index of the model's output that should be highest.
    Class(usize),
    /// The value that a regression model should give.
    Target(f32),
    /// The indices of all the classes that the image shows, in rising order.
    Tags(Arc<[usize]>),
}

/// The kinds of [`Label`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelKind {
    /// [`Label::Class`].
    Class,
    /// [`Label::Target`].
    Target,
    /// [`Label::Tags`].
    Tags,
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Class(class) => class.fmt(out),
            Self::Target(target) => target.fmt(out),
            Self::Tags(tags) => Vec::from_iter(tags.iter().map(usize::to_string))
                .join(" ")
                .fmt(out),
        }
    }
}

impl Label {
    /// The tags for these `classes`, which may be in any order.
    pub fn tags(classes: impl IntoIterator<Item = usize>) -> Self {
        let classes = std::collections::BTreeSet::from_iter(classes);
        Self::Tags(classes.into_iter().collect())
    }

    /// Its kind.
    pub fn kind(&self) -> LabelKind {
        match self {
            Self::Class(_) => LabelKind::Class,
            Self::Target(_) => LabelKind::Target,
            Self::Tags(_) => LabelKind::Tags,
        }
    }

    /// The class, if an image has exactly one.
    pub fn class(&self) -> Option<usize> {
        match self {
            Self::Class(class) => Some(*class),
            _ => None,
        }
    }

    /// Every class that the image shows.
    pub fn classes(&self) -> &[usize] {
        match self {
            Self::Class(class) => std::slice::from_ref(class),
            Self::Target(_) => &[],
            Self::Tags(tags) => tags,
        }
    }

    /// The class's index or the target. It is NaN for tags.
    pub fn number(&self) -> f32 {
        self.value() as f32
    }

    pub(crate) fn value(&self) -> f64 {
        match *self {
            Self::Class(class) => class as f64,
            Self::Target(target) => target.into(),
            Self::Tags(_) => f64::NAN,
        }
    }
}
