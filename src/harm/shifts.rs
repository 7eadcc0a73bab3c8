//! How a changed model has moved the leads of the probes.
//!
//! Multiplying all logits by one number changes no answer. So that scale is estimated first, and
//! only what it leaves over counts as a change.

use super::reference::{ProbeKind, Reference, Response};
use crate::stats::mean;
use crate::subject::Leads;

/// Leads that correlate less with the old ones have lost all their answers. They get this much, so
/// that their scale stays positive.
const MIN_CORRELATION: f64 = 0.05;

/// The changes of the margins of the original tests, and of the graded images.
#[derive(Default)]
pub struct Shifts {
    pub on_tests: Vec<f64>,
    pub on_graded: Vec<f64>,
}

impl Shifts {
    pub fn of(reference: &Reference, response: &Response, is_regression: bool) -> Self {
        // Images that were made for a mutant react more than real ones do.
        let probes = reference.probes().zip(response.leads());
        let probes = probes.filter_map(|(old, new)| Some((old, new?)));
        let probes = probes.filter(|((kind, _), _)| *kind != ProbeKind::Kill);
        let pairs = probes.clone().map(|((_, old), new)| (&old.leads, new));
        let scale = scale_of(&over_rivals(pairs));

        let mut shifts = Self::default();
        for ((kind, old), new) in probes {
            let shift = match (old.leads.over_rivals.first(), new.over_rivals.first()) {
                // The lead over one side moves just as the value does, and no scale is harmless.
                (Some(old), Some(new)) if is_regression => f64::from(new - old),
                _ => f64::from(new.margin) / scale - f64::from(old.leads.margin),
            };
            match kind {
                ProbeKind::Test => shifts.on_tests.push(shift),
                _ => shifts.on_graded.push(shift),
            }
        }
        // Any fault undoes a part of what the search did to lower these margins. That common rise
        // says nothing about real images.
        if !is_regression && let Some(rise) = mean(shifts.on_graded.iter().copied()) {
            shifts.on_graded.iter_mut().for_each(|shift| *shift -= rise);
        }
        shifts
    }
}

/// The change of every lead of every probe. Its pattern is particular to a fault.
pub fn pattern(reference: &Reference, response: &Response, is_regression: bool) -> Vec<f64> {
    let old = reference.probes().map(|(_, probe)| &probe.leads);
    let met = old.zip(response.leads());
    let pairs = over_rivals(met.filter_map(|(old, new)| Some((old, new?))));
    let scale = if is_regression { 1.0 } else { scale_of(&pairs) };
    pairs.iter().map(|(old, new)| new - scale * old).collect()
}

/// Each old lead with the new one.
fn over_rivals<'a>(pairs: impl Iterator<Item = (&'a Leads, &'a Leads)>) -> Vec<(f64, f64)> {
    let leads = pairs.flat_map(|(old, new)| old.over_rivals.iter().zip(&new.over_rivals));
    leads.map(|(&old, &new)| (old.into(), new.into())).collect()
}

/// The factor that takes the old leads to the new ones, by least squares.
fn scale_of(pairs: &[(f64, f64)]) -> f64 {
    let products: f64 = pairs.iter().map(|(old, new)| old * new).sum();
    let old_squares: f64 = pairs.iter().map(|(old, _)| old * old).sum();
    let new_squares: f64 = pairs.iter().map(|(_, new)| new * new).sum();
    let least = MIN_CORRELATION * (old_squares * new_squares).sqrt();
    let scale = products.max(least) / old_squares;
    if scale.is_normal() { scale } else { 1.0 }
}
