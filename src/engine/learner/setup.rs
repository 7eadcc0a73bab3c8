//! What a learner is given: the instances to train, and then one batch after another.

use super::optimiser::Rule;
use crate::engine::features::FeatureRow;
use crate::model::{Graph, NodeId, Preprocessing};

/// A larger batch is taken in parts, each with batch statistics of its own, to bound memory.
pub(super) const MAX_IMAGES_PER_PART: usize = 512;

/// Training keeps a weight's first and present values, its gradient, two moments, and the result.
pub const BYTES_PER_WEIGHT: u64 = 6 * size_of::<f32>() as u64;

/// What a learner is to train. Its members' graphs differ only in their constants.
pub struct Setup<'a> {
    pub members: Vec<Instance>,
    pub parameters: Vec<Parameter>,
    pub rule: Rule,
    pub images: Inputs<'a>,
}

/// Every image that a batch may name.
pub enum Inputs<'a> {
    Pixels(Vec<&'a [u8]>, &'a Preprocessing),
    /// What a frozen backbone makes of each.
    Features(Vec<FeatureRow>),
}

impl Inputs<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Pixels(images, _) => images.len(),
            Self::Features(rows) => rows.len(),
        }
    }

    /// The number of values for each image.
    pub(super) fn width(&self) -> usize {
        match self {
            Self::Pixels(_, preprocessing) => preprocessing.input_size(),
            Self::Features(rows) => rows[0].len(),
        }
    }

    /// Writes one image as the graph's input.
    pub(super) fn write(&self, image: usize, row: &mut [f32]) {
        match self {
            Self::Pixels(images, preprocessing) => preprocessing.encode(images[image], row),
            Self::Features(rows) => row.copy_from_slice(&rows[image]),
        }
    }
}

impl Setup<'_> {
    /// The first member's initial graph, which has the nodes and shapes of them all.
    pub(super) fn graph(&self) -> &Graph {
        &self.members[0].graph
    }
}

#[derive(Clone)]
pub struct Instance {
    /// The graph with its initial weights.
    pub graph: Graph,
    pub dropout_seed: u64,
}

/// A constant that training changes, and its penalties.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    pub node: NodeId,
    pub l1: f32,
    pub l2: f32,
}

impl Parameter {
    pub(super) fn has_penalty(&self) -> bool {
        self.l1 != 0.0 || self.l2 != 0.0
    }
}

/// Given a position in the batch and that image's outputs, replaces them with the gradient of its
/// loss and returns the loss. The last argument is scratch space, twice as long as the outputs.
pub type LossFunction<'a> = &'a (dyn Fn(usize, &mut [f32], &mut [f32]) -> f32 + Sync);

pub struct Batch<'a> {
    /// Positions in [`Setup::images`]: as many for each member, one member after another.
    pub images: &'a [u32],
    pub loss: LossFunction<'a>,
    /// The learning rate, or `None` to measure the loss and change nothing.
    pub rate: Option<f32>,
    /// Whether the CPU may use every thread. The results have the same bits either way.
    pub all_threads: bool,
}

impl Batch<'_> {
    pub(super) fn is_training(&self) -> bool {
        self.rate.is_some()
    }
}
