//! A sum of weighted slices along one axis, which is what a smooth `Resize` is imported as. One pass
//! does the work of a pass for each slice, product and sum.

use std::sync::Arc;

use mutaug_kernels::{Lanes, vectorised};

use crate::model::{Binary, Graph, Node, NodeId, Op};

pub struct Blend {
    /// The length of the axis in the input, and the number of values in each slice.
    length: usize,
    inner: usize,
    /// For each slice of the output, the two of the input that it is made of, with their weights.
    sources: Vec<[(usize, f32); 2]>,
}

/// The slices at `indices` along an `axis` of the node `x`, times their `weights`.
struct Term<'a> {
    x: NodeId,
    axis: usize,
    indices: &'a Arc<[usize]>,
    weights: &'a [f32],
}

/// Says for each node whether it ends such a sum. It is then changed to read only the operand.
pub fn find_blends(graph: &mut Graph) -> Vec<Option<Arc<Blend>>> {
    let nodes = &graph.nodes;
    let found = Vec::from_iter(nodes.iter().map(|node| blend_at(nodes, node)));
    let mut blends = Vec::new();
    for (node, found) in graph.nodes.iter_mut().zip(found) {
        blends.push(found.map(|(x, take, blend)| {
            // To the planner, it only takes slices.
            (node.op, node.inputs) = (take, vec![x]);
            Arc::new(blend)
        }));
    }
    blends
}

/// With its operand, and the operation that takes the first term's slices.
fn blend_at(nodes: &[Node], sum: &Node) -> Option<(NodeId, Op, Blend)> {
    let [first, second] = sum.operands(Binary::Add)?.map(|term| Term::at(nodes, term));
    let (first, second) = (first?, second?);
    let Term {
        x, axis, indices, ..
    } = first;
    let [_, length, inner] = nodes[x].around(axis);
    let sources = first
        .sources()
        .zip(second.sources())
        .map(Into::into)
        .collect();
    let take = Op::Take {
        axis,
        indices: indices.clone(),
    };
    let is_pair = (second.x, second.axis, second.indices.len()) == (x, axis, indices.len());
    is_pair.then_some((
        x,
        take,
        Blend {
            length,
            inner,
            sources,
        },
    ))
}

impl<'a> Term<'a> {
    fn at(nodes: &'a [Node], id: NodeId) -> Option<Self> {
        let [taken, weights] = nodes[id].operands(Binary::Mul)?.map(|own| &nodes[own]);
        let &Op::Take { axis, ref indices } = &taken.op else {
            return None;
        };
        let is_along_axis = weights.shape.len() == taken.shape.len()
            && weights.around(axis) == [1, indices.len(), 1];
        is_along_axis.then_some(Self {
            x: taken.inputs[0],
            axis,
            indices,
            weights: weights.constant()?,
        })
    }

    fn sources(&self) -> impl Iterator<Item = (usize, f32)> {
        self.indices
            .iter()
            .copied()
            .zip(self.weights.iter().copied())
    }
}

impl Blend {
    pub fn forward(&self, x: &[Lanes], y: &mut [Lanes]) {
        self.for_each(
            y.len(),
            #[inline(always)]
            |to, [(a, of_a), (b, of_b)]| y[to] = x[a] * of_a + x[b] * of_b,
        );
    }

    pub fn add_gradient(&self, dy: &[Lanes], dx: &mut [Lanes]) {
        self.for_each(
            dy.len(),
            #[inline(always)]
            |to, sources| {
                for (from, weight) in sources {
                    dx[from] += dy[to] * weight;
                }
            },
        );
    }

    /// Calls `visit` with each position in an output of this `size`, and its sources in the input.
    #[inline(always)]
    fn for_each(&self, size: usize, mut visit: impl FnMut(usize, [(usize, Lanes); 2])) {
        let Self { length, inner, .. } = *self;
        vectorised(
            #[inline(always)]
            || {
                let mut to = 0;
                for block in 0..size / (self.sources.len() * inner) {
                    for &[(a, of_a), (b, of_b)] in &self.sources {
                        let (a, b) = ((block * length + a) * inner, (block * length + b) * inner);
                        for at in 0..inner {
                            visit(
                                to,
                                [(a + at, Lanes::splat(of_a)), (b + at, Lanes::splat(of_b))],
                            );
                            to += 1;
                        }
                    }
                }
            },
        );
    }
}
