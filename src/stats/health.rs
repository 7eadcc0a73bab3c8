//! Finds broken models among those that are said to be healthy. One such model would widen every
//! limit that rests on their spread, until nothing could exceed it.

use super::intervals::anscombe;

/// A model that is far worse than its peers fails at least this share of the tests more than they.
const MIN_LOSS: f64 = 0.05;
/// Its odds of failing a test are also this many times theirs.
const MIN_ODDS_RATIO: f64 = 2.0;
/// The gap is also beyond chance: this is four deviations of a Poisson count on Anscombe's scale.
const MIN_ANSCOMBE_GAP: f64 = 2.0;
/// All the peers can be broken, so a model must also reach this share of the original's accuracy.
const MIN_SHARE_OF_ORIGINAL: f64 = 0.5;

/// How a model that is said to be healthy did on the original tests.
#[derive(Clone, Copy, Debug)]
pub struct Performance {
    pub failures: usize,
    pub is_finite: bool,
}

/// For each of the `models`, why it is not healthy, if it is not. The original model fails
/// `original_failures` of the `tests`.
pub fn defects(
    models: &[Performance],
    tests: usize,
    original_failures: usize,
) -> Vec<Option<String>> {
    let usual_failures = usual_failures(models);
    models
        .iter()
        .map(|model| defect(model, tests, usual_failures, original_failures))
        .collect()
}

/// The lower quartile, which still stands for the sound models when most are broken.
fn usual_failures(models: &[Performance]) -> usize {
    let mut counts: Vec<usize> = models.iter().map(|model| model.failures).collect();
    counts.sort_unstable();
    let quartile = counts.len().saturating_sub(1) / 4;
    counts.get(quartile).copied().unwrap_or(0)
}

fn defect(
    model: &Performance,
    tests: usize,
    usual_failures: usize,
    original_failures: usize,
) -> Option<String> {
    if !model.is_finite {
        return Some("its answers are not all finite".to_owned());
    }
    let own = percent_right(model.failures, tests);
    if is_far_worse(model.failures, usual_failures, tests) {
        let usual = percent_right(usual_failures, tests);
        return Some(format!(
            "it is right on {own:.1}% of the original tests, and the others on about {usual:.1}%"
        ));
    }
    let original = percent_right(original_failures, tests);
    if own < MIN_SHARE_OF_ORIGINAL * original {
        return Some(format!(
            "it is right on {own:.1}% of the original tests, and the run's model on {original:.1}%"
        ));
    }
    None
}

fn percent_right(failures: usize, tests: usize) -> f64 {
    100.0 * (1.0 - failures as f64 / tests as f64)
}

fn is_far_worse(failures: usize, usual: usize, tests: usize) -> bool {
    failures as f64 - usual as f64 > MIN_LOSS * tests as f64
        && odds_of_failing(failures, tests) > MIN_ODDS_RATIO * odds_of_failing(usual, tests)
        && anscombe(failures) - anscombe(usual) > MIN_ANSCOMBE_GAP
}

/// Half a test is added to each side, so that the odds are never zero or infinite.
fn odds_of_failing(failures: usize, tests: usize) -> f64 {
    (failures as f64 + 0.5) / (tests.saturating_sub(failures) as f64 + 0.5)
}

#[cfg(test)]
mod tests {
    use rand_distr::{Binomial, Distribution};

    use super::*;

    /// The positions of the broken ones among models with these numbers of `failures`.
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

    // This measures a rate, which is no property of a single case, so it is a simulation.
    #[test]
    fn models_that_differ_by_chance_are_healthy() {
        let mut random = crate::seeding::generator(0, "health");
        for (tests, error_rate) in [(20, 0.1), (80, 0.15), (300, 0.01), (10_000, 0.3)] {
            let failures = Binomial::new(tests, error_rate).unwrap();
            let mut refusals = 0;
            for _ in 0..200 {
                let counts: Vec<usize> = (0..20)
                    .map(|_| failures.sample(&mut random) as usize)
                    .collect();
                if !broken(&counts, tests as usize).is_empty() {
                    refusals += 1;
                }
            }
            assert!(refusals <= 4, "{tests} tests");
        }
    }
}
