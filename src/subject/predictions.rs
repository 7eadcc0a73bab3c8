//! How the unmutated model does on the tests, which everything else is measured against.

use mutaug_datasets::Dataset;

use super::model_under_test::Subject;
use super::rule::top_class;
use super::test_set::Tests;
use crate::Result;
use crate::observer::Observer;

/// The unmutated model's answers. Each list has one entry for each test.
#[derive(Default)]
pub struct OriginalPredictions {
    pub right: Vec<bool>,
    pub margins: Vec<f32>,
    /// The nearest wrong answer.
    pub rivals: Vec<usize>,
    pub(super) top_classes: Vec<usize>,
}

impl OriginalPredictions {
    /// Runs the model on `set`. Progress is counted in tests.
    pub fn measure(subject: &Subject, set: &Dataset, observer: &dyn Observer) -> Result<Self> {
        let rule = subject.rule;
        let graphs = std::slice::from_ref(&subject.model.graph);
        let mut predictions = Self::default();
        subject.run(graphs, Tests::Set(set), observer, |first, outputs| {
            let labels = &set.labels()[first..][..outputs.images()];
            for (image, &label) in labels.iter().enumerate() {
                let row = outputs.row(image, 0);
                predictions.right.push(rule.is_right(row, label));
                predictions.margins.push(rule.margin(row, label));
                predictions.rivals.push(rule.rival(row, label));
                predictions.top_classes.push(top_class(row));
            }
            observer.advance(outputs.images() as u64);
        })?;
        Ok(predictions)
    }

    pub fn right_count(&self) -> usize {
        self.right.iter().filter(|&&right| right).count()
    }

    pub fn accuracy(&self) -> f64 {
        self.right_count() as f64 / self.right.len() as f64
    }
}
