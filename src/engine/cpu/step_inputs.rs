//! What a step reads, by the position of each input.

use mutaug_kernels::{Lanes, ProductShape};

use super::plan::Plan;
use crate::model::{Node, NodeId};

pub struct StepInputs<'a, C> {
    pub plan: &'a Plan,
    pub node: &'a Node,
    /// A workspace's buffers of values.
    pub values: &'a [Vec<Lanes>],
    /// Each constant node's values, at that node's position.
    pub constants: &'a [C],
}

impl<'a, C: AsRef<[f32]>> StepInputs<'a, C> {
    #[inline(always)]
    pub fn tile(&self, nth: usize) -> &'a [Lanes] {
        self.tile_of(self.node.inputs[nth])
    }

    #[inline(always)]
    pub fn tile_of(&self, node: NodeId) -> &'a [Lanes] {
        &self.values[self.plan.slots[node]]
    }

    #[inline(always)]
    pub fn weights(&self, nth: usize) -> &'a [f32] {
        self.constants[self.node.inputs[nth]].as_ref()
    }

    /// An input's shape as `[outer, length, inner]` around `axis`.
    pub fn around(&self, nth: usize, axis: usize) -> [usize; 3] {
        self.plan.nodes[self.node.inputs[nth]].around(axis)
    }

    pub fn product_shape(&self) -> ProductShape {
        let left = &self.plan.nodes[self.node.inputs[0]].shape;
        let output = &self.node.shape;
        ProductShape {
            rows: output[output.len() - 2],
            depth: left[left.len() - 1],
            columns: output[output.len() - 1],
        }
    }
}
