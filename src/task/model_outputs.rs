//! Whether a model's outputs are logits or probabilities, and where a threshold cuts them.

use std::fmt::Display;
use std::path::Path;

use clap::ValueEnum;
use mutaug_datasets::Label;
use serde::{Deserialize, Serialize};

use crate::model::Head;
use crate::{Error, Result};

const EVEN_ODDS: f32 = 0.5;

/// What the outputs of a classifier's file are.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OutputKind {
    /// Scores of any sign. A single one means class 1 above 0.
    #[value(alias = "logit")]
    Logits,
    /// Scores from 0 to 1. A single one means class 1 above 0.5.
    #[value(aliases = ["probability", "sigmoid", "softmax"])]
    Probabilities,
}

/// What a task may learn of the model that it is fitted to.
pub struct ModelOutputs<'a> {
    pub file: &'a Path,
    pub head: Head,
    pub count: usize,
    /// As the user has said.
    pub kind: Option<OutputKind>,
    /// Those of the tests.
    pub labels: &'a [Label],
    /// Runs a sample of the tests, and gives an output below 0 or above 1 if there is one.
    pub beyond_unit: &'a dyn Fn() -> Result<Option<f32>>,
}

impl ModelOutputs<'_> {
    pub(super) fn refusal(&self, cause: impl Display) -> Error {
        Error::file(self.file, cause)
    }

    /// By the model's final function and the user's word or, if they `can_tell`, by its values.
    pub(super) fn are_probabilities(&self, can_tell: bool) -> Result<bool> {
        match (self.head, self.kind) {
            (Head::Softmax | Head::Sigmoid, Some(OutputKind::Logits)) => Err(self.refusal(
                "it ends in a softmax or sigmoid, so it gives no logits; leave out --output-kind",
            )),
            (Head::Softmax | Head::Sigmoid, _) => Ok(true),
            (_, Some(OutputKind::Logits)) => Ok(false),
            (_, Some(OutputKind::Probabilities)) => match (self.beyond_unit)()? {
                None => Ok(true),
                Some(value) => Err(self.refusal(format!(
                    "it gives {value}, which is no probability; leave out --output-kind"
                ))),
            },
            (_, None) => Ok(can_tell && (self.beyond_unit)()?.is_none()),
        }
    }

    /// The value in a row at which the model's own output crosses the `threshold`.
    pub(super) fn cut(&self, threshold: Option<f32>, are_probabilities: bool) -> Result<f32> {
        Ok(match threshold {
            Some(cut) if are_probabilities && !(cut > 0.0 && cut < 1.0) => {
                let cause = "it gives a probability, so --threshold must be between 0 and 1";
                return Err(self.refusal(cause));
            }
            Some(cut) if self.head == Head::Sigmoid => (cut / (1.0 - cut)).ln(),
            Some(cut) => cut,
            None if are_probabilities && self.head == Head::Logits => EVEN_ODDS,
            None => 0.0,
        })
    }
}
