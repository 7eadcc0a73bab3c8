//! Finds what a variant of a graph has in common with the base graph.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::{Graph, Node, NodeId, Op};

/// For each node of `variant`, the node of `base` that computes the same values, if there is one.
pub fn shared_nodes(base: &Graph, variant: &Graph) -> Vec<Option<NodeId>> {
    let mut shared: Vec<Option<NodeId>> = Vec::with_capacity(variant.nodes.len());
    for (node, counterpart) in variant.nodes.iter().zip(counterparts(base, variant)) {
        let same = counterpart.filter(|&id| {
            let inputs = node.inputs.iter().map(|&input| shared[input]);
            inputs.eq(base.nodes[id].inputs.iter().copied().map(Some))
        });
        shared.push(same);
    }
    shared
}

/// For each node of `variant`, the node of `base` with its name, operation and shape, which may
/// still read other values. Inputs pair up by position, since independent models name them as they
/// like.
pub fn counterparts(base: &Graph, variant: &Graph) -> Vec<Option<NodeId>> {
    let by_name: HashMap<&str, NodeId> = base
        .nodes
        .iter()
        .enumerate()
        .map(|(id, node)| (&*node.name, id))
        .collect();
    let mut base_inputs = base.inputs();
    let mut counterparts = Vec::with_capacity(variant.nodes.len());
    for node in &variant.nodes {
        let candidate = match node.op {
            Op::Input => base_inputs.next(),
            _ => by_name.get(&*node.name).copied(),
        };
        counterparts.push(candidate.filter(|&id| is_same_operation(node, &base.nodes[id])));
    }
    counterparts
}

/// Constants are compared by address, which is quick: a mutant shares those that it leaves alone.
pub fn is_same_operation(a: &Node, b: &Node) -> bool {
    let same_op = match (&a.op, &b.op) {
        (Op::Constant(a), Op::Constant(b)) => Arc::ptr_eq(a, b),
        (a, b) => a == b,
    };
    same_op && a.shape == b.shape
}
