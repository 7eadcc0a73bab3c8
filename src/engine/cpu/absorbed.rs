//! The element-wise steps that the linear layer before them does itself. That saves a pass over
//! memory. The layer's own result is lost, so it is only for plans without a backward pass.

use mutaug_kernels::{Lanes, flat_mut};

use super::fusion::Fused;
use super::specialise::specialise_unary;
use crate::model::{Binary, Node, NodeId, Op, Unary};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Absorbed {
    /// The sum with this earlier node, as in a residual connection.
    Sum(NodeId),
    Activation(Activation),
}

/// `function(x)`, or `x * function(x)` if it is gated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Activation {
    function: Unary,
    is_gated: bool,
}

impl Absorbed {
    /// The layer that could do the work of the node `id` if nothing else read it, and that work.
    pub fn of(nodes: &[Node], id: NodeId, fused: Option<Fused>) -> Option<(NodeId, Self)> {
        let node = &nodes[id];
        // Of a sum's two inputs it is the later one, since the other must be ready when it runs.
        let layer = *node.inputs.iter().max()?;
        let activation = |function, is_gated| Self::Activation(Activation { function, is_gated });
        let work = match (&nodes[layer].op, &node.op, fused) {
            (Op::Conv { .. } | Op::Dense, Op::Binary(Binary::Add), _) => {
                Self::Sum(*node.inputs.iter().min()?)
            }
            // A ReLU is fused in every plan.
            (_, Op::Unary(Unary::Relu), _) => return None,
            (Op::Conv { .. }, &Op::Unary(function), _) => activation(function, false),
            (Op::Conv { .. }, _, Some(Fused::Gated(function))) => activation(function, true),
            _ => return None,
        };
        let mut sizes = node.inputs.iter().map(|&input| nodes[input].size());
        sizes
            .all(|size| size == node.size())
            .then_some((layer, work))
    }

    pub fn addend(self) -> Option<NodeId> {
        match self {
            Self::Sum(addend) => Some(addend),
            Self::Activation(_) => None,
        }
    }

    pub fn activation(self) -> Option<Activation> {
        match self {
            Self::Sum(_) => None,
            Self::Activation(activation) => Some(activation),
        }
    }
}

impl Activation {
    pub fn apply(self, values: &mut [Lanes]) {
        specialise_unary(
            self.function,
            #[inline(always)]
            |function| {
                if self.is_gated {
                    for x in flat_mut(values) {
                        *x *= function.apply(*x);
                    }
                } else {
                    for x in flat_mut(values) {
                        *x = function.apply(*x);
                    }
                }
            },
        );
    }
}
