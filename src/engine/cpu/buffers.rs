//! Decides which buffer holds each node's values, and which its gradient. A buffer is used again as
//! soon as nothing needs its contents.

use std::collections::HashMap;

use super::absorbed::Absorbed;
use super::step::{Purpose, Step};
use super::usage::{CALLER, Usage, operands};
use crate::model::{Binary, Node, NodeId, Op, Reduction};

/// The slot of a node that has no buffer.
pub const NO_SLOT: usize = usize::MAX;

pub struct Buffers {
    /// Each node's buffer. Reshapes, fused ReLUs and absorbed nodes share that of their input.
    /// Weights have none.
    pub slots: Vec<usize>,
    /// The length of each buffer.
    pub sizes: Vec<usize>,
}

struct Allocator<'a> {
    nodes: &'a [Node],
    buffers: Buffers,
    free_by_size: HashMap<usize, Vec<usize>>,
}

impl<'a> Allocator<'a> {
    fn new(nodes: &'a [Node]) -> Self {
        Self {
            nodes,
            buffers: Buffers {
                slots: vec![NO_SLOT; nodes.len()],
                sizes: Vec::new(),
            },
            free_by_size: HashMap::new(),
        }
    }

    /// Gives the node a buffer, unless it has one.
    fn assign(&mut self, id: NodeId) {
        let Buffers { slots, sizes } = &mut self.buffers;
        if slots[id] != NO_SLOT {
            return;
        }
        let size = self.nodes[id].size();
        let free = self.free_by_size.get_mut(&size).and_then(Vec::pop);
        slots[id] = free.unwrap_or_else(|| {
            sizes.push(size);
            sizes.len() - 1
        });
    }

    fn free(&mut self, id: NodeId) {
        let free = self.free_by_size.entry(self.nodes[id].size()).or_default();
        free.push(self.buffers.slots[id]);
    }

    fn finish(mut self, usage: &Usage) -> Buffers {
        let slots = &mut self.buffers.slots;
        for (id, &owner) in usage.owner.iter().enumerate() {
            slots[id] = slots[owner];
        }
        self.buffers
    }
}

/// A graph's steps, with what decides their buffers.
pub struct Schedule<'a> {
    pub nodes: &'a [Node],
    pub inputs: &'a [NodeId],
    pub steps: &'a [Step],
    pub usage: &'a Usage,
    pub purpose: Purpose,
}

impl Schedule<'_> {
    /// The buffers of the values and those of the gradients.
    pub fn buffers(&self) -> [Buffers; 2] {
        let tracked = self.tracked();
        let values = self.value_buffers(&tracked);
        let gradients = match self.purpose {
            Purpose::WeightGradients => self.gradient_beside_each(&values, &tracked),
            _ => self.gradient_buffers(&tracked),
        };
        [values, gradients]
    }

    /// For each owner of a buffer, whether the backward pass goes through it.
    fn tracked(&self) -> Vec<bool> {
        let mut tracked = vec![false; self.nodes.len()];
        if self.purpose == Purpose::Inference {
            return tracked;
        }
        for &input in self.inputs {
            tracked[input] = self.purpose == Purpose::InputGradients;
        }
        for step in self.steps {
            let node = &self.nodes[step.node];
            let has_weights = node.constant().is_some() || operands(node).len() < node.inputs.len();
            tracked[step.node] = (self.purpose == Purpose::WeightGradients && has_weights)
                || self.usage.last_reader[step.node] == CALLER
                || self.owners_read_by(step).any(|owner| tracked[owner]);
        }
        tracked
    }

    fn owners_read_by(&self, step: &Step) -> impl Iterator<Item = NodeId> {
        let operands = operands(&self.nodes[step.node]).iter();
        let addend = step.absorbed.and_then(Absorbed::addend);
        let read = operands.copied().chain(addend);
        read.map(|input| self.usage.owner[input])
    }

    fn value_buffers(&self, tracked: &[bool]) -> Buffers {
        let mut is_kept = vec![self.purpose == Purpose::WeightGradients; self.nodes.len()];
        for step in self.steps.iter().filter(|step| tracked[step.node]) {
            let op = &self.nodes[step.node].op;
            is_kept[step.node] |= step.relu || gradient_reads_result(op);
            for owner in self.owners_read_by(step) {
                is_kept[owner] |= step.fused.is_some() || gradient_reads_operands(op);
            }
        }
        let mut allocator = Allocator::new(self.nodes);
        // Inputs are filled before the first step, so they cannot take a freed buffer.
        for &input in self.inputs {
            allocator.assign(input);
        }
        for step in self.steps {
            allocator.assign(step.node);
            for owner in self.owners_read_by(step) {
                if !is_kept[owner] && self.usage.last_reader[owner] == step.node {
                    allocator.free(owner);
                    // A buffer that the step reads twice must be freed only once.
                    is_kept[owner] = true;
                }
            }
            if self.purpose == Purpose::Inference && self.usage.last_reader[step.node] == 0 {
                allocator.free(step.node);
            }
        }
        allocator.finish(self.usage)
    }

    fn gradient_buffers(&self, tracked: &[bool]) -> Buffers {
        let mut allocator = Allocator::new(self.nodes);
        for (id, &is_tracked) in tracked.iter().enumerate() {
            let is_callers = self.usage.last_reader[id] == CALLER || self.inputs.contains(&id);
            if is_tracked && is_callers {
                allocator.assign(id);
            }
        }
        for step in self.steps.iter().rev().filter(|step| tracked[step.node]) {
            allocator.assign(step.node);
            for owner in self.owners_read_by(step).filter(|&owner| tracked[owner]) {
                allocator.assign(owner);
            }
            allocator.free(step.node);
        }
        allocator.finish(self.usage)
    }

    /// Training reads all gradients after the pass, in the slots of their values.
    fn gradient_beside_each(&self, values: &Buffers, tracked: &[bool]) -> Buffers {
        let mut gradients = Buffers {
            slots: vec![NO_SLOT; self.nodes.len()],
            sizes: vec![0; values.sizes.len()],
        };
        for (id, &owner) in self.usage.owner.iter().enumerate() {
            if tracked[owner] {
                let slot = values.slots[id];
                gradients.slots[id] = slot;
                gradients.sizes[slot] = values.sizes[slot];
            }
        }
        gradients
    }
}

fn gradient_reads_operands(op: &Op) -> bool {
    match op {
        Op::Binary(function) => !matches!(function, Binary::Add | Binary::Sub),
        Op::Reduce { kind, .. } => *kind == Reduction::Max,
        Op::Unary(_) | Op::MatMul | Op::MaxPool(_) => true,
        _ => false,
    }
}

fn gradient_reads_result(op: &Op) -> bool {
    match op {
        Op::Unary(function) => function.derivative_reads_result(),
        Op::Reduce { kind, .. } => *kind == Reduction::Max,
        Op::Softmax { .. } | Op::MaxPool(_) => true,
        _ => false,
    }
}
