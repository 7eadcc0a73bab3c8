//! The model under test, and running it and its mutants over tests in bounded memory.

use std::ops::Range;

use mutaug_datasets::system::memory;
use mutaug_datasets::{Dataset, Label};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Row, Rule};
use crate::engine::{Engine, Outputs};
use crate::model::{Graph, Model, Node, View};
use crate::mutate::post::Mutant;
use crate::observer::{Observer, keep_going};
use crate::{Error, Result};

/// Graphs that are loaded together hold at most this many weights of their own, and this many nodes.
const GROUP_WEIGHTS: usize = 16 << 20;
const GROUP_NODES: usize = 8192;

/// Labelled images to run.
#[derive(Clone, Copy)]
pub enum Tests<'a> {
    Set(&'a Dataset),
    /// Pixels as the model sees them.
    Framed(&'a [(&'a [u8], Label)]),
}

impl Tests<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Set(set) => set.len(),
            Self::Framed(images) => images.len(),
        }
    }

    pub fn label(self, test: usize) -> Label {
        match self {
            Self::Set(set) => set.labels()[test],
            Self::Framed(images) => images[test].1,
        }
    }
}

#[derive(Clone)]
pub struct Subject {
    pub engine: Engine,
    pub model: Model,
    pub view: View,
    pub rule: Rule,
}

/// The outcome matrix.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Matrix {
    pub rows: Vec<Row>,
    /// For each test, the mutants whose answer differs from the model's.
    pub disagreements: Vec<u32>,
}

impl Subject {
    /// The number of classes that the model tells apart; none for regression.
    pub fn classes(&self) -> Option<usize> {
        matches!(self.rule, Rule::TopClass(_)).then(|| self.model.graph.output_size().max(2))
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

    /// Whether the model is so large that samples must be small, and work must not be done side by side.
    pub fn is_heavy(&self) -> bool {
        let nodes = &self.model.graph.nodes;
        nodes
            .iter()
            .filter(|node| node.constant().is_none())
            .map(Node::size)
            .sum::<usize>()
            > 1 << 20
    }

    /// The pixels of one image of a set as the model sees them.
    pub fn frame(&self, set: &Dataset, index: usize) -> Result<Vec<u8>> {
        self.view
            .frame(set.image(index)?)
            .map_err(|cause| Error::Input(format!("{}: {cause}", set.origin(index))))
    }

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
            .try_for_each(|(input, test)| {
                match tests {
                    Tests::Set(set) => self
                        .view
                        .preprocessing
                        .encode(&self.frame(set, test)?, input),
                    Tests::Framed(images) => self.view.preprocessing.encode(images[test].0, input),
                }
                Ok::<_, Error>(())
            })?;
        Ok(inputs)
    }

    /// Runs `graphs` together over `tests`, handing each batch's first position and outputs to `take`.
    pub fn run(
        &self,
        graphs: &[Graph],
        tests: Tests,
        observer: &dyn Observer,
        mut take: impl FnMut(usize, &Outputs),
    ) -> Result<()> {
        let ensemble = self.engine.load(graphs)?;
        for first in (0..tests.len()).step_by(ensemble.batch_size()) {
            keep_going(observer)?;
            take(
                first,
                &ensemble.forward(
                    &self.inputs(tests, first..tests.len().min(first + ensemble.batch_size()))?,
                )?,
            );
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
        let mut answers = vec![Vec::with_capacity(tests.len()); graphs.len()];
        let per_group = graphs.first().map_or(1, |graph| {
            (GROUP_WEIGHTS / own_weights(graph, &Graph::default()).max(1)).max(1)
        });
        for (graphs, answers) in graphs.chunks(per_group).zip(answers.chunks_mut(per_group)) {
            self.run(graphs, tests, observer, |first, outputs| {
                for (member, answers) in answers.iter_mut().enumerate() {
                    answers.extend((0..outputs.images()).map(|image| {
                        self.rule
                            .is_right(outputs.row(image, member), tests.label(first + image))
                    }));
                }
            })?;
        }
        Ok(answers)
    }

    /// Runs every mutant on every test. `take` gets the mutants that follow the model in the outputs,
    /// the batch's first position, and the outputs.
    pub fn run_mutants(
        &self,
        mutants: &[&Mutant],
        tests: Tests,
        observer: &dyn Observer,
        mut take: impl FnMut(Range<usize>, usize, &Outputs),
    ) -> Result<()> {
        let mut done = 0;
        while done < mutants.len() && tests.len() > 0 {
            let graphs = self.next_group(&mutants[done..])?;
            self.run(&graphs, tests, observer, |first, outputs| {
                take(done..done + graphs.len() - 1, first, outputs)
            })?;
            done += graphs.len() - 1;
        }
        Ok(())
    }

    /// Progress is counted in (mutant, test) pairs.
    pub fn matrix(
        &self,
        mutants: &[&Mutant],
        tests: Tests,
        observer: &dyn Observer,
    ) -> Result<Matrix> {
        let mut matrix = Matrix {
            rows: vec![Row::default(); mutants.len()],
            disagreements: vec![0; tests.len()],
        };
        self.run_mutants(mutants, tests, observer, |members, first, outputs| {
            let is_right: Vec<bool> = (0..outputs.images())
                .map(|image| {
                    self.rule
                        .is_right(outputs.row(image, 0), tests.label(first + image))
                })
                .collect();
            let record = |(member, row): (usize, &mut Row)| {
                let differs = |&image: &usize| {
                    let (model, mutant) = (outputs.row(image, 0), outputs.row(image, member + 1));
                    row.record(
                        first + image,
                        self.rule,
                        tests.label(first + image),
                        is_right[image],
                        model,
                        mutant,
                    );
                    self.rule.disagree(model, mutant)
                };
                (0..outputs.images())
                    .filter(differs)
                    .collect::<Vec<usize>>()
            };
            let differing: Vec<Vec<usize>> = matrix.rows[members]
                .par_iter_mut()
                .enumerate()
                .map(record)
                .collect();
            differing
                .iter()
                .flatten()
                .for_each(|image| matrix.disagreements[first + image] += 1);
            observer.advance((outputs.images() * differing.len()) as u64);
        })?;
        Ok(matrix)
    }

    /// The model, followed by as many of the first `mutants` as fit in memory together.
    fn next_group(&self, mutants: &[&Mutant]) -> Result<Vec<Graph>> {
        let base = &self.model.graph;
        let (mut graphs, mut weights) = (vec![base.clone()], 0);
        for mutant in mutants {
            graphs.push(base.patched(&mutant.edits)?);
            weights += own_weights(&graphs[graphs.len() - 1], base);
            if weights > GROUP_WEIGHTS || graphs.len() > (GROUP_NODES / base.nodes.len()).max(32) {
                break;
            }
        }
        Ok(graphs)
    }
}

/// The number of constant values that `graph` does not share with `base`.
fn own_weights(graph: &Graph, base: &Graph) -> usize {
    let shared: std::collections::HashSet<*const f32> = base
        .nodes
        .iter()
        .filter_map(|node| Some(node.constant()?.as_ptr()))
        .collect();
    graph
        .nodes
        .iter()
        .filter_map(|node| node.constant())
        .filter(|values| !shared.contains(&values.as_ptr()))
        .map(|values| values.len())
        .sum()
}
