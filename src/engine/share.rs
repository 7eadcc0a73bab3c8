//! Joins near-identical graphs into one that computes only what each of them changes.
//!
//! A fault in one neuron changes one slice of a layer's output. That slice is carried alone through
//! activations and pooling, and the next linear layer adds its effect to the base graph's result.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::{Binary, Graph, Node, NodeId, Op};

/// For each node of `variant`, the node of `base` that computes the same values, if there is one.
pub fn inherited(base: &Graph, variant: &Graph) -> Vec<Option<NodeId>> {
    let mut same: Vec<Option<NodeId>> = Vec::with_capacity(variant.nodes.len());
    for (node, twin) in variant.nodes.iter().zip(twins(base, variant)) {
        let reads_the_same = |&twin: &NodeId| {
            node.inputs
                .iter()
                .map(|&input| same[input])
                .eq(base.nodes[twin].inputs.iter().copied().map(Some))
        };
        same.push(twin.filter(reads_the_same));
    }
    same
}

/// For each node of `variant`, the node of `base` with its name, operation and shape. Inputs pair up
/// by position, since independent models name them as they like.
fn twins(base: &Graph, variant: &Graph) -> Vec<Option<NodeId>> {
    let by_name: HashMap<&str, NodeId> = base
        .nodes
        .iter()
        .enumerate()
        .map(|(id, node)| (&*node.name, id))
        .collect();
    let mut inputs = base.inputs();
    let twin = |node: &Node| {
        let id = if node.op == Op::Input {
            inputs.next()?
        } else {
            *by_name.get(&*node.name)?
        };
        let same_op = match (&node.op, &base.nodes[id].op) {
            (Op::Constant(ours), Op::Constant(theirs)) => Arc::ptr_eq(ours, theirs),
            (ours, theirs) => ours == theirs,
        };
        (same_op && node.shape == base.nodes[id].shape).then_some(id)
    };
    variant.nodes.iter().map(twin).collect()
}

/// One graph that holds all of `graphs`, and the output node of each.
pub fn join(graphs: &[Graph]) -> (Graph, Vec<NodeId>) {
    let base = &graphs[0];
    let mut joined = Joined {
        graph: base.clone(),
    };
    let mut outputs = vec![base.output];
    for variant in &graphs[1..] {
        let mut values: Vec<Value> = Vec::with_capacity(variant.nodes.len());
        let mut inputs = base.inputs();
        for ((node, twin), same) in variant
            .nodes
            .iter()
            .zip(twins(base, variant))
            .zip(inherited(base, variant))
        {
            let input = if node.op == Op::Input {
                inputs.next()
            } else {
                None
            };
            let value = match (same, input) {
                (Some(id), _) => Value::Whole(id),
                (None, Some(id)) => Value::Whole(joined.push(Op::Reshape, &[id], &node.shape)),
                (None, None) => joined.add(
                    node,
                    twin,
                    &node
                        .inputs
                        .iter()
                        .map(|&input| &values[input])
                        .collect::<Vec<_>>(),
                ),
            };
            values.push(value);
        }
        outputs.push(joined.whole(&values[variant.output]));
    }
    (joined.graph, outputs)
}

enum Value {
    Whole(NodeId),
    Sparse(Sparse),
}

/// The node `base`, except that `part` replaces its `slices` along `axis`.
#[derive(Clone)]
struct Sparse {
    base: NodeId,
    axis: usize,
    slices: Arc<[usize]>,
    part: NodeId,
}

struct Joined {
    graph: Graph,
}

impl Joined {
    fn add(&mut self, node: &Node, twin: Option<NodeId>, inputs: &[&Value]) -> Value {
        let shortcut = match (&node.op, twin) {
            (&Op::Rewire { axis }, _) => self.rewired(axis, inputs),
            (_, Some(twin)) => self
                .changed_filters(node, twin, inputs)
                .or_else(|| self.carried(node, twin, inputs)),
            _ => None,
        };
        shortcut.unwrap_or_else(|| {
            let inputs: Vec<NodeId> = inputs.iter().map(|input| self.whole(input)).collect();
            Value::Whole(self.push(node.op.clone(), &inputs, &node.shape))
        })
    }

    fn rewired(&mut self, axis: usize, inputs: &[&Value]) -> Option<Value> {
        let [
            &Value::Whole(base),
            &Value::Whole(sources),
            &Value::Whole(factors),
        ] = *inputs
        else {
            return None;
        };
        let (sources, factors) = (
            self.node(sources).constant()?.clone(),
            self.node(factors).constant()?.clone(),
        );
        let slices = few(
            (0..sources.len()).filter(|&at| sources[at] as usize != at || factors[at] != 1.0),
            sources.len(),
        )?;
        let taken = self.take(
            base,
            axis,
            &slices.iter().map(|&at| sources[at] as usize).collect(),
        );
        let shape = self.node(taken).shape.clone();
        let mut along = vec![1; shape.len()];
        along[axis] = slices.len();
        let factors = self.push(
            Op::Constant(slices.iter().map(|&at| factors[at]).collect()),
            &[],
            &along,
        );
        let part = self.push(Op::Binary(Binary::Mul), &[taken, factors], &shape);
        Some(Value::Sparse(Sparse {
            base,
            axis,
            slices,
            part,
        }))
    }

    /// A linear layer with the base's input, whose weights differ in a few filters.
    fn changed_filters(&mut self, node: &Node, twin: NodeId, inputs: &[&Value]) -> Option<Value> {
        let axis = neuron_axis(node)?;
        let ours: Vec<NodeId> = inputs
            .iter()
            .map(|input| {
                if let Value::Whole(id) = input {
                    Some(*id)
                } else {
                    None
                }
            })
            .collect::<Option<_>>()?;
        let theirs = &self.node(twin).inputs;
        if ours[0] != theirs[0]
            || ours.get(2) != theirs.get(2)
            || self.node(ours[1]).shape != self.node(theirs[1]).shape
        {
            return None;
        }
        let (new, old) = (
            self.node(ours[1]).constant()?,
            self.node(theirs[1]).constant()?,
        );
        let (filters, taps) = (node.shape[axis], new.len() / node.shape[axis]);
        let slices = few(
            (0..filters)
                .filter(|filter| new[filter * taps..][..taps] != old[filter * taps..][..taps]),
            filters,
        )?;
        let mut reads = vec![ours[0]];
        reads.extend(
            ours[1..]
                .iter()
                .map(|&weights| self.take(weights, 0, &slices)),
        );
        let part = self.push(
            node.op.clone(),
            &reads,
            &narrowed(&node.shape, axis, slices.len()),
        );
        Some(Value::Sparse(Sparse {
            base: twin,
            axis,
            slices,
            part,
        }))
    }

    /// A node whose inputs are the base's, but for the same few slices.
    fn carried(&mut self, node: &Node, twin: NodeId, inputs: &[&Value]) -> Option<Value> {
        let sparse = inputs.iter().find_map(|input| {
            if let Value::Sparse(sparse) = input {
                Some(sparse)
            } else {
                None
            }
        })?;
        let Sparse {
            axis, ref slices, ..
        } = *sparse;
        let (theirs, before) = (
            self.node(twin).inputs.clone(),
            self.node(sparse.base).shape.clone(),
        );
        let fits = |(input, &their): (&&Value, &NodeId)| match input {
            Value::Whole(id) => *id == their,
            Value::Sparse(other) => {
                other.base == their
                    && (other.axis, &other.slices) == (axis, slices)
                    && self.node(their).shape == before
            }
        };
        if inputs.len() != theirs.len() || !inputs.iter().zip(&theirs).all(fits) {
            return None;
        }
        let reads = match node.op {
            Op::Conv { groups: 1, .. } | Op::Dense if neuron_axis(node) == Some(axis) => {
                return Some(self.absorbed(node, twin, sparse));
            }
            Op::Reshape => return self.reshaped(node, twin, sparse),
            Op::Unary(_) | Op::Dropout { .. } => vec![sparse.part],
            Op::MaxPool(_) | Op::AveragePool(_) if axis == 1 => vec![sparse.part],
            Op::Reduce { axis: reduced, .. } if reduced != axis => vec![sparse.part],
            Op::BatchNorm { .. } if axis == 1 => [sparse.part]
                .into_iter()
                .chain(
                    theirs[1..]
                        .iter()
                        .map(|&weights| self.take(weights, 0, slices)),
                )
                .collect(),
            Op::Binary(_) if before == node.shape => {
                let narrow = |input: &&Value| match **input {
                    Value::Sparse(Sparse { part, .. }) => part,
                    Value::Whole(id) => {
                        match (axis + self.node(id).shape.len()).checked_sub(before.len()) {
                            Some(own_axis) if self.node(id).shape[own_axis] > 1 => {
                                self.take(id, own_axis, slices)
                            }
                            _ => id,
                        }
                    }
                };
                inputs.iter().map(narrow).collect()
            }
            _ => return None,
        };
        let part = self.push(
            node.op.clone(),
            &reads,
            &narrowed(&node.shape, axis, slices.len()),
        );
        Some(Value::Sparse(Sparse {
            base: twin,
            part,
            ..sparse.clone()
        }))
    }

    /// By linearity, the layer's result is the base's plus the layer applied to the difference.
    fn absorbed(&mut self, node: &Node, twin: NodeId, sparse: &Sparse) -> Value {
        let old = self.take(sparse.base, sparse.axis, &sparse.slices);
        let difference = self.push(
            Op::Binary(Binary::Sub),
            &[sparse.part, old],
            &self.node(old).shape.clone(),
        );
        let weights = self.take(self.node(twin).inputs[1], 1, &sparse.slices);
        let effect = self.push(node.op.clone(), &[difference, weights], &node.shape);
        Value::Whole(self.push(Op::Binary(Binary::Add), &[twin, effect], &node.shape))
    }

    /// Follows the slices into the axis that starts where theirs did and holds whole slices.
    fn reshaped(&mut self, node: &Node, twin: NodeId, sparse: &Sparse) -> Option<Value> {
        let [outer, length, _] = self.node(sparse.base).around(sparse.axis);
        let axis = (0..node.shape.len()).find(|&axis| {
            node.around(axis)[0] == outer && node.shape[axis].is_multiple_of(length)
        })?;
        let spread = node.shape[axis] / length;
        let slices: Arc<[usize]> = sparse
            .slices
            .iter()
            .flat_map(|&at| at * spread..(at + 1) * spread)
            .collect();
        let part = self.push(
            Op::Reshape,
            &[sparse.part],
            &narrowed(&node.shape, axis, slices.len()),
        );
        Some(Value::Sparse(Sparse {
            base: twin,
            axis,
            slices,
            part,
        }))
    }

    fn whole(&mut self, value: &Value) -> NodeId {
        let Sparse {
            base,
            axis,
            ref slices,
            part,
        } = *match value {
            Value::Whole(id) => return *id,
            Value::Sparse(sparse) => sparse,
        };
        let shape = self.node(base).shape.clone();
        let both = self.push(
            Op::Concat { axis },
            &[base, part],
            &narrowed(&shape, axis, shape[axis] + slices.len()),
        );
        let mut indices: Vec<usize> = (0..shape[axis]).collect();
        slices
            .iter()
            .enumerate()
            .for_each(|(nth, &at)| indices[at] = shape[axis] + nth);
        self.take(both, axis, &indices.into())
    }

    /// The given slices of a node; a constant stays a constant, as weights must.
    fn take(&mut self, id: NodeId, axis: usize, indices: &Arc<[usize]>) -> NodeId {
        let node = self.node(id);
        let shape = narrowed(&node.shape, axis, indices.len());
        let Some(values) = node.constant() else {
            return self.push(
                Op::Take {
                    axis,
                    indices: indices.clone(),
                },
                &[id],
                &shape,
            );
        };
        let [_, length, inner] = node.around(axis);
        let taken = values.chunks_exact(length * inner).flat_map(|block| {
            indices
                .iter()
                .flat_map(move |&at| &block[at * inner..][..inner])
        });
        self.push(Op::Constant(taken.copied().collect()), &[], &shape)
    }

    fn node(&self, id: NodeId) -> &Node {
        &self.graph.nodes[id]
    }

    /// Nothing looks nodes of a joined graph up by name.
    fn push(&mut self, op: Op, inputs: &[NodeId], shape: &[usize]) -> NodeId {
        self.graph.push("", op, inputs, shape)
    }
}

/// The axis of the neurons of a linear layer in which each of them reads every input.
fn neuron_axis(node: &Node) -> Option<usize> {
    match node.op {
        Op::Conv { groups: 1, .. } => Some(1),
        Op::Dense => Some(node.shape.len() - 1),
        _ => None,
    }
}

/// The slices, if there are some, and few enough to be worth treating apart.
fn few(slices: impl Iterator<Item = usize>, of: usize) -> Option<Arc<[usize]>> {
    Some(slices.collect::<Arc<[usize]>>())
        .filter(|slices| !slices.is_empty() && 3 * slices.len() <= 2 * of)
}

fn narrowed(shape: &[usize], axis: usize, length: usize) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[axis] = length;
    shape
}
