//! What a run needs before it can measure harm.

use std::collections::BTreeSet;

use mutaug_datasets::{Dataset, Label};

use super::context::Context;
use crate::Result;
use crate::harm::{RealMargins, Reference, TestMargins, WeightSample};
use crate::search::{GeneratedTest, as_tests};
use crate::subject::{OriginalPredictions, Probe, Tests, even_positions};

/// Leads are kept for every mutant on this many tests. More add little to an estimate.
const MAX_PROBES: usize = 200;

pub struct HarmBasis {
    pub real_margins: RealMargins,
    /// Among the original tests, in their order.
    pub probes: Vec<Probe>,
}

impl HarmBasis {
    /// The tests that every mutant meets anyway, the `first_round`, are probed too.
    pub fn new(context: &Context, real_margins: RealMargins, first_round: &[usize]) -> Self {
        let mut positions = probed_positions(context);
        let is_real = |test: &&usize| !context.tests().is_generated(**test);
        positions.extend(first_round.iter().filter(is_real));
        positions.sort_unstable();
        positions.dedup();
        let probes = positions
            .iter()
            .map(|&test| context.predictions.probes[test].clone());
        Self {
            real_margins,
            probes: probes.collect(),
        }
    }
}

/// Half are the tests nearest to the decision boundary, since answers are lost there. The other
/// half is spread over the rest.
fn probed_positions(context: &Context) -> Vec<usize> {
    let margins = &context.predictions.margins;
    let mut nearest_first = context.tests().real();
    nearest_first.retain(|&test| margins[test].is_finite());
    nearest_first.sort_by(|&a, &b| margins[a].abs().total_cmp(&margins[b].abs()));
    let (nearest, rest) = nearest_first.split_at(nearest_first.len().min(MAX_PROBES / 2));
    let mut positions = nearest.to_vec();
    for position in even_positions(rest.len(), MAX_PROBES / 2) {
        positions.push(rest[position]);
    }
    positions
}

impl Context<'_> {
    /// On the real tests.
    pub fn test_margins(&self) -> TestMargins {
        let predictions = &self.predictions;
        let real = self.tests().real();
        let errors = real
            .iter()
            .filter(|&&test| !predictions.right[test])
            .count();
        let margins = Vec::from_iter(real.iter().map(|&test| predictions.margins[test]));
        TestMargins {
            pool: self.pool.as_ref().and_then(|pool| pool.margins),
            ..TestMargins::of(&margins, errors)
        }
    }

    /// A probe for each of the `images`.
    pub fn probes_of(&self, images: &[GeneratedTest]) -> Result<Vec<Probe>> {
        let tests = as_tests(images);
        Ok(OriginalPredictions::on(self.subject(), Tests::Framed(&tests), &self.muted())?.probes)
    }

    /// The record of the model on the original tests, of which mutants meet the `probed` ones.
    pub fn reference(&self, probed: &[Probe]) -> Reference {
        let model = &self.subject().model;
        let tests = self.tests();
        let mut scores = self.predictions.outputs.clone();
        scores.retain(|row| !tests.is_generated(row.test));
        let mut other_tests = self.predictions.probes.clone();
        other_tests.retain(|other| !tests.is_generated(other.test));
        other_tests.retain(|other| {
            probed
                .binary_search_by_key(&other.test, |probe| probe.test)
                .is_err()
        });
        Reference {
            outputs: model.graph.output_size(),
            head: model.head,
            margins: self.test_margins(),
            tests: probed.to_vec(),
            other_tests,
            scores,
            generated_tests: tests.generated().to_vec(),
            images: Vec::new(),
            faults: Vec::new(),
            weights: WeightSample::of(&model.graph),
        }
    }

    pub fn untested_classes(&self) -> Vec<usize> {
        untested_classes(&self.tests().real_part(), self.subject().classes())
    }
}

/// Those of a model's `classes` that none of the `tests` has, and that they do not ignore.
pub fn untested_classes(tests: &Dataset, classes: Option<usize>) -> Vec<usize> {
    let mut tested = BTreeSet::from_iter(tests.labels().iter().flat_map(Label::classes).copied());
    tested.extend(tests.ignored_value().map(usize::from));
    Vec::from_iter((0..classes.unwrap_or(0)).filter(|class| !tested.contains(class)))
}
