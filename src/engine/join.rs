//! Joins near-identical graphs into one that computes only what each of them changes.
//!
//! A fault in one neuron changes one slice of a layer's output. That slice goes alone through
//! activations and pooling, and the next linear layer adds its effect to the base graph's result.

use std::sync::Arc;

use super::matching::{counterparts, shared_nodes};
use crate::model::{Binary, Graph, Node, NodeId, Op, with_length};

/// One graph that holds all of `graphs`, and the output node of each. The first is the base.
pub fn join(graphs: &[Graph]) -> (Graph, Vec<NodeId>) {
    let base = &graphs[0];
    let mut joined = Joined {
        graph: base.clone(),
    };
    let mut outputs = vec![base.output];
    for variant in &graphs[1..] {
        outputs.push(joined.add_variant(base, variant));
    }
    (joined.graph, outputs)
}

/// Where the joined graph holds the values of a variant's node.
enum Value {
    Whole(NodeId),
    Sparse(Sparse),
}

impl Value {
    fn as_whole(&self) -> Option<NodeId> {
        match self {
            Self::Whole(id) => Some(*id),
            Self::Sparse(_) => None,
        }
    }

    fn as_sparse(&self) -> Option<&Sparse> {
        match self {
            Self::Whole(_) => None,
            Self::Sparse(sparse) => Some(sparse),
        }
    }
}

/// The node `base`, except that `part` replaces its `slices` along `axis`.
#[derive(Clone)]
struct Sparse {
    base: NodeId,
    axis: usize,
    slices: Arc<[usize]>,
    part: NodeId,
}

/// The graph so far. It starts as the base, so the base's nodes keep their ids.
///
/// In its methods, `node` belongs to a variant and `counterpart` is the base's node like it. Those
/// that return an `Option` are shortcuts, and give `None` where they do not apply.
struct Joined {
    graph: Graph,
}

impl Joined {
    /// Returns the node that holds the variant's output.
    fn add_variant(&mut self, base: &Graph, variant: &Graph) -> NodeId {
        let counterparts = counterparts(base, variant);
        let shared = shared_nodes(base, variant);
        let mut base_inputs = base.inputs();
        let mut values: Vec<Value> = Vec::with_capacity(variant.nodes.len());
        for (id, node) in variant.nodes.iter().enumerate() {
            let base_input = match node.op {
                Op::Input => base_inputs.next(),
                _ => None,
            };
            let value = if let Some(same) = shared[id] {
                Value::Whole(same)
            } else if let Some(input) = base_input {
                // The variant takes the same image in another shape.
                Value::Whole(self.push(Op::Reshape, &[input], &node.shape))
            } else {
                let inputs: Vec<&Value> = node.inputs.iter().map(|&input| &values[input]).collect();
                self.add_node(node, counterparts[id], &inputs)
            };
            values.push(value);
        }
        self.make_whole(&values[variant.output])
    }

    fn add_node(&mut self, node: &Node, counterpart: Option<NodeId>, inputs: &[&Value]) -> Value {
        let shortcut = match (&node.op, counterpart) {
            (&Op::Rewire { axis }, _) => self.rewired_slices(axis, inputs),
            (_, Some(counterpart)) => self
                .changed_filters(node, counterpart, inputs)
                .or_else(|| self.propagate(node, counterpart, inputs)),
            _ => None,
        };
        if let Some(value) = shortcut {
            return value;
        }
        let inputs: Vec<NodeId> = inputs.iter().map(|input| self.make_whole(input)).collect();
        Value::Whole(self.push(node.op.clone(), &inputs, &node.shape))
    }

    /// A rewiring that leaves most slices as they are.
    fn rewired_slices(&mut self, axis: usize, inputs: &[&Value]) -> Option<Value> {
        let [base, sources, factors] = all_whole(inputs)?[..] else {
            return None;
        };
        let sources = self.node(sources).constant()?.clone();
        let factors = self.node(factors).constant()?.clone();
        let changed =
            (0..sources.len()).filter(|&at| sources[at] as usize != at || factors[at] != 1.0);
        let slices = collect_if_few(changed, sources.len())?;

        let slice_sources = slices.iter().map(|&at| sources[at] as usize).collect();
        let taken = self.take(base, axis, &slice_sources);
        let shape = self.node(taken).shape.clone();
        let mut factor_shape = vec![1; shape.len()];
        factor_shape[axis] = slices.len();
        let slice_factors = Op::Constant(slices.iter().map(|&at| factors[at]).collect());
        let slice_factors = self.push(slice_factors, &[], &factor_shape);
        let part = self.push(Op::Binary(Binary::Mul), &[taken, slice_factors], &shape);
        Some(Value::Sparse(Sparse {
            base,
            axis,
            slices,
            part,
        }))
    }

    /// A linear layer with the base's input and bias, whose weights differ in a few filters.
    fn changed_filters(
        &mut self,
        node: &Node,
        counterpart: NodeId,
        inputs: &[&Value],
    ) -> Option<Value> {
        let axis = neuron_axis(node)?;
        let inputs = all_whole(inputs)?;
        let base_inputs = &self.node(counterpart).inputs;
        let weights = self.node(inputs[1]);
        let base_weights = self.node(base_inputs[1]);
        let same_input = inputs[0] == base_inputs[0];
        let same_bias = inputs.get(2) == base_inputs.get(2);
        if !same_input || !same_bias || weights.shape != base_weights.shape {
            return None;
        }
        let new = weights.constant()?;
        let old = base_weights.constant()?;
        let filters = node.shape[axis];
        let size = new.len() / filters;
        let changed = (0..filters)
            .filter(|filter| new[filter * size..][..size] != old[filter * size..][..size]);
        let slices = collect_if_few(changed, filters)?;

        let part_inputs = self.with_sliced_weights(inputs[0], &inputs[1..], &slices);
        let shape = with_length(&node.shape, axis, slices.len());
        let part = self.push(node.op.clone(), &part_inputs, &shape);
        Some(Value::Sparse(Sparse {
            base: counterpart,
            axis,
            slices,
            part,
        }))
    }

    /// A node whose inputs are the base's, but for the same few slices.
    fn propagate(&mut self, node: &Node, counterpart: NodeId, inputs: &[&Value]) -> Option<Value> {
        let sparse = inputs.iter().find_map(|input| input.as_sparse())?;
        let base_inputs = self.node(counterpart).inputs.clone();
        if !self.differ_only_in(sparse, inputs, &base_inputs) {
            return None;
        }
        let axis = sparse.axis;
        let part_inputs = match node.op {
            _ if neuron_axis(node) == Some(axis) => {
                return Some(self.add_linear_effect(node, counterpart, sparse));
            }
            Op::Reshape => return self.reshape(node, counterpart, sparse),
            Op::Unary(_) | Op::Dropout { .. } => vec![sparse.part],
            Op::MaxPool(_) | Op::AveragePool(_) if axis == 1 => vec![sparse.part],
            Op::Reduce { axis: reduced, .. } if reduced != axis => vec![sparse.part],
            Op::BatchNorm { .. } if axis == 1 => {
                self.with_sliced_weights(sparse.part, &base_inputs[1..], &sparse.slices)
            }
            Op::Binary(_) if self.node(sparse.base).shape == node.shape => inputs
                .iter()
                .map(|input| self.sliced_operand(input, sparse))
                .collect(),
            _ => return None,
        };
        let shape = with_length(&node.shape, axis, sparse.slices.len());
        let part = self.push(node.op.clone(), &part_inputs, &shape);
        Some(Value::Sparse(Sparse {
            base: counterpart,
            part,
            ..sparse.clone()
        }))
    }

    /// Whether `inputs` differ from `base_inputs` in nothing but the slices that `sparse` replaces.
    fn differ_only_in(&self, sparse: &Sparse, inputs: &[&Value], base_inputs: &[NodeId]) -> bool {
        inputs.len() == base_inputs.len()
            && inputs
                .iter()
                .zip(base_inputs)
                .all(|(input, &base_input)| match input {
                    Value::Whole(id) => *id == base_input,
                    Value::Sparse(other) => {
                        other.base == base_input
                            && other.axis == sparse.axis
                            && other.slices == sparse.slices
                            && self.node(base_input).shape == self.node(sparse.base).shape
                    }
                })
    }

    /// The inputs of a layer that computes only some of its channels.
    fn with_sliced_weights(
        &mut self,
        x: NodeId,
        weights: &[NodeId],
        channels: &Arc<[usize]>,
    ) -> Vec<NodeId> {
        let mut inputs = vec![x];
        for &id in weights {
            inputs.push(self.take(id, 0, channels));
        }
        inputs
    }

    /// The part of an element-wise operand that meets the slices of `sparse`.
    fn sliced_operand(&mut self, operand: &Value, sparse: &Sparse) -> NodeId {
        let id = match operand {
            Value::Sparse(other) => return other.part,
            Value::Whole(id) => *id,
        };
        // Broadcasting lines shapes up at their last axes.
        let shape = &self.node(id).shape;
        let full_rank = self.node(sparse.base).shape.len();
        match (sparse.axis + shape.len()).checked_sub(full_rank) {
            Some(axis) if shape[axis] > 1 => self.take(id, axis, &sparse.slices),
            _ => id,
        }
    }

    /// By linearity, the layer's result is the base's plus the layer applied to the difference.
    fn add_linear_effect(&mut self, node: &Node, counterpart: NodeId, sparse: &Sparse) -> Value {
        let old = self.take(sparse.base, sparse.axis, &sparse.slices);
        let shape = self.node(old).shape.clone();
        let difference = self.push(Op::Binary(Binary::Sub), &[sparse.part, old], &shape);
        let weights = self.take(self.node(counterpart).inputs[1], 1, &sparse.slices);
        let effect = self.push(node.op.clone(), &[difference, weights], &node.shape);
        Value::Whole(self.push(Op::Binary(Binary::Add), &[counterpart, effect], &node.shape))
    }

    /// Follows the slices into the axis that starts where theirs did and holds whole slices.
    fn reshape(&mut self, node: &Node, counterpart: NodeId, sparse: &Sparse) -> Option<Value> {
        let [outer, length, _] = self.node(sparse.base).around(sparse.axis);
        let axis = (0..node.shape.len()).find(|&axis| {
            node.around(axis)[0] == outer && node.shape[axis].is_multiple_of(length)
        })?;
        let new_per_old = node.shape[axis] / length;
        let slices: Arc<[usize]> = sparse
            .slices
            .iter()
            .flat_map(|&at| at * new_per_old..(at + 1) * new_per_old)
            .collect();
        let shape = with_length(&node.shape, axis, slices.len());
        let part = self.push(Op::Reshape, &[sparse.part], &shape);
        Some(Value::Sparse(Sparse {
            base: counterpart,
            axis,
            slices,
            part,
        }))
    }

    /// A node that holds all of `value`.
    fn make_whole(&mut self, value: &Value) -> NodeId {
        let sparse = match value {
            Value::Whole(id) => return *id,
            Value::Sparse(sparse) => sparse,
        };
        // The new slices are put after the base's, and then each slice is picked from its place.
        let axis = sparse.axis;
        let base_shape = &self.node(sparse.base).shape;
        let length = base_shape[axis];
        let shape = with_length(base_shape, axis, length + sparse.slices.len());
        let both = self.push(Op::Concat { axis }, &[sparse.base, sparse.part], &shape);
        let mut indices: Vec<usize> = (0..length).collect();
        for (nth, &at) in sparse.slices.iter().enumerate() {
            indices[at] = length + nth;
        }
        self.take(both, axis, &indices.into())
    }

    /// The given slices of a node; a constant stays a constant, as weights must.
    fn take(&mut self, id: NodeId, axis: usize, indices: &Arc<[usize]>) -> NodeId {
        let node = self.node(id);
        let shape = with_length(&node.shape, axis, indices.len());
        let Some(values) = node.constant() else {
            let indices = indices.clone();
            return self.push(Op::Take { axis, indices }, &[id], &shape);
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

/// The nodes of `values`, if none of them is sparse.
fn all_whole(values: &[&Value]) -> Option<Vec<NodeId>> {
    values.iter().map(|value| value.as_whole()).collect()
}

/// The axis of the neurons of a linear layer in which each of them reads every input.
fn neuron_axis(node: &Node) -> Option<usize> {
    match node.op {
        Op::Conv { groups: 1, .. } => Some(1),
        Op::Dense => Some(node.shape.len() - 1),
        _ => None,
    }
}

/// The slices, if there are some and they are at most two thirds of `total`. Treating them apart
/// takes extra steps, which more slices would leave too little saving to pay for.
fn collect_if_few(slices: impl Iterator<Item = usize>, total: usize) -> Option<Arc<[usize]>> {
    let slices: Arc<[usize]> = slices.collect();
    let is_few = !slices.is_empty() && 3 * slices.len() <= 2 * total;
    is_few.then_some(slices)
}
