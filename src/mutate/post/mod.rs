//! Post-training mutants: edits of a trained graph.

mod catalogue;
mod feed_forward;
mod layers;
mod recurrent;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use catalogue::{Catalogue, Selection, placebos};
pub use layers::{Site, liveness, sites};

use super::Role;
use crate::model::{Edit, Graph};
use crate::seeding::Random;

/// One seeded draw of an operator, a layer and a strength.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mutant {
    pub id: String,
    pub operator: String,
    pub layer: String,
    pub strength: String,
    pub role: Role,
    pub edits: Vec<Edit>,
}

/// A mutant that the search may look at. Held-out mutants cannot become one.
#[derive(Clone, Copy)]
pub struct Target<'a>(&'a Mutant);

impl Mutant {
    pub fn as_target(&self) -> Option<Target<'_>> {
        (self.role != Role::HeldOut).then_some(Target(self))
    }
}

impl<'a> Target<'a> {
    pub fn mutant(self) -> &'a Mutant {
        self.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Strength {
    /// The share of a layer's weights that change, or zero where the operator picks neurons.
    share: f32,
    /// How much they are inhibited or rounded, or zero where the operator has no degrees.
    degree: f32,
}

/// All that an operator needs to draw one fault.
pub struct Draw<'a> {
    graph: &'a Graph,
    site: &'a Site,
    role: Role,
    /// The neurons or time steps that belong to this role.
    units: &'a [usize],
    neuron_count: usize,
    strength: Strength,
    random: &'a mut Random,
}

/// A fault, or why the operator does not fit.
type Drawn = Result<Edit, &'static str>;

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Weights,
    Neurons,
    /// The fault is the same whatever the role, so each one is given to one role only.
    Structure,
    Recurrent,
}

pub struct Operator {
    pub id: &'static str,
    summary: &'static str,
    scope: Scope,
    /// The default shares and degrees come first; `--subtle` adds the second list of each.
    shares: [&'static [f32]; 2],
    degrees: [&'static [f32]; 2],
    draw: fn(&mut Draw) -> Drawn,
}

const FIXED: [&[f32]; 2] = [&[0.0], &[]];
const SHARES: [&[f32]; 2] = [&[0.03], &[0.01]];
const INHIBITION: [&[f32]; 2] = [&[0.5, 0.75], &[0.1, 0.25]];
const WEIGHT_STEPS: [&[f32]; 2] = [&[0.1], &[0.02]];
const VALUE_STEPS: [&[f32]; 2] = [&[0.5], &[0.1]];

const fn operator(
    id: &'static str,
    summary: &'static str,
    scope: Scope,
    shares: [&'static [f32]; 2],
    degrees: [&'static [f32]; 2],
    draw: fn(&mut Draw) -> Drawn,
) -> Operator {
    Operator {
        id,
        summary,
        scope,
        shares,
        degrees,
        draw,
    }
}

pub const OPERATORS: [Operator; 19] = [
    operator(
        "GF",
        "Fuzz weights",
        Scope::Weights,
        SHARES,
        FIXED,
        feed_forward::gaussian_fuzz,
    ),
    operator(
        "WI",
        "Weaken weights",
        Scope::Weights,
        SHARES,
        INHIBITION,
        feed_forward::inhibit_weights,
    ),
    operator(
        "WS",
        "Shuffle weights",
        Scope::Neurons,
        FIXED,
        FIXED,
        feed_forward::shuffle_weights,
    ),
    operator(
        "NEB",
        "Block a neuron",
        Scope::Neurons,
        FIXED,
        FIXED,
        feed_forward::block_neurons,
    ),
    operator(
        "NAI",
        "Invert a neuron",
        Scope::Neurons,
        FIXED,
        FIXED,
        feed_forward::invert_neurons,
    ),
    operator(
        "NS",
        "Swap neurons",
        Scope::Neurons,
        FIXED,
        FIXED,
        feed_forward::switch_neurons,
    ),
    operator(
        "NI",
        "Weaken a neuron",
        Scope::Neurons,
        FIXED,
        INHIBITION,
        feed_forward::inhibit_neurons,
    ),
    operator(
        "LD",
        "Skip a layer",
        Scope::Structure,
        FIXED,
        FIXED,
        feed_forward::bypass_layer,
    ),
    operator(
        "LAm",
        "Add a layer",
        Scope::Structure,
        FIXED,
        FIXED,
        feed_forward::add_layer,
    ),
    operator(
        "AFRm",
        "Drop an activation",
        Scope::Structure,
        FIXED,
        FIXED,
        feed_forward::remove_activation,
    ),
    operator(
        "WGF",
        "Fuzz weights",
        Scope::Recurrent,
        SHARES,
        FIXED,
        recurrent::fuzz_weights,
    ),
    operator(
        "WPR",
        "Round weights",
        Scope::Recurrent,
        FIXED,
        WEIGHT_STEPS,
        recurrent::round_weights,
    ),
    operator(
        "SC",
        "Clear a state",
        Scope::Recurrent,
        FIXED,
        FIXED,
        recurrent::clear_state,
    ),
    operator(
        "SR",
        "Reset a state",
        Scope::Recurrent,
        FIXED,
        FIXED,
        recurrent::reset_state,
    ),
    operator(
        "SGF",
        "Fuzz a state",
        Scope::Recurrent,
        FIXED,
        FIXED,
        recurrent::fuzz_state,
    ),
    operator(
        "SPR",
        "Round a state",
        Scope::Recurrent,
        FIXED,
        VALUE_STEPS,
        recurrent::round_state,
    ),
    operator(
        "GC",
        "Clear a gate",
        Scope::Recurrent,
        FIXED,
        FIXED,
        recurrent::clear_gate,
    ),
    operator(
        "GGF",
        "Fuzz a gate",
        Scope::Recurrent,
        FIXED,
        FIXED,
        recurrent::fuzz_gate,
    ),
    operator(
        "GPR",
        "Round a gate",
        Scope::Recurrent,
        FIXED,
        VALUE_STEPS,
        recurrent::round_gate,
    ),
];

/// An operator's fault in words; nothing for an id that is none of ours.
pub fn summary(id: &str) -> &'static str {
    OPERATORS
        .iter()
        .find(|operator| operator.id == id)
        .map_or("", |operator| operator.summary)
}

impl Mutant {
    pub fn is_recurrent(&self) -> bool {
        OPERATORS
            .iter()
            .any(|operator| operator.id == self.operator && operator.scope == Scope::Recurrent)
    }
}
