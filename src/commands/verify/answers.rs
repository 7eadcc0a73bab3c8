//! What one model answers on the tests.

use mutaug_datasets::{Dataset, Label};
use sha2::{Digest, Sha256};

use crate::Result;
use crate::family::failed_tests;
use crate::observer::{Muted, Observer};
use crate::subject::{Subject, Tests};
use crate::task::Task;

/// Each list has an entry for each test.
#[derive(Default)]
pub struct Answers {
    pub right: Vec<bool>,
    /// NaN where an output is not finite.
    pub margins: Vec<f32>,
    /// Nothing where an output is not finite.
    pub given: Vec<Option<Label>>,
    /// Of all outputs, which tells a copy of a model from another one.
    pub digest: [u8; 32],
}

/// A row for each test, without the model's final function.
pub fn outputs_of(
    subject: &Subject,
    tests: &Dataset,
    observer: &dyn Observer,
) -> Result<Vec<Vec<f32>>> {
    let mut rows = Vec::new();
    let graphs = std::slice::from_ref(&subject.model.graph);
    subject.run(graphs, Tests::Set(tests), &Muted(observer), |_, outputs| {
        rows.extend((0..outputs.images()).map(|image| outputs.row(image, 0).to_vec()));
    })?;
    Ok(rows)
}

impl Answers {
    /// `round` gives an output the precision of its declared type, in which classes can tie that do
    /// not in float32.
    pub fn new(
        task: &dyn Task,
        rows: &[Vec<f32>],
        labels: &[Label],
        round: fn(f32) -> f32,
    ) -> Self {
        let mut answers = Self::default();
        let mut hash = Sha256::new();
        for (row, label) in rows.iter().zip(labels) {
            hash.update(bytemuck::cast_slice::<f32, u8>(row));
            let is_finite = task.outputs(row).into_iter().map(round).all(f32::is_finite);
            let if_finite = |value: f32| if is_finite { value } else { f32::NAN };
            let is_right = task.is_right(row, label) && !task.is_tied(row, label, round);
            answers.right.push(is_finite && is_right);
            answers.margins.push(if_finite(task.margin(row, label)));
            answers.given.push(is_finite.then(|| task.answer(row)));
        }
        answers.digest = hash.finalize().into();
        answers
    }

    pub fn is_finite(&self, test: usize) -> bool {
        !self.margins[test].is_nan()
    }

    pub fn failures(&self) -> Vec<usize> {
        failed_tests(&self.right)
    }
}
