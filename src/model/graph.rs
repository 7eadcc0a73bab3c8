//! A network as a list of primitive operations on one image.
//!
//! Shapes are static and describe a batch of one. The engine adds the real batch as an axis of its
//! own, so a model whose batch is fixed at 1, or sits on any axis, is batched like any other.

use std::sync::Arc;

pub use mutaug_kernels::Window;

use super::elementwise::{Binary, Unary};

/// A position in [`Graph::nodes`].
pub type NodeId = usize;

/// What a node computes. The comment on each variant lists its inputs and their shapes.
///
/// Inputs that are called weights must be [`Op::Constant`] nodes, and the others may be.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// The preprocessed image. Further inputs, such as dropout masks, follow it in node order.
    Input,
    Constant(Arc<[f32]>),
    /// `x [n, C, H, W]`, weights `[M, C / groups, kh, kw]` and an optional bias `[M]`.
    Conv {
        window: Window,
        groups: usize,
    },
    /// `x [.., K]`, weights `[M, K]` and an optional bias `[M]`.
    Dense,
    /// `[.., m, k]` times `[.., k, n]`, with equal leading axes.
    MatMul,
    /// Over the last two axes of `[n, C, H, W]`. Padding never wins.
    MaxPool(Window),
    /// Over the last two axes of `[n, C, H, W]`. Padding counts as zeros.
    AveragePool(Window),
    /// `x [n, C, ..]` and the weights scale, shift, mean and variance, each `[C]`.
    BatchNorm {
        epsilon: f32,
    },
    /// The identity, except in training.
    Dropout {
        rate: f32,
    },
    Unary(Unary),
    /// Two inputs, broadcast as in NumPy.
    Binary(Binary),
    /// The same elements in the node's shape.
    Reshape,
    /// Output axis `i` is input axis `order[i]`.
    Transpose {
        order: Vec<usize>,
    },
    /// The slices at `indices` along `axis`; an index may repeat.
    Take {
        axis: usize,
        indices: Arc<[usize]>,
    },
    Concat {
        axis: usize,
    },
    /// Leaves `axis` in place with length 1.
    Reduce {
        kind: Reduction,
        axis: usize,
    },
    Softmax {
        axis: usize,
        log: bool,
    },
    /// `x` and the weights source and factor. Slice `i` along `axis` becomes
    /// `factor[i] * x[source[i]]`.
    Rewire {
        axis: usize,
    },
}

impl Op {
    /// Whether it is a convolution or a dense layer.
    pub fn is_linear(&self) -> bool {
        matches!(self, Self::Conv { .. } | Self::Dense)
    }
}

/// How [`Op::Reduce`] combines the values along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
}

/// One operation, with the nodes that it reads and the shape of its result.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Unique in its graph, and the user's own where the node has one. A mutant keeps the names of
    /// the nodes that it inherits, which is how the engine finds the work that it can share.
    pub name: Arc<str>,
    /// The PyTorch module of a layer. Its exporter may only number the nodes, but it names their
    /// weights like `layer1.conv2.weight`.
    pub module: Option<Arc<str>>,
    pub op: Op,
    pub inputs: Vec<NodeId>,
    pub shape: Vec<usize>,
}

impl Node {
    /// The number of elements per image.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The values, if this is a constant.
    pub fn constant(&self) -> Option<&Arc<[f32]>> {
        match &self.op {
            Op::Constant(values) => Some(values),
            _ => None,
        }
    }

    /// The axis along which its neurons lie, if it is a linear layer.
    pub fn neuron_axis(&self) -> Option<usize> {
        match self.op {
            Op::Conv { .. } => Some(1),
            Op::Dense => Some(self.shape.len() - 1),
            _ => None,
        }
    }

    /// Its two inputs, if it applies `function` to them.
    pub fn operands(&self, function: Binary) -> Option<[NodeId; 2]> {
        (self.op == Op::Binary(function)).then(|| [self.inputs[0], self.inputs[1]])
    }

    /// The shape as three lengths: the axes before `axis` merged, `axis`, and the rest merged.
    pub fn around(&self, axis: usize) -> [usize; 3] {
        [
            self.shape[..axis].iter().product(),
            self.shape[axis],
            self.shape[axis + 1..].iter().product(),
        ]
    }
}

/// Nodes in an order in which they can run. Cloning shares the constants.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub output: NodeId,
}

impl Graph {
    /// Appends a node and makes it the output.
    pub fn push(
        &mut self,
        name: impl Into<Arc<str>>,
        op: Op,
        inputs: &[NodeId],
        shape: &[usize],
    ) -> NodeId {
        self.output = self.nodes.len();
        self.nodes.push(Node {
            name: name.into(),
            module: None,
            op,
            inputs: inputs.to_vec(),
            shape: shape.to_vec(),
        });
        self.output
    }

    /// Appends a constant and makes it the output.
    pub fn constant(
        &mut self,
        name: impl Into<Arc<str>>,
        values: impl Into<Arc<[f32]>>,
        shape: &[usize],
    ) -> NodeId {
        self.push(name, Op::Constant(values.into()), &[], shape)
    }

    /// The input nodes, the image first.
    pub fn inputs(&self) -> impl Iterator<Item = NodeId> + '_ {
        (0..self.nodes.len()).filter(|&id| self.nodes[id].op == Op::Input)
    }

    /// The values of each constant, in node order.
    pub fn constants(&self) -> impl Iterator<Item = &[f32]> {
        self.nodes
            .iter()
            .filter_map(|node| Some(&node.constant()?[..]))
    }

    /// The number of input values per image, over all input nodes.
    pub fn input_size(&self) -> usize {
        self.inputs().map(|id| self.nodes[id].size()).sum()
    }

    /// The number of output values per image.
    pub fn output_size(&self) -> usize {
        self.nodes[self.output].size()
    }

    /// The work of a pass over one image: its multiply-adds, and one for each other value. It is at
    /// least 1.
    pub fn operations(&self) -> u64 {
        let of_nodes = self.nodes.iter().map(|node| self.operations_of(node));
        of_nodes.fold(1, u64::saturating_add)
    }

    /// One node's part of [`Self::operations`].
    pub fn operations_of(&self, node: &Node) -> u64 {
        let per_value = match node.op {
            Op::Input | Op::Constant(_) | Op::Reshape => 0,
            Op::Conv { .. } | Op::Dense => self.nodes[node.inputs[1]].shape[1..].iter().product(),
            Op::MatMul => self.nodes[node.inputs[0]]
                .shape
                .last()
                .map_or(1, |&depth| depth),
            _ => 1,
        };
        (node.size() as u64).saturating_mul(per_value as u64)
    }

    /// The node that has this name.
    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.nodes.iter().position(|node| &*node.name == name)
    }

    /// `name`, made longer until no node has it.
    pub fn unused_name(&self, name: &str) -> String {
        let mut name = name.to_owned();
        while self.find(&name).is_some() {
            name.push('_');
        }
        name
    }

    /// For each node, the nodes that read it.
    pub fn readers(&self) -> Vec<Vec<NodeId>> {
        let mut readers = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            for &input in &node.inputs {
                readers[input].push(id);
            }
        }
        readers
    }

    /// For each node, whether any of `outputs` depends on it. Inputs always count.
    pub fn needed_for(&self, outputs: &[NodeId]) -> Vec<bool> {
        let mut needed: Vec<bool> = self.nodes.iter().map(|node| node.op == Op::Input).collect();
        for &output in outputs {
            needed[output] = true;
        }
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if needed[id] {
                for &input in &node.inputs {
                    needed[input] = true;
                }
            }
        }
        needed
    }

    /// The graph without the nodes that its output does not depend on.
    pub fn pruned(&self) -> Graph {
        let needed = self.needed_for(&[self.output]);
        let mut new_ids = vec![0; self.nodes.len()];
        let mut nodes = Vec::new();
        for (id, node) in self.nodes.iter().enumerate() {
            if !needed[id] {
                continue;
            }
            new_ids[id] = nodes.len();
            nodes.push(Node {
                inputs: node.inputs.iter().map(|&input| new_ids[input]).collect(),
                ..node.clone()
            });
        }
        Graph {
            nodes,
            output: new_ids[self.output],
        }
    }
}

/// How far apart neighbours along each axis are.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len())
        .map(|axis| shape[axis + 1..].iter().product())
        .collect()
}

/// `shape` with another length on one axis.
pub fn with_length(shape: &[usize], axis: usize, length: usize) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[axis] = length;
    shape
}
