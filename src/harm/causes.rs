//! What has changed in a model: the release mutants that move its probes alike, and what its
//! weights show.

use serde::Serialize;

use super::estimate::Observed;
use super::flips::FlippedProbes;
use super::real_margins::RealMargins;
use super::reference::{KnownFault, Reference};
use super::shifts;
use super::weights::WeightChange;
use crate::mutate::{FaultKind, ReleaseOperator};

/// Random noise in the weights stays below this similarity to every release mutant in 19 of 20
/// cases. At this one a mutant explains half of the change.
const MIN_SIMILARITY: f64 = 0.7;
/// A further cause is named only if it is this near the first in similarity.
const MAX_SIMILARITY_GAP: f64 = 0.1;
/// Fewer flips match some mutant by chance.
const MIN_FLIPS: usize = 3;

/// A kind of fault that would explain how a version differs from the old model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cause {
    /// The kind.
    pub fault: FaultKind,
    /// The id of the most alike release mutant. There is none if only the weights show the fault.
    pub mutant: Option<String>,
    /// That mutant's strength, in words.
    pub strength: Option<String>,
    /// How alike it moves the tests' scores: a cosine, which is 1 for the same fault.
    pub similarity: Option<f64>,
}

/// The likeliest first. `weights` is known if the version is a model file.
pub fn causes(
    reference: &Reference,
    real: &RealMargins,
    observed: Observed,
    weights: Option<WeightChange>,
) -> Vec<Cause> {
    let mut alike = similarities(reference, real, observed);
    alike.sort_by(|(_, a), (_, b)| b.total_cmp(a));

    let mut causes: Vec<Cause> = Vec::new();
    let mut least = MIN_SIMILARITY;
    for (known, similarity) in alike {
        let Some(fault) = ReleaseOperator::find(&known.operator).map(ReleaseOperator::kind) else {
            continue;
        };
        let is_new = causes.iter().all(|cause| cause.fault != fault);
        if similarity >= least && is_new && is_possible(fault, weights) {
            least = least.max(similarity - MAX_SIMILARITY_GAP);
            causes.push(Cause {
                fault,
                mutant: Some(known.id.clone()),
                strength: Some(known.strength.clone()),
                similarity: Some(similarity),
            });
        }
    }
    if let Some(fault) = weights.and_then(shown_by) {
        match causes.iter().position(|cause| cause.fault == fault) {
            // Both the weights and the scores speak for it.
            Some(position) => causes[..=position].rotate_right(1),
            None => causes.push(Cause {
                fault,
                mutant: None,
                strength: None,
                similarity: None,
            }),
        }
    }
    causes
}

fn similarities<'a>(
    reference: &'a Reference,
    real: &RealMargins,
    observed: Observed,
) -> Vec<(&'a KnownFault, f64)> {
    let is_regression = real.tolerance.is_some();
    let mut similarities = Vec::new();
    for fault in &reference.faults {
        let known = &fault.response;
        let [own, of_fault] = match observed {
            Observed::Scores(response) => [&response.on_probes_of(known), known]
                .map(|response| shifts::pattern(reference, response, is_regression)),
            Observed::TopClasses(right) => {
                let met = known.right().zip(right);
                let own = FlippedProbes::new(reference, met.map(|(met, &own)| met.and(Some(own))));
                if own.count() < MIN_FLIPS {
                    continue;
                }
                [own, FlippedProbes::new(reference, known.right())]
                    .map(|flipped| flipped.pattern(real.deviation))
            }
        };
        similarities.extend(cosine(&own, &of_fault).map(|cosine| (fault, cosine)));
    }
    similarities
}

/// There is none if a vector is zero.
fn cosine(a: &[f64], b: &[f64]) -> Option<f64> {
    let dot = |a: &[f64], b: &[f64]| -> f64 { a.iter().zip(b).map(|(a, b)| a * b).sum() };
    let cosine = dot(a, b) / (dot(a, a) * dot(b, b)).sqrt();
    cosine.is_finite().then_some(cosine)
}

/// Whether the weights allow for the `fault`. Activations can be quantised under any weights.
fn is_possible(fault: FaultKind, weights: Option<WeightChange>) -> bool {
    let is_of_compression = matches!(fault, FaultKind::Pruning | FaultKind::Quantisation);
    match weights {
        None | Some(WeightChange::Rounded) => true,
        Some(WeightChange::None) => fault != FaultKind::Pruning,
        Some(WeightChange::Pruned) => fault != FaultKind::Quantisation,
        Some(WeightChange::Other) => !is_of_compression,
        Some(WeightChange::Retrained) => false,
    }
}

fn shown_by(weights: WeightChange) -> Option<FaultKind> {
    match weights {
        WeightChange::None | WeightChange::Retrained => None,
        WeightChange::Pruned => Some(FaultKind::Pruning),
        WeightChange::Rounded => Some(FaultKind::Quantisation),
        WeightChange::Other => Some(FaultKind::Weights),
    }
}
