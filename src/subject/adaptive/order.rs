//! The order in which adaptive scoring takes the tests.

use mutaug_kernels::LANES;

use crate::subject::model_under_test::Subject;
use crate::subject::predictions::OriginalPredictions;
use crate::subject::row::Row;

/// The first round has this many of the hardest tests, and as many from the sample. No round has
/// fewer. It is what the CPU runs at once.
const ROUND: usize = LANES;
/// A GPU takes as long for a few images as for this many.
const GPU_ROUND: usize = 128;
/// With under half this budget, the first round has only the hardest tests.
const PASSES_FOR_FIRST_SAMPLE: usize = 10_000;
/// Each widening multiplies a mutant's reach by the first, and the tests that it meets whatever its
/// reach by the second.
const WIDER_REACH: f32 = 2.0;
const WIDER_START: usize = 4;

/// Only the tests that the model passes can be lost, so it leaves the others out.
#[derive(Clone)]
pub struct TestOrder {
    at_stake: Vec<Option<f32>>,
    pub(super) hardest_first: Vec<usize>,
    /// How many of the hardest tests are below the kill margin.
    pub(super) near_ties: usize,
    /// The same tests, so that every beginning of the list is spread evenly over their margins.
    pub(super) sample: Vec<usize>,
    pub(super) round: usize,
    /// The tests of the sample that the first round has.
    pub(super) sampled_first: usize,
    /// A mutant that is not killed meets at least this many of the tests that can kill.
    pub(super) fewest: usize,
    reach_factor: f32,
}

impl TestOrder {
    /// The `predictions` are the model's on the tests.
    pub fn new(subject: &Subject, predictions: &OriginalPredictions, kill_margin: f32) -> Self {
        // A photo with a part near a tie can still kill by another.
        let at_stake = Vec::from_iter(predictions.stakes.iter().map(|stakes| {
            let able = stakes.iter().find(|&&stake| stake >= kill_margin);
            able.or(stakes.last()).copied()
        }));
        let margin = |test: usize| at_stake[test].unwrap_or(f32::NAN);
        let tests = 0..at_stake.len();
        let mut hardest_first = Vec::from_iter(tests.filter(|&test| at_stake[test].is_some()));
        hardest_first.sort_by(|&a, &b| margin(a).total_cmp(&margin(b)));
        let round = match subject.engine.is_hardware_gpu() {
            true => GPU_ROUND,
            false => ROUND,
        };
        let ranks = spread_out(hardest_first.len());
        Self {
            near_ties: hardest_first.partition_point(|&test| margin(test) < kill_margin),
            sample: ranks.into_iter().map(|rank| hardest_first[rank]).collect(),
            hardest_first,
            at_stake,
            round,
            sampled_first: round * subject.budget().one_per(PASSES_FOR_FIRST_SAMPLE, 0..=1),
            fewest: 0,
            reach_factor: 1.0,
        }
    }

    /// The order for mutants whose reach has been shown to mislead.
    pub fn widened(&self) -> Self {
        Self {
            fewest: WIDER_START * self.fewest.max(self.round),
            reach_factor: WIDER_REACH * self.reach_factor,
            ..self.clone()
        }
    }

    /// What a mutant has to undo to lose the `test`. It is NaN where there is nothing to lose.
    pub(super) fn margin(&self, test: usize) -> f32 {
        self.at_stake[test].unwrap_or(f32::NAN)
    }

    /// The tests that can kill, the hardest first.
    pub fn able_to_kill(&self) -> &[usize] {
        &self.hardest_first[self.near_ties..]
    }

    /// The tests that every mutant meets, in their own order.
    pub fn first_round(&self) -> Vec<usize> {
        let mut tests = Vec::from_iter(self.able_to_kill().iter().copied().take(self.round));
        let others = self.sample.iter().filter(|test| !tests.contains(test));
        tests.extend(Vec::from_iter(others.take(self.sampled_first)));
        tests.sort_unstable();
        tests
    }

    /// Whether a mutant with this `reach` could kill the `test`.
    pub fn is_within(&self, test: usize, reach: f32) -> bool {
        self.margin(test) <= self.reach_factor * reach
    }

    /// The number of the hardest tests that a mutant could lose, once the search for its kill is over.
    pub(super) fn most_errors(&self, row: &Row) -> usize {
        let hardest = &self.hardest_first;
        let within = hardest.partition_point(|&test| self.is_within(test, row.reach));
        match row.is_killed() {
            true => within,
            false => within.min(self.near_ties),
        }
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
