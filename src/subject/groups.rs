//! Mutants are run in groups, which share the layers before their faults and fit in memory.

use std::ops::Range;

use mutaug_datasets::Image;
use rayon::prelude::*;

use super::model_under_test::{MAX_GROUP_WEIGHTS, Subject};
use super::test_set::Tests;
use crate::engine::Outputs;
use crate::model::{Edit, Graph, InputFault, Node};
use crate::observer::{Observer, keep_going};
use crate::{Error, Result};

/// To bound memory, a group is closed at this many nodes.
const MAX_GROUP_NODES: usize = 8192;
/// The limit on nodes never makes a group smaller than this, because every group runs the
/// unmutated model again.
const MIN_GROUP_GRAPHS: usize = 32;
/// A GPU gains from larger groups. They may take this part of its memory, up to 512 MiB, which the
/// host has to hold too.
const GPU_MEMORY_PARTS: usize = 4;
const MAX_GROUP_WEIGHTS_ON_GPU: usize = 128 << 20;
/// The weights of all that is loaded side by side take at most 1 GiB, before they are prepared.
const MAX_LOADED_WEIGHTS: usize = 256 << 20;
/// Faults in the input need each image at its own size, and a batch holds this many bytes of them.
const MAX_DECODED_BYTES: usize = 192 << 20;

/// A change to the model or to its input.
pub trait Mutation: Sync {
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

/// Mutants that are ready to run.
pub struct Group<'a> {
    subject: &'a Subject,
    members: Members,
}

enum Members {
    Graphs(Vec<Graph>),
    InputFaults(Vec<InputFault>),
}

impl Subject {
    /// The positions of the `mutants` of each group.
    pub fn groups(&self, mutants: &[impl Mutation]) -> Vec<Range<usize>> {
        let base = &self.model.graph;
        let max_graphs = (MAX_GROUP_NODES / base.nodes.len()).max(MIN_GROUP_GRAPHS);
        let max_weights = match self.engine.gpu_memory() {
            Some(memory) => (memory / GPU_MEMORY_PARTS).min(MAX_GROUP_WEIGHTS_ON_GPU),
            None => MAX_GROUP_WEIGHTS,
        };
        let mut groups: Vec<Range<usize>> = Vec::new();
        let mut weights = 0;
        for (at, mutant) in mutants.iter().enumerate() {
            let own = copied_weights(base, mutant.edits());
            weights += own;
            let fitting = groups.last_mut().filter(|group| {
                let is_alike =
                    mutants[group.start].input_fault().is_some() == mutant.input_fault().is_some();
                is_alike && group.len() < max_graphs && (own == 0 || weights <= max_weights)
            });
            match fitting {
                Some(group) => group.end = at + 1,
                None => {
                    groups.push(at..at + 1);
                    weights = own;
                }
            }
        }
        groups
    }

    /// The most groups or searches that may be loaded at a time.
    pub fn max_side_by_side(&self) -> usize {
        let weights = all_weights(&self.model.graph);
        match self.engine.gpu_memory() {
            Some(memory) => memory / GPU_MEMORY_PARTS / weights.max(MAX_GROUP_WEIGHTS),
            None => MAX_LOADED_WEIGHTS / weights.max(MAX_GROUP_WEIGHTS),
        }
    }

    /// The `mutants` must be those of one of the [`Self::groups`].
    pub fn group(&self, mutants: &[impl Mutation]) -> Result<Group<'_>> {
        let members = match mutants.iter().map(Mutation::input_fault).collect() {
            Some(faults) => Members::InputFaults(faults),
            None => {
                let patched = mutants
                    .par_iter()
                    .map(|mutant| self.model.graph.patched(mutant.edits()));
                Members::Graphs(patched.collect::<Result<_>>()?)
            }
        };
        Ok(Group {
            subject: self,
            members,
        })
    }
}

impl Group<'_> {
    pub fn subject(&self) -> &Subject {
        self.subject
    }

    pub fn len(&self) -> usize {
        match &self.members {
            Members::Graphs(graphs) => graphs.len(),
            Members::InputFaults(faults) => faults.len(),
        }
    }

    /// Runs the `chosen` mutants on the `tests`. For each batch, `take` gets the position of its
    /// first test and its outputs. Member 0 of those is the unmutated model.
    pub fn run(
        &self,
        chosen: &[usize],
        tests: Tests,
        observer: &dyn Observer,
        take: impl FnMut(usize, &Outputs),
    ) -> Result<()> {
        if chosen.is_empty() || tests.len() == 0 {
            return Ok(());
        }
        match &self.members {
            Members::Graphs(graphs) => {
                let mut running = vec![self.subject.model.graph.clone()];
                running.extend(chosen.iter().map(|&at| graphs[at].clone()));
                self.subject.run(&running, tests, observer, take)
            }
            Members::InputFaults(faults) => {
                let faults = Vec::from_iter(chosen.iter().map(|&at| faults[at]));
                self.run_input_faults(&faults, tests, observer, take)
            }
        }
    }

    /// Runs the model on the right input, and then on that of each of the `faults`.
    fn run_input_faults(
        &self,
        faults: &[InputFault],
        tests: Tests,
        observer: &dyn Observer,
        mut take: impl FnMut(usize, &Outputs),
    ) -> Result<()> {
        let Subject { view, engine, .. } = self.subject;
        let model = engine.load(std::slice::from_ref(&self.subject.model.graph))?;
        let framed_bytes = faults.len() * view.preprocessing.input_size();
        let batch_size = model
            .batch_size()
            .min(MAX_DECODED_BYTES / framed_bytes)
            .max(1);
        for first in (0..tests.len()).step_by(batch_size) {
            let batch = first..tests.len().min(first + batch_size);
            // An image is decoded once for all faults, and only the threads' images are held.
            let by_image: Vec<Vec<Vec<u8>>> = batch
                .clone()
                .into_par_iter()
                .map(|test| self.framed_by_each(faults, &tests.image(test)?, observer))
                .collect::<Result<_>>()?;
            let mut outputs = model.forward(&self.subject.inputs(tests, batch)?)?;
            for fault in 0..faults.len() {
                keep_going(observer)?;
                let framed = Vec::from_iter(by_image.iter().map(|by_fault| &by_fault[fault]));
                outputs = outputs.joined(&model.forward(&view.encode(&framed))?);
            }
            take(first, &outputs);
        }
        Ok(())
    }

    fn framed_by_each(
        &self,
        faults: &[InputFault],
        image: &Image,
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<u8>>> {
        let mut framed = Vec::new();
        for fault in faults {
            keep_going(observer)?;
            let pixels = fault.frame(&self.subject.view, image);
            framed.push(pixels.map_err(|cause| Error::Input(format!("a test image: {cause}")))?);
        }
        Ok(framed)
    }
}

fn all_weights(graph: &Graph) -> usize {
    let constants = graph.nodes.iter().filter_map(Node::constant);
    constants.map(|values| values.len()).sum()
}

/// The number of weights that a mutant with these `edits` does not share with the `base`.
fn copied_weights(base: &Graph, edits: &[Edit]) -> usize {
    let of_edits = edits.iter().map(|edit| match edit {
        Edit::ScaleWeights { weights, .. }
        | Edit::ShuffleWeights { weights, .. }
        | Edit::RoundWeights { weights, .. }
        | Edit::SetWeights { weights, .. } => {
            base.find(weights).map_or(0, |id| base.nodes[id].size())
        }
        Edit::RoundToBfloat16 { .. } | Edit::QuantiseWeights { .. } | Edit::PruneWeights { .. } => {
            all_weights(base)
        }
        _ => 0,
    });
    of_edits.sum()
}
