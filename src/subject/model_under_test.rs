//! The model under test, and running it over tests in bounded memory.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use mutaug_datasets::Dataset;
use mutaug_datasets::system::memory;
use rayon::prelude::*;

use super::budget::Budget;
use super::photos::Photos;
use super::test_set::{Tests, even_sample};
use crate::engine::{Engine, Features, ImageKey, Images, Outputs};
use crate::model::{Graph, Head, Model, Node, View};
use crate::observer::{Observer, Silent, keep_going};
use crate::task::{ModelOutputs, OutputKind, Task};
use crate::{Error, Result};

/// To bound memory, a group of graphs that are loaded together is closed once it holds this many
/// weights of its own (64 MiB).
pub(super) const MAX_GROUP_WEIGHTS: usize = 16 << 20;
/// A batch of features can be far longer than one of images, so its images are framed in parts.
const MAX_FRAMED_AT_ONCE: usize = 256;
/// The tests whose outputs show whether those are probabilities.
const SAMPLED_FOR_OUTPUTS: usize = 64;
/// The same where each has an output for each pixel.
const SAMPLED_FOR_PIXELS: usize = 2;

/// The model under test, with all that is needed to run it on images and to judge its answers.
#[derive(Clone)]
pub struct Subject {
    pub engine: Engine,
    pub model: Model,
    pub view: View,
    pub task: Arc<dyn Task>,
    /// They depend on the view's framing, so a subject with another one needs its own.
    pub photos: Arc<Photos>,
    /// Present if instances keep the model's first layers.
    pub features: Option<Arc<Features>>,
}

impl Subject {
    /// `task` has yet to be [fitted](Self::fit_task), unless the model is one that mutaug trains.
    pub fn new(engine: Engine, model: Model, view: View, task: &dyn Task) -> Self {
        Self {
            engine,
            task: task.with_head(model.head),
            model,
            view,
            photos: Arc::default(),
            features: None,
        }
    }

    /// Fits the task to the model, which was read from `file`, and to its outputs on the `tests`.
    pub fn fit_task(
        &mut self,
        tests: &Dataset,
        kind: Option<OutputKind>,
        file: &Path,
    ) -> Result<()> {
        self.task = self.task.for_model(&ModelOutputs {
            file,
            head: self.model.head,
            count: self.model.graph.output_size(),
            kind,
            labels: tests.labels(),
            beyond_unit: &|| self.output_beyond_unit(tests),
        })?;
        Ok(())
    }

    /// Whether its rows on the `tests` hold probabilities, unless the user has named their `kind`.
    pub fn has_probabilities(&self, tests: &Dataset, kind: Option<OutputKind>) -> Result<bool> {
        Ok(match (self.model.head, kind) {
            (Head::Logits, None) => self
                .output_beyond_unit(&even_sample(tests, SAMPLED_FOR_PIXELS))?
                .is_none(),
            (Head::Logits, Some(kind)) => kind == OutputKind::Probabilities,
            _ => false,
        })
    }

    fn output_beyond_unit(&self, tests: &Dataset) -> Result<Option<f32>> {
        let sample = even_sample(tests, SAMPLED_FOR_OUTPUTS);
        let graphs = std::slice::from_ref(&self.model.graph);
        let mut found = None;
        self.run(graphs, Tests::Set(&sample), &Silent, |_, outputs| {
            let rows = (0..outputs.images()).map(|image| outputs.row(image, 0));
            let mut values = rows.flat_map(|row| self.task.outputs(row));
            found = found.or(values.find(|value| !(0.0..=1.0).contains(value)));
        })?;
        Ok(found)
    }

    /// The number of classes that the model tells apart, if its task has classes.
    pub fn classes(&self) -> Option<usize> {
        self.task.classes(self.model.graph.output_size())
    }

    /// Another model on the same task, judged through its own final function.
    pub fn with_model(&self, model: Model) -> Self {
        Self {
            task: self.task.with_head(model.head),
            model,
            ..self.clone()
        }
    }

    /// Uses the photos that `other` has decoded. Both must have the same framing.
    pub fn share_photos_of(&mut self, other: &Self) {
        if self.view.preprocessing.size == other.view.preprocessing.size {
            self.photos = other.photos.clone();
        }
    }

    pub fn budget(&self) -> Budget {
        Budget::of(&self.model.graph)
    }

    /// The pixels of one image of a set as the model sees them.
    pub fn frame(&self, set: &Dataset, index: usize) -> Result<Vec<u8>> {
        self.photos.framed(&self.view, set, index)
    }

    /// The model's input for the tests in `range`, one after another.
    pub fn inputs(&self, tests: Tests, range: Range<usize>) -> Result<Vec<f32>> {
        let size = self.view.preprocessing.input_size();
        memory::require((range.len() * size * size_of::<f32>()) as u64).map_err(|shortage| {
            Error::Input(format!(
                "a batch of images {shortage}; use fewer --threads, smaller images, or more memory"
            ))
        })?;
        let mut inputs = vec![0.0; range.len() * size];
        inputs
            .par_chunks_mut(size)
            .zip(range)
            .try_for_each(|(input, test)| self.encode(tests, test, input))?;
        Ok(inputs)
    }

    fn encode(&self, tests: Tests, test: usize, input: &mut [f32]) -> Result<()> {
        let framed = self.framed(tests, test)?;
        self.view.preprocessing.encode(&framed, input);
        Ok(())
    }

    fn framed<'a>(&self, tests: Tests<'a>, test: usize) -> Result<Cow<'a, [u8]>> {
        match tests {
            Tests::Set(set) => Ok(self.frame(set, test)?.into()),
            Tests::Framed(images) => Ok(images[test].framed.into()),
            Tests::Chosen(all, positions) => self.framed(*all, positions[test]),
        }
    }

    /// Runs `graphs` together over `tests`, in batches. For each batch, `take` gets the position of
    /// its first test and its outputs.
    pub fn run(
        &self,
        graphs: &[Graph],
        tests: Tests,
        observer: &dyn Observer,
        mut take: impl FnMut(usize, &Outputs),
    ) -> Result<()> {
        self.try_run(graphs, tests, observer, &mut |first, outputs| {
            take(first, outputs);
            Ok(())
        })
    }

    /// The same with a `take` that can fail.
    pub fn try_run(
        &self,
        graphs: &[Graph],
        tests: Tests,
        observer: &dyn Observer,
        take: &mut dyn FnMut(usize, &Outputs) -> Result<()>,
    ) -> Result<()> {
        let behind_backbone = self.features.as_deref().and_then(|features| {
            let parts = graphs.iter().map(|graph| features.part_of(graph));
            Some((features, parts.collect::<Option<Vec<Graph>>>()?))
        });
        let ensemble = match &behind_backbone {
            Some((_, parts)) => self.engine.load(parts)?,
            None => self.engine.load(graphs)?,
        };
        let batch_size = ensemble.batch_size();
        for first in (0..tests.len()).step_by(batch_size) {
            keep_going(observer)?;
            let end = tests.len().min(first + batch_size);
            let inputs = match &behind_backbone {
                Some((features, _)) => self.features_of(features, tests, first..end, observer)?,
                None => self.inputs(tests, first..end)?,
            };
            take(first, &ensemble.forward(&inputs)?)?;
        }
        Ok(())
    }

    /// What the backbone makes of the tests in `range`, one after another.
    fn features_of(
        &self,
        features: &Features,
        tests: Tests,
        range: Range<usize>,
        observer: &dyn Observer,
    ) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        for first in range.clone().step_by(MAX_FRAMED_AT_ONCE) {
            let framed: Vec<Cow<[u8]>> = (first..range.end.min(first + MAX_FRAMED_AT_ONCE))
                .into_par_iter()
                .map(|test| self.framed(tests, test))
                .collect::<Result<_>>()?;
            let keys: Vec<ImageKey> = framed.par_iter().map(|image| ImageKey::of(image)).collect();
            let images = Images {
                keys: &keys,
                pixels: &|position| framed[position].to_vec(),
                preprocessing: &self.view.preprocessing,
            };
            values.extend(features.of(&images, &|_| !observer.should_stop())?.concat());
        }
        Ok(values)
    }

    /// For each graph, whether it is right on each test.
    pub fn answers(
        &self,
        graphs: &[Graph],
        tests: Tests,
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<bool>>> {
        // The first may be the model itself, which has no weights of its own.
        let Some(last_graph) = graphs.last() else {
            return Ok(Vec::new());
        };
        let weights_each = own_weights(last_graph, &self.model.graph).max(1);
        let group_len = (MAX_GROUP_WEIGHTS / weights_each).max(1);
        let mut answers = vec![Vec::with_capacity(tests.len()); graphs.len()];
        for (graphs, answers) in graphs.chunks(group_len).zip(answers.chunks_mut(group_len)) {
            self.run(graphs, tests, observer, |first, outputs| {
                for (member, answers) in answers.iter_mut().enumerate() {
                    for image in 0..outputs.images() {
                        let label = tests.label(first + image);
                        answers.push(self.task.is_right(outputs.row(image, member), label));
                    }
                }
            })?;
        }
        Ok(answers)
    }
}

/// The number of constant values that `graph` does not share with `base`.
fn own_weights(graph: &Graph, base: &Graph) -> usize {
    let shared: HashSet<*const f32> = base
        .nodes
        .iter()
        .filter_map(Node::constant)
        .map(|values| values.as_ptr())
        .collect();
    graph
        .nodes
        .iter()
        .filter_map(Node::constant)
        .filter(|values| !shared.contains(&values.as_ptr()))
        .map(|values| values.len())
        .sum()
}
