//! The accuracy that a changed model loses, with an interval.

use statrs::distribution::{ChiSquared, Continuous, ContinuousCDF, Normal};

use super::drop::EstimatedDrop;
use super::flips::{Gap, Noise, gaps_in_order, top_gaps};
use super::observation::{Evidence, Observation, Pair, ProbeKind};
use super::real_margins::{ErrorRateSource, RealMargins};
use super::shifts::{self, Shifts};

/// With fewer, top classes say little.
pub const MIN_GRADED_IMAGES: usize = 20;
/// With fewer, one image decides too much of an estimate from scores.
pub const MIN_GRADED_PER_MUTANT: usize = 16;
/// Nine in ten versions lose from their estimate divided by the first to it times the second.
const FACTOR_BELOW: f64 = 2.5;
const FACTOR_ABOVE: f64 = 2.0;
/// That holds from this many images on. With fewer, the upper end grows as a standard error does.
const MIN_IMAGES_FOR_FACTORS: f64 = 40.0;
/// An error rate that is only assumed adds this factor.
const ASSUMED_RATE_FACTOR: f64 = 2.0;
/// A change also helps or hurts by luck, in proportion to its size. This is that share of the loss
/// that it would cause if it lowered every margin.
const LUCK_SHARE: f64 = 0.06;
/// The tests are real, but may be far from the decision boundary. The graded images are near it,
/// but are not real, and may lack a class. They have this weight.
const GRADED_WEIGHT: f64 = 0.4;
/// Each end of a 90% interval leaves this chance outside.
const TAIL: f64 = 0.05;
/// The round numbers that are suggested as an allowed drop.
pub const ROUND_DROPS: [f64; 10] = [
    0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1,
];

pub struct Estimator {
    real: RealMargins,
    /// A version within the allowed drop hardly ever loses a lead of this size.
    sure_lead: f32,
}

impl Estimator {
    pub fn new(real: RealMargins, allowed_drop: f64) -> Self {
        Self {
            real,
            sure_lead: real.safe_margin(allowed_drop),
        }
    }

    pub fn estimate(&self, observation: &Observation) -> EstimatedDrop {
        let pairs = &observation.pairs;
        let mut drop = observation
            .count
            .applied_to(self.by_margins(observation), &self.real);

        // However many the tests are, they do not measure what follows.
        let mut images = pairs.clone();
        images.retain(|pair| pair.kind != ProbeKind::Test);
        let with_losses = |drop| self.with_sure_losses(drop, &images, pairs.len());
        drop = if drop.value < 0.0 {
            // The losses come off the gain, which may still be as large as the tests allow.
            EstimatedDrop {
                low: drop.low,
                ..with_losses(drop.plus(-drop.value)).plus(drop.value)
            }
        } else {
            with_losses(drop)
        };
        drop = drop.combined(self.in_untested_classes(observation), |a, b| a + b);
        let accuracy = 1.0 - self.real.error_rate;
        drop.combined(drop, |loss, _| loss.clamp(-1.0, accuracy))
    }

    pub fn in_untested_classes(&self, observation: &Observation) -> EstimatedDrop {
        let outputs = observation.outputs.as_ref();
        let value = outputs.map_or(0.0, |outputs| outputs.untested_loss(&self.real));
        EstimatedDrop {
            value,
            low: value / FACTOR_BELOW,
            high: value * FACTOR_ABOVE,
        }
    }

    /// Before the tests' own count has a say. It takes every change for a loss.
    pub fn by_margins(&self, observation: &Observation) -> EstimatedDrop {
        let pairs = &observation.pairs;
        let drop = match observation.evidence {
            Evidence::Logits => self.estimate_from_scores(pairs),
            Evidence::Order => self.estimate_from_flips(&gaps_in_order(pairs)),
            Evidence::TopClasses => self.estimate_from_flips(&top_gaps(pairs)),
        };
        let tests = Vec::from_iter(observation.of_kind(ProbeKind::Test));
        self.with_sure_losses(drop, &tests, tests.len())
    }

    /// The smallest round drop that scores can tell from no loss.
    pub fn smallest_drop(&self) -> f64 {
        self.smallest_drop_from(0.0)
    }

    /// The same for the kind of evidence in an `observation`.
    pub fn smallest_drop_in(&self, observation: &Observation) -> f64 {
        let mut gaps = match observation.evidence {
            Evidence::Logits => return self.smallest_drop(),
            Evidence::Order => gaps_in_order(&observation.pairs),
            Evidence::TopClasses => top_gaps(&observation.pairs),
        };
        gaps.iter_mut().for_each(|gap| gap.is_flipped = false);
        self.smallest_drop_from(self.estimate_from_flips(&gaps).high)
    }

    fn smallest_drop_from(&self, least: f64) -> f64 {
        let is_resolved = |&drop: &f64| drop >= least && self.luck(drop) < drop / FACTOR_BELOW;
        let largest = ROUND_DROPS[ROUND_DROPS.len() - 1];
        ROUND_DROPS.into_iter().find(is_resolved).unwrap_or(largest)
    }

    fn estimate_from_scores(&self, pairs: &[Pair]) -> EstimatedDrop {
        let shifts = Shifts::of(pairs, &self.real);
        let on_tests = shifts::loss_from(&shifts.on_tests, &self.real).unwrap_or(0.0);
        let on_graded = shifts::loss_from(&shifts.graded_without_rise(&self.real), &self.real)
            .filter(|_| shifts.on_graded.len() >= MIN_GRADED_PER_MUTANT)
            .unwrap_or(on_tests);
        let weighted = self.around(on_tests + GRADED_WEIGHT * (on_graded - on_tests));
        let doubt = (MIN_IMAGES_FOR_FACTORS / pairs.len().max(1) as f64).sqrt();
        let high = weighted.high.max(weighted.high * doubt.max(1.0));
        match self.real.band {
            // A value that shrinks is often nearer to the truth, so both kinds must show a loss.
            Some(_) => EstimatedDrop {
                high,
                ..self.around((on_tests * on_graded).sqrt().min(weighted.value))
            },
            None => EstimatedDrop { high, ..weighted },
        }
    }

    fn estimate_from_flips(&self, gaps: &[Gap]) -> EstimatedDrop {
        let noise = Noise::behind(gaps, self.real.deviation);
        let loss = |noise: f64| self.real.loss_from_noise(noise);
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

    /// Each sure answer that is lost among the `pairs` counts in full, as one of `total` images.
    fn with_sure_losses(&self, drop: EstimatedDrop, pairs: &[Pair], total: usize) -> EstimatedDrop {
        let lost = pairs
            .iter()
            .filter(|pair| pair.lost_lead() > self.sure_lead);
        let lost = lost.count() as f64;
        if lost == 0.0 {
            return drop;
        }
        // This gives the exact upper end for a Poisson count.
        let most =
            ChiSquared::new(2.0 * (lost + 1.0)).map_or(lost, |of| of.inverse_cdf(1.0 - TAIL) / 2.0);
        let count = EstimatedDrop {
            value: lost,
            low: lost / FACTOR_BELOW,
            high: most,
        };
        drop.at_least(count.times((total as f64).recip()))
    }

    /// The interval around an estimate.
    fn around(&self, value: f64) -> EstimatedDrop {
        let doubt = match self.real.source {
            ErrorRateSource::Assumed => ASSUMED_RATE_FACTOR,
            _ => 1.0,
        };
        let [smaller, larger] = [value / (FACTOR_BELOW * doubt), value * FACTOR_ABOVE * doubt];
        EstimatedDrop {
            value,
            low: smaller.min(larger) - self.luck(value),
            high: smaller.max(larger) + self.luck(value),
        }
    }

    /// The accuracy that a change which costs `loss` may gain or lose by luck.
    fn luck(&self, loss: f64) -> f64 {
        let noise = self.real.noise_for_loss(loss.abs()) / self.real.deviation;
        LUCK_SHARE * Normal::standard().pdf(self.real.depth) * noise.min(1.0)
    }
}
