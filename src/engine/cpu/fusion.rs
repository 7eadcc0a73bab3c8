//! Finds chains of nodes that one kernel computes in a single pass over memory.

use crate::model::{Binary, Graph, Node, NodeId, Op, Reduction, Unary};

/// A function of one operand, `x`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fused {
    /// `x * gate(x)`, as in SiLU and hard swish.
    Gated(Unary),
    /// Over the last axis. `scale` and `shift` are constants with a value for each place on it.
    LayerNorm {
        epsilon: f32,
        scale: NodeId,
        shift: NodeId,
    },
}

/// Says for each node whether it ends a chain. Such a node is changed to read only the chain's
/// operand, so that the rest of the chain is not run unless something else reads it.
pub fn fuse(graph: &mut Graph) -> Vec<Option<Fused>> {
    let nodes = &graph.nodes;
    let chains: Vec<Option<(NodeId, Fused)>> = (0..nodes.len())
        .map(|id| gated(nodes, id).or_else(|| layer_norm(nodes, id)))
        .collect();
    let mut fused = Vec::new();
    for (node, chain) in graph.nodes.iter_mut().zip(chains) {
        fused.push(chain.map(|(_, function)| function));
        if let Some((x, _)) = chain {
            // To the planner, the chain is a copy of its operand.
            node.op = Op::Concat { axis: 0 };
            node.inputs = vec![x];
        }
    }
    fused
}

fn gated(nodes: &[Node], id: NodeId) -> Option<(NodeId, Fused)> {
    let [a, b] = nodes[id].operands(Binary::Mul)?;
    [[a, b], [b, a]].into_iter().find_map(|[x, gate]| {
        let Op::Unary(function @ (Unary::Sigmoid | Unary::HardSigmoid { .. })) = nodes[gate].op
        else {
            return None;
        };
        (nodes[gate].inputs == [x]).then_some((x, Fused::Gated(function)))
    })
}

/// `(x - mean) / sqrt(mean((x - mean)^2) + epsilon) * scale + shift`.
fn layer_norm(nodes: &[Node], id: NodeId) -> Option<(NodeId, Fused)> {
    let [scaled, shift] = nodes[id].operands(Binary::Add)?;
    let [standardised, scale] = nodes[scaled].operands(Binary::Mul)?;
    let [centred, root] = nodes[standardised].operands(Binary::Div)?;
    let [x, mean] = nodes[centred].operands(Binary::Sub)?;
    let positive = argument(nodes, root, Unary::Sqrt)?;
    let [variance, epsilon] = nodes[positive].operands(Binary::Add)?;
    let squares = averaged(nodes, variance)?;
    let is_square = nodes[squares].operands(Binary::Mul) == Some([centred, centred])
        || argument(nodes, squares, Unary::Power { exponent: 2.0 }) == Some(centred);
    let &[epsilon] = &nodes[epsilon].constant()?[..] else {
        return None;
    };
    let shape = &nodes[x].shape;
    let is_row = |weights: NodeId| {
        let weights = &nodes[weights];
        weights.constant().is_some()
            && weights.shape.last() == shape.last()
            && weights.shape.last() == Some(&weights.size())
    };
    let fits = is_square
        && averaged(nodes, mean) == Some(x)
        && is_row(scale)
        && is_row(shift)
        && nodes[id].shape == *shape;
    let fused = Fused::LayerNorm {
        epsilon,
        scale,
        shift,
    };
    fits.then_some((x, fused))
}

fn argument(nodes: &[Node], id: NodeId, function: Unary) -> Option<NodeId> {
    (nodes[id].op == Op::Unary(function)).then(|| nodes[id].inputs[0])
}

/// The node's input, if the node is its mean over the last axis.
fn averaged(nodes: &[Node], id: NodeId) -> Option<NodeId> {
    let node = &nodes[id];
    let mean = Op::Reduce {
        kind: Reduction::Mean,
        axis: node.shape.len().checked_sub(1)?,
    };
    (node.op == mean).then(|| node.inputs[0])
}
