//! The model under test, and running it and its mutants over tests in bounded memory.

use std::collections::HashSet;
use std::ops::Range;

use mutaug_datasets::Dataset;
use mutaug_datasets::system::memory;
use rayon::prelude::{IndexedParallelIterator, ParallelIterator, ParallelSliceMut};

use super::rule::Rule;
use super::test_set::Tests;
use crate::engine::{Engine, Outputs};
use crate::model::{Edit, Graph, Model, Node, View};
use crate::observer::{Observer, keep_going};
use crate::{Error, Result};

/// To bound memory, a group of graphs that are loaded together is closed once it holds this many
/// weights of its own (64 MiB) or this many nodes.
const MAX_GROUP_WEIGHTS: usize = 16 << 20;
const MAX_GROUP_NODES: usize = 8192;
/// The limit on nodes never makes a group smaller than this, because every group runs the
/// unmutated model again.
const MIN_GROUP_GRAPHS: usize = 32;
/// A model that computes more values than this for one image is heavy.
const MAX_LIGHT_ACTIVATIONS: usize = 1 << 20;

/// The model under test, with all that is needed to run it on images and to judge its answers.
#[derive(Clone)]
pub struct Subject {
    pub engine: Engine,
    pub model: Model,
    pub view: View,
    pub rule: Rule,
}

impl Subject {
    /// The number of classes that the model tells apart, or `None` for regression.
    pub fn classes(&self) -> Option<usize> {
        match self.rule {
            // A single output stands for two classes.
            Rule::TopClass(_) => Some(self.model.graph.output_size().max(2)),
            Rule::Within(..) => None,
        }
    }

    /// Another model on the same task, judged through its own final function.
    pub fn with_model(&self, model: Model) -> Self {
        let rule = match self.rule {
            Rule::TopClass(_) => Rule::TopClass(model.head),
            Rule::Within(tolerance, _) => Rule::Within(tolerance, model.head),
        };
        Self {
            engine: self.engine.clone(),
            model,
            view: self.view.clone(),
            rule,
        }
    }

    /// Whether the model is so large that samples must be small and jobs must run one at a time.
    pub fn is_heavy(&self) -> bool {
        let nodes = self.model.graph.nodes.iter();
        let computed = nodes.filter(|node| node.constant().is_none());
        computed.map(Node::size).sum::<usize>() > MAX_LIGHT_ACTIVATIONS
    }

    /// The pixels of one image of a set as the model sees them.
    pub fn frame(&self, set: &Dataset, index: usize) -> Result<Vec<u8>> {
        self.view
            .frame(set.image(index)?)
            .map_err(|cause| Error::Input(format!("{}: {cause}", set.origin(index))))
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
        let preprocessing = &self.view.preprocessing;
        match tests {
            Tests::Set(set) => preprocessing.encode(&self.frame(set, test)?, input),
            Tests::Framed(images) => preprocessing.encode(images[test].0, input),
        }
        Ok(())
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
        let ensemble = self.engine.load(graphs)?;
        let batch_size = ensemble.batch_size();
        for first in (0..tests.len()).step_by(batch_size) {
            keep_going(observer)?;
            let end = tests.len().min(first + batch_size);
            let outputs = ensemble.forward(&self.inputs(tests, first..end)?)?;
            take(first, &outputs);
        }
        Ok(())
    }

    /// For each graph, whether it is right on each test.
    pub fn answers(
        &self,
        graphs: &[Graph],
        tests: Tests,
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<bool>>> {
        let Some(first_graph) = graphs.first() else {
            return Ok(Vec::new());
        };
        let weights_each = own_weights(first_graph, &Graph::default()).max(1);
        let group_len = (MAX_GROUP_WEIGHTS / weights_each).max(1);
        let mut answers = vec![Vec::with_capacity(tests.len()); graphs.len()];
        for (graphs, answers) in graphs.chunks(group_len).zip(answers.chunks_mut(group_len)) {
            self.run(graphs, tests, observer, |first, outputs| {
                for (member, answers) in answers.iter_mut().enumerate() {
                    for image in 0..outputs.images() {
                        let label = tests.label(first + image);
                        answers.push(self.rule.is_right(outputs.row(image, member), label));
                    }
                }
            })?;
        }
        Ok(answers)
    }

    /// Runs every mutant, given by its edits, on every test.
    ///
    /// Mutants run in groups. For each group and batch, `take` gets the group's positions in
    /// `mutants`, the position of the batch's first test, and the outputs. Member 0 of the outputs
    /// is the unmutated model, and the group's mutants follow it.
    pub fn run_mutants(
        &self,
        mutants: &[impl AsRef<[Edit]>],
        tests: Tests,
        observer: &dyn Observer,
        mut take: impl FnMut(Range<usize>, usize, &Outputs),
    ) -> Result<()> {
        if tests.len() == 0 {
            return Ok(());
        }
        let mut start = 0;
        while start < mutants.len() {
            let graphs = self.next_group(&mutants[start..])?;
            let end = start + graphs.len() - 1;
            self.run(&graphs, tests, observer, |first, outputs| {
                take(start..end, first, outputs)
            })?;
            start = end;
        }
        Ok(())
    }

    /// The model, followed by as many of the first `mutants` as fit in memory together.
    fn next_group(&self, mutants: &[impl AsRef<[Edit]>]) -> Result<Vec<Graph>> {
        let base = &self.model.graph;
        let max_graphs = (MAX_GROUP_NODES / base.nodes.len()).max(MIN_GROUP_GRAPHS);
        let mut graphs = vec![base.clone()];
        let mut weights = 0;
        for edits in mutants {
            let graph = base.patched(edits.as_ref())?;
            weights += own_weights(&graph, base);
            graphs.push(graph);
            if weights > MAX_GROUP_WEIGHTS || graphs.len() > max_graphs {
                break;
            }
        }
        Ok(graphs)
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
