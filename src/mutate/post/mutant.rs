//! A post-training mutant, as it is run and stored.

use serde::{Deserialize, Serialize};

use super::built_in;
use super::fault::Scope;
use crate::model::Edit;
use crate::mutate::Role;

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

    /// Whether it comes from one of the built-in operators on LSTM and GRU layers.
    pub fn is_recurrent(&self) -> bool {
        built_in::find(&self.operator).is_some_and(|operator| operator.scope == Scope::Recurrent)
    }
}

impl AsRef<[Edit]> for Mutant {
    fn as_ref(&self) -> &[Edit] {
        &self.edits
    }
}

impl<'a> Target<'a> {
    pub fn mutant(self) -> &'a Mutant {
        self.0
    }
}
