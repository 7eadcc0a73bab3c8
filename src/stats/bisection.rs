//! Bisection over a grid ordered from the mildest fault to the most aggressive, and the scores
//! of pre-training operators.
//!
//! The probes form one fixed tree, so test sets that agree on a verdict share the next probe too.

use crate::averages::share;

/// Whether a mutant is killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// From a few instances, which is good enough to choose the next probe.
    Likely(bool),
    Sure(bool),
}

impl Reading {
    pub fn is_killed(self) -> bool {
        matches!(self, Self::Likely(true) | Self::Sure(true))
    }
}

/// Which verdicts must be sure at the end of a bisection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirm {
    /// That on the most aggressive survivor.
    Survivor,
    /// Also that on the mildest killed mutant.
    Both,
}

/// Which sets kill one configuration of an operator.
#[derive(Clone, Copy, Debug)]
pub struct KilledBy {
    pub tests: bool,
    pub training: bool,
}

/// The mildest killed index, or `None` when even the most aggressive value survives.
///
/// `read` gets an index, and whether its verdict must be sure. When a sure verdict overturns a
/// likely one, the bisection goes on from there.
pub fn mildest_killed<E>(
    grid_len: usize,
    confirm: Confirm,
    mut read: impl FnMut(usize, bool) -> Result<Reading, E>,
) -> Result<Option<usize>, E> {
    let mut known: Vec<Option<Reading>> = vec![None; grid_len];
    loop {
        let killed = bisect(&mut known, |probe| read(probe, false))?;
        let mut must_be_sure = Vec::from_iter(strongest_survivor(grid_len, killed));
        if confirm == Confirm::Both {
            must_be_sure.extend(killed);
        }
        let unsure = must_be_sure
            .into_iter()
            .find(|&at| matches!(known[at], Some(Reading::Likely(_))));
        match unsure {
            Some(at) => known[at] = Some(Reading::Sure(read(at, true)?.is_killed())),
            None => return Ok(killed),
        }
    }
}

/// One bisection, which calls `read` only where no verdict is `known` yet.
fn bisect<E>(
    known: &mut [Option<Reading>],
    mut read: impl FnMut(usize) -> Result<Reading, E>,
) -> Result<Option<usize>, E> {
    // Everything before `low` survives, and everything from `high` on is killed.
    let mut low = 0;
    let mut high = known.len();
    while low < high {
        // The most aggressive value comes first: if it survives, nothing else needs training.
        let probe = if high == known.len() {
            high - 1
        } else {
            (low + high) / 2
        };
        let reading = match known[probe] {
            Some(reading) => reading,
            None => read(probe)?,
        };
        known[probe] = Some(reading);
        if reading.is_killed() {
            high = probe;
        } else {
            low = probe + 1;
        }
    }
    Ok((high < known.len()).then_some(high))
}

/// The most verdicts that one bisection needs if none of them misleads it.
pub fn max_probes(grid_len: usize) -> usize {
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
/// training set kills nothing. `values` are the grid's parameters, rising or falling, and the other
/// arguments are the mildest index that each set kills.
pub fn bisected_score(
    values: &[f64],
    by_tests: Option<usize>,
    by_training: Option<usize>,
) -> Option<f64> {
    let by_training = by_training?;
    let Some(by_tests) = by_tests else {
        return Some(0.0);
    };
    if by_tests <= by_training {
        return Some(1.0);
    }
    let most_aggressive = values[values.len() - 1];
    let range_of_tests = (most_aggressive - values[by_tests]).abs();
    let range_of_training = (most_aggressive - values[by_training]).abs();
    Some(range_of_tests / range_of_training)
}

/// The share of the configurations killed by the training set that the tests kill too, or `None`
/// if the training set kills nothing.
pub fn listed_score(configurations: impl IntoIterator<Item = KilledBy>) -> Option<f64> {
    let killable = configurations.into_iter().filter(|by| by.training);
    share(killable.map(|by| by.tests))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::stats::mean_score;

    const GRID_LEN: usize = 20;

    fn assert_finds_threshold(len: usize, threshold: usize) {
        let mut probes = Vec::new();
        let Ok(found) = mildest_killed::<Infallible>(len, Confirm::Both, |at, _| {
            probes.push(at);
            Ok(Reading::Sure(at >= threshold))
        });
        assert_eq!(found, (threshold < len).then_some(threshold));
        assert_eq!(
            probes.first().copied(),
            len.checked_sub(1),
            "the most aggressive value comes first"
        );
        assert!(probes.len() <= max_probes(len));
        assert_eq!(strongest_survivor(len, found), threshold.checked_sub(1));
    }

    fn killed_by(tests: bool, training: bool) -> KilledBy {
        KilledBy { tests, training }
    }

    #[test]
    fn bisection_finds_every_threshold_within_its_budget() {
        assert_eq!([0, 1, 2, 4, 5, 20].map(max_probes), [0, 1, 2, 3, 4, 6]);
        for len in 0..40 {
            for threshold in 0..=len {
                assert_finds_threshold(len, threshold);
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: RngSeed::Fixed(0),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn wrong_likely_verdicts_never_change_the_result(likely: [bool; GRID_LEN]) {
            for threshold in 0..=GRID_LEN {
                let Ok(found) = mildest_killed::<Infallible>(GRID_LEN, Confirm::Both, |at, sure| {
                    if sure {
                        Ok(Reading::Sure(at >= threshold))
                    } else {
                        Ok(Reading::Likely(likely[at]))
                    }
                });
                prop_assert_eq!(found, (threshold < GRID_LEN).then_some(threshold));
            }
        }
    }

    #[test]
    fn bisected_score_is_a_ratio_of_ranges() {
        let rising = [5.0, 10.0, 25.0, 99.0];
        assert_eq!(bisected_score(&rising, Some(2), Some(1)), Some(74.0 / 89.0));
        assert_eq!(bisected_score(&rising, Some(0), Some(1)), Some(1.0));
        assert_eq!(bisected_score(&rising, Some(3), Some(3)), Some(1.0));
        assert_eq!(bisected_score(&rising, None, Some(1)), Some(0.0));
        assert_eq!(bisected_score(&rising, Some(1), None), None);

        let falling = [5.0, 3.0, 1.0];
        assert_eq!(bisected_score(&falling, Some(1), Some(0)), Some(0.5));
    }

    #[test]
    fn what_the_training_set_cannot_kill_is_left_out() {
        let every_kind = [
            killed_by(true, true),
            killed_by(false, true),
            killed_by(true, false),
            killed_by(false, false),
        ];
        assert_eq!(listed_score(every_kind), Some(0.5));
        assert_eq!(listed_score([killed_by(true, false)]), None);
        assert_eq!(mean_score([Some(1.0), None, Some(0.5)]), Some(0.75));
    }
}
