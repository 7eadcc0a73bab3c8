//! The limits as a gradient search needs them: how far off each one is, and in which direction.

use std::cell::LazyCell;

use mutaug_transforms::{Signature, Statistics};

use super::built_in::DUPLICATE_DISTANCE;
use super::figures::{Figures, Quantity, Tone};
use super::limits::Limits;
use super::references::{NEIGHBOURS, Neighbour, References};
use super::seed::Seed;

/// A limit matters once a figure has gone this share of the way from its seed's value to the
/// limit. Before that, its gradient is not worth computing.
const ACTIVE_FROM: f32 = 0.25;
/// A search should stop at this share of the way, since its steps are linear and the figures are
/// not.
const STOP_AT: f32 = 0.85;

/// An image that is made more like its seed stops at this multiple of the distance of a
/// near-duplicate, and looks out for that from the second multiple on.
const SEED_DISTANCE_STOP: f32 = 1.3;
const SEED_DISTANCE_ACTIVE: f32 = 3.0;

/// One limit that an image is nearing or has passed.
pub struct Constraint {
    /// How much further the figure may rise; negative if it should fall.
    pub slack: f32,
    /// The gradient of the figure.
    pub gradient: Vec<f32>,
}

/// Neighbours whose mean distance enters a figure, and the factor with which it does.
struct Term {
    neighbours: [Neighbour; NEIGHBOURS],
    factor: f32,
}

/// The constraints that matter for the `framed` pixels, with gradients by those pixels.
pub fn near(
    references: &References,
    limits: &Limits,
    seed: &Seed,
    seed_figures: &Figures,
    framed: &[u8],
) -> Vec<Constraint> {
    let size = references.size;
    let label = Some(&seed.label);
    let signature = Signature::new(framed, size);
    let neighbours = references.neighbours(&signature, label, seed.test_position);
    let figures = references.figures(&neighbours, Statistics::new(framed, size), label);
    let tone_gradients = LazyCell::new(|| Statistics::gradients(framed, size));

    let mut constraints = Vec::new();
    for limit in &limits.distribution {
        let quantity = limit.quantity;
        let Some(slack) = slack(quantity.of(&figures), quantity.of(seed_figures), limit.max) else {
            continue;
        };
        let gradient = match quantity {
            Quantity::Distance => {
                let term = Term {
                    neighbours: neighbours.of_any_label(),
                    factor: 1.0,
                };
                distance_gradient(references, framed, &[term])
            }
            Quantity::Tone(tone) => gradient_of(tone, &tone_gradients).to_vec(),
            Quantity::NegatedTone(tone) => gradient_of(tone, &tone_gradients)
                .iter()
                .map(|slope| -slope)
                .collect(),
        };
        constraints.push(Constraint { slack, gradient });
    }

    if let Some(ratio) = figures.class_ratio
        && let Some(seed_ratio) = seed_figures.class_ratio
        && let Some(slack) = slack(ratio, seed_ratio, limits.typical_ratio_of(&seed.label))
    {
        // The quotient rule.
        let divisor = neighbours.distance_to_other_labels();
        let terms = [
            Term {
                neighbours: neighbours.same_label,
                factor: 1.0 / divisor,
            },
            Term {
                neighbours: neighbours.other_labels,
                factor: -ratio / divisor,
            },
        ];
        let gradient = distance_gradient(references, framed, &terms);
        constraints.push(Constraint { slack, gradient });
    }
    constraints
}

/// The constraint that keeps the `framed` pixels from being a near-duplicate of their `seed`.
pub fn nearness_to_seed(seed: &Seed, framed: &[u8], size: [usize; 3]) -> Option<Constraint> {
    let distance = Signature::new(framed, size).distance(&seed.signature);
    (distance < SEED_DISTANCE_ACTIVE * DUPLICATE_DISTANCE).then(|| Constraint {
        slack: distance - SEED_DISTANCE_STOP * DUPLICATE_DISTANCE,
        gradient: Signature::distance_gradient(framed, size, [(&seed.signature, -1.0)]),
    })
}

/// How much further a `value` may rise, unless it is still far from its `limit`.
fn slack(value: f32, seed_value: f32, limit: f32) -> Option<f32> {
    let span = limit - seed_value;
    let active_from = seed_value + ACTIVE_FROM * span;
    let stop_at = seed_value + STOP_AT * span;
    (value > active_from).then_some(stop_at - value)
}

fn gradient_of(tone: Tone, gradients: &[Vec<f32>; 4]) -> &[f32] {
    let [brightness, contrast, range, roughness] = gradients;
    match tone {
        Tone::Brightness => brightness,
        Tone::Contrast => contrast,
        Tone::Range => range,
        Tone::Roughness => roughness,
    }
}

/// The gradient of the sum of the `terms` by the `framed` pixels.
fn distance_gradient(references: &References, framed: &[u8], terms: &[Term]) -> Vec<f32> {
    let mut weighted = Vec::new();
    for term in terms {
        for neighbour in term.neighbours {
            if let Some(signature) = references.signature_of(neighbour) {
                weighted.push((signature, term.factor / NEIGHBOURS as f32));
            }
        }
    }
    Signature::distance_gradient(framed, references.size, weighted)
}
