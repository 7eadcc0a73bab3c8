//! The margins that the model is taken to have on real data, and what moving them costs.
//!
//! They are taken to follow a normal distribution. The error rate says how many deviations its mean
//! is above zero, and the tests' margins give the size of one deviation.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::stats::{mean, share, variance};
use crate::subject::even_positions;

/// This many of the tests' margins describe them well enough.
const MAX_SAMPLED_MARGINS: usize = 500;
/// Fewer errors leave the error rate open by more than a factor of two.
const MIN_ERRORS: usize = 5;
/// Tests that are like real data have more than this share of its errors.
const MIN_SHARE_OF_ERRORS: f64 = 0.25;
/// For true error rates from 1% to 12%, this one changes an estimate by about a factor of two at
/// most.
const ASSUMED_ERROR_RATE: f64 = 0.02;
/// Beyond this error rate the mean margin is too near zero to give the deviation.
const MAX_ERROR_RATE: f64 = 0.3;
/// The hard images of real data are its errors and this share more.
const HARD_SHARE_BEYOND_ERRORS: f64 = 0.08;
/// Tests count as easier or harder than real data if their share of hard images differs by this
/// factor. In a hundred tests, chance seldom does that.
const MIN_DIFFICULTY_FACTOR: f64 = 1.5;
/// By how many deviations the mean margin of tests with no hard image is above that of real data.
/// It was 0.8 to 2.1 for the easiest tests of six models.
const LEAD_OF_EASY_TESTS: f64 = 1.4;
/// Hard tests have a mean margin near zero. Real margins spread at least this share of theirs.
const MIN_SHARE_OF_TEST_DEVIATION: f64 = 0.7;
/// An image can lose its answer to several classes, and the formula has only the nearest.
const RIVALS_FACTOR: f64 = 1.25;
/// A regression value can leave the tolerance on either side.
const SIDES_OF_TOLERANCE: f64 = 2.0;
/// The margins of graded images, in deviations. Few faults that matter move a margin by less than
/// the first, and one that flips the last is ruinous.
const GRADES: RangeInclusive<f64> = 0.05..=1.2;
/// A regression margin is at most the tolerance, and the highest grade stays below that.
const MAX_GRADE_IN_TOLERANCES: f64 = 0.9;
/// An image is safe if its margin is this many times the noise that costs the allowed drop.
pub(super) const SAFE_MARGIN_IN_NOISES: f64 = 2.5;

/// The margins of the model on the original tests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestMargins {
    pub tests: usize,
    pub errors: usize,
    /// Evenly spaced among the finite ones, in rising order.
    pub sample: Vec<f32>,
    /// What a pool has shown, which counts before what the tests suggest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolMargins>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PoolMargins {
    pub error_rate: f64,
    pub source: ErrorRateSource,
    /// On the pool, normal noise of the deviation `noise` costs this much accuracy.
    pub drop: f64,
    pub noise: f64,
}

/// Where the model's error rate on real data comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorRateSource {
    /// From `--accuracy`.
    Given,
    /// From the original tests.
    Tests,
    /// From the labels of the pool.
    Pool,
    /// None of them tells, so it is a guess. With a pool, it is the model's own.
    Assumed,
}

/// How the original tests compare with real data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Difficulty {
    Easier,
    Alike,
    /// With how many times more hard images they have.
    Harder(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct RealMargins {
    pub error_rate: f64,
    pub source: ErrorRateSource,
    pub tests: Difficulty,
    /// The standard deviation of the margins.
    pub deviation: f64,
    /// The number of deviations between their mean and zero.
    pub depth: f64,
    /// As [`Task::band`](crate::task::Task::band) gives it.
    pub band: Option<f64>,
}

impl TestMargins {
    pub fn of(margins: &[f32], errors: usize) -> Self {
        let mut finite = margins.to_vec();
        finite.retain(|margin| margin.is_finite());
        finite.sort_by(f32::total_cmp);
        let positions = even_positions(finite.len(), MAX_SAMPLED_MARGINS);
        Self {
            tests: margins.len(),
            errors,
            sample: positions.into_iter().map(|at| finite[at]).collect(),
            pool: None,
        }
    }

    /// Whether they were evidently chosen for being right.
    fn lacks_errors(&self, error_rate: f64) -> bool {
        let expected = error_rate * self.tests as f64;
        expected >= MIN_ERRORS as f64 && (self.errors as f64) < MIN_SHARE_OF_ERRORS * expected
    }

    /// Whether this many `errors` tell an error rate.
    pub fn are_enough(errors: usize) -> bool {
        errors >= MIN_ERRORS
    }

    /// From the `accuracy` that the user gives, or else from the tests.
    pub fn known_error_rate(&self, accuracy: Option<f64>) -> Option<(f64, ErrorRateSource)> {
        match accuracy {
            Some(accuracy) => Some((1.0 - accuracy, ErrorRateSource::Given)),
            None => {
                Self::are_enough(self.errors).then(|| (self.share_wrong(), ErrorRateSource::Tests))
            }
        }
    }

    fn share_wrong(&self) -> f64 {
        self.errors as f64 / self.tests.max(1) as f64
    }

    fn error_rate(&self, accuracy: Option<f64>) -> (f64, ErrorRateSource) {
        let of_pool = self.pool.filter(|_| accuracy.is_none());
        let guess = self.share_wrong().max(ASSUMED_ERROR_RATE);
        (of_pool.map(|pool| (pool.error_rate, pool.source)))
            .or(self.known_error_rate(accuracy))
            .unwrap_or((guess, ErrorRateSource::Assumed))
    }
}

impl RealMargins {
    pub fn new(tests: &TestMargins, accuracy: Option<f64>, band: Option<f64>) -> Self {
        let (error_rate, source) = tests.error_rate(accuracy);
        let margins: Vec<f64> = tests.sample.iter().map(|&margin| margin.into()).collect();
        let errors = error_rate.min(MAX_ERROR_RATE);
        let hard = errors + HARD_SHARE_BEYOND_ERRORS;
        let sides = band.map_or(1.0, |_| SIDES_OF_TOLERANCE);
        let depth = depth_of(errors / sides);

        // The tests' hard images are counted as if the tests were like real data.
        let mean = mean(margins.iter().copied()).unwrap_or(0.0);
        let deviation_if_alike = band.unwrap_or(mean) / depth;
        let hard_margin = deviation_if_alike * (depth - depth_of(hard / sides));
        let hard_on_tests = share(margins.iter().map(|&margin| margin < hard_margin));
        let difficulty = hard_on_tests.unwrap_or(0.0) / hard;
        let ease = (1.0 - MIN_DIFFICULTY_FACTOR * difficulty).max(0.0);

        let deviation = if band.is_some() {
            deviation_if_alike
        } else {
            let least = MIN_SHARE_OF_TEST_DEVIATION * variance(&margins, mean).sqrt();
            (mean / (depth + LEAD_OF_EASY_TESTS * ease)).max(least)
        };
        let mut real = Self {
            error_rate,
            source,
            tests: match difficulty {
                _ if ease > 0.0 || tests.lacks_errors(error_rate) => Difficulty::Easier,
                MIN_DIFFICULTY_FACTOR.. => Difficulty::Harder(difficulty),
                _ => Difficulty::Alike,
            },
            deviation: deviation.max(f32::EPSILON.into()),
            depth,
            band,
        };
        if let Some(pool) = tests.pool {
            // The normal distribution is stretched until the same noise costs the same.
            real.deviation *= pool.noise / real.noise_for_loss(pool.drop);
        }
        real
    }

    /// Whether the tests are like real data, so that they measure a loss.
    pub fn has_real_tests(&self) -> bool {
        self.tests == Difficulty::Alike
    }

    /// The accuracy lost if every real margin moves by `shift`.
    pub fn loss_from_shift(&self, shift: f64) -> f64 {
        tail(self.depth + shift / self.deviation) - tail(self.depth)
    }

    /// The same if each moves by that as often up as down.
    pub fn loss_from_either_way(&self, shift: f64) -> f64 {
        let step = shift / self.deviation;
        self.loss_at(f64::midpoint(
            tail(self.depth - step),
            tail(self.depth + step),
        ))
    }

    /// The same for normal shifts with the deviation `noise`.
    pub fn loss_from_noise(&self, noise: f64) -> f64 {
        self.loss_at(tail(self.depth / (noise / self.deviation).hypot(1.0)))
    }

    /// The inverse of [`Self::loss_from_noise`].
    pub fn noise_for_loss(&self, loss: f64) -> f64 {
        let depth = depth_of((tail(self.depth) + loss / self.loss_factor()).min(0.5));
        self.deviation * ((self.depth / depth).powi(2) - 1.0).max(0.0).sqrt()
    }

    /// The margins that graded images get.
    pub fn grades(&self, least_margin: f32) -> RangeInclusive<f32> {
        let lowest = (GRADES.start() * self.deviation).max(least_margin.into());
        let mut highest = (GRADES.end() * self.deviation).max(2.0 * lowest);
        if let Some(band) = self.band {
            highest = highest.min(MAX_GRADE_IN_TOLERANCES * band).max(lowest);
        }
        lowest as f32..=highest as f32
    }

    /// The margin from which on a version within the `allowed_drop` hardly ever fails an image.
    pub fn safe_margin(&self, allowed_drop: f64) -> f32 {
        safe_margin_for(self.noise_for_loss(allowed_drop))
    }

    fn loss_at(&self, error_rate: f64) -> f64 {
        self.loss_factor() * (error_rate - tail(self.depth)).max(0.0)
    }

    fn loss_factor(&self) -> f64 {
        self.band.map_or(RIVALS_FACTOR, |_| SIDES_OF_TOLERANCE)
    }
}

/// The safe margin, if this `noise` costs the allowed drop.
pub fn safe_margin_for(noise: f64) -> f32 {
    ((SAFE_MARGIN_IN_NOISES * noise) as f32).min(f32::MAX)
}

/// The share of a standard normal distribution that is above `depth`.
fn tail(depth: f64) -> f64 {
    Normal::standard().sf(depth)
}

/// The inverse of [`tail`].
fn depth_of(share: f64) -> f64 {
    Normal::standard().inverse_cdf(1.0 - share)
}
