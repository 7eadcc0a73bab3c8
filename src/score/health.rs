//! Tells a broken model among those that are said to be healthy. One such model would widen every limit that rests on their
//! spread, until nothing could exceed it.

/// A model is far worse than its peers if all three of these hold. It loses this share of the tests more than they do,
const MIN_LOSS: f64 = 0.05;
/// its odds of failing a test are this many times theirs,
const MIN_ODDS_RATIO: f64 = 2.0;
/// and chance is out of the question: this is four deviations of a Poisson count, on the square-root scale.
const MIN_ROOT_GAP: f64 = 2.0;
/// Peers can all be broken. A model that passes less than this share of what the original passes is no retraining of it.
const MIN_SHARE_OF_ORIGINAL: f64 = 0.5;

/// How a model that is said to be healthy did on the original tests.
#[derive(Clone, Copy, Debug)]
pub struct Performance {
    pub failures: usize,
    pub is_finite: bool,
}

/// For each of the `models`, why it is not healthy, if it is not. The original model fails `original_failures` of the `tests`.
pub fn defects(
    models: &[Performance],
    tests: usize,
    original_failures: usize,
) -> Vec<Option<String>> {
    let mut counts: Vec<usize> = models.iter().map(|model| model.failures).collect();
    counts.sort_unstable();
    // The lower quartile still stands for the sound ones when most are broken.
    let usual = counts
        .get(counts.len().saturating_sub(1) / 4)
        .copied()
        .unwrap_or(0);
    let percent_right = |failures: usize| 100.0 * (1.0 - failures as f64 / tests as f64);
    let defect = |model: &Performance| {
        let own = percent_right(model.failures);
        if !model.is_finite {
            Some("its answers are not all finite".to_owned())
        } else if is_far_worse(model.failures, usual, tests) {
            Some(format!(
                "it is right on {own:.1}% of the original tests, and the others on about {:.1}%",
                percent_right(usual)
            ))
        } else if own < MIN_SHARE_OF_ORIGINAL * percent_right(original_failures) {
            let original = percent_right(original_failures);
            Some(format!(
                "it is right on {own:.1}% of the original tests, and the run's model on {original:.1}%"
            ))
        } else {
            None
        }
    };
    models.iter().map(defect).collect()
}

fn is_far_worse(failures: usize, usual: usize, tests: usize) -> bool {
    let odds =
        |failures: usize| (failures as f64 + 0.5) / (tests.saturating_sub(failures) as f64 + 0.5);
    let root = |failures: usize| (failures as f64 + super::intervals::ANSCOMBE_OFFSET).sqrt();
    failures as f64 - usual as f64 > MIN_LOSS * tests as f64
        && odds(failures) > MIN_ODDS_RATIO * odds(usual)
        && root(failures) - root(usual) > MIN_ROOT_GAP
}

#[cfg(test)]
mod tests {
    use rand_distr::{Binomial, Distribution};

    use super::*;

    fn broken(failures: &[usize], tests: usize) -> Vec<usize> {
        let models: Vec<_> = failures
            .iter()
            .map(|&failures| Performance {
                failures,
                is_finite: true,
            })
            .collect();
        let defects = defects(&models, tests, 0);
        (0..failures.len())
            .filter(|&model| defects[model].is_some())
            .collect()
    }

    #[test]
    fn broken_models_are_found_even_when_they_are_most_or_all() {
        assert_eq!(broken(&[0, 2, 200], 200), [2]);
        assert_eq!(broken(&[60, 1, 60], 200), [0, 2]);
        assert_eq!(broken(&[180, 178, 183], 200), [0, 1, 2]);
        assert_eq!(broken(&[5, 400, 6, 9], 5000), [1]);
    }

    #[test]
    fn models_that_differ_by_chance_are_healthy() {
        let mut random = crate::seeding::generator(0, "health");
        for (tests, error_rate) in [(20, 0.1), (80, 0.15), (300, 0.01), (10_000, 0.3)] {
            let failures = Binomial::new(tests, error_rate).unwrap();
            let is_refused = |_: &usize| {
                let counts: Vec<usize> = failures
                    .sample_iter(&mut random)
                    .take(20)
                    .map(|count| count as usize)
                    .collect();
                !broken(&counts, tests as usize).is_empty()
            };
            assert!((0..200).filter(is_refused).count() <= 4, "{tests} tests");
        }
    }
}
