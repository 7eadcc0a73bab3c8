//! What every step of a run starts from: the model, its tests, and its answers on them.

use std::collections::BTreeMap;
use std::path::Path;

use mutaug_datasets::{Dataset, Image};
use serde::{Deserialize, Serialize};

use super::pool_basis::PoolBasis;
use crate::model::{Graph, Model, onnx};
use crate::observer::{Muted, Observer, RunLog};
use crate::pool::PoolImage;
use crate::subject::{OriginalPredictions, Subject, Tests};
use crate::task::answers_of;
use crate::validity::Seed;
use crate::{Error, Result};

/// Where seed images come from.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SeedSource {
    /// The test set.
    #[default]
    Tests,
    /// The training set, as in DeepMetis. Its images then leak into the tests.
    Train,
}

/// The opened inputs of a run.
pub struct Inputs {
    pub subject: Subject,
    pub tests: Dataset,
    /// The training set, if one was given.
    pub train: Option<Dataset>,
    pub seed_source: SeedSource,
    /// Those that the run has taken from its pool, by their numbers as seeds.
    pub pool_images: BTreeMap<usize, PoolImage>,
    /// The output to judge in every model file, if the user has named one.
    pub output_name: Option<String>,
}

impl Inputs {
    /// The set that seeds come from.
    pub fn seed_set(&self) -> &Dataset {
        match (self.seed_source, &self.train) {
            (SeedSource::Train, Some(train)) => train,
            _ => &self.tests,
        }
    }

    /// The seed at `position` of that set, or beyond it among the pool's images.
    pub fn seed(&self, position: usize) -> Result<Seed> {
        if let Some(real) = self.pool_images.get(&position).cloned() {
            let label = real.record.label();
            return Ok(Seed::new(
                &self.subject,
                position,
                label,
                real.image,
                real.framed,
            ));
        }
        let set = self.seed_set();
        if position >= set.len() {
            return Err(Error::Input(format!(
                "a stored image has seed {position}, which the set does not have"
            )));
        }
        let is_test = self.seed_source == SeedSource::Tests;
        Seed::load(&self.subject, set, position, &self.tests, is_test)
    }

    /// The name of that seed's file, or its name in the pool.
    pub fn seed_name(&self, position: usize) -> Option<&str> {
        match self.pool_images.get(&position) {
            Some(real) => Some(&real.record.name),
            None => self.seed_set().image_name(position),
        }
    }

    /// A test at the size in which images that are made from it are saved.
    pub fn test_as_saved(&self, position: usize) -> Result<Image> {
        Ok(Seed::load(&self.subject, &self.tests, position, &self.tests, true)?.image)
    }

    /// Reads another model for the same task, such as a retraining.
    pub fn read_instance(&self, path: &Path) -> Result<Model> {
        let options = onnx::ReadOptions {
            output: self.output_name.clone(),
            image: Some(self.subject.view.preprocessing.size),
            answers: answers_of(Some(self.subject.task.kind().labels())),
        };
        let model = onnx::read(path, &options)?;

        let input = input_shape(&model.graph);
        let outputs = model.graph.output_size();
        let expected_input = input_shape(&self.subject.model.graph);
        let expected_outputs = self.subject.model.graph.output_size();
        if input != expected_input || outputs != expected_outputs {
            let cause = format!(
                "it maps {input:?} to {outputs} outputs, but the model maps {expected_input:?} \
                 to {expected_outputs}"
            );
            return Err(Error::file(path, cause));
        }
        let engine = &self.subject.engine;
        engine
            .check_inference(&model.graph)
            .map_err(|cause| Error::file(path, cause))?;
        Ok(model)
    }
}

/// The shape of the image input without axes of length 1, which do not affect the order of values.
fn input_shape(graph: &Graph) -> Vec<usize> {
    let Some(input) = graph.inputs().next() else {
        return Vec::new();
    };
    let mut shape = graph.nodes[input].shape.clone();
    shape.retain(|&length| length > 1);
    shape
}

/// The first `count` images of `set`, or all if it has fewer.
pub fn first_images(set: &Dataset, count: usize) -> Dataset {
    set.subset(&Vec::from_iter(0..count.min(set.len())))
}

/// The inputs of a run, once the model has been run on the tests.
pub struct Context<'a> {
    pub inputs: Inputs,
    pub predictions: OriginalPredictions,
    pub pool: Option<PoolBasis>,
    pub random_seed: u64,
    pub log: RunLog<'a>,
}

impl Context<'_> {
    pub fn subject(&self) -> &Subject {
        &self.inputs.subject
    }

    pub fn tests(&self) -> &Dataset {
        &self.inputs.tests
    }

    /// An observer for work that the current stage does not count, but that can still be stopped.
    pub fn muted(&self) -> impl Observer {
        Muted(&self.log)
    }

    /// For each graph, whether it is right on each test.
    pub fn answers(&self, graphs: &[Graph], tests: Tests) -> Result<Vec<Vec<bool>>> {
        self.subject().answers(graphs, tests, &self.muted())
    }
}
