//! The work that a run spends on a model. Every size of a run follows from this one number, so the
//! clock, the threads and the device have no say in them.

use std::ops::RangeInclusive;

use crate::model::Graph;

/// Rendering and checking an image takes about as long as this many operations for each value.
const OPERATIONS_PER_INPUT_VALUE: f64 = 1000.0;
/// About a ResNet-18 at 128 pixels. Its run takes a few minutes on two cores.
const REFERENCE_OPERATIONS: f64 = 6.5e8;
const REFERENCE_PASSES: f64 = 15_000.0;
/// A model with ten times the operations gets 40% of the passes. Equal operations for all would leave a
/// large model too few mutants and images for a score.
const FALL_WITH_OPERATIONS: f64 = 0.4;
/// A little more than ResNet-50 gets at 224 pixels. It keeps larger models' runs to minutes.
const MAX_OPERATIONS: f64 = 3.3e13;
/// The budgets of a small phone model and of a digit model. Beyond them, only counts change.
const LEAN_PASSES: f64 = 37_000.0;
const AMPLE_PASSES: f64 = 170_000.0;

/// A number of passes of one image through the model. Every count of a run is a share of it.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    passes: f64,
}

impl Budget {
    /// More than any model gets by itself.
    pub const FULL: Self = Self::of_passes(16.0 * REFERENCE_PASSES);

    const fn of_passes(passes: f64) -> Self {
        Self { passes }
    }

    pub fn of(model: &Graph) -> Self {
        let rendering = OPERATIONS_PER_INPUT_VALUE * model.input_size() as f64;
        let operations = model.operations() as f64 + rendering;
        let ratio = REFERENCE_OPERATIONS / operations;
        let passes = REFERENCE_PASSES * ratio.powf(FALL_WITH_OPERATIONS);
        Self::of_passes(passes.min(MAX_OPERATIONS / operations))
    }

    pub fn passes(self) -> f64 {
        self.passes
    }

    /// One for each `passes` of the budget, within the `limits`.
    pub fn one_per(self, passes: usize, limits: RangeInclusive<usize>) -> usize {
        let count = (self.passes / passes as f64).round() as usize;
        count.clamp(*limits.start(), *limits.end())
    }

    /// A setting that goes from `lean` to `ample` as the budget grows.
    pub fn between(self, lean: f32, ample: f32) -> f32 {
        let share = (self.passes / LEAN_PASSES)
            .log(AMPLE_PASSES / LEAN_PASSES)
            .clamp(0.0, 1.0);
        lean + (ample - lean) * share as f32
    }

    /// The same for a count.
    pub fn count_between(self, lean: usize, ample: usize) -> usize {
        self.between(lean as f32, ample as f32).round() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Op;

    const CAPPED_BELOW_PASSES: f64 = 6_700.0;

    fn dense(neurons: usize) -> Graph {
        let mut graph = Graph::default();
        let input = graph.push("x", Op::Input, &[], &[1, 1000]);
        let weights = graph.push("w", Op::Constant([].into()), &[], &[neurons, 1000]);
        graph.push("y", Op::Dense, &[input, weights], &[1, neurons]);
        graph
    }

    #[test]
    fn a_slightly_larger_model_gets_slightly_less_of_everything() {
        let sizes = std::iter::successors(Some(100), |size| Some(size + size / 10));
        let budgets = Vec::from_iter(sizes.take(200).map(|size| Budget::of(&dense(size))));
        for pair in budgets.windows(2) {
            let [smaller, larger] = [pair[0], pair[1]];
            // At the cap on operations, a model that is a tenth larger gets a tenth fewer passes.
            let is_capped = larger.passes < CAPPED_BELOW_PASSES;
            let most = if is_capped { 1.101 } else { 1.05 };
            assert!(larger.passes < smaller.passes && smaller.passes < most * larger.passes);
            assert!((0.0..0.05).contains(&(smaller.between(0.0, 1.0) - larger.between(0.0, 1.0))));
        }
        assert!(budgets[0].passes < Budget::FULL.passes);
        // docs/large-models.md, at 6.5e7, 6.5e8 and 6.5e10 operations.
        for (neurons, expected) in [(64_000, 37_500.0), (649_000, 15_000.0), (64_999_000, 508.0)] {
            let passes = Budget::of(&dense(neurons)).passes;
            assert!((passes / expected - 1.0).abs() < 0.01, "{passes}");
        }
    }
}
