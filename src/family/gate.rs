//! The limits that `verify` sets for a retrained model, and the share of judges that exceed them.

use std::collections::BTreeMap;

use super::outcomes::Judge;
use crate::stats::{Performance, defects, max_failures, share};

/// The chance that a healthy retraining fails the gate, which the groups of tests share.
const RISK: f64 = 0.05;
/// With fewer healthy models, a spread says next to nothing.
pub const MIN_HEALTHY: usize = 3;
/// A fault counts as caught if the gate fails at least this share of its instances.
pub const CAUGHT_SHARE: f64 = 0.9;

/// Tests that have one limit on their failures.
pub struct GateGroup {
    pub name: String,
    /// Positions in the final set, in rising order.
    pub tests: Vec<usize>,
    risk: f64,
}

impl GateGroup {
    /// The groups of a set whose `original` tests are followed by generated ones. Each of those has
    /// an entry in `operators`: the pre-training operator that it was made for, if it is to count.
    pub fn all(original: usize, operators: &[Option<&str>]) -> Vec<Self> {
        let mut wholes = vec![("original", 0..original)];
        if !operators.is_empty() {
            wholes.push(("generated", original..original + operators.len()));
        }
        // A fault that shows on one operator's images would be lost in the spread over all of them.
        let mut parts: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (test, operator) in (original..).zip(operators) {
            if let Some(operator) = operator {
                parts.entry(operator).or_default().push(test);
            }
        }
        parts.retain(|_, tests| tests.len() < operators.len());

        // The whole groups get a share of the risk each, and the parts one between them.
        let risk = RISK / (wholes.len() + parts.len().min(1)) as f64;
        let part_risk = risk / parts.len().max(1) as f64;
        let mut groups = Vec::new();
        for (name, tests) in wholes {
            groups.push(Self {
                name: name.into(),
                tests: tests.collect(),
                risk,
            });
        }
        for (operator, tests) in parts {
            groups.push(Self {
                name: format!("generated for {operator}"),
                tests,
                risk: part_risk,
            });
        }
        groups
    }

    /// The most failures that pass, given the `counts` of the healthy models.
    pub fn allowed(&self, counts: &[usize]) -> usize {
        let limit = max_failures(counts, self.risk);
        limit.unwrap_or(0).min(self.tests.len())
    }

    pub fn count(&self, holds: impl Fn(usize) -> bool) -> usize {
        self.tests.iter().filter(|&&test| holds(test)).count()
    }
}

/// The final set of a run, as its judges know it.
#[derive(Clone, Copy)]
pub struct GatedSet<'a> {
    pub original: usize,
    /// The number of original tests that the user's model fails.
    pub model_failures: usize,
    /// The position of each new image among those that the judges have seen.
    pub images: &'a [usize],
    /// For each, as in [`GateGroup::all`].
    pub operators: &'a [Option<&'a str>],
}

impl GatedSet<'_> {
    pub fn without_images(self) -> Self {
        Self {
            images: &[],
            operators: &[],
            ..self
        }
    }

    /// The share of the `judges` that `verify` would fail, each by itself. There is none if too few
    /// of the `healthy` judges are sound.
    pub fn share_failed(self, healthy: &[Judge], judges: &[Judge]) -> Option<f64> {
        let healthy = self.sound(healthy);
        if healthy.len() < MIN_HEALTHY {
            return None;
        }
        let mut limits = Vec::new();
        for group in GateGroup::all(self.original, self.operators) {
            let counts = Vec::from_iter(healthy.iter().map(|judge| self.failures(judge, &group)));
            limits.push((group.allowed(&counts), group));
        }
        share(judges.iter().map(|judge| {
            let mut limits = limits.iter();
            limits.any(|(allowed, group)| self.failures(judge, group) > *allowed)
        }))
    }

    fn sound(self, healthy: &[Judge]) -> Vec<&Judge> {
        let performances = Vec::from_iter(healthy.iter().map(|judge| Performance {
            failures: self.original - judge.passed_tests,
            is_finite: true,
        }));
        let defects = defects(&performances, self.original, self.model_failures);
        let pairs = healthy.iter().zip(defects);
        pairs
            .filter_map(|(judge, defect)| defect.is_none().then_some(judge))
            .collect()
    }

    fn failures(self, judge: &Judge, group: &GateGroup) -> usize {
        let holds_originals = group.tests.iter().all(|&test| test < self.original);
        if holds_originals {
            return self.original - judge.passed_tests;
        }
        group.count(|test| judge.fails(self.images[test - self.original]))
    }
}

/// What is known of the mildest mutant of a grid from which on all are caught.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaughtFrom {
    /// Its position. There is none if even the strongest is missed.
    Known(Option<usize>),
    /// The position of the mutant whose judges would say the most about it.
    Needs(usize),
}

impl CaughtFrom {
    /// `shares` has the share of each mutant's judges that the gate fails, if they are trained.
    pub fn of(shares: &[Option<f64>]) -> Self {
        let is_missed = |share: &Option<f64>| share.is_some_and(|share| share < CAUGHT_SHARE);
        let low = shares.iter().rposition(is_missed).map_or(0, |at| at + 1);
        let untrained = shares[low..].iter().take_while(|share| share.is_none());
        match untrained.count() {
            0 => Self::Known((low < shares.len()).then_some(low)),
            count => Self::Needs(low + count / 2),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_caught_from_the_mutant_after_the_strongest_miss() {
        let [missed, caught] = [Some(0.85), Some(0.9)];
        let cases = [
            (
                vec![caught, None, missed, caught, None],
                CaughtFrom::Known(Some(3)),
            ),
            (vec![caught, caught], CaughtFrom::Known(Some(0))),
            (vec![None, caught, missed], CaughtFrom::Known(None)),
            (vec![missed, None, None, None, caught], CaughtFrom::Needs(2)),
            (vec![missed, None], CaughtFrom::Needs(1)),
        ];
        for (shares, expected) in cases {
            assert_eq!(CaughtFrom::of(&shares), expected, "{shares:?}");
        }
    }
}
