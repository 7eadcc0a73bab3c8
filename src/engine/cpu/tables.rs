//! The offsets that kernels work out once, before any image runs.

use std::mem::Discriminant;
use std::sync::Arc;

use mutaug_kernels::{Linear, Pool};

use super::blend::Blend;
use super::usage::operands;
use super::walk::{Walk, broadcast_strides};
use crate::model::{Node, Op, Window};

/// The tables that a step's kernel needs. Steps of one [`Geometry`] share them.
#[derive(Clone)]
pub enum Tables {
    None,
    Linear(Arc<Linear>),
    Pool(Arc<Pool>),
    Walk(Arc<Walk>),
    Blend(Arc<Blend>),
}

impl Tables {
    /// The tables of a node that has a [`Geometry`].
    pub(super) fn of(nodes: &[Node], node: &Node) -> Self {
        let input = &nodes[node.inputs[0]].shape;
        let rank = node.shape.len();
        match &node.op {
            Op::Conv { window, groups } => {
                let image = [input[1], input[2], input[3]];
                Self::Linear(Linear::conv(image, node.shape[1], *groups, window).into())
            }
            Op::Dense => {
                let [rows, outputs, _] = node.around(rank - 1);
                Self::Linear(Linear::dense(rows, input[input.len() - 1], outputs).into())
            }
            Op::MaxPool(window) | Op::AveragePool(window) => {
                Self::Pool(Pool::new([input[2], input[3]], window).into())
            }
            Op::Transpose { order } => {
                let strides = broadcast_strides(input, rank);
                let moved: Vec<usize> = order.iter().map(|&axis| strides[axis]).collect();
                Self::Walk(Walk::new(&node.shape, [&moved, &moved]).into())
            }
            Op::Binary(_) => {
                let left = broadcast_strides(input, rank);
                let right = broadcast_strides(&nodes[node.inputs[1]].shape, rank);
                Self::Walk(Walk::new(&node.shape, [&left, &right]).into())
            }
            _ => Self::None,
        }
    }
}

/// Everything that a step's tables depend on.
#[derive(PartialEq, Eq, Hash)]
pub struct Geometry<'a> {
    kind: Discriminant<Op>,
    arguments: Arguments<'a>,
    operand_shapes: Vec<&'a [usize]>,
    output_shape: &'a [usize],
}

#[derive(PartialEq, Eq, Hash)]
enum Arguments<'a> {
    None,
    Conv { window: Window, groups: usize },
    Pool(Window),
    Transpose(&'a [usize]),
}

impl<'a> Geometry<'a> {
    /// `None` for a step without tables.
    pub fn of(nodes: &'a [Node], node: &'a Node) -> Option<Self> {
        let arguments = match node.op {
            Op::Conv { window, groups } => Arguments::Conv { window, groups },
            Op::MaxPool(window) | Op::AveragePool(window) => Arguments::Pool(window),
            Op::Transpose { ref order } => Arguments::Transpose(order),
            Op::Dense | Op::Binary(_) => Arguments::None,
            _ => return None,
        };
        let operand_shapes = operands(node).iter().map(|&input| &nodes[input].shape[..]);
        Some(Self {
            kind: std::mem::discriminant(&node.op),
            arguments,
            operand_shapes: operand_shapes.collect(),
            output_shape: &node.shape,
        })
    }
}
