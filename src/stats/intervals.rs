//! Intervals around scores and counts.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Where a two-sided 95% interval of the standard normal distribution ends.
const NORMAL_UPPER_QUANTILE: f64 = 1.959_963_984_540_054;
/// Anscombe's 3/8.
const ANSCOMBE_OFFSET: f64 = 0.375;
/// Counts that barely vary, as on a weak set, would give a limit that chance alone exceeds. So
/// their deviation is taken to be at least half that of a Poisson count, on Anscombe's scale.
const MIN_ANSCOMBE_DEVIATION: f64 = 0.25;

/// A count on Anscombe's square-root scale, where a Poisson count has about the same spread
/// whatever its mean.
pub(super) fn anscombe(count: usize) -> f64 {
    (count as f64 + ANSCOMBE_OFFSET).sqrt()
}

/// Wilson's 95% interval for a `share` of `count` trials.
pub fn wilson(share: f64, count: usize) -> [f64; 2] {
    // The z^2 / n of the usual formula.
    let weight = NORMAL_UPPER_QUANTILE * NORMAL_UPPER_QUANTILE / count as f64;
    let centre = share + weight / 2.0;
    let half_width = (weight * share * (1.0 - share) + weight * weight / 4.0).sqrt();
    [centre - half_width, centre + half_width].map(|end| (end / (1.0 + weight)).clamp(0.0, 1.0))
}

/// The unbiased variance of at least two `values` around their `mean`.
pub fn variance(values: &[f64], mean: f64) -> f64 {
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    squares / (values.len() as f64 - 1.0)
}

/// The number of failures that one more model like the `healthy` ones exceeds only with a chance of
/// `risk`. It takes at least two healthy models.
///
/// Counts are skewed, so this is Student's prediction limit on Anscombe's scale.
pub fn max_failures(healthy: &[usize], risk: f64) -> Option<usize> {
    let count = healthy.len() as f64;
    let student = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
    let quantile = student.inverse_cdf(1.0 - risk);
    let roots: Vec<f64> = healthy.iter().copied().map(anscombe).collect();
    let mean = roots.iter().sum::<f64>() / count;
    let deviation = variance(&roots, mean).sqrt().max(MIN_ANSCOMBE_DEVIATION);
    let limit = mean + quantile * deviation * (1.0 + count.recip()).sqrt();
    Some((limit * limit - ANSCOMBE_OFFSET).round() as usize)
}

#[cfg(test)]
mod tests {
    use rand_distr::{Distribution, Poisson};

    use super::*;

    #[track_caller]
    fn assert_near(found: [f64; 2], expected: [f64; 2], tolerance: f64) {
        for (end, expected) in found.into_iter().zip(expected) {
            assert!((end - expected).abs() < tolerance, "{found:?}");
        }
    }

    #[test]
    fn wilsons_interval_matches_scipy() {
        // scipy.stats.binomtest(k, n).proportion_ci(method="wilson")
        assert_near(wilson(0.16, 100), [0.100_953, 0.244_203], 1e-5);
        assert_near(wilson(1.0, 20), [0.838_875, 1.0], 1e-5);
    }

    // This measures a rate, which is no property of a single case, so it is a simulation.
    #[test]
    fn a_healthy_model_exceeds_the_limit_no_more_often_than_the_risk() {
        let mut random = crate::seeding::generator(0, "limits");
        for mean in [0.05, 0.5, 3.0, 40.0] {
            let failures = Poisson::<f64>::new(mean).unwrap();
            let mut alarms = 0;
            for _ in 0..1000 {
                let next_model = failures.sample(&mut random) as usize;
                let healthy: Vec<usize> = (0..20)
                    .map(|_| failures.sample(&mut random) as usize)
                    .collect();
                if next_model > max_failures(&healthy, 0.05).unwrap() {
                    alarms += 1;
                }
            }
            assert!(alarms <= 60, "{alarms} at {mean}");
            // Small counts are too coarse to use up the risk.
            if mean >= 40.0 {
                assert!(alarms >= 20, "{alarms} at {mean}");
            }
        }
        assert_eq!(max_failures(&[3], 0.05), None);
    }
}
