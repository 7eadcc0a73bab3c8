//! The mean of a study's repeats, with its uncertainty.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::stats::{mean, variance};

/// The quantile at which a two-sided 95% interval ends.
const UPPER_QUANTILE: f64 = 0.975;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// It takes at least one value.
    pub mean: Option<f64>,
    /// Student's 95% interval, which takes at least two values.
    pub interval: Option<[f64; 2]>,
}

impl Estimate {
    /// For a score, whose interval should not reach beyond what a score can be.
    pub fn within_zero_and_one(mut self) -> Self {
        for end in self.interval.iter_mut().flatten() {
            *end = end.clamp(0.0, 1.0);
        }
        self
    }

    pub fn low(self) -> Option<f64> {
        self.interval.map(|[low, _]| low)
    }

    pub fn high(self) -> Option<f64> {
        self.interval.map(|[_, high]| high)
    }
}

pub fn mean_with_interval(values: &[f64]) -> Estimate {
    let mean = mean(values.iter().copied());
    Estimate {
        mean,
        interval: mean.and_then(|mean| students_interval(values, mean)),
    }
}

fn students_interval(values: &[f64], mean: f64) -> Option<[f64; 2]> {
    let count = values.len() as f64;
    let student = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
    let standard_error = (variance(values, mean) / count).sqrt();
    let half_width = student.inverse_cdf(UPPER_QUANTILE) * standard_error;
    Some([mean - half_width, mean + half_width])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_interval_matches_scipy() {
        // scipy.stats.ttest_1samp([1, 2, 4], 0).confidence_interval()
        let [low, high] = mean_with_interval(&[1.0, 2.0, 4.0]).interval.unwrap();
        assert!((low + 1.461_250).abs() < 1e-4, "{low}");
        assert!((high - 6.127_916).abs() < 1e-4, "{high}");

        let of_one_value = mean_with_interval(&[3.0]);
        assert_eq!(of_one_value.mean, Some(3.0));
        assert_eq!(of_one_value.interval, None);
    }
}
