//! The table of built-in post-training operators, from DeepMutation and DeepMutation++.

use super::draw::Draw;
use super::fault::{Fault, Misfit, Scope, Strength};
use super::operator::MutationOperator;
use super::{feed_forward, recurrent};

pub struct BuiltIn {
    id: &'static str,
    summary: &'static str,
    pub scope: Scope,
    shares: Levels,
    degrees: Levels,
    draw: DrawFault,
}

type DrawFault = fn(&mut Draw) -> Result<Fault, Misfit>;

/// The values of one parameter of a [`Strength`].
struct Levels {
    usual: &'static [f32],
    /// The weaker ones that `--subtle` adds.
    subtle: &'static [f32],
}

/// For an operator that does not have the parameter.
const UNUSED: Levels = Levels {
    usual: &[0.0],
    subtle: &[],
};
/// The share of a layer's weights that change.
const SHARES: Levels = Levels {
    usual: &[0.03],
    subtle: &[0.01],
};
/// The share of its value that a weight or a neuron loses.
const INHIBITION: Levels = Levels {
    usual: &[0.5, 0.75],
    subtle: &[0.1, 0.25],
};
/// Weights are rounded to multiples of these.
const WEIGHT_STEPS: Levels = Levels {
    usual: &[0.1],
    subtle: &[0.02],
};
/// States and gates are rounded to multiples of these.
const VALUE_STEPS: Levels = Levels {
    usual: &[0.5],
    subtle: &[0.1],
};

pub static OPERATORS: [BuiltIn; 19] = [
    on_weights("GF", "Fuzz weights", feed_forward::gaussian_fuzz).with_shares(SHARES),
    on_weights("WI", "Weaken weights", feed_forward::inhibit_weights)
        .with_shares(SHARES)
        .with_degrees(INHIBITION),
    on_neurons("WS", "Shuffle weights", feed_forward::shuffle_weights),
    on_neurons("NEB", "Block a neuron", feed_forward::block_neurons),
    on_neurons("NAI", "Invert a neuron", feed_forward::invert_neurons),
    on_neurons("NS", "Swap neurons", feed_forward::switch_neurons),
    on_neurons("NI", "Weaken a neuron", feed_forward::inhibit_neurons).with_degrees(INHIBITION),
    on_layer("LD", "Skip a layer", feed_forward::bypass_layer),
    on_layer("LAm", "Add a layer", feed_forward::add_layer),
    on_layer(
        "AFRm",
        "Drop an activation",
        feed_forward::remove_activation,
    ),
    on_recurrent("WGF", "Fuzz weights", recurrent::fuzz_weights).with_shares(SHARES),
    on_recurrent("WPR", "Round weights", recurrent::round_weights).with_degrees(WEIGHT_STEPS),
    on_recurrent("SC", "Clear a state", recurrent::clear_state),
    on_recurrent("SR", "Reset a state", recurrent::reset_state),
    on_recurrent("SGF", "Fuzz a state", recurrent::fuzz_state),
    on_recurrent("SPR", "Round a state", recurrent::round_state).with_degrees(VALUE_STEPS),
    on_recurrent("GC", "Clear a gate", recurrent::clear_gate),
    on_recurrent("GGF", "Fuzz a gate", recurrent::fuzz_gate),
    on_recurrent("GPR", "Round a gate", recurrent::round_gate).with_degrees(VALUE_STEPS),
];

const fn on_weights(id: &'static str, summary: &'static str, draw: DrawFault) -> BuiltIn {
    BuiltIn::new(id, summary, Scope::Weights, draw)
}

const fn on_neurons(id: &'static str, summary: &'static str, draw: DrawFault) -> BuiltIn {
    BuiltIn::new(id, summary, Scope::Neurons, draw)
}

const fn on_layer(id: &'static str, summary: &'static str, draw: DrawFault) -> BuiltIn {
    BuiltIn::new(id, summary, Scope::Layer, draw)
}

const fn on_recurrent(id: &'static str, summary: &'static str, draw: DrawFault) -> BuiltIn {
    BuiltIn::new(id, summary, Scope::Recurrent, draw)
}

impl BuiltIn {
    /// An operator with only one strength.
    const fn new(id: &'static str, summary: &'static str, scope: Scope, draw: DrawFault) -> Self {
        Self {
            id,
            summary,
            scope,
            shares: UNUSED,
            degrees: UNUSED,
            draw,
        }
    }

    const fn with_shares(self, shares: Levels) -> Self {
        Self { shares, ..self }
    }

    const fn with_degrees(self, degrees: Levels) -> Self {
        Self { degrees, ..self }
    }
}

pub fn find(id: &str) -> Option<&'static BuiltIn> {
    OPERATORS.iter().find(|operator| operator.id == id)
}

/// A built-in operator's fault in words. It is empty for any other id.
pub fn summary(id: &str) -> &'static str {
    find(id).map_or("", |operator| operator.summary)
}

impl MutationOperator for BuiltIn {
    fn id(&self) -> &str {
        self.id
    }

    fn summary(&self) -> &str {
        self.summary
    }

    fn scope(&self) -> Scope {
        self.scope
    }

    fn strengths(&self, subtle: bool) -> Vec<Strength> {
        let mut strengths = Vec::new();
        for share in self.shares.values(subtle) {
            for degree in self.degrees.values(subtle) {
                strengths.push(Strength::new(share, degree));
            }
        }
        strengths
    }

    fn draw(&self, draw: &mut Draw) -> Result<Fault, Misfit> {
        (self.draw)(draw)
    }
}

impl Levels {
    fn values(&self, subtle: bool) -> Vec<f32> {
        if subtle {
            [self.usual, self.subtle].concat()
        } else {
            self.usual.to_vec()
        }
    }
}
