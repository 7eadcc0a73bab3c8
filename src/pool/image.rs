//! An image that a run has taken from its pool.

use mutaug_datasets::{Image, Label};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct PoolImage {
    pub record: PoolRecord,
    /// As the run saves it.
    pub image: Image,
    /// The pixels that the model sees.
    pub framed: Vec<u8>,
}

/// What a run stores about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolRecord {
    /// Its file or row in the pool.
    pub name: String,
    answer: Classes,
    /// Only a person or a labelled set gives one.
    label: Option<Classes>,
    pub margin: f32,
    /// That the answer is right, by its margin alone.
    pub chance: f64,
    /// The accuracy lost on the images that it stands for, if its answer is right and is changed.
    /// It stands for none unless it was drawn as part of a sample.
    pub stake: f64,
    /// Whether it is to join the enlarged set. That takes a label.
    pub joins: bool,
    /// The review that gave its label, if one did.
    pub review: Option<usize>,
}

/// The sets of a run that an image is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The enlarged set, and that of the pass marks.
    Test,
    /// Only that of the pass marks, as a check that the model's answer stays the same.
    Check,
    /// Only the enlarged set, with a label that the model misses.
    Corrected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Classes {
    One(usize),
    Several(Vec<usize>),
}

impl PoolRecord {
    pub(super) fn new(name: String, answer: &Label, margin: f32, chance: f64) -> Self {
        Self {
            name,
            answer: answer.into(),
            label: None,
            margin,
            chance,
            stake: 0.0,
            joins: false,
            review: None,
        }
    }

    /// For another model, which has not drawn the image from its pool. It has no label yet.
    pub fn outside_sample(&self, answer: &Label, margin: f32) -> Self {
        Self::new(self.name.clone(), answer, margin, self.chance)
    }

    pub fn set_label(&mut self, label: Option<&Label>) {
        self.label = label.map(Classes::from);
    }

    pub fn answer(&self) -> Label {
        (&self.answer).into()
    }

    pub fn given_label(&self) -> Option<Label> {
        self.label.as_ref().map(Label::from)
    }

    /// The one that it has in its sets.
    pub fn label(&self) -> Label {
        self.label.as_ref().unwrap_or(&self.answer).into()
    }

    pub fn is_confirmed(&self) -> bool {
        self.label.as_ref() == Some(&self.answer)
    }

    pub fn standing(&self) -> Standing {
        match self.label {
            Some(_) if !self.is_confirmed() => Standing::Corrected,
            Some(_) if self.joins => Standing::Test,
            _ => Standing::Check,
        }
    }

    /// The accuracy lost by a version that fails it, if this much is at `stake`.
    pub fn cost_of(&self, stake: f64) -> f64 {
        match self.label {
            None => self.chance * stake,
            Some(_) if self.is_confirmed() => stake,
            Some(_) => 0.0,
        }
    }
}

impl From<&Label> for Classes {
    fn from(label: &Label) -> Self {
        match label.class() {
            Some(class) => Self::One(class),
            None => Self::Several(label.classes().to_vec()),
        }
    }
}

impl From<&Classes> for Label {
    fn from(classes: &Classes) -> Self {
        match classes {
            Classes::One(class) => Self::Class(*class),
            Classes::Several(classes) => Self::tags(classes.iter().copied()),
        }
    }
}
