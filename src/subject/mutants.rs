//! Running mutants over tests in bounded memory.

use std::ops::Range;

use mutaug_datasets::Image;
use rayon::prelude::{IntoParallelIterator, IntoParallelRefIterator, ParallelIterator};

use super::model_under_test::{MAX_GROUP_WEIGHTS, Subject, own_weights};
use super::test_set::Tests;
use crate::engine::Outputs;
use crate::model::{Edit, Graph, InputFault};
use crate::observer::{Observer, keep_going};
use crate::{Error, Result};

/// To bound memory, a group of mutants that are loaded together is closed at this many nodes.
const MAX_GROUP_NODES: usize = 8192;
/// The limit on nodes never makes a group smaller than this, because every group runs the
/// unmutated model again.
const MIN_GROUP_GRAPHS: usize = 32;
/// Faults in the input need each image at its own size, and a batch holds this many bytes of them.
const MAX_DECODED_BYTES: usize = 128 << 20;

/// A change to the model or to its input.
pub trait Mutation {
    fn edits(&self) -> &[Edit];

    /// A mutation that has one has no edits.
    fn input_fault(&self) -> Option<InputFault>;
}

impl<T: Mutation> Mutation for &T {
    fn edits(&self) -> &[Edit] {
        T::edits(self)
    }

    fn input_fault(&self) -> Option<InputFault> {
        T::input_fault(self)
    }
}

impl Subject {
    /// Runs every mutant on every test.
    ///
    /// Mutants run in groups. For each group and batch, `take` gets the group's positions in
    /// `mutants`, the position of the batch's first test, and the outputs. Member 0 of the outputs
    /// is the unmutated model, and the group's mutants follow it.
    pub fn run_mutants(
        &self,
        mutants: &[impl Mutation],
        tests: Tests,
        observer: &dyn Observer,
        mut take: impl FnMut(Range<usize>, usize, &Outputs),
    ) -> Result<()> {
        if tests.len() == 0 {
            return Ok(());
        }
        let mut start = 0;
        while start < mutants.len() {
            let rest = &mutants[start..];
            let faults: Vec<InputFault> = rest.iter().map_while(Mutation::input_fault).collect();
            if faults.is_empty() {
                let graphs = self.next_group(rest)?;
                let end = start + graphs.len() - 1;
                self.run(&graphs, tests, observer, |first, outputs| {
                    take(start..end, first, outputs)
                })?;
                start = end;
            } else {
                let end = start + faults.len();
                self.run_input_faults(&faults, tests, observer, |first, outputs| {
                    take(start..end, first, outputs)
                })?;
                start = end;
            }
        }
        Ok(())
    }

    /// The model, followed by as many of the first `mutants` as fit in memory together.
    fn next_group(&self, mutants: &[impl Mutation]) -> Result<Vec<Graph>> {
        let base = &self.model.graph;
        let max_graphs = (MAX_GROUP_NODES / base.nodes.len()).max(MIN_GROUP_GRAPHS);
        let mut graphs = vec![base.clone()];
        let mut weights = 0;
        for mutant in mutants {
            if mutant.input_fault().is_some() {
                break;
            }
            let graph = base.patched(mutant.edits())?;
            weights += own_weights(&graph, base);
            graphs.push(graph);
            if weights > MAX_GROUP_WEIGHTS || graphs.len() > max_graphs {
                break;
            }
        }
        Ok(graphs)
    }

    /// Runs the model on the right input, and then on that of each of the `faults`.
    fn run_input_faults(
        &self,
        faults: &[InputFault],
        tests: Tests,
        observer: &dyn Observer,
        mut take: impl FnMut(usize, &Outputs),
    ) -> Result<()> {
        let model = self.engine.load(std::slice::from_ref(&self.model.graph))?;
        let mut first = 0;
        while first < tests.len() {
            let end = first + batch_len(tests, first, model.batch_size());
            let images: Vec<Image> = (first..end)
                .into_par_iter()
                .map(|test| tests.image(test))
                .collect::<Result<_>>()?;
            let mut outputs = model.forward(&self.inputs(tests, first..end)?)?;
            for fault in faults {
                keep_going(observer)?;
                let framed: Vec<Vec<u8>> = images
                    .par_iter()
                    .map(|image| fault.frame(&self.view, image))
                    .collect::<Result<_, _>>()
                    .map_err(|cause| Error::Input(format!("a test image: {cause}")))?;
                outputs = outputs.joined(&model.forward(&self.view.encode(&framed))?);
            }
            take(first, &outputs);
            first = end;
        }
        Ok(())
    }
}

/// The number of tests from `first` on that can be held decoded, from 1 to `max_len`.
fn batch_len(tests: Tests, first: usize, max_len: usize) -> usize {
    let mut bytes = 0;
    let fitting = (first..tests.len()).take(max_len).take_while(|&test| {
        bytes += match tests {
            Tests::Set(set) => set.image_size(test).iter().product(),
            Tests::Framed(images) => images[test].image.pixels.len(),
        };
        bytes <= MAX_DECODED_BYTES
    });
    fitting.count().max(1)
}
