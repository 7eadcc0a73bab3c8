//! How the unmutated model does on the tests, which everything else is measured against.

use mutaug_datasets::{Dataset, Label};
use rayon::prelude::*;

use super::leads::{Probe, TestOutputs};
use super::model_under_test::Subject;
use super::test_set::{Tests, even_positions};
use crate::Result;
use crate::averages::mean;
use crate::engine::Outputs;
use crate::observer::Observer;
use crate::task::{Parts, Tally, Task, WIDEST_MARGIN, is_finite, quality};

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
    /// In rising order, the margins of the parts that are right, and so can be lost.
    pub stakes: Vec<Vec<f32>>,
    /// Empty unless the task has a measure of its own.
    pub tallies: Vec<Tally>,
    pub probes: Vec<Probe>,
    pub outputs: Vec<TestOutputs>,
}

impl Subject {
    /// A detector's or segmenter's answer on each of the `tests`, which need no labels, and whether
    /// its outputs are finite.
    pub fn answers_on(&self, tests: Tests, observer: &dyn Observer) -> Result<Vec<(Label, bool)>> {
        let mut answers = Vec::new();
        let graphs = std::slice::from_ref(&self.model.graph);
        self.run(graphs, tests, observer, |first, outputs| {
            let answer = |image: usize| {
                let row = outputs.row(image, 0);
                let answer = match self.task.parts() {
                    Some(parts) => parts.answer_for(row, tests.size(first + image)),
                    None => self.task.answer(row),
                };
                (answer, is_finite(row))
            };
            answers.par_extend((0..outputs.images()).into_par_iter().map(answer));
            observer.advance(outputs.images() as u64);
        })?;
        Ok(answers)
    }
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
            if let Some(parts) = task.parts() {
                predictions.add_photos(task, parts, first, tests, outputs);
                return observer.advance(outputs.images() as u64);
            }
            for image in 0..outputs.images() {
                let test = first + image;
                let label = tests.label(test);
                let row = outputs.row(image, 0);
                predictions.right.push(task.is_right(row, label));
                predictions.margins.push(task.margin(row, label));
                predictions.rivals.push(task.nearest_rival(row, label));
                predictions.answers.push(task.answer(row));
                predictions
                    .stakes
                    .push(Vec::from_iter(task.margin_at_stake(row, label)));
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

    /// Enters the `outputs` on the `tests` from the `first` on. A photo counts as right if the model
    /// gets any part of it right.
    fn add_photos(
        &mut self,
        task: &dyn Task,
        parts: &dyn Parts,
        first: usize,
        tests: Tests,
        outputs: &Outputs,
    ) {
        let photos = (0..outputs.images()).into_par_iter().map(|image| {
            let (row, label) = (outputs.row(image, 0), tests.label(first + image));
            let answer = parts.answer_for(row, tests.size(first + image));
            let is_right = task.is_clearly_right(row, label, f32::MIN_POSITIVE);
            (
                Tally::of(label, &answer),
                answer,
                parts.stakes(row, label),
                is_right,
            )
        });
        for (tally, answer, stakes, is_right) in photos.collect::<Vec<_>>() {
            self.right.push(is_right);
            self.margins
                .push(stakes.first().copied().unwrap_or(f32::NAN));
            self.rivals.push(0);
            self.answers.push(answer);
            self.stakes.push(stakes);
            self.tallies.push(tally);
        }
    }

    /// For images on which the model is known to be right by these `margins`. It names no classes.
    pub fn of_right_answers(margins: impl Iterator<Item = f32>) -> Self {
        let margins = Vec::from_iter(margins);
        Self {
            right: vec![true; margins.len()],
            stakes: margins.iter().map(|&margin| vec![margin]).collect(),
            margins,
            ..Self::default()
        }
    }

    pub fn right_count(&self) -> usize {
        self.right.iter().filter(|&&right| right).count()
    }

    /// The number of tests that a mutant could lose.
    pub fn at_stake_count(&self) -> usize {
        self.stakes.iter().filter(|own| !own.is_empty()).count()
    }

    /// Their root mean square. Photos have so many parts that the tests show it as real data has it.
    pub fn deviation_of_stakes(&self) -> f32 {
        let stakes = self
            .stakes
            .iter()
            .flatten()
            .filter(|&&stake| stake < WIDEST_MARGIN);
        mean(stakes.map(|&stake| f64::from(stake).powi(2)))
            .map_or(f32::INFINITY, |mean| mean.sqrt() as f32)
    }

    /// In the task's own measure, if it has one.
    pub fn accuracy(&self) -> f64 {
        match self.tallies.is_empty() {
            true => self.right_count() as f64 / self.right.len() as f64,
            false => quality(&self.tallies),
        }
    }

    /// That, to follow "the model". An `adverb` like "only " goes before the number.
    pub fn in_words(&self, subject: &Subject, adverb: &str) -> String {
        let percent = 100.0 * self.accuracy();
        match subject.task.kind().measure() {
            Some(measure) => format!("has an {measure} of {adverb}{percent:.1}%"),
            None => format!("is right on {adverb}{percent:.1}% of the tests"),
        }
    }
}
