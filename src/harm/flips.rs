//! What the flipped answers alone say about the size of a change.
//!
//! The larger the noise in the margins, the wider the margins that flip. The noise is taken to be
//! logistic, whose long tails keep one odd image from deciding.

use std::f64::consts::PI;

use super::observation::Pair;
use super::real_margins::RealMargins;

/// The noises that are tried, as shares of the real margins' deviation: from far below any harm to
/// ruin, in steps of 5%.
const LEAST_NOISE: f64 = 0.005;
const NOISE_STEP: f64 = 1.05;
const NOISE_STEPS: i32 = 160;
/// A 90% interval holds the values whose log-likelihood is within this of the best.
const LOG_LIKELIHOOD_RANGE: f64 = 1.35;

/// Two scores, of which the old model has one higher by `size`.
#[derive(Clone, Copy)]
pub struct Gap {
    pub size: f64,
    pub is_flipped: bool,
}

/// The standard deviation of the noise in the margins, with a 90% interval.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    pub likeliest: f64,
    pub low: f64,
    pub high: f64,
}

impl Gap {
    /// From the `old` and the `new` difference. Scores that are tied show nothing.
    pub fn of(old: f64, new: f64) -> Option<Self> {
        (old != 0.0 && new != 0.0).then(|| Self {
            size: old.abs(),
            is_flipped: (old > 0.0) != (new > 0.0),
        })
    }
}

/// The margins of the images that the old model passed.
pub fn top_gaps(pairs: &[Pair]) -> Vec<Gap> {
    let passed = pairs.iter().filter(|pair| pair.old.margin > 0.0);
    let gaps = passed.map(|pair| Gap {
        size: pair.old.margin.into(),
        is_flipped: pair.is_lost(),
    });
    gaps.collect()
}

/// Those, and the gaps between each rival and the next.
pub fn gaps_in_order(pairs: &[Pair]) -> Vec<Gap> {
    let mut gaps = top_gaps(pairs);
    for pair in pairs {
        let [old, new] = [pair.old, pair.new].map(|leads| {
            let neighbours = leads.over_rivals.array_windows();
            neighbours.map(|[nearer, further]| f64::from(further - nearer))
        });
        gaps.extend(old.zip(new).filter_map(|(old, new)| Gap::of(old, new)));
    }
    gaps
}

impl Noise {
    /// `deviation` is that of the real margins.
    pub fn behind(gaps: &[Gap], deviation: f64) -> Self {
        let tried =
            Vec::from_iter(noises(deviation).map(|noise| (noise, log_likelihood(gaps, noise))));
        let best = tried.iter().map(|(_, fit)| *fit).fold(f64::MIN, f64::max);
        let noises_within = |range: f64| {
            let near = tried.iter().filter(move |(_, fit)| *fit >= best - range);
            near.map(|(noise, _)| *noise)
        };
        let high = noises_within(LOG_LIKELIHOOD_RANGE).fold(0.0, f64::max);
        if !gaps.iter().any(|gap| gap.is_flipped) {
            return Self {
                likeliest: 0.0,
                low: 0.0,
                high,
            };
        }
        Self {
            likeliest: noises_within(0.0).fold(high, f64::min),
            low: noises_within(LOG_LIKELIHOOD_RANGE).fold(high, f64::min),
            high,
        }
    }
}

/// For each gap, how much more it has flipped than its size explains. Narrow margins flip under
/// every fault, so only this part is particular to one.
pub fn pattern(gaps: &[Gap], deviation: f64) -> Vec<f64> {
    let noise = Noise::behind(gaps, deviation).likeliest;
    let surprise = |gap: &Gap| f64::from(gap.is_flipped) - flip_chance(gap.size, noise);
    gaps.iter().map(surprise).collect()
}

/// Healthy models have this many `failures` on images with these old `margins`. This is how many a
/// model has whose further noise costs `loss`.
pub fn failures_of_worse_model(
    margins: &[f32],
    failures: f64,
    loss: f64,
    real: &RealMargins,
) -> f64 {
    let expected = |noise: f64| -> f64 {
        let chances = margins
            .iter()
            .map(|&margin| flip_chance(margin.into(), noise));
        chances.sum()
    };
    let too_low = noises(real.deviation).take_while(|&noise| expected(noise) <= failures);
    let healthy = too_low.last().unwrap_or(LEAST_NOISE * real.deviation);
    let worse = real.noise_for_loss(real.loss_from_noise(healthy) + loss);
    failures + (expected(worse) - expected(healthy)).max(0.0)
}

pub fn flip_chance(margin: f64, noise: f64) -> f64 {
    let logistic_scale = noise * 3f64.sqrt() / PI;
    (1.0 + (margin / logistic_scale).exp()).recip()
}

fn noises(deviation: f64) -> impl Iterator<Item = f64> {
    (0..NOISE_STEPS).map(move |step| deviation * LEAST_NOISE * NOISE_STEP.powi(step))
}

fn log_likelihood(gaps: &[Gap], noise: f64) -> f64 {
    let likelihoods = gaps.iter().map(|gap| {
        let chance = flip_chance(gap.size, noise);
        if gap.is_flipped { chance } else { 1.0 - chance }
    });
    likelihoods.map(f64::ln).sum()
}
