//! Faults of compressing a model. The strengths run from those in common use to those that ruin
//! most models.

use super::offer::{ActivationRange, Offer, Pair, Setting};
use crate::model::Edit;

const WEIGHT_BITS: [u32; 5] = [8, 6, 5, 4, 3];
const ACTIVATION_BITS: [u32; 3] = [8, 6, 4];
/// A quantiser's usual range, and its reduced one.
const OUTPUT_BITS: [u32; 2] = [8, 7];
/// Of the weights, and of badly calibrated activations.
const USUAL_BITS: u32 = 8;
/// The calibrated ranges as multiples of the real ones. Narrow ranges clip, and wide ones waste bits.
const RANGE_FACTORS: [[f32; 2]; 3] = [[0.6, 0.5], [0.35, 0.25], [12.0, 24.0]];
const PRUNED_SHARES: [[f32; 2]; 4] = [[0.1, 0.15], [0.25, 0.3], [0.4, 0.45], [0.55, 0.65]];

const NO_WEIGHTS: &str = "the model has no convolution or dense layer";

pub fn of_weights(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    require_weights(setting)?;
    let pairs = WEIGHT_BITS.map(|bits| {
        [true, false].map(|per_channel| {
            let strength = format!("{bits} bits {}", scope(per_channel));
            Offer::of_model(strength, vec![Edit::QuantiseWeights { bits, per_channel }])
        })
    });
    Ok(pairs.into())
}

pub fn of_activations(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    require_activations(setting)?;
    let pairs = ACTIVATION_BITS.map(|bits| {
        [true, false].map(|per_channel| {
            let strength = format!("{bits}-bit activations, weights {}", scope(per_channel));
            Offer::of_model(strength, quantised(setting, per_channel, bits, 1.0))
        })
    });
    let of_outputs = setting
        .logits
        .as_ref()
        .filter(|_| setting.is_detector)
        .map(|range| {
            OUTPUT_BITS.map(|bits| {
                let strength = format!("one {bits}-bit scale for boxes and scores");
                Offer::of_model(strength, rounded(range, bits, 1.0).into())
            })
        });
    Ok(pairs.into_iter().chain(of_outputs).collect())
}

pub fn miscalibrated(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    require_activations(setting)?;
    let pairs = RANGE_FACTORS.map(|factors| {
        factors.map(|factor| {
            let strength = format!("ranges {factor} times the real ones");
            Offer::of_model(strength, quantised(setting, true, USUAL_BITS, factor))
        })
    });
    Ok(pairs.into())
}

pub fn pruned(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    require_weights(setting)?;
    let pairs = PRUNED_SHARES.map(|shares| {
        shares.map(|share| {
            let strength = format!("{:.0}% of the weights", 100.0 * share);
            Offer::of_model(strength, vec![Edit::PruneWeights { share }])
        })
    });
    Ok(pairs.into())
}

/// Rounds the weights to 8 bits, and the activations to `bits` in `factor` times their ranges.
fn quantised(setting: &Setting, per_channel: bool, bits: u32, factor: f32) -> Vec<Edit> {
    let mut edits = vec![Edit::QuantiseWeights {
        bits: USUAL_BITS,
        per_channel,
    }];
    let ranges = setting.activations.iter();
    edits.extend(ranges.flat_map(|range| rounded(range, bits, factor)));
    edits
}

fn rounded(range: &ActivationRange, bits: u32, factor: f32) -> [Edit; 2] {
    let steps = 2f32.powi(bits as i32) - 1.0;
    let step = factor * (range.high - range.low) / steps;
    // Zero must stay exact, so the range starts at a whole step.
    let low = (factor * range.low / step).round() * step;
    let after = || range.node.clone();
    [
        Edit::RoundValues {
            after: after(),
            step,
        },
        Edit::ClipValues {
            after: after(),
            low,
            high: low + steps * step,
        },
    ]
}

fn scope(per_channel: bool) -> &'static str {
    if per_channel {
        "per channel"
    } else {
        "per tensor"
    }
}

fn require_weights(setting: &Setting) -> Result<(), &'static str> {
    let mut nodes = setting.graph.nodes.iter();
    let has_weights = nodes.any(|node| node.op.is_linear());
    has_weights.then_some(()).ok_or(NO_WEIGHTS)
}

fn require_activations(setting: &Setting) -> Result<(), &'static str> {
    let has_activations = !setting.activations.is_empty();
    has_activations.then_some(()).ok_or(NO_WEIGHTS)
}
