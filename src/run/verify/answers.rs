//! What one model answers on a run's tests.

use mutaug_datasets::Dataset;
use sha2::{Digest, Sha256};

use crate::Result;
use crate::observer::{Muted, Observer};
use crate::run::stored::failures;
use crate::score::{Subject, Tests};

pub struct Answers {
    pub right: Vec<bool>,
    /// NaN where an output is not finite.
    pub margins: Vec<f32>,
    /// Of all outputs, which tells a copy of a model from another one.
    pub digest: [u8; 32],
}

impl Answers {
    /// `round` gives an output the precision of its declared type, in which classes can tie that do not in float32.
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
        subject.run(
            graphs,
            Tests::Set(tests),
            &Muted(observer),
            |first, outputs| {
                hash.update(bytemuck::cast_slice::<f32, u8>(&outputs.values));
                for (image, &label) in tests.labels()[first..][..outputs.images()]
                    .iter()
                    .enumerate()
                {
                    let row = outputs.row(image, 0);
                    let is_finite = subject
                        .rule
                        .outputs(row)
                        .into_iter()
                        .all(|output| round(output).is_finite());
                    right.push(
                        is_finite
                            && subject.rule.is_right(row, label)
                            && !subject.rule.is_tied(row, label, round),
                    );
                    margins.push(if is_finite {
                        subject.rule.margin(row, label)
                    } else {
                        f32::NAN
                    });
                }
            },
        )?;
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
        failures(&self.right)
    }
}
