//! The model's one output must be near the target.

use std::sync::Arc;

use mutaug_datasets::Label;

use super::{ModelOutputs, Predicted, Task, TaskKind};
use crate::Result;
use crate::model::{Head, Unary};

/// The rival of a value that is too low. Rival 1 is one that is too high.
const TOO_LOW: usize = 0;

#[derive(Clone, Copy)]
pub struct Regression {
    tolerance: f64,
    head: Head,
}

impl Regression {
    pub fn new(tolerance: Option<f64>) -> Result<Self, String> {
        Ok(Self {
            tolerance: tolerance.ok_or("regression needs --tolerance")?,
            head: Head::Logits,
        })
    }

    fn value(&self, row: &[f32]) -> f32 {
        match self.head {
            Head::Sigmoid => Unary::Sigmoid.apply(row[0]),
            _ => row[0],
        }
    }
}

/// The direction in which the value moves away from `rival`.
fn away_from(rival: usize) -> f32 {
    if rival == TOO_LOW { 1.0 } else { -1.0 }
}

impl Task for Regression {
    fn kind(&self) -> TaskKind {
        TaskKind::Regress
    }

    fn head(&self) -> Head {
        self.head
    }

    fn with_head(&self, head: Head) -> Arc<dyn Task> {
        Arc::new(Self { head, ..*self })
    }

    fn classes(&self, _outputs: usize) -> Option<usize> {
        None
    }

    fn rival_count(&self, _outputs: usize) -> usize {
        2
    }

    /// The unused part of the tolerance on one side.
    fn lead(&self, row: &[f32], label: &Label, rival: usize) -> f32 {
        self.tolerance as f32 + away_from(rival) * (self.value(row) - label.number())
    }

    fn add_lead_gradient(
        &self,
        row: &[f32],
        _label: &Label,
        rival: usize,
        weight: f32,
        gradient: &mut [f32],
    ) {
        let slope = match self.head {
            Head::Sigmoid => Unary::Sigmoid.derivative(row[0], self.value(row)),
            _ => 1.0,
        };
        gradient[0] += weight * away_from(rival) * slope;
    }

    fn answer(&self, row: &[f32]) -> Label {
        Label::Target(self.value(row))
    }

    fn disagree(&self, a: &[f32], b: &[f32]) -> bool {
        (self.value(a) - self.value(b)).abs() > self.tolerance as f32
    }

    /// A target such as a steering angle may depend on where things are.
    fn allows_geometry(&self, _has_plain_background: bool) -> bool {
        false
    }

    fn band(&self) -> Option<f64> {
        Some(self.tolerance)
    }

    fn deciding_flags(&self, _outputs: usize) -> Option<&'static str> {
        Some("--tolerance")
    }

    fn in_words(&self) -> Option<String> {
        Some(format!("to within {}", self.tolerance))
    }

    fn for_model(&self, model: &ModelOutputs) -> Result<Arc<dyn Task>> {
        match model.count {
            1 => Ok(self.with_head(model.head)),
            count => Err(model.refusal(format!(
                "--tolerance needs a model with one output value, and this has {count}"
            ))),
        }
    }

    fn read_predictions(
        &self,
        rows: Vec<Vec<f32>>,
        _labels: &[Label],
        _outputs: Option<usize>,
    ) -> Result<Predicted, String> {
        match rows[0].len() {
            1 => Predicted::of_scores(self.with_head(Head::Logits), rows, None),
            width => Err(format!(
                "it has {width} values for each test, and regression takes one"
            )),
        }
    }
}
