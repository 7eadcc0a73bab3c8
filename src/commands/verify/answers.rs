//! What one model answers on a run's tests.

use mutaug_datasets::Dataset;
use sha2::{Digest, Sha256};

use crate::Result;
use crate::family::failed_tests;
use crate::observer::{Muted, Observer};
use crate::subject::{Subject, Tests};

pub struct Answers {
    pub right: Vec<bool>,
    /// NaN where an output is not finite.
    pub margins: Vec<f32>,
    /// Of all outputs, which tells a copy of a model from another one.
    pub digest: [u8; 32],
}

impl Answers {
    /// `round` gives an output the precision of its declared type, in which classes can tie that do
    /// not in float32.
    pub fn of(
        subject: &Subject,
        tests: &Dataset,
        round: fn(f32) -> f32,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut right = Vec::new();
        let mut margins = Vec::new();
        let mut hash = Sha256::new();
        let graphs = std::slice::from_ref(&subject.model.graph);
        let rule = subject.rule;
        let muted = Muted(observer);
        subject.run(graphs, Tests::Set(tests), &muted, |first, outputs| {
            hash.update(bytemuck::cast_slice::<f32, u8>(&outputs.values));
            for image in 0..outputs.images() {
                let label = tests.labels()[first + image];
                let row = outputs.row(image, 0);
                let mut rounded = rule.outputs(row).into_iter().map(round);
                if rounded.all(f32::is_finite) {
                    right.push(rule.is_right(row, label) && !rule.is_tied(row, label, round));
                    margins.push(rule.margin(row, label));
                } else {
                    right.push(false);
                    margins.push(f32::NAN);
                }
            }
        })?;
        Ok(Self {
            right,
            margins,
            digest: hash.finalize().into(),
        })
    }

    pub fn is_finite(&self, test: usize) -> bool {
        !self.margins[test].is_nan()
    }

    pub fn failures(&self) -> Vec<usize> {
        failed_tests(&self.right)
    }
}
