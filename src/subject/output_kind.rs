//! Whether a classifier's outputs are logits or probabilities, and where a single one is cut.

use std::path::Path;

use clap::ValueEnum;
use mutaug_datasets::{Dataset, Label};
use serde::{Deserialize, Serialize};

use super::model_under_test::Subject;
use super::rule::Rule;
use super::test_set::{Tests, even_sample};
use crate::model::Head;
use crate::observer::Silent;
use crate::{Error, Result};

/// The tests whose outputs are looked at.
const SAMPLE_LEN: usize = 64;
/// So many logits would hardly all lie between 0 and 1.
const MIN_TELLING_TESTS: usize = 20;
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

impl Subject {
    /// Sets where a single output is cut, by the user's `kind` and `threshold`, the model's final
    /// function and its values on the `tests`. An error names the model's `file`.
    pub fn settle_cut(
        &mut self,
        tests: &Dataset,
        kind: Option<OutputKind>,
        threshold: Option<f32>,
        file: &Path,
    ) -> Result<()> {
        let refuse = |cause: &str| Err(Error::file(file, cause));
        let outputs = self.model.graph.output_size();
        let head = self.model.head;
        if self.classes().is_none() {
            return Ok(());
        }
        let has_probabilities = match (head, kind) {
            (Head::Softmax | Head::Sigmoid, Some(OutputKind::Logits)) => {
                let cause = "it ends in a softmax or sigmoid, so it gives no logits; leave out \
                             --output-kind";
                return refuse(cause);
            }
            (Head::Softmax | Head::Sigmoid, _) => true,
            (_, Some(OutputKind::Logits)) => false,
            (_, Some(OutputKind::Probabilities)) => match self.output_beyond_unit(tests)? {
                None => true,
                Some(value) => {
                    return refuse(&format!(
                        "it gives {value}, which is no probability; leave out --output-kind"
                    ));
                }
            },
            (_, None) => {
                let can_tell =
                    tests.len() >= MIN_TELLING_TESTS || tests.labels().contains(&Label::Class(0));
                outputs == 1 && can_tell && self.output_beyond_unit(tests)?.is_none()
            }
        };
        let cut = match threshold {
            Some(_) if outputs > 1 => {
                return refuse(&format!(
                    "--threshold needs a model with one output value, and this has {outputs}"
                ));
            }
            Some(cut) if has_probabilities && !(cut > 0.0 && cut < 1.0) => {
                return refuse("it gives a probability, so --threshold must be between 0 and 1");
            }
            Some(cut) if head == Head::Sigmoid => (cut / (1.0 - cut)).ln(),
            Some(cut) => cut,
            None if has_probabilities && head == Head::Logits && outputs == 1 => EVEN_ODDS,
            None => 0.0,
        };
        self.rule = Rule::TopClass(head, cut);
        Ok(())
    }

    /// An output on a sample of the `tests` that is below 0 or above 1, if there is one.
    fn output_beyond_unit(&self, tests: &Dataset) -> Result<Option<f32>> {
        let sample = even_sample(tests, SAMPLE_LEN);
        let graphs = std::slice::from_ref(&self.model.graph);
        let mut found = None;
        self.run(graphs, Tests::Set(&sample), &Silent, |_, outputs| {
            let rows = (0..outputs.images()).map(|image| outputs.row(image, 0));
            let mut values = rows.flat_map(|row| self.rule.outputs(row));
            found = found.or(values.find(|value| !(0.0..=1.0).contains(value)));
        })?;
        Ok(found)
    }
}
