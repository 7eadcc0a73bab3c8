//! How the unmutated model does on the tests, which everything else is measured against.

use mutaug_datasets::{Dataset, Label};

use super::leads::{Probe, TestOutputs};
use super::model_under_test::Subject;
use super::test_set::{Tests, even_positions};
use crate::Result;
use crate::observer::Observer;

/// All outputs are kept on this many tests, which is enough to show what happens to each.
const MAX_TESTS_WITH_OUTPUTS: usize = 200;

/// The unmutated model's answers. Each list but the last has one entry for each test.
#[derive(Default)]
pub struct OriginalPredictions {
    pub right: Vec<bool>,
    pub margins: Vec<f32>,
    /// The nearest wrong answer.
    pub rivals: Vec<usize>,
    pub answers: Vec<Label>,
    /// As [`Task::margin_at_stake`](crate::task::Task::margin_at_stake) gives them.
    pub at_stake: Vec<Option<f32>>,
    pub probes: Vec<Probe>,
    pub outputs: Vec<TestOutputs>,
}

impl OriginalPredictions {
    /// Runs the model on `set`. Progress is counted in tests.
    pub fn measure(subject: &Subject, set: &Dataset, observer: &dyn Observer) -> Result<Self> {
        Self::on(subject, Tests::Set(set), observer)
    }

    pub fn on(subject: &Subject, tests: Tests, observer: &dyn Observer) -> Result<Self> {
        let task = &*subject.task;
        let graphs = std::slice::from_ref(&subject.model.graph);
        let mut predictions = Self::default();
        let with_outputs = even_positions(tests.len(), MAX_TESTS_WITH_OUTPUTS);
        subject.run(graphs, tests, observer, |first, outputs| {
            for image in 0..outputs.images() {
                let test = first + image;
                let label = tests.label(test);
                let row = outputs.row(image, 0);
                predictions.right.push(task.is_right(row, label));
                predictions.margins.push(task.margin(row, label));
                predictions.rivals.push(task.nearest_rival(row, label));
                predictions.answers.push(task.answer(row));
                predictions.at_stake.push(task.margin_at_stake(row, label));
                predictions.probes.push(Probe::new(test, task, row, label));
                if with_outputs.binary_search(&test).is_ok()
                    && row.iter().all(|output| output.is_finite())
                    && let Some(scores) = task.class_scores(row)
                {
                    predictions.outputs.push(TestOutputs { test, scores });
                }
            }
            observer.advance(outputs.images() as u64);
        })?;
        Ok(predictions)
    }

    /// For images on which the model is known to be right by these `margins`. It names no classes.
    pub fn of_right_answers(margins: impl Iterator<Item = f32>) -> Self {
        let margins = Vec::from_iter(margins);
        Self {
            right: vec![true; margins.len()],
            at_stake: margins.iter().copied().map(Some).collect(),
            margins,
            ..Self::default()
        }
    }

    pub fn right_count(&self) -> usize {
        self.right.iter().filter(|&&right| right).count()
    }

    /// The number of tests that a mutant could lose.
    pub fn at_stake_count(&self) -> usize {
        self.at_stake.iter().flatten().count()
    }

    pub fn accuracy(&self) -> f64 {
        self.right_count() as f64 / self.right.len() as f64
    }
}
