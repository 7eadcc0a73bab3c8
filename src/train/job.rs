//! One instance to train, named by its content.

use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::data::TrainingSet;
use super::digest::Digest;
use super::loss::is_binary;
use super::network::Network;
use super::recipe::Recipe;
use crate::Result;
use crate::engine::{Activity, Work};
use crate::model::{Graph, Model};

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
    /// That of training this many `instances` of it, whose untrained network is `graph`.
    pub fn work<'a>(&self, graph: &'a Graph, instances: usize) -> Work<'a> {
        Work {
            graph,
            activity: Activity::Training { instances },
            amount: (instances * self.recipe.epochs * self.data.examples().len()) as f64,
        }
    }

    pub fn new(recipe: impl Into<Arc<Recipe>>, data: &TrainingSet, seed: u64) -> Self {
        Self {
            recipe: recipe.into(),
            data: data.clone(),
            seed,
        }
    }

    /// The initial model, without any frozen backbone. Fails, as training would, if the recipe
    /// does not fit the data.
    pub fn untrained(&self) -> Result<Model> {
        Ok(self.network()?.model)
    }

    /// The whole model of which the job has trained this `part`.
    fn whole(&self, part: Model) -> Model {
        match self.recipe.backbone() {
            Some(backbone) if backbone.size() == part.graph.input_size() => {
                backbone.followed_by(&part)
            }
            _ => part,
        }
    }

    pub(super) fn network(&self) -> Result<Network> {
        Network::new(&self.recipe, &self.data, self.seed)
    }

    /// Cached instances are named by this, so what it hashes must stay the same between releases.
    pub fn digest(&self) -> Digest {
        let architecture = match &self.recipe.architecture {
            Some(architecture) => architecture.digest,
            None => Digest([0; 32]),
        };
        let mut hasher = Sha256::new();
        hasher.update(self.seed.to_le_bytes());
        hasher.update(self.data.digest().0);
        hasher.update(architecture.0);
        hasher.update(serde_json::to_vec(&*self.recipe).expect("a recipe has only string keys"));
        if self.keeps_zero_targets_for_hinge() {
            // Caches of version 1 can hold instances of such a job that took each 0 for -1.
            hasher.update("zero targets stay zero");
        }
        Digest::of(hasher)
    }

    fn keeps_zero_targets_for_hinge(&self) -> bool {
        let examples = self.data.examples();
        self.recipe.loss.wants_signs()
            && examples.iter().any(|example| !is_binary(example.label))
            && examples.iter().any(|example| example.label.number() == 0.0)
    }
}

impl Outcome {
    /// `Diverged` if any weight is NaN. Infinities may be meant: attention masks hold them.
    pub(super) fn of(model: Model, job: &Job) -> Self {
        let has_nan = |values: &[f32]| values.iter().any(|value| value.is_nan());
        if model.graph.constants().any(has_nan) {
            Self::Diverged
        } else {
            Self::Trained(job.whole(model))
        }
    }

    pub fn model(&self) -> Option<&Model> {
        match self {
            Self::Trained(model) => Some(model),
            Self::Diverged => None,
        }
    }
}
