//! A post-training or release mutant, as it is run and stored.

use serde::{Deserialize, Serialize};

use super::built_in;
use super::fault::Scope;
use crate::model::{Edit, InputFault};
use crate::mutate::{ReleaseOperator, Role};
use crate::subject::Mutation;
use crate::task::DecodingFault;

/// One seeded draw of an operator, a layer and a strength.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mutant {
    pub id: String,
    pub operator: String,
    pub layer: String,
    pub strength: String,
    pub role: Role,
    pub edits: Vec<Edit>,
    /// Some release mutants have this instead of edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<InputFault>,
    /// Those of a detector or segmenter may have this, with or without a fault in the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decoding: Option<DecodingFault>,
}

/// A mutant that the search may look at. Held-out mutants cannot become one.
#[derive(Clone, Copy)]
pub struct Target<'a>(&'a Mutant);

impl Mutant {
    /// No gradient goes through a fault in decoding, so it is none either.
    pub fn as_target(&self) -> Option<Target<'_>> {
        (self.role != Role::HeldOut && self.decoding.is_none()).then_some(Target(self))
    }

    /// Otherwise its fault is in the code around the model.
    pub fn is_in_model(&self) -> bool {
        self.input.is_none() && self.decoding.is_none()
    }

    pub fn is_release_fault(&self) -> bool {
        ReleaseOperator::find(&self.operator).is_some()
    }

    /// Whether its edits change only some weights or neurons. Any number of such mutants can be
    /// applied to one model.
    pub fn can_be_combined(&self) -> bool {
        let is_local = |edit: &Edit| {
            matches!(
                edit,
                Edit::ScaleWeights { .. }
                    | Edit::ShuffleWeights { .. }
                    | Edit::RoundWeights { .. }
                    | Edit::SetWeights { .. }
                    | Edit::Rewire { .. }
            )
        };
        !self.is_release_fault() && self.edits.iter().all(is_local)
    }

    /// Whether it comes from one of the built-in operators on LSTM and GRU layers.
    pub fn is_recurrent(&self) -> bool {
        built_in::find(&self.operator).is_some_and(|operator| operator.scope == Scope::Recurrent)
    }
}

impl Mutation for Mutant {
    fn edits(&self) -> &[Edit] {
        &self.edits
    }

    fn input_fault(&self) -> Option<InputFault> {
        self.input
    }

    fn decoding_fault(&self) -> Option<DecodingFault> {
        self.decoding
    }
}

impl<'a> Target<'a> {
    pub fn mutant(self) -> &'a Mutant {
        self.0
    }
}
