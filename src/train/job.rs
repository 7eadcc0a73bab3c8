//! One instance to train, named by its content.

use std::fmt;
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::data::TrainingSet;
use super::loss::is_binary;
use super::network::Network;
use super::recipe::Recipe;
use crate::Result;
use crate::model::Model;

/// A SHA-256 hash. It displays as hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub(super) fn of(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

/// Cheap to clone: jobs share their recipe and pixels.
#[derive(Clone, Debug)]
pub struct Job {
    pub recipe: Arc<Recipe>,
    pub data: TrainingSet,
    /// Decides the initial weights, the validation split, the shuffles and the dropout masks.
    pub seed: u64,
}

/// How a training ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Trained(Model),
    /// The loss or the weights stopped being finite.
    Diverged,
}

impl Job {
    pub fn new(recipe: impl Into<Arc<Recipe>>, data: &TrainingSet, seed: u64) -> Self {
        Self {
            recipe: recipe.into(),
            data: data.clone(),
            seed,
        }
    }

    /// The initial model. Fails, as training would, if the recipe does not fit the data.
    pub fn untrained(&self) -> Result<Model> {
        Ok(self.network()?.model)
    }

    pub(super) fn network(&self) -> Result<Network> {
        Network::new(&self.recipe, &self.data, self.seed)
    }

    pub fn digest(&self) -> Digest {
        let mut hasher = Sha256::new();
        hasher.update(self.seed.to_le_bytes());
        hasher.update(self.data.digest().0);
        hasher.update(
            self.recipe
                .architecture
                .as_ref()
                .map_or([0; 32], |architecture| architecture.digest.0),
        );
        hasher.update(serde_json::to_vec(&*self.recipe).expect("a recipe has only string keys"));
        if self.keeps_zero_targets_for_hinge() {
            // Caches of version 1 can hold instances of such a job that took each 0 for -1.
            hasher.update("zero targets stay zero");
        }
        Digest::of(hasher)
    }

    fn keeps_zero_targets_for_hinge(&self) -> bool {
        let labels = || self.data.examples().iter().map(|example| example.label);
        self.recipe.loss.wants_signs()
            && !labels().all(is_binary)
            && labels().any(|label| label.number() == 0.0)
    }
}

impl Outcome {
    /// `Diverged` if any weight is NaN. Infinities may be meant: attention masks hold them.
    pub(super) fn of(model: Model) -> Self {
        let mut constants = model.graph.nodes.iter().filter_map(|node| node.constant());
        if constants.all(|values| values.iter().all(|value| !value.is_nan())) {
            Self::Trained(model)
        } else {
            Self::Diverged
        }
    }

    pub fn model(&self) -> Option<&Model> {
        match self {
            Self::Trained(model) => Some(model),
            Self::Diverged => None,
        }
    }
}
