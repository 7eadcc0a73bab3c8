//! Mutants are run in groups, which share the layers before their faults and fit in memory.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::model_under_test::{MAX_GROUP_WEIGHTS, Subject};
use super::test_set::Tests;
use crate::engine::Outputs;
use crate::model::{Edit, Graph, InputFault, Node};
use crate::observer::{Observer, keep_going};
use crate::parallel::side_by_side;
use crate::task::DecodingFault;
use crate::{Error, Result};

/// To bound memory, a group is closed at this many nodes.
const MAX_GROUP_NODES: usize = 8192;
/// The limit on nodes never makes a group smaller than this, because every group runs the
/// unmutated model again.
const MIN_GROUP_GRAPHS: usize = 32;
/// A group's outputs on one image. A detector's would otherwise take gigabytes for a batch.
const MAX_GROUP_OUTPUTS: usize = 5 << 20;
const MIN_GROUP_ROWS: usize = 4;
/// A GPU gains from larger groups. They may take this part of its memory, up to 512 MiB, which the
/// host has to hold too.
const GPU_MEMORY_PARTS: usize = 4;
const MAX_GROUP_WEIGHTS_ON_GPU: usize = 128 << 20;
/// The weights of all that is loaded side by side take at most 1 GiB, before they are prepared.
const MAX_LOADED_WEIGHTS: usize = 256 << 20;
/// Faults in the input need each image at its own size, and a batch holds this many bytes of them.
const MAX_DECODED_BYTES: usize = 192 << 20;
/// The model's outputs are kept up to this many values. Further ones are computed again.
const MAX_KEPT_OUTPUTS: usize = 16 << 20;

/// A change to the model or to its input.
pub trait Mutation: Sync {
    fn edits(&self) -> &[Edit];

    /// A mutation that has one has no edits.
    fn input_fault(&self) -> Option<InputFault>;

    fn decoding_fault(&self) -> Option<DecodingFault>;
}

impl<T: Mutation> Mutation for &T {
    fn edits(&self) -> &[Edit] {
        T::edits(self)
    }

    fn input_fault(&self) -> Option<InputFault> {
        T::input_fault(self)
    }

    fn decoding_fault(&self) -> Option<DecodingFault> {
        T::decoding_fault(self)
    }
}

/// Runs groups of mutants on one sequence of tests.
pub struct Groups<'a> {
    pub(super) subject: &'a Subject,
    pub(super) tests: Tests<'a>,
    /// The model's, by test, for the groups that share no layer with it.
    outputs: Mutex<HashMap<usize, Vec<f32>>>,
}

/// Mutants that are ready to run.
pub struct Group<'a> {
    pub(super) all: &'a Groups<'a>,
    members: Members,
    pub(super) decoding_faults: Vec<Option<DecodingFault>>,
}

enum Members {
    /// They share the layers before their faults with the model.
    Edited(Vec<Graph>),
    /// All their weights differ from the model's.
    Replaced(Vec<Graph>),
    InputFaults(Vec<InputFault>),
}

impl Subject {
    /// The positions of the `mutants` of each group.
    fn groups(&self, mutants: &[impl Mutation]) -> Vec<Range<usize>> {
        let base = &self.model.graph;
        let max_graphs = (MAX_GROUP_NODES / base.nodes.len()).max(MIN_GROUP_GRAPHS);
        let max_graphs =
            max_graphs.min((MAX_GROUP_OUTPUTS / base.output_size()).max(MIN_GROUP_ROWS));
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
}

impl<'a> Groups<'a> {
    pub fn new(subject: &'a Subject, tests: Tests<'a>) -> Self {
        Self {
            subject,
            tests,
            outputs: Mutex::default(),
        }
    }

    /// The result of `work` for each group of the `mutants`, which it gets by their positions.
    pub fn each<T: Send>(
        &self,
        mutants: &[impl Mutation],
        work: impl Fn(Range<usize>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let groups = self.subject.groups(mutants);
        side_by_side(&groups, self.subject.max_side_by_side(), |group| {
            work(group.clone())
        })
    }

    /// The `mutants` must be those of one group.
    pub fn load(&self, mutants: &[impl Mutation]) -> Result<Group<'_>> {
        let members = match mutants.iter().map(Mutation::input_fault).collect() {
            Some(faults) => Members::InputFaults(faults),
            None => {
                let patched = mutants
                    .par_iter()
                    .map(|mutant| self.subject.model.graph.patched(mutant.edits()));
                let graphs = patched.collect::<Result<_>>()?;
                let mut edits = mutants.iter().map(Mutation::edits);
                match edits.all(|edits| edits.iter().any(changes_all_weights)) {
                    true => Members::Replaced(graphs),
                    false => Members::Edited(graphs),
                }
            }
        };
        Ok(Group {
            all: self,
            members,
            decoding_faults: mutants.iter().map(Mutation::decoding_fault).collect(),
        })
    }

    /// The unmutated model's outputs on the tests at these `positions`.
    fn model_outputs(&self, positions: &[usize], observer: &dyn Observer) -> Result<Outputs> {
        let kept = || self.outputs.lock().unwrap_or_else(PoisonError::into_inner);
        let model = &self.subject.model.graph;
        let width = model.output_size();
        let known = |test: &usize| kept().get(test).cloned();
        if let Some(rows) = positions.iter().map(known).collect::<Option<Vec<_>>>() {
            return Ok(Outputs::of_one_member(rows.concat(), width));
        }
        let mut values = Vec::new();
        let tests = Tests::Chosen(&self.tests, positions);
        let graphs = std::slice::from_ref(model);
        self.subject.run(graphs, tests, observer, |_, outputs| {
            values.extend(&outputs.values)
        })?;
        let mut kept = kept();
        if kept.len() * width < MAX_KEPT_OUTPUTS {
            let rows = values.chunks(width).map(<[f32]>::to_vec);
            kept.extend(positions.iter().copied().zip(rows));
        }
        Ok(Outputs::of_one_member(values, width))
    }
}

impl Group<'_> {
    pub fn len(&self) -> usize {
        match &self.members {
            Members::Edited(graphs) | Members::Replaced(graphs) => graphs.len(),
            Members::InputFaults(faults) => faults.len(),
        }
    }

    /// Runs the `chosen` mutants on the tests at these `positions`. For each batch, `take` gets the
    /// positions of its tests and its outputs. Member 0 of those is the unmutated model.
    pub fn run(
        &self,
        chosen: &[usize],
        positions: &[usize],
        observer: &dyn Observer,
        mut take: impl FnMut(&[usize], &Outputs),
    ) -> Result<()> {
        if chosen.is_empty() || positions.is_empty() {
            return Ok(());
        }
        let subject = self.all.subject;
        let tests = Tests::Chosen(&self.all.tests, positions);
        let batch = |first: usize, outputs: &Outputs| &positions[first..][..outputs.images()];
        let pick = |graphs: &[Graph]| Vec::from_iter(chosen.iter().map(|&at| graphs[at].clone()));
        let mut after_the_model = |first: usize, outputs: &Outputs| {
            let batch = batch(first, outputs);
            take(
                batch,
                &Outputs::joined(&[&self.all.model_outputs(batch, observer)?, outputs]),
            );
            Ok(())
        };
        match &self.members {
            Members::Edited(graphs) => {
                let running = [vec![subject.model.graph.clone()], pick(graphs)].concat();
                subject.run(&running, tests, observer, |first, outputs| {
                    take(batch(first, outputs), outputs)
                })
            }
            Members::Replaced(graphs) => {
                subject.try_run(&pick(graphs), tests, observer, &mut after_the_model)
            }
            Members::InputFaults(faults) => {
                let faults = Vec::from_iter(chosen.iter().map(|&at| faults[at]));
                self.run_input_faults(&faults, tests, observer, after_the_model)
            }
        }
    }

    /// Runs the model on the input of each of the `faults`, of which there is at least one.
    fn run_input_faults(
        &self,
        faults: &[InputFault],
        tests: Tests,
        observer: &dyn Observer,
        mut take: impl FnMut(usize, &Outputs) -> Result<()>,
    ) -> Result<()> {
        let subject = self.all.subject;
        let Subject { view, engine, .. } = subject;
        let model = engine.load(std::slice::from_ref(&subject.model.graph))?;
        let framed_bytes = faults.len() * view.preprocessing.input_size();
        let batch_size = model
            .batch_size()
            .min(MAX_DECODED_BYTES / framed_bytes)
            .max(1);
        for first in (0..tests.len()).step_by(batch_size) {
            let batch = first..tests.len().min(first + batch_size);
            // An image is decoded once for all faults, and only the threads' images are held.
            let by_image: Vec<Vec<Vec<u8>>> = batch
                .into_par_iter()
                .map(|test| self.framed_by_each(faults, tests, test, observer))
                .collect::<Result<_>>()?;
            let outputs_of = |fault: usize| {
                keep_going(observer)?;
                let framed = Vec::from_iter(by_image.iter().map(|by_fault| &by_fault[fault]));
                model.forward(&view.encode(&framed))
            };
            let by_fault: Result<Vec<Outputs>> = (0..faults.len()).map(outputs_of).collect();
            let outputs = Outputs::joined(&by_fault?);
            take(first, &outputs)?;
        }
        Ok(())
    }

    fn framed_by_each(
        &self,
        faults: &[InputFault],
        tests: Tests,
        test: usize,
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<u8>>> {
        let image = &tests.image(test)?;
        let mut framed = Vec::new();
        for fault in faults {
            keep_going(observer)?;
            let fault = fault.with_tag(tests.quarter_turns(test));
            let pixels = fault.frame(&self.all.subject.view, image);
            framed.push(pixels.map_err(|cause| Error::Input(format!("a test image: {cause}")))?);
        }
        Ok(framed)
    }
}

fn all_weights(graph: &Graph) -> usize {
    let constants = graph.nodes.iter().filter_map(Node::constant);
    constants.map(|values| values.len()).sum()
}

fn changes_all_weights(edit: &Edit) -> bool {
    matches!(
        edit,
        Edit::RoundMantissas { .. } | Edit::QuantiseWeights { .. } | Edit::PruneWeights { .. }
    )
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
        _ if changes_all_weights(edit) => all_weights(base),
        _ => 0,
    });
    of_edits.sum()
}
