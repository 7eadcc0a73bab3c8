//! How a changed model has moved the margins of the probes, and what that costs.
//!
//! Multiplying all logits by one number changes no answer. So that scale is estimated first, and
//! only what it leaves over counts as a change.

use super::observation::{Pair, ProbeKind};
use super::real_margins::RealMargins;
use crate::stats::median;

/// Leads that follow the old ones less than this have lost all their answers. They get this much,
/// so that their scale stays positive.
const MIN_AGREEMENT: f64 = 0.05;
/// The deviation of a normal distribution, in medians of its distance from zero.
const DEVIATION_PER_MEDIAN: f64 = 1.48;
/// A shift is no noise if it is this many times the noise, and more than the real margins'
/// deviation.
const MIN_LOCAL_SHIFT_IN_NOISES: f64 = 3.0;

/// The changes of the margins of the original tests, and of the graded images.
#[derive(Default)]
pub struct Shifts {
    pub on_tests: Vec<f64>,
    pub on_graded: Vec<f64>,
}

impl Shifts {
    pub fn of(pairs: &[Pair], real: &RealMargins) -> Self {
        // Images that were made for a mutant react more than real ones do.
        let pairs = pairs.iter().filter(|pair| pair.kind != ProbeKind::Kill);
        let scale = scale_of(&over_rivals(pairs.clone()));
        let mut shifts = Self::default();
        for &Pair { kind, old, new } in pairs {
            let shift = match (old.over_rivals.first(), new.over_rivals.first()) {
                // The lead over one side moves just as the value does, and no scale is harmless.
                (Some(old), Some(new)) if real.band.is_some() => f64::from(new - old),
                _ => f64::from(new.margin) / scale - f64::from(old.margin),
            };
            match kind {
                ProbeKind::Test => shifts.on_tests.push(shift),
                _ => shifts.on_graded.push(shift),
            }
        }
        shifts
    }

    /// Any fault undoes a part of what the search did to lower the graded images' margins. That
    /// common rise says nothing about real images.
    pub fn graded_without_rise(&self, real: &RealMargins) -> Vec<f64> {
        let rise = median(self.on_graded.iter().copied()).filter(|_| real.band.is_none());
        let shifts = self.on_graded.iter();
        shifts.map(|shift| shift - rise.unwrap_or(0.0)).collect()
    }
}

/// The deviation of the part of the `shifts` that all images share. A local fault leaves it alone.
pub fn noise_in(shifts: &[f64]) -> f64 {
    DEVIATION_PER_MEDIAN * median(shifts.iter().map(|shift| shift.abs())).unwrap_or(0.0)
}

/// The accuracy lost if real margins move like these `shifts`. Each image stands for as many real
/// ones as any other, so a class weighs as much as it does among them.
pub fn loss_from(shifts: &[f64], real: &RealMargins) -> Option<f64> {
    let most_noise = (MIN_LOCAL_SHIFT_IN_NOISES * noise_in(shifts)).max(real.deviation);
    let losses = shifts.iter().map(|&shift| {
        // The tests were chosen for being right, so the direction of their noise would mislead.
        if shift.abs() <= most_noise || real.band.is_some() {
            real.loss_from_either_way(shift)
        } else {
            real.loss_from_shift(shift)
        }
    });
    crate::stats::mean(losses)
}

/// The change of every lead of every probe. Its pattern is particular to a fault.
pub fn pattern(pairs: &[Pair], real: &RealMargins) -> Vec<f64> {
    let leads = over_rivals(pairs.iter());
    let scale = real.band.map_or_else(|| scale_of(&leads), |_| 1.0);
    leads.iter().map(|(old, new)| new - scale * old).collect()
}

/// Each old lead with the new one.
fn over_rivals<'a>(pairs: impl Iterator<Item = &'a Pair<'a>>) -> Vec<(f64, f64)> {
    let leads = pairs.flat_map(|pair| pair.old.over_rivals.iter().zip(&pair.new.over_rivals));
    leads.map(|(&old, &new)| (old.into(), new.into())).collect()
}

/// The factor that takes the old leads to the new ones with the least absolute error, so that a
/// local fault does not move it.
fn scale_of(leads: &[(f64, f64)]) -> f64 {
    let mut ratios = Vec::from_iter(leads.iter().map(|(old, new)| (new / old, old.abs())));
    ratios.retain(|(ratio, _)| ratio.is_finite());
    let size = weighted_median(ratios.iter().map(|&(ratio, weight)| (ratio.abs(), weight)));
    let scale = weighted_median(ratios.into_iter()).max(MIN_AGREEMENT * size);
    if scale.is_normal() { scale } else { 1.0 }
}

/// Of pairs of a value and its weight.
fn weighted_median(values: impl Iterator<Item = (f64, f64)>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let mut remaining = values.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    let middle = values.into_iter().find(|(_, weight)| {
        remaining -= weight;
        remaining <= 0.0
    });
    middle.map_or(0.0, |(value, _)| value)
}
