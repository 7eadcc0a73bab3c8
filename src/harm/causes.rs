//! What has changed in a model: what its outputs and its weights show, and the release mutants that
//! move its probes alike.

use serde::Serialize;

use super::flips::{self, top_gaps};
use super::observation::{Evidence, Observation};
use super::real_margins::RealMargins;
use super::reference::{KnownFault, Reference, Response};
use super::shifts;
use super::weights::WeightChange;
use crate::mutate::{FaultKind, ReleaseOperator};

/// Random noise in the weights stays below this similarity to every release mutant in 19 of 20
/// cases. At this one a mutant explains half of the change.
const MIN_SIMILARITY: f64 = 0.7;
/// A fault in some outputs is named if it leaves under a fifth of the change.
const MIN_SIMILARITY_OF_OUTPUTS: f64 = 0.9;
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
    /// The classes that it concerns, if it is a fault in some of them.
    pub classes: Vec<usize>,
    /// The id of the most alike release mutant. There is none if the outputs or the weights show
    /// the fault by themselves.
    pub mutant: Option<String>,
    /// That mutant's strength, in words.
    pub strength: Option<String>,
    /// How alike it moves the tests' scores: a cosine, which is 1 for the same fault.
    pub similarity: Option<f64>,
}

/// The likeliest first. The version has this `response` on the probes that the mutants have met.
/// `weights` is known if it is a model file.
pub fn causes(
    reference: &Reference,
    real: &RealMargins,
    observation: &Observation,
    response: &Response,
    weights: Option<WeightChange>,
) -> Vec<Cause> {
    if let Some(cause) = shown_by_outputs(observation) {
        return vec![cause];
    }
    let mut alike = similarities(reference, real, response, observation.evidence);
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
                classes: Vec::new(),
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
                classes: Vec::new(),
                mutant: None,
                strength: None,
                similarity: None,
            }),
        }
    }
    causes
}

fn shown_by_outputs(observation: &Observation) -> Option<Cause> {
    if observation.evidence == Evidence::TopClasses && observation.count.flips.broken < MIN_FLIPS {
        return None;
    }
    let fault = observation.outputs.as_ref()?.fault()?;
    // A ruined model moves some output more than the others too. Among top classes, half of the
    // change is in the classes that take the answers.
    let least = match observation.evidence {
        Evidence::Logits => MIN_SIMILARITY_OF_OUTPUTS,
        _ => MIN_SIMILARITY,
    };
    (fault.similarity >= least).then_some(Cause {
        fault: fault.kind,
        classes: fault.classes,
        mutant: None,
        strength: None,
        similarity: Some(fault.similarity),
    })
}

fn similarities<'a>(
    reference: &'a Reference,
    real: &RealMargins,
    response: &Response,
    evidence: Evidence,
) -> Vec<(&'a KnownFault, f64)> {
    let mut similarities = Vec::new();
    for fault in &reference.faults {
        let own = response.on_probes_of(&fault.response);
        let pairs = [&own, &fault.response].map(|response| reference.pairs(response));
        let [own, of_fault] = match evidence {
            Evidence::Logits => pairs.map(|pairs| shifts::pattern(&pairs, real)),
            _ if pairs[0].iter().filter(|pair| pair.is_lost()).count() < MIN_FLIPS => continue,
            _ => pairs.map(|pairs| flips::pattern(&top_gaps(&pairs), real.deviation)),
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
