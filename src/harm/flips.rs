//! What the flipped answers alone say about the size of a change.
//!
//! The larger the noise in the margins, the wider the margins that flip. The noise is taken to be
//! logistic, whose long tails keep one odd image from deciding.

use std::f64::consts::PI;

use super::reference::Reference;

/// The noises that are tried, as shares of the real margins' deviation: from far below any harm to
/// ruin, in steps of 5%.
const LEAST_NOISE: f64 = 0.005;
const NOISE_STEP: f64 = 1.05;
const NOISE_STEPS: i32 = 160;
/// A 90% interval holds the values whose log-likelihood is within this of the best.
const LOG_LIKELIHOOD_RANGE: f64 = 1.35;

/// The standard deviation of the noise in the margins, with a 90% interval.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    pub likeliest: f64,
    pub low: f64,
    pub high: f64,
}

/// The probes that the old model passed.
pub struct FlippedProbes {
    margins: Vec<f64>,
    is_flipped: Vec<bool>,
}

impl FlippedProbes {
    /// `right` says whether the changed model is right on each probe, if it has met it.
    pub fn new(reference: &Reference, right: impl IntoIterator<Item = Option<bool>>) -> Self {
        let margins = reference.probes().map(|(_, probe)| probe.leads.margin);
        let passed = margins.zip(right).filter(|(margin, _)| *margin > 0.0);
        let (margins, is_flipped) = passed
            .filter_map(|(margin, is_right)| Some((f64::from(margin), !is_right?)))
            .unzip();
        Self {
            margins,
            is_flipped,
        }
    }

    pub fn count(&self) -> usize {
        self.is_flipped.iter().filter(|&&flipped| flipped).count()
    }

    /// `deviation` is that of the real margins.
    pub fn noise(&self, deviation: f64) -> Noise {
        let mut tried = Vec::new();
        for step in 0..NOISE_STEPS {
            let noise = deviation * LEAST_NOISE * NOISE_STEP.powi(step);
            tried.push((noise, self.log_likelihood(noise)));
        }
        let best = tried.iter().map(|(_, fit)| *fit).fold(f64::MIN, f64::max);
        let noises_within = |range: f64| {
            let near = tried.iter().filter(move |(_, fit)| *fit >= best - range);
            near.map(|(noise, _)| *noise)
        };
        let high = noises_within(LOG_LIKELIHOOD_RANGE).fold(0.0, f64::max);
        if self.count() == 0 {
            return Noise {
                likeliest: 0.0,
                low: 0.0,
                high,
            };
        }
        Noise {
            likeliest: noises_within(0.0).fold(high, f64::min),
            low: noises_within(LOG_LIKELIHOOD_RANGE).fold(high, f64::min),
            high,
        }
    }

    /// For each probe, how much more it has flipped than its margin explains. Narrow margins flip
    /// under every fault, so only this part is particular to one.
    pub fn pattern(&self, deviation: f64) -> Vec<f64> {
        let noise = self.noise(deviation).likeliest;
        let probes = self.margins.iter().zip(&self.is_flipped);
        probes
            .map(|(&margin, &flipped)| f64::from(flipped) - flip_chance(margin, noise))
            .collect()
    }

    fn log_likelihood(&self, noise: f64) -> f64 {
        let mut sum = 0.0;
        for (&margin, &is_flipped) in self.margins.iter().zip(&self.is_flipped) {
            let chance = flip_chance(margin, noise);
            sum += if is_flipped { chance } else { 1.0 - chance }.ln();
        }
        sum
    }
}

fn flip_chance(margin: f64, noise: f64) -> f64 {
    let logistic_scale = noise * 3f64.sqrt() / PI;
    (1.0 + (margin / logistic_scale).exp()).recip()
}
