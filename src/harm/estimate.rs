//! The accuracy that a changed model loses, with an interval.

use serde::Serialize;
use statrs::distribution::{Continuous, Normal};

use super::flips::FlippedProbes;
use super::real_margins::{Difficulty, ErrorRateSource, RealMargins};
use super::reference::{Reference, Response};
use super::shifts::Shifts;
use crate::stats::{mean, median};

/// With fewer, one image decides too much.
pub const MIN_GRADED_IMAGES: usize = 20;
/// A mutant may have met fewer, since it is one of many.
pub const MIN_GRADED_PER_MUTANT: usize = 16;
/// On seven models, nine in ten harmful versions lost within this factor of their estimate.
const UNCERTAINTY_FACTOR: f64 = 2.5;
/// An error rate that is only assumed adds this factor.
const ASSUMED_RATE_FACTOR: f64 = 2.0;
/// A change also helps or hurts by luck, in proportion to its size. This is that share of the loss
/// that it would cause if it lowered every margin.
const LUCK_SHARE: f64 = 0.06;
/// The tests' own count of lost answers is trusted to this many of its standard errors.
const COUNT_STANDARD_ERRORS: f64 = 2.0;
/// A retraining moves margins by about half their deviation. A model that moves them by less than
/// this share of it is the old one, whatever its weights look like.
const MAX_NOISE_OF_COPY: f64 = 0.15;
/// Flips are calibrated on the release mutants that flip this many probes, and lose less than this.
const MIN_CALIBRATION_FLIPS: usize = 3;
const MAX_CALIBRATION_LOSS: f64 = 0.1;
/// The median of fewer mutants would add more noise than it removes.
const MIN_CALIBRATION_MUTANTS: usize = 5;
/// The round numbers that are suggested as an allowed drop.
const ROUND_DROPS: [f64; 10] = [
    0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1,
];

/// The accuracy that a version loses on real data, as a fraction. A gain is negative.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EstimatedDrop {
    /// The estimate.
    pub value: f64,
    /// The lower end of its 90% interval.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

/// The tests whose answer has turned wrong, and those whose answer has turned right.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flips {
    pub broken: usize,
    pub fixed: usize,
}

/// What is known of a changed model on a [`Reference`]'s probes.
#[derive(Clone, Copy)]
pub enum Observed<'a> {
    Scores(&'a Response),
    /// Whether it is right on each.
    TopClasses(&'a [bool]),
}

pub struct Estimator<'a> {
    reference: &'a Reference,
    real: RealMargins,
    /// How many times more the release mutants lose by the tests than by the graded images.
    graded_factor: f64,
}

impl<'a> Estimator<'a> {
    pub fn new(reference: &'a Reference, real: RealMargins) -> Self {
        let mut estimator = Self {
            reference,
            real,
            graded_factor: 1.0,
        };
        estimator.graded_factor = estimator.calibration(|response| {
            let [on_tests, on_graded] = estimator.losses(response);
            Some(on_tests? / on_graded?)
        });
        estimator
    }

    /// `flips` are those on all the original tests.
    pub fn estimate(&self, observed: Observed, flips: Flips) -> EstimatedDrop {
        self.estimate_from_sample(observed, flips, self.reference.margins.tests)
    }

    /// `flips` are those on this many `tests`.
    pub fn estimate_from_sample(
        &self,
        observed: Observed,
        flips: Flips,
        tests: usize,
    ) -> EstimatedDrop {
        let [least, most] = self.bounds_from_count(flips, tests);
        let from_margins = match observed {
            Observed::Scores(response) => self.around(self.loss_from_scores(response)),
            Observed::TopClasses(right) => self.estimate_from_flips(right),
        };
        let value = from_margins.value.clamp(least, most);
        let around_value = self.around(value);
        EstimatedDrop {
            value,
            low: from_margins.low.min(around_value.low).max(least),
            high: from_margins.high.max(around_value.high).min(most),
        }
    }

    /// Whether the model answers so like the old one that it cannot be a retraining.
    pub fn is_near_copy(&self, observed: Observed) -> bool {
        let loss = self.estimate(observed, Flips::default()).value;
        loss < self
            .real
            .loss_from_noise(MAX_NOISE_OF_COPY * self.real.deviation)
    }

    /// The smallest round drop that can be told from no loss.
    pub fn smallest_drop(&self, has_scores: bool) -> f64 {
        let all_right = vec![true; self.reference.probes().count()];
        let unseen = if has_scores {
            0.0
        } else {
            self.estimate_from_flips(&all_right).high
        };
        let is_resolved =
            |&drop: &f64| drop >= unseen && self.luck(drop) < drop / UNCERTAINTY_FACTOR;
        let largest = ROUND_DROPS[ROUND_DROPS.len() - 1];
        ROUND_DROPS.into_iter().find(is_resolved).unwrap_or(largest)
    }

    /// The tests are real, but may be far from the decision boundary. The graded images are near
    /// it, but are not real. They err in different ways, so their geometric mean is taken.
    fn loss_from_scores(&self, response: &Response) -> f64 {
        let [on_tests, on_graded] = self.losses(response);
        let on_graded = on_graded.map(|loss| self.graded_factor * loss);
        let logs = on_tests.into_iter().chain(on_graded).map(f64::ln);
        mean(logs).map_or(0.0, f64::exp)
    }

    /// By the shifts on the tests, and by those on the graded images.
    fn losses(&self, response: &Response) -> [Option<f64>; 2] {
        let shifts = Shifts::of(self.reference, response, self.real.tolerance.is_some());
        let on_graded = self.real.loss_from_shifts(&shifts.on_graded);
        [
            self.real.loss_from_shifts(&shifts.on_tests),
            on_graded.filter(|_| shifts.on_graded.len() >= MIN_GRADED_PER_MUTANT),
        ]
    }

    fn estimate_from_flips(&self, right: &[bool]) -> EstimatedDrop {
        let flipped = FlippedProbes::new(self.reference, right.iter().copied().map(Some));
        let noise = flipped.noise(self.real.deviation);
        let factor = self.calibration(|response| self.flip_factor(response));
        let loss = |noise: f64| self.real.loss_from_noise(factor * noise);
        let drop = self.around(loss(noise.likeliest));
        // The doubt about the noise and that about its cost are independent.
        let below = (drop.value - drop.low).hypot(drop.value - loss(noise.low));
        let above = (drop.high - drop.value).hypot(loss(noise.high) - drop.value);
        EstimatedDrop {
            low: (drop.value - below).max(-self.luck(drop.value)),
            high: drop.value + above,
            ..drop
        }
    }

    /// How many times more noise a mutant's scores show than its flips alone.
    fn flip_factor(&self, response: &Response) -> Option<f64> {
        let flipped = FlippedProbes::new(self.reference, response.right());
        let loss = self.loss_from_scores(response);
        (flipped.count() >= MIN_CALIBRATION_FLIPS && loss < MAX_CALIBRATION_LOSS)
            .then(|| self.real.noise_for_loss(loss) / flipped.noise(self.real.deviation).likeliest)
    }

    /// The median `factor` of the release mutants, or 1 if too few have one.
    fn calibration(&self, factor: impl Fn(&Response) -> Option<f64>) -> f64 {
        let faults = self.reference.faults.iter();
        let mut factors = Vec::from_iter(faults.filter_map(|fault| factor(&fault.response)));
        factors.retain(|factor| factor.is_normal());
        if factors.len() < MIN_CALIBRATION_MUTANTS {
            return 1.0;
        }
        median(factors).unwrap_or(1.0)
    }

    /// The interval around an estimate.
    fn around(&self, value: f64) -> EstimatedDrop {
        let factor = match self.real.source {
            ErrorRateSource::Assumed => UNCERTAINTY_FACTOR * ASSUMED_RATE_FACTOR,
            _ => UNCERTAINTY_FACTOR,
        };
        let [smaller, larger] = [value / factor, value * factor];
        EstimatedDrop {
            value,
            low: smaller.min(larger) - self.luck(value),
            high: smaller.max(larger) + self.luck(value),
        }
    }

    /// The accuracy that a change which costs `loss` may gain or lose by luck.
    fn luck(&self, loss: f64) -> f64 {
        let noise = self.real.noise_for_loss(loss) / self.real.deviation;
        LUCK_SHARE * Normal::standard().pdf(self.real.depth) * noise.min(1.0)
    }

    /// The least and the most that can be lost, by the answers that the original tests have lost.
    /// Easier tests lose fewer than real data does, and harder ones more.
    fn bounds_from_count(&self, Flips { broken, fixed }: Flips, tests: usize) -> [f64; 2] {
        let tests = tests.max(1) as f64;
        let lost = (broken as f64 - fixed as f64) / tests;
        // Even tests with no flip leave room for one.
        let standard_error = ((broken + fixed + 1) as f64).sqrt() / tests;
        let range = COUNT_STANDARD_ERRORS * standard_error;
        let accuracy = 1.0 - self.real.error_rate;
        let [least, most] = match self.real.tests {
            Difficulty::Easier => [lost - range, accuracy],
            Difficulty::Alike => [lost - range, lost + range],
            Difficulty::Harder(times) => [(lost - range) / times, accuracy],
        };
        [least.min(accuracy), most.min(accuracy)]
    }
}
