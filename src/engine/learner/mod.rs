//! Gradient descent on instances of one structure. Epochs, losses and labels are the caller's.

mod batch_norm;
mod cpu;
mod dropout;
mod optimiser;
mod stacked;

pub use optimiser::{Optimiser, Rule};

use super::Engine;
use crate::Result;
use crate::model::{Graph, NodeId, Op, Preprocessing};

/// A larger batch is taken in parts, each with batch statistics of its own, to bound memory.
const MOST_IMAGES: usize = 512;
/// The weight of each batch in a batch norm's running statistics.
const STATISTICS_MOMENTUM: f32 = 0.1;

/// Training keeps a weight's first and present values, its gradient, two moments, and the result.
pub const BYTES_PER_WEIGHT: u64 = 6 * size_of::<f32>() as u64;

/// A constant that training changes, and its penalties.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    pub node: NodeId,
    pub l1: f32,
    pub l2: f32,
}

/// What a learner is to train. Its members' graphs differ only in their constants.
pub struct Course<'a> {
    /// Each member's initial graph, and the seed of its dropout masks.
    pub members: Vec<(Graph, u64)>,
    pub parameters: Vec<Parameter>,
    pub rule: Rule,
    /// The pixels of every image that a batch may name.
    pub images: Vec<&'a [u8]>,
    pub preprocessing: &'a Preprocessing,
}

/// Given a position in the batch and that image's outputs, replaces them with the gradient of its
/// loss and returns the loss. The last argument is scratch space, twice as long as the outputs.
pub type Grade<'a> = &'a (dyn Fn(usize, &mut [f32], &mut [f32]) -> f32 + Sync);

pub struct Batch<'a> {
    /// Positions in [`Course::images`]: as many for each member, one member after another.
    pub images: &'a [u32],
    pub grade: Grade<'a>,
    /// The learning rate, or `None` to measure the loss and change nothing.
    pub rate: Option<f32>,
    /// Whether the CPU may use every thread. The results have the same bits either way.
    pub all_threads: bool,
}

pub enum Learner<'a> {
    Cpu(Box<cpu::Learner<'a>>),
    Stacked(Box<stacked::Learner<'a>>),
}

impl Engine {
    /// The most instances of `graph` that one learner takes.
    pub fn most_learners(&self, graph: &Graph, batch_size: usize) -> usize {
        match self {
            Self::Cpu => 1,
            Self::Burn(device) => stacked::most_members(graph, batch_size, device),
        }
    }

    pub fn learner<'a>(&self, course: Course<'a>) -> Result<Learner<'a>> {
        Ok(match self {
            Self::Cpu => Learner::Cpu(Box::new(cpu::Learner::new(course)?)),
            Self::Burn(device) => {
                Learner::Stacked(Box::new(stacked::Learner::new(course, device)?))
            }
        })
    }
}

impl Learner<'_> {
    /// Takes a step down the batch's mean loss, and adds each member's summed loss to `losses`.
    pub fn run(&mut self, batch: &Batch, losses: &mut [f32]) -> Result<()> {
        match self {
            Self::Cpu(learner) => losses[0] += learner.run(batch)?,
            Self::Stacked(learner) => learner.run(batch, losses)?,
        }
        Ok(())
    }

    /// A member's graph with its present weights.
    pub fn graph(&self, member: usize) -> Result<Graph> {
        match self {
            Self::Cpu(learner) => Ok(learner.graph()),
            Self::Stacked(learner) => learner.graph(member),
        }
    }
}

fn set_constant(graph: &mut Graph, node: NodeId, values: &[f32]) {
    graph.nodes[node].op = Op::Constant(values.into());
}

/// Bessel's correction, which running variances have and a batch's own does not.
fn unbiased(count: usize) -> f32 {
    count as f32 / (count.max(2) - 1) as f32
}
