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
    let (product, factor) = scaled(nodes, id);
    let [a, b] = nodes[product].operands(Binary::Mul)?;
    [[a, b], [b, a]].into_iter().find_map(|[x, gate]| {
        let function = match nodes[gate].op {
            Op::Unary(function @ (Unary::Sigmoid | Unary::HardSigmoid { .. })) => {
                (nodes[gate].inputs == [x] && product == id).then_some(function)?
            }
            _ => hard_sigmoid(nodes, x, gate, factor)?,
        };
        (nodes[id].shape == nodes[x].shape).then_some((x, Fused::Gated(function)))
    })
}

/// `factor` times the `gate`, if that is `clip(x + shift, 0, max) / max`, as TensorFlow spells it.
fn hard_sigmoid(nodes: &[Node], x: NodeId, gate: NodeId, factor: f32) -> Option<Unary> {
    // TensorFlow Lite's sixth has only six digits.
    const MAX_ERROR: f32 = 3e-6;
    let (clip, own_factor) = scaled(nodes, gate);
    let Op::Unary(Unary::Clip { min: 0.0, max }) = nodes[clip].op else {
        return None;
    };
    let (shifted, shift) = with_number(nodes, nodes[clip].inputs[0], Binary::Add)?;
    let slope = factor * own_factor;
    let offset = shift * slope;
    let fits = shifted == x && (slope * max - 1.0).abs() < MAX_ERROR;
    fits.then_some(Unary::HardSigmoid { slope, offset })
}

/// The node as another times a number, which is 1 if there is no other.
fn scaled(nodes: &[Node], id: NodeId) -> (NodeId, f32) {
    let divided = with_number(nodes, id, Binary::Div).map(|(x, divisor)| (x, divisor.recip()));
    divided
        .or(with_number(nodes, id, Binary::Mul))
        .unwrap_or((id, 1.0))
}

/// The operands, if the node applies the `function` to another and a number.
fn with_number(nodes: &[Node], id: NodeId, function: Binary) -> Option<(NodeId, f32)> {
    let [a, b] = nodes[id].operands(function)?;
    let pair = |x: NodeId, constant: NodeId| match nodes[constant].constant()?[..] {
        [number] => Some((x, number)),
        _ => None,
    };
    pair(a, b).or(pair(b, a).filter(|_| function != Binary::Div))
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
