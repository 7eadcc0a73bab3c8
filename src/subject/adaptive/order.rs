//! The order in which adaptive scoring takes the tests.

use mutaug_kernels::LANES;

use crate::subject::model_under_test::Subject;
use crate::subject::predictions::OriginalPredictions;
use crate::subject::test_set::Tests;

/// The first round has this many of the hardest tests, and as many from the sample. No round has
/// fewer. It is what the CPU runs at once.
const ROUND: usize = LANES;
/// A GPU takes as long for a few images as for this many.
const GPU_ROUND: usize = 128;
/// Generated images can react more strongly than those on which a reach was measured. So until a
/// mutant has met some, its reach counts this many times.
pub(super) const REACH_ON_OTHER_IMAGES: f32 = 2.0;

/// Only the tests that the model passes can kill, so it leaves the others out.
pub struct TestOrder<'a> {
    pub(super) tests: Tests<'a>,
    /// The model's margin on each test.
    pub(super) margins: &'a [f32],
    pub(super) hardest_first: Vec<usize>,
    /// The same tests, so that every beginning of the list is spread evenly over their margins.
    pub(super) sample: Vec<usize>,
    pub(super) round: usize,
}

impl<'a> TestOrder<'a> {
    /// The `predictions` are the model's on the `tests`.
    pub fn new(subject: &Subject, tests: Tests<'a>, predictions: &'a OriginalPredictions) -> Self {
        let OriginalPredictions { right, margins, .. } = predictions;
        let mut hardest_first = Vec::from_iter((0..tests.len()).filter(|&test| right[test]));
        hardest_first.sort_by(|&a, &b| margins[a].total_cmp(&margins[b]));
        let ranks = spread_out(hardest_first.len());
        Self {
            tests,
            margins,
            sample: ranks.into_iter().map(|rank| hardest_first[rank]).collect(),
            hardest_first,
            round: if subject.engine.is_hardware_gpu() {
                GPU_ROUND
            } else {
                ROUND
            },
        }
    }

    /// The tests that every mutant meets, in their own order.
    pub fn first_round(&self) -> Vec<usize> {
        let mut tests = Vec::from_iter(self.hardest_first.iter().copied().take(self.round));
        let others = self.sample.iter().filter(|test| !tests.contains(test));
        tests.extend(Vec::from_iter(others.take(self.round)));
        tests.sort_unstable();
        tests
    }

    /// Whether a mutant with this `reach` on other images could kill any of these.
    pub fn is_within(&self, reach: f32) -> bool {
        self.within(REACH_ON_OTHER_IMAGES * reach) > 0
    }

    /// The number of tests whose margin is at most `reach`.
    pub(super) fn within(&self, reach: f32) -> usize {
        self.hardest_first
            .partition_point(|&test| self.margins[test] <= reach)
    }
}

/// The numbers below `count`, each in the middle of one of the widest gaps between those before it.
fn spread_out(count: usize) -> Vec<usize> {
    // The first sixteen then lie in the middle of their sixteenths, and not at the start.
    const OFFSET: f64 = 1.0 / 32.0;
    let mut is_taken = vec![false; count];
    let mut order = Vec::new();
    // Twice as many points as numbers leave no number out.
    for nth in 0..2 * count.next_power_of_two() as u32 {
        let share = f64::from(nth.reverse_bits()) / 2f64.powi(u32::BITS as i32);
        let number = ((share + OFFSET).fract() * count as f64) as usize;
        if is_taken
            .get_mut(number)
            .is_some_and(|taken| !std::mem::replace(taken, true))
        {
            order.push(number);
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_holds_every_number_and_begins_evenly() {
        for count in 0..200 {
            let mut order = spread_out(count);
            order.sort_unstable();
            assert_eq!(order, Vec::from_iter(0..count));
        }
        let mut eighths = Vec::from_iter(spread_out(800)[..8].iter().map(|number| number / 100));
        eighths.sort_unstable();
        assert_eq!(eighths, Vec::from_iter(0..8));
    }
}
