//! What it costs to change the model's answer on a real image whose label nobody knows.
//!
//! The logits are scaled until the model is, on average, as sure as it is accurate. An answer is then
//! right with its probability, and changing it costs that less the probability of its rival.

use statrs::distribution::{ContinuousCDF, Normal};

use super::drop::EstimatedDrop;
use super::real_margins::ErrorRateSource;
use crate::stats::mean;

/// A model with two classes cannot be made to doubt much more.
const MAX_ERROR_RATE: f64 = 0.4;
/// Real data has about 0.55 answers within half a temperature of the boundary for each error. It
/// was 0.45 to 0.65 on six models.
const NARROW_ANSWERS_PER_ERROR: f64 = 0.55;
/// A count is too low if it is under half of this many or more. Chance does that one time in 200.
const MIN_EXPECTED_COUNT: f64 = 20.0;
/// Apart from chance, nine in ten losses are within this factor of their estimate.
const FACTOR: f64 = 1.5;
const FACTOR_IF_ASSUMED: f64 = 2.0;
/// The standard errors on each side of a 90% interval.
pub(super) const INTERVAL_ERRORS: f64 = 1.645;

/// The model's leads over its nearest rivals on one image, the nearest first.
pub type OwnLeads<'a> = &'a [f32];

#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    temperature: f64,
}

impl Calibration {
    /// Takes the model's probabilities as they are.
    pub const NONE: Self = Self { temperature: 1.0 };

    pub fn for_error_rate(error_rate: f64, images: &[OwnLeads]) -> Self {
        let doubt = |temperature| Self { temperature }.error_rate(images);
        Self {
            temperature: reaching(error_rate.min(MAX_ERROR_RATE), doubt),
        }
    }

    pub fn error_rate(self, images: &[OwnLeads]) -> f64 {
        mean(images.iter().map(|leads| 1.0 - self.chance(leads))).unwrap_or(0.0)
    }

    /// That the answer is right.
    pub fn chance(self, leads: OwnLeads) -> f64 {
        let odds = leads.iter().map(|&lead| self.odds_of_rival(lead));
        (1.0 + odds.sum::<f64>()).recip()
    }

    /// What losing a right answer costs, less what the same change gains on the errors like it.
    pub fn net_cost(self, leads: OwnLeads) -> f64 {
        1.0 - self.odds_of_rival(leads[0])
    }

    /// The deviation of the normal noise in the margins that costs this `loss`.
    pub fn noise_for_loss(self, loss: f64, images: &[OwnLeads]) -> f64 {
        reaching(loss, |noise| {
            let losses = images.iter().map(|leads| {
                let flips = Normal::standard().sf(f64::from(leads[0]) / noise);
                flips * self.chance(leads) * self.net_cost(leads)
            });
            mean(losses).unwrap_or(0.0)
        })
    }

    /// Training pushes its own images away from the decision boundary.
    pub fn lacks_narrow_answers(self, images: &[OwnLeads]) -> bool {
        let is_narrow = |leads: &&OwnLeads| f64::from(leads[0]) < self.temperature / 2.0;
        let errors = self.error_rate(images) * images.len() as f64;
        let narrow = images.iter().filter(is_narrow).count();
        is_far_below(narrow, NARROW_ANSWERS_PER_ERROR * errors)
    }

    fn odds_of_rival(self, lead: f32) -> f64 {
        (-f64::from(lead.max(0.0)) / self.temperature).exp()
    }
}

pub fn is_far_below(count: usize, expected: f64) -> bool {
    expected >= MIN_EXPECTED_COUNT && (count as f64) < expected / 2.0
}

/// The loss of a version that changes answers with these `costs`. Chance may have spared it another
/// one, of the `usual_cost`.
pub fn loss_from_costs(costs: &[f64], usual_cost: f64, source: ErrorRateSource) -> EstimatedDrop {
    let factor = match source {
        ErrorRateSource::Assumed => FACTOR_IF_ASSUMED,
        _ => FACTOR,
    };
    let value = costs.iter().fold(0.0, |sum, cost| sum + cost);
    let squares = costs.iter().chain([&usual_cost]).map(|cost| cost * cost);
    let chance = INTERVAL_ERRORS * squares.sum::<f64>().sqrt();
    EstimatedDrop {
        value,
        low: value - chance.hypot(value - value / factor),
        high: (value + chance.hypot(value * factor - value)).min(1.0),
    }
}

/// The positive number at which a `rising` function reaches the `aim`.
pub fn reaching(aim: f64, rising: impl Fn(f64) -> f64) -> f64 {
    let (mut low, mut high): (f64, f64) = (1e-9, 1e9);
    while high > 1.00001 * low {
        let middle = (low * high).sqrt();
        match rising(middle) < aim {
            true => low = middle,
            false => high = middle,
        }
    }
    high
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand_distr::StandardNormal;

    use super::*;
    use crate::seeding::generator;

    /// Two classes whose features are normal and two deviations from the boundary, as a model with
    /// logits of any `scale` sees them. The signed margins say which answers are right.
    fn margins(scale: f32) -> Vec<f32> {
        let mut random = generator(0, "margins");
        let mut normal = || random.sample::<f32, _>(StandardNormal);
        Vec::from_iter((0..40_000).map(|_| scale * (2.0 + normal())))
    }

    #[test]
    fn the_loss_without_labels_is_the_one_that_labels_measure() {
        for scale in [0.1, 30.0] {
            let signed = margins(scale);
            let own = Vec::from_iter(signed.iter().map(|margin| [margin.abs()]));
            let leads = Vec::from_iter(own.iter().map(|own| &own[..]));
            let calibration = Calibration::for_error_rate(0.0228, &leads);
            let noise = calibration.noise_for_loss(0.02, &leads) as f32;

            let mut random = generator(1, "noise");
            let (mut costs, mut measured) = (Vec::new(), 0.0);
            for (&old, leads) in signed.iter().zip(&leads) {
                let new = old + noise * random.sample::<f32, _>(StandardNormal);
                if (old > 0.0) != (new > 0.0) {
                    measured += f64::from(old.signum()) / 40_000.0;
                    costs.push(calibration.chance(leads) * calibration.net_cost(leads) / 40_000.0);
                }
            }
            let loss = loss_from_costs(&costs, 0.0, ErrorRateSource::Given);
            assert!((measured / 0.02 - 1.0).abs() < 0.12, "{measured}");
            assert!((loss.value / measured - 1.0).abs() < 0.12, "{loss:?}");
            assert!(!calibration.lacks_narrow_answers(&leads));
        }
    }

    #[test]
    fn images_that_training_has_pushed_away_are_noticed() {
        let pushed = Vec::from_iter(margins(1.0).iter().map(|margin| [margin.max(1.0)]));
        let leads = Vec::from_iter(pushed.iter().map(|own| &own[..]));
        assert!(Calibration::for_error_rate(0.0228, &leads).lacks_narrow_answers(&leads));
    }
}
