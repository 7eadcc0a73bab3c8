//! What one model answers on a run's tests.

use mutaug_datasets::{Dataset, Label};
use sha2::{Digest, Sha256};

use crate::Result;
use crate::family::failed_tests;
use crate::observer::{Muted, Observer};
use crate::subject::{Leads, Probe, Rule, Subject, Tests};

/// Each list but `leads` has an entry for each test.
#[derive(Default)]
pub struct Answers {
    pub right: Vec<bool>,
    /// NaN where an output is not finite. Where only the top class is known, it is infinite.
    pub margins: Vec<f32>,
    /// The top class or the regression value.
    pub values: Vec<f32>,
    /// On each of the probes. It is empty if only the top classes are known.
    pub leads: Vec<Leads>,
    /// Of all outputs, which tells a copy of a model from another one.
    hash: Sha256,
}

impl Answers {
    /// `round` gives an output the precision of its declared type, in which classes can tie that do
    /// not in float32. The `probes` are in the order of the tests.
    pub fn of(
        subject: &Subject,
        tests: &Dataset,
        round: fn(f32) -> f32,
        probes: &[Probe],
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut answers = Self::default();
        let graphs = std::slice::from_ref(&subject.model.graph);
        let muted = Muted(observer);
        subject.run(graphs, Tests::Set(tests), &muted, |first, outputs| {
            for image in 0..outputs.images() {
                let label = tests.labels()[first + image];
                answers.push(subject.rule, outputs.row(image, 0), label, round, probes);
            }
        })?;
        Ok(answers)
    }

    /// Records the logits of the next test.
    pub fn push(
        &mut self,
        rule: Rule,
        row: &[f32],
        label: Label,
        round: fn(f32) -> f32,
        probes: &[Probe],
    ) {
        self.hash.update(bytemuck::cast_slice::<f32, u8>(row));
        if let Some(probe) = probes.get(self.leads.len())
            && probe.test == self.right.len()
        {
            self.leads.push(Leads::of(rule, row, label, &probe.rivals));
        }
        let mut rounded = rule.outputs(row).into_iter().map(round);
        if rounded.all(f32::is_finite) {
            let is_right = rule.is_right(row, label) && !rule.is_tied(row, label, round);
            self.right.push(is_right);
            self.margins.push(rule.margin(row, label));
            self.values.push(rule.answer(row));
        } else {
            self.right.push(false);
            self.margins.push(f32::NAN);
            self.values.push(f32::NAN);
        }
    }

    /// Records the top class of the next test.
    pub fn push_class(&mut self, class: usize, label: Label) {
        let is_right = label == Label::Class(class);
        self.right.push(is_right);
        self.margins.push(if is_right {
            f32::INFINITY
        } else {
            f32::NEG_INFINITY
        });
        self.values.push(class as f32);
    }

    pub fn digest(&self) -> [u8; 32] {
        self.hash.clone().finalize().into()
    }

    pub fn is_finite(&self, test: usize) -> bool {
        !self.margins[test].is_nan()
    }

    pub fn failures(&self) -> Vec<usize> {
        failed_tests(&self.right)
    }
}
