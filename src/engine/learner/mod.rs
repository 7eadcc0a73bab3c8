//! Gradient descent on instances of one structure. Epochs, losses and labels are the caller's.

mod batch_norm;
mod cpu;
mod dropout;
mod on_device;
mod optimiser;
mod setup;
mod stacked;
mod statistics;
mod tile;
mod trainable;

pub use optimiser::{Optimiser, Rule};
pub use setup::{BYTES_PER_WEIGHT, Batch, Inputs, Instance, Parameter, Setup};

use super::device::{Engine, Place};
use crate::Result;
use crate::model::Graph;

/// Trains its members together, one batch at a time.
pub enum Learner<'a> {
    Cpu(Box<cpu::Learner<'a>>),
    Stacked(Box<stacked::Learner<'a>>),
}

impl Engine {
    /// The most instances of `graph` that one learner takes.
    pub fn max_members(&self, graph: &Graph, batch_size: usize) -> usize {
        match &self.place {
            Place::Cpu(_) => 1,
            Place::Burn(device) => stacked::max_members(graph, batch_size, device),
        }
    }

    pub fn learner<'a>(&self, setup: Setup<'a>) -> Result<Learner<'a>> {
        Ok(match &self.place {
            Place::Cpu(_) => Learner::Cpu(Box::new(cpu::Learner::new(setup)?)),
            Place::Burn(device) => {
                Learner::Stacked(Box::new(stacked::Learner::new(setup, device)?))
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
