//! The values that pass between an operator and the catalogue.

use std::borrow::Cow;
use std::fmt;

use crate::model::Edit;

/// Which layers an operator is given, and which of their neurons one fault is in.
///
/// Half of the mutants are held out: the search never sees them, so that they can measure the new
/// tests fairly. Two faults in the same neurons behave almost alike, so the neurons of each layer
/// are split between the held-out mutants and the others. The scope says how a fault keeps to that.
///
/// A neuron is one output of a dense layer, or one channel of a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// A convolution or dense layer. The fault is in the mutant's half of the neurons.
    Weights,
    /// A convolution or dense layer. The fault is in 1% of the neurons, and at least one, picked at
    /// random from the mutant's half.
    Neurons,
    /// A convolution or dense layer as a whole. Such faults cannot be kept apart by their neurons,
    /// so every second one is held out.
    Layer,
    /// An LSTM or GRU layer. The fault is in the mutant's half of the rows of one weight matrix, or
    /// at one of the mutant's half of the time steps.
    Recurrent,
}

/// How strong a fault is. The operator decides what the two numbers do, and reports show them.
///
/// Both are zero by default, which suits an operator that has only one strength.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Strength {
    share: f32,
    degree: f32,
}

impl Strength {
    /// `share` must be from 0 to 1, and `degree` must be finite.
    pub const fn new(share: f32, degree: f32) -> Self {
        Self { share, degree }
    }

    /// The share of the weights that change, or zero if the operator has no use for it. The
    /// operator decides what it is a share of, such as the layer or the neurons in its scope.
    pub const fn share(self) -> f32 {
        self.share
    }

    /// How much they change, or zero if the operator has no use for it.
    pub const fn degree(self) -> f32 {
        self.degree
    }

    pub(super) fn is_valid(self) -> bool {
        (0.0..=1.0).contains(&self.share) && self.degree.is_finite()
    }

    /// The text that seeds the draws at this strength. Changing it would change every mutant.
    pub(super) fn seed_text(self) -> String {
        let Self { share, degree } = self;
        format!("Strength {{ share: {share:?}, degree: {degree:?} }}")
    }

    /// Like "3% of weights, degree 0.5".
    pub(super) fn describe(self) -> String {
        let mut parts = Vec::new();
        if self.share != 0.0 {
            let percent_to_two_places = (self.share * 10_000.0).round() / 100.0;
            parts.push(format!("{percent_to_two_places}% of weights"));
        }
        if self.degree != 0.0 {
            parts.push(format!("degree {}", self.degree));
        }
        parts.join(", ")
    }
}

/// One change to one layer. The methods of [`Draw`](super::Draw) make it.
#[derive(Debug)]
pub struct Fault(pub(super) Edit);

/// Why an operator has no fault for a layer.
///
/// This is no failure: the run goes on with the other layers. If the operator fits none of them,
/// the report lists it as not applicable, with this reason.
#[derive(Clone, Debug)]
pub struct Misfit {
    reason: Cow<'static, str>,
    pub(super) is_about_hidden_layers: bool,
}

impl Misfit {
    /// `reason` reads like "it needs a convolution".
    pub fn new(reason: impl Into<Cow<'static, str>>) -> Self {
        Self {
            reason: reason.into(),
            is_about_hidden_layers: false,
        }
    }

    /// A reason that the model's last layer must not replace with its own.
    pub(super) fn about_hidden_layers(reason: &'static str) -> Self {
        Self {
            reason: reason.into(),
            is_about_hidden_layers: true,
        }
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Misfit {}
