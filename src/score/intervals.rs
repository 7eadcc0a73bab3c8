//! Intervals around scores and counts.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Added to a count before its square root is taken, which then has the same spread whatever the mean.
pub const ANSCOMBE_OFFSET: f64 = 0.375;

/// Wilson's 95% interval for a `share` of `count` trials.
pub fn wilson(share: f64, count: usize) -> [f64; 2] {
    const Z: f64 = 1.959_963_984_540_054;
    let pull = Z * Z / count as f64;
    let reach = (pull * share * (1.0 - share) + pull * pull / 4.0).sqrt();
    [-reach, reach].map(|reach| ((share + pull / 2.0 + reach) / (1.0 + pull)).clamp(0.0, 1.0))
}

/// The mean of `values` with Student's 95% interval, which takes at least two of them.
pub fn mean_with_interval(values: &[f64]) -> (Option<f64>, Option<[f64; 2]>) {
    let (mean, count) = (super::mean(values.iter().copied()), values.len() as f64);
    let interval = mean
        .zip(StudentsT::new(0.0, 1.0, count - 1.0).ok())
        .map(|(mean, student)| {
            let variance = values
                .iter()
                .map(|value| (value - mean).powi(2))
                .sum::<f64>()
                / (count - 1.0);
            [-1.0, 1.0]
                .map(|side| mean + side * student.inverse_cdf(0.975) * (variance / count).sqrt())
        });
    (mean, interval)
}

/// The most failures that one more model like the `healthy` ones would have, but for a chance of `risk`.
///
/// Counts are skewed, so this is Student's prediction limit on Anscombe's square-root scale. Counts that
/// barely vary, as on a weak set, would give a limit that chance alone exceeds, so the spread has a floor.
pub fn most_failures(healthy: &[usize], risk: f64) -> Option<usize> {
    /// Half of a Poisson count's on this scale.
    const LEAST_DEVIATION: f64 = 0.25;
    let count = healthy.len() as f64;
    let quantile = StudentsT::new(0.0, 1.0, count - 1.0)
        .ok()?
        .inverse_cdf(1.0 - risk);
    let roots = || {
        healthy
            .iter()
            .map(|&failures| (failures as f64 + ANSCOMBE_OFFSET).sqrt())
    };
    let mean = roots().sum::<f64>() / count;
    let deviation = (roots().map(|root| (root - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt();
    let limit = mean + quantile * deviation.max(LEAST_DEVIATION) * (1.0 + count.recip()).sqrt();
    Some((limit * limit - ANSCOMBE_OFFSET).round() as usize)
}

#[cfg(test)]
mod tests {
    use rand_distr::{Distribution, Poisson};

    use super::*;

    #[test]
    fn wilsons_interval_matches_scipy() {
        // scipy.stats.binomtest(k, n).proportion_ci(method="wilson")
        for (share, count, expected) in [
            (0.16, 100, [0.100_953, 0.244_203]),
            (1.0, 20, [0.838_875, 1.0]),
        ] {
            let found = wilson(share, count);
            assert!(
                (0..2).all(|end| (found[end] - expected[end]).abs() < 1e-5),
                "{found:?}"
            );
        }
    }

    #[test]
    fn students_interval_matches_scipy() {
        // scipy.stats.ttest_1samp([1, 2, 4], 0).confidence_interval()
        let [low, high] = mean_with_interval(&[1.0, 2.0, 4.0]).1.unwrap();
        assert!(
            (low + 1.461_250).abs() < 1e-4 && (high - 6.127_916).abs() < 1e-4,
            "{low} {high}"
        );
        assert_eq!(mean_with_interval(&[3.0]), (Some(3.0), None));
    }

    #[test]
    fn a_healthy_model_exceeds_the_limit_no_more_often_than_the_risk() {
        let mut random = crate::seeding::generator(0, "limits");
        for mean in [0.05, 0.5, 3.0, 40.0] {
            let failures = Poisson::new(mean).unwrap();
            let exceeds = |_: &usize| {
                let counts: Vec<usize> = failures
                    .sample_iter(&mut random)
                    .take(21)
                    .map(|count: f64| count as usize)
                    .collect();
                counts[0] > most_failures(&counts[1..], 0.05).unwrap()
            };
            let alarms = (0..1000).filter(exceeds).count();
            assert!(
                alarms <= 60 && (mean < 40.0 || alarms >= 20),
                "{alarms} at {mean}"
            );
        }
        assert_eq!(most_failures(&[3], 0.05), None);
    }
}
