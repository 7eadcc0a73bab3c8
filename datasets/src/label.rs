//! The right answer for an image.

use std::fmt;
use std::sync::Arc;

use crate::{Boxes, Mask};

/// The right answer for an image.
#[derive(Clone, Debug, PartialEq)]
pub enum Label {
    /// The index of the model's output that should be highest.
    Class(usize),
    /// The value that a regression model should give.
    Target(f32),
    /// The indices of all the classes that the image shows, in rising order.
    Tags(Arc<[usize]>),
    /// The objects that a detector should find.
    Boxes(Arc<Boxes>),
    /// The class that a segmenter should give each pixel.
    Mask(Arc<Mask>),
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
    /// [`Label::Boxes`].
    Boxes,
    /// [`Label::Mask`].
    Mask,
}

impl LabelKind {
    /// Whether such a label says where things are in its photo.
    pub fn has_places(self) -> bool {
        matches!(self, Self::Boxes | Self::Mask)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Class(class) => class.fmt(out),
            Self::Target(target) => target.fmt(out),
            _ => Vec::from_iter(self.classes().iter().map(usize::to_string))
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
            Self::Boxes(_) => LabelKind::Boxes,
            Self::Mask(_) => LabelKind::Mask,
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
            Self::Boxes(boxes) => boxes.classes(),
            Self::Mask(mask) => mask.classes(),
        }
    }

    /// The objects, if it has boxes.
    pub fn boxes(&self) -> Option<&Boxes> {
        match self {
            Self::Boxes(boxes) => Some(boxes),
            _ => None,
        }
    }

    /// The mask, if it is one.
    pub fn mask(&self) -> Option<&Mask> {
        match self {
            Self::Mask(mask) => Some(mask),
            _ => None,
        }
    }

    /// The height and width of the photo that it is for, if it says where things are.
    pub fn photo_size(&self) -> Option<[usize; 2]> {
        self.boxes()
            .map(Boxes::size)
            .or(self.mask().map(Mask::size))
    }

    /// Bytes that tell it from any other label.
    pub(crate) fn content(&self) -> Vec<u8> {
        match self {
            Self::Class(_) | Self::Target(_) => self.value().to_le_bytes().into(),
            Self::Tags(_) => format!("{self};").into(),
            Self::Mask(mask) => mask.pixels(),
            Self::Boxes(boxes) => {
                let objects = boxes.objects().iter();
                // The formats store a box in other ways, which round apart.
                let words = objects
                    .map(|own| format!("{} {:.2?} {}", own.class, own.corners, own.is_counted()));
                (Vec::from_iter(words).join(",") + ";").into()
            }
        }
    }

    /// The class's index or the target. It is NaN for any other label.
    pub fn number(&self) -> f32 {
        self.value() as f32
    }

    pub(crate) fn value(&self) -> f64 {
        match *self {
            Self::Class(class) => class as f64,
            Self::Target(target) => target.into(),
            _ => f64::NAN,
        }
    }
}
