//! The outcome matrix of post-training mutants, and the scores that follow from it.

use mutaug_datasets::Label;
use serde::{Deserialize, Serialize};

use super::{Rule, Verdict};

/// A mutant that is wrong on more of the model's right answers than this is trivial.
const TRIVIAL_ERROR_RATE: f64 = 0.2;
/// Outputs that move by less than this share of their range count as unchanged.
const UNCHANGED: f32 = 2e-6;

/// What one mutant did on a sequence of tests: one row of the matrix.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// One bit for each test, set where the model is right and the mutant is wrong.
    kills: Vec<u64>,
    pub changed: bool,
    pub non_finite: bool,
}

impl Row {
    /// Records the model's and the mutant's outputs on `test`.
    pub fn record(
        &mut self,
        test: usize,
        rule: Rule,
        label: Label,
        model_is_right: bool,
        model: &[f32],
        mutant: &[f32],
    ) {
        if !self.changed {
            let (low, high) = model.iter().fold((0.0f32, 0.0f32), |(low, high), &value| {
                (low.min(value), high.max(value))
            });
            self.changed = model
                .iter()
                .zip(mutant)
                .any(|(a, b)| (a - b).abs() > UNCHANGED * (high - low));
        }
        if !rule.is_right(mutant, label) {
            self.non_finite |= mutant.iter().any(|value| !value.is_finite());
            if model_is_right {
                self.mark(test);
            }
        }
    }

    /// The row of a retrained instance, from whether the model and the instance are right on each test.
    pub fn of_answers(model: &[bool], instance: &[bool]) -> Self {
        let mut row = Self {
            changed: true,
            ..Self::default()
        };
        (0..model.len())
            .filter(|&test| model[test] && !instance[test])
            .for_each(|test| row.mark(test));
        row
    }

    fn mark(&mut self, test: usize) {
        self.kills.resize(self.kills.len().max(test / 64 + 1), 0);
        self.kills[test / 64] |= 1 << (test % 64);
    }

    /// The tests that kill the mutant, in order.
    pub fn killers(&self) -> impl Iterator<Item = usize> {
        let bits = |(word, &bits): (usize, &u64)| {
            (0..64)
                .filter(move |bit| bits >> bit & 1 == 1)
                .map(move |bit| word * 64 + bit)
        };
        self.kills
            .iter()
            .enumerate()
            .filter(|(_, bits)| **bits != 0)
            .flat_map(bits)
    }

    pub fn kill_count(&self) -> usize {
        self.kills
            .iter()
            .map(|bits| bits.count_ones() as usize)
            .sum()
    }

    /// Its error rate on the `right` tests that the model passes.
    pub fn error_rate(&self, right: usize) -> f64 {
        self.kill_count() as f64 / right.max(1) as f64
    }

    pub fn verdict(&self, right: usize) -> Verdict {
        match self.kill_count() {
            _ if self.non_finite || self.error_rate(right) > TRIVIAL_ERROR_RATE => Verdict::Trivial,
            0 if !self.changed => Verdict::Equivalent,
            0 => Verdict::Survived,
            _ => Verdict::Killed,
        }
    }

    /// The classes in which some test kills the mutant, in order.
    pub fn killed_classes(&self, labels: &[Label]) -> Vec<usize> {
        let classes = self.killers().filter_map(|test| {
            if let Label::Class(class) = labels[test] {
                Some(class)
            } else {
                None
            }
        });
        classes
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }
}

/// The share of killed among killed and survived, if there are any.
pub fn mutant_score(verdicts: impl IntoIterator<Item = Verdict>) -> Option<f64> {
    mean(
        verdicts
            .into_iter()
            .filter(|verdict| verdict.counts())
            .map(|verdict| f64::from(verdict == Verdict::Killed)),
    )
}

pub fn share(flags: impl IntoIterator<Item = bool>) -> Option<f64> {
    mean(flags.into_iter().map(f64::from))
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values
        .into_iter()
        .fold((0.0, 0usize), |(sum, count), value| {
            (sum + value, count + 1)
        });
    (count > 0).then(|| sum / count as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Head;

    /// The row of a mutant that outputs `wrong` on the given tests, of 100 in four classes.
    fn row(tests: &[usize], wrong: f32) -> (Row, Vec<Label>) {
        let labels: Vec<Label> = (0..100).map(|test| Label::Class(test % 4)).collect();
        let mut row = Row::default();
        for (test, &label) in labels.iter().enumerate() {
            let model: Vec<f32> = (0..4).map(|class| f32::from(class == test % 4)).collect();
            let mutant: Vec<f32> = model
                .iter()
                .map(|&value| {
                    if tests.contains(&test) {
                        value * wrong
                    } else {
                        value
                    }
                })
                .collect();
            row.record(
                test,
                Rule::TopClass(Head::Logits),
                label,
                test != 7,
                &model,
                &mutant,
            );
        }
        (row, labels)
    }

    #[test]
    fn verdicts_follow_the_kill_rule() {
        let verdict = |tests: &[usize], wrong| row(tests, wrong).0.verdict(99);
        assert_eq!(verdict(&[], 0.0), Verdict::Equivalent);
        assert_eq!(verdict(&[3], 0.5), Verdict::Survived);
        assert_eq!(verdict(&[7], -1.0), Verdict::Survived);
        assert_eq!(verdict(&[3], 0.0), Verdict::Killed);
        assert_eq!(verdict(&[7], f32::NAN), Verdict::Trivial);
        assert_eq!(
            verdict(&(10..29).collect::<Vec<_>>(), -1.0),
            Verdict::Killed
        );
        assert_eq!(
            verdict(&(10..30).collect::<Vec<_>>(), -1.0),
            Verdict::Trivial
        );
    }

    #[test]
    fn scores_count_classes_and_leave_out_what_was_set_aside() {
        let (row, labels) = row(&[1, 5, 7, 70], -1.0);
        assert_eq!(row.killers().collect::<Vec<_>>(), [1, 5, 70]);
        assert_eq!(row.killed_classes(&labels), [1, 2]);
        assert_eq!(
            mutant_score([
                Verdict::Killed,
                Verdict::Survived,
                Verdict::Trivial,
                Verdict::Equivalent
            ]),
            Some(0.5)
        );
        assert_eq!(mutant_score([Verdict::Trivial]), None);
    }
}
