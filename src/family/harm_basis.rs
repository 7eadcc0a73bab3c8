//! What a run needs before it can measure harm.

use super::context::Context;
use crate::Result;
use crate::harm::{RealMargins, TestMargins};
use crate::search::{GeneratedTest, as_tests};
use crate::subject::{Probe, Tests, even_positions};

/// Leads are kept for every mutant on this many tests. More add little to an estimate.
const MAX_PROBES: usize = 200;

pub struct HarmBasis {
    pub real_margins: RealMargins,
    /// Among the original tests, in their order.
    pub probes: Vec<Probe>,
}

impl HarmBasis {
    /// The tests that every mutant meets anyway, the `first_round`, are probed too.
    pub fn new(
        context: &Context,
        real_margins: RealMargins,
        first_round: &[usize],
    ) -> Result<Self> {
        let mut positions = probed_positions(&context.predictions.margins);
        positions.extend(first_round);
        positions.sort_unstable();
        positions.dedup();
        let tests = context.tests().subset(&positions);
        let subject = context.subject();
        Ok(Self {
            real_margins,
            probes: subject.probes(Tests::Set(&tests), &positions, &context.muted())?,
        })
    }
}

/// Half are the tests nearest to the decision boundary, since answers are lost there. The other
/// half is spread over the rest.
fn probed_positions(margins: &[f32]) -> Vec<usize> {
    let mut nearest_first = Vec::from_iter(0..margins.len());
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
    pub fn test_margins(&self) -> TestMargins {
        let predictions = &self.predictions;
        let errors = predictions.right.len() - predictions.right_count();
        TestMargins::of(&predictions.margins, errors)
    }

    /// A probe for each of the `images`.
    pub fn probes_of(&self, images: &[GeneratedTest]) -> Result<Vec<Probe>> {
        let positions = Vec::from_iter(0..images.len());
        let tests = as_tests(images);
        self.subject()
            .probes(Tests::Framed(&tests), &positions, &self.muted())
    }
}
