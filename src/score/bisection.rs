//! Bisection over a grid ordered from the mildest fault to the most aggressive, and the scores
//! of pre-training operators.
//!
//! The probes form one fixed tree, so test sets that agree on a verdict share the next probe too.

/// Where a bisection stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bisection {
    /// The verdict at this grid index is needed next.
    Needs(usize),
    /// The mildest killed index; `None` when even the most aggressive value survives.
    KilledFrom(Option<usize>),
}

/// Bisects as far as the known verdicts reach. It keeps no state: call it again once the verdict
/// that it needs is known, in this process or a later one.
pub fn bisect(grid_len: usize, mut killed: impl FnMut(usize) -> Option<bool>) -> Bisection {
    // Everything before `low` survives, and everything from `high` on is killed.
    let (mut low, mut high) = (0, grid_len);
    while low < high {
        let probe = if high == grid_len { high - 1 } else { (low + high) / 2 };
        match killed(probe) {
            None => return Bisection::Needs(probe),
            Some(true) => high = probe,
            Some(false) => low = probe + 1,
        }
    }
    Bisection::KilledFrom((high < grid_len).then_some(high))
}

/// The most verdicts that one bisection can need.
pub fn most_probes(grid_len: usize) -> usize {
    if grid_len == 0 { 0 } else { 1 + grid_len.next_power_of_two().ilog2() as usize }
}

/// The index of the most aggressive survivor, given the result of a bisection.
pub fn strongest_survivor(grid_len: usize, killed_from: Option<usize>) -> Option<usize> {
    killed_from.unwrap_or(grid_len).checked_sub(1)
}

/// The share of the range killed by the training set that the tests kill too, or `None` if the
/// training set kills nothing. `values` are the grid's parameters, rising or falling.
pub fn bisected_score(values: &[f64], by_tests: Option<usize>, by_training: Option<usize>) -> Option<f64> {
    let by_training = by_training?;
    let Some(by_tests) = by_tests else { return Some(0.0) };
    let range = |from: usize| (values[values.len() - 1] - values[from]).abs();
    Some(if by_tests <= by_training { 1.0 } else { range(by_tests) / range(by_training) })
}

/// The share of the configurations killed by the training set that the tests kill too, or `None`
/// if the training set kills nothing. Each pair is (killed by the tests, killed by the training set).
pub fn listed_score(verdicts: impl IntoIterator<Item = (bool, bool)>) -> Option<f64> {
    mean_score(verdicts.into_iter().map(|(by_tests, by_training)| by_training.then_some(f64::from(by_tests))))
}

/// The mean over operators, leaving out those with no killable configuration.
pub fn mean_score(scores: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let (sum, count) = scores.into_iter().flatten().fold((0.0, 0.0), |(sum, count), score| (sum + score, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resumed_bisection_finds_every_threshold_within_its_budget() {
        for len in 0..40 {
            for threshold in 0..=len {
                let mut known = vec![None; len];
                let mut probes = Vec::new();
                let found = loop {
                    match bisect(len, |index| known[index]) {
                        Bisection::KilledFrom(found) => break found,
                        Bisection::Needs(index) => {
                            known[index] = Some(index >= threshold);
                            probes.push(index);
                        }
                    }
                };
                assert_eq!(found, (threshold < len).then_some(threshold));
                assert_eq!(probes.first().copied(), len.checked_sub(1), "the most aggressive value comes first");
                assert!(probes.len() <= most_probes(len));
                assert_eq!(strongest_survivor(len, found), threshold.checked_sub(1));
                assert!(threshold == 0 || probes.contains(&(threshold - 1)), "the survivor has been trained");
            }
        }
    }

    #[test]
    fn bisected_score_is_a_ratio_of_ranges() {
        let percents = [5.0, 10.0, 25.0, 99.0];
        assert_eq!(bisected_score(&percents, Some(2), Some(1)), Some(74.0 / 89.0));
        assert_eq!(bisected_score(&percents, Some(0), Some(1)), Some(1.0));
        assert_eq!(bisected_score(&percents, Some(3), Some(3)), Some(1.0));
        assert_eq!(bisected_score(&percents, None, Some(1)), Some(0.0));
        assert_eq!(bisected_score(&percents, Some(1), None), None);
        assert_eq!(bisected_score(&[5.0, 3.0, 1.0], Some(1), Some(0)), Some(0.5));
    }

    #[test]
    fn what_the_training_set_cannot_kill_is_left_out() {
        assert_eq!(listed_score([(true, true), (false, true), (true, false), (false, false)]), Some(0.5));
        assert_eq!(listed_score([(true, false)]), None);
        assert_eq!(mean_score([Some(1.0), None, Some(0.5)]), Some(0.75));
    }
}
