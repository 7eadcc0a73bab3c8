//! Bisection over a grid ordered from the mildest fault to the most aggressive, and the scores
//! of pre-training operators.
//!
//! The probes form one fixed tree, so test sets that agree on a verdict share the next probe too.

/// Whether a mutant is killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// From a few instances: good enough to steer by.
    Likely(bool),
    Sure(bool),
}

impl Reading {
    pub fn is_killed(self) -> bool {
        matches!(self, Self::Likely(true) | Self::Sure(true))
    }
}

/// The mildest killed index, or `None` when even the most aggressive value survives.
///
/// `read` is told whether a likely verdict will not do. `confirm` says whether the result's two neighbours, the
/// survivor and the kill, must be sure. When one of those turns out otherwise, the bisection goes on from there.
pub fn mildest_killed<E>(
    grid_len: usize,
    confirm: [bool; 2],
    mut read: impl FnMut(usize, bool) -> Result<Reading, E>,
) -> Result<Option<usize>, E> {
    let mut known: Vec<Option<Reading>> = vec![None; grid_len];
    loop {
        // Everything before `low` survives, and everything from `high` on is killed.
        let (mut low, mut high) = (0, grid_len);
        while low < high {
            let probe = if high == grid_len {
                high - 1
            } else {
                (low + high) / 2
            };
            let reading = known[probe].map_or_else(|| read(probe, false), Ok)?;
            known[probe] = Some(reading);
            (low, high) = if reading.is_killed() {
                (low, probe)
            } else {
                (probe + 1, high)
            };
        }
        let ends = [high.checked_sub(1), (high < grid_len).then_some(high)];
        let mut wanted = ends
            .into_iter()
            .zip(confirm)
            .filter_map(|(end, confirm)| end.filter(|_| confirm));
        match wanted.find(|&end| matches!(known[end], Some(Reading::Likely(_)))) {
            Some(end) => known[end] = Some(Reading::Sure(read(end, true)?.is_killed())),
            None => return Ok(ends[1]),
        }
    }
}

/// The most verdicts that one bisection needs if none of them misleads it.
pub fn most_probes(grid_len: usize) -> usize {
    if grid_len == 0 {
        0
    } else {
        1 + grid_len.next_power_of_two().ilog2() as usize
    }
}

/// The index of the most aggressive survivor, given the result of a bisection.
pub fn strongest_survivor(grid_len: usize, killed_from: Option<usize>) -> Option<usize> {
    killed_from.unwrap_or(grid_len).checked_sub(1)
}

/// The share of the range killed by the training set that the tests kill too, or `None` if the
/// training set kills nothing. `values` are the grid's parameters, rising or falling.
pub fn bisected_score(
    values: &[f64],
    by_tests: Option<usize>,
    by_training: Option<usize>,
) -> Option<f64> {
    let by_training = by_training?;
    let Some(by_tests) = by_tests else {
        return Some(0.0);
    };
    let range = |from: usize| (values[values.len() - 1] - values[from]).abs();
    Some(if by_tests <= by_training {
        1.0
    } else {
        range(by_tests) / range(by_training)
    })
}

/// The share of the configurations killed by the training set that the tests kill too, or `None`
/// if the training set kills nothing. Each pair is (killed by the tests, killed by the training set).
pub fn listed_score(verdicts: impl IntoIterator<Item = (bool, bool)>) -> Option<f64> {
    mean_score(
        verdicts
            .into_iter()
            .map(|(by_tests, by_training)| by_training.then_some(f64::from(by_tests))),
    )
}

/// The mean over operators, leaving out those with no killable configuration.
pub fn mean_score(scores: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let (sum, count) = scores
        .into_iter()
        .flatten()
        .fold((0.0, 0.0), |(sum, count), score| (sum + score, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use rand::RngExt;

    use super::*;

    #[test]
    fn bisection_finds_every_threshold_within_its_budget() {
        for (len, threshold) in
            (0..40).flat_map(|len| (0..=len).map(move |threshold| (len, threshold)))
        {
            let mut probes = Vec::new();
            let Ok(found) = mildest_killed::<Infallible>(len, [true; 2], |at, _| {
                probes.push(at);
                Ok(Reading::Sure(at >= threshold))
            });
            assert_eq!(found, (threshold < len).then_some(threshold));
            assert_eq!(
                probes.first().copied(),
                len.checked_sub(1),
                "the most aggressive value comes first"
            );
            assert!(probes.len() <= most_probes(len));
            assert_eq!(strongest_survivor(len, found), threshold.checked_sub(1));
        }
    }

    #[test]
    fn wrong_likely_verdicts_never_change_the_result() {
        let mut random = crate::seeding::generator(0, "bisection");
        for threshold in (0..=20).cycle().take(500) {
            let Ok(found) = mildest_killed::<Infallible>(20, [true; 2], |at, must_be_sure| {
                Ok(if must_be_sure {
                    Reading::Sure(at >= threshold)
                } else {
                    Reading::Likely(random.random())
                })
            });
            assert_eq!(found, (threshold < 20).then_some(threshold));
        }
    }

    #[test]
    fn bisected_score_is_a_ratio_of_ranges() {
        let percents = [5.0, 10.0, 25.0, 99.0];
        assert_eq!(
            bisected_score(&percents, Some(2), Some(1)),
            Some(74.0 / 89.0)
        );
        assert_eq!(bisected_score(&percents, Some(0), Some(1)), Some(1.0));
        assert_eq!(bisected_score(&percents, Some(3), Some(3)), Some(1.0));
        assert_eq!(bisected_score(&percents, None, Some(1)), Some(0.0));
        assert_eq!(bisected_score(&percents, Some(1), None), None);
        assert_eq!(
            bisected_score(&[5.0, 3.0, 1.0], Some(1), Some(0)),
            Some(0.5)
        );
    }

    #[test]
    fn what_the_training_set_cannot_kill_is_left_out() {
        assert_eq!(
            listed_score([(true, true), (false, true), (true, false), (false, false)]),
            Some(0.5)
        );
        assert_eq!(listed_score([(true, false)]), None);
        assert_eq!(mean_score([Some(1.0), None, Some(0.5)]), Some(0.75));
    }
}
