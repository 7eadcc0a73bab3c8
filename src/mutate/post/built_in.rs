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
    draw: fn(&mut Draw) -> Result<Fault, Misfit>,
}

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
    BuiltIn {
        id: "GF",
        summary: "Fuzz weights",
        scope: Scope::Weights,
        shares: SHARES,
        degrees: UNUSED,
        draw: feed_forward::gaussian_fuzz,
    },
    BuiltIn {
        id: "WI",
        summary: "Weaken weights",
        scope: Scope::Weights,
        shares: SHARES,
        degrees: INHIBITION,
        draw: feed_forward::inhibit_weights,
    },
    BuiltIn {
        id: "WS",
        summary: "Shuffle weights",
        scope: Scope::Neurons,
        shares: UNUSED,
        degrees: UNUSED,
        draw: feed_forward::shuffle_weights,
    },
    BuiltIn {
        id: "NEB",
        summary: "Block a neuron",
        scope: Scope::Neurons,
        shares: UNUSED,
        degrees: UNUSED,
        draw: feed_forward::block_neurons,
    },
    BuiltIn {
        id: "NAI",
        summary: "Invert a neuron",
        scope: Scope::Neurons,
        shares: UNUSED,
        degrees: UNUSED,
        draw: feed_forward::invert_neurons,
    },
    BuiltIn {
        id: "NS",
        summary: "Swap neurons",
        scope: Scope::Neurons,
        shares: UNUSED,
        degrees: UNUSED,
        draw: feed_forward::switch_neurons,
    },
    BuiltIn {
        id: "NI",
        summary: "Weaken a neuron",
        scope: Scope::Neurons,
        shares: UNUSED,
        degrees: INHIBITION,
        draw: feed_forward::inhibit_neurons,
    },
    BuiltIn {
        id: "LD",
        summary: "Skip a layer",
        scope: Scope::Layer,
        shares: UNUSED,
        degrees: UNUSED,
        draw: feed_forward::bypass_layer,
    },
    BuiltIn {
        id: "LAm",
        summary: "Add a layer",
        scope: Scope::Layer,
        shares: UNUSED,
        degrees: UNUSED,
        draw: feed_forward::add_layer,
    },
    BuiltIn {
        id: "AFRm",
        summary: "Drop an activation",
        scope: Scope::Layer,
        shares: UNUSED,
        degrees: UNUSED,
        draw: feed_forward::remove_activation,
    },
    BuiltIn {
        id: "WGF",
        summary: "Fuzz weights",
        scope: Scope::Recurrent,
        shares: SHARES,
        degrees: UNUSED,
        draw: recurrent::fuzz_weights,
    },
    BuiltIn {
        id: "WPR",
        summary: "Round weights",
        scope: Scope::Recurrent,
        shares: UNUSED,
        degrees: WEIGHT_STEPS,
        draw: recurrent::round_weights,
    },
    BuiltIn {
        id: "SC",
        summary: "Clear a state",
        scope: Scope::Recurrent,
        shares: UNUSED,
        degrees: UNUSED,
        draw: recurrent::clear_state,
    },
    BuiltIn {
        id: "SR",
        summary: "Reset a state",
        scope: Scope::Recurrent,
        shares: UNUSED,
        degrees: UNUSED,
        draw: recurrent::reset_state,
    },
    BuiltIn {
        id: "SGF",
        summary: "Fuzz a state",
        scope: Scope::Recurrent,
        shares: UNUSED,
        degrees: UNUSED,
        draw: recurrent::fuzz_state,
    },
    BuiltIn {
        id: "SPR",
        summary: "Round a state",
        scope: Scope::Recurrent,
        shares: UNUSED,
        degrees: VALUE_STEPS,
        draw: recurrent::round_state,
    },
    BuiltIn {
        id: "GC",
        summary: "Clear a gate",
        scope: Scope::Recurrent,
        shares: UNUSED,
        degrees: UNUSED,
        draw: recurrent::clear_gate,
    },
    BuiltIn {
        id: "GGF",
        summary: "Fuzz a gate",
        scope: Scope::Recurrent,
        shares: UNUSED,
        degrees: UNUSED,
        draw: recurrent::fuzz_gate,
    },
    BuiltIn {
        id: "GPR",
        summary: "Round a gate",
        scope: Scope::Recurrent,
        shares: UNUSED,
        degrees: VALUE_STEPS,
        draw: recurrent::round_gate,
    },
];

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
