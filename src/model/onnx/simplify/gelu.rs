//! Finds `0.5 * x * (1 + erf(x / sqrt(2)))`, which is how a GELU is written before opset 20.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};

use crate::model::{Binary, Graph, NodeId, Op, Unary};

/// Wide enough for a constant that was stored in float16.
const CONSTANT_TOLERANCE: f32 = 2e-4;

/// Turns the last node of each such expression into a GELU. The others are left to be pruned.
pub fn restore_gelus(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        if let Some(x) = gelu_input(graph, id) {
            let node = &mut graph.nodes[id];
            node.op = Op::Unary(Unary::Gelu);
            node.inputs = vec![x];
        }
    }
}

/// `x`, if the node is the product of `x`, `0.5` and `1 + erf(x / sqrt(2))` in any order.
fn gelu_input(graph: &Graph, id: NodeId) -> Option<NodeId> {
    let [left, right] = graph.nodes[id].operands(Binary::Mul)?;
    for (product, c) in [(left, right), (right, left)] {
        if let Some([a, b]) = graph.nodes[product].operands(Binary::Mul)
            && let Some(x) = input_among_factors(graph, [a, b, c])
            && graph.nodes[x].shape == graph.nodes[id].shape
        {
            return Some(x);
        }
    }
    None
}

fn input_among_factors(graph: &Graph, [a, b, c]: [NodeId; 3]) -> Option<NodeId> {
    let orders = [
        [a, b, c],
        [a, c, b],
        [b, a, c],
        [b, c, a],
        [c, a, b],
        [c, b, a],
    ];
    for [x, half, gate] in orders {
        if is_number(graph, half, 0.5) && gate_input(graph, gate) == Some(x) {
            return Some(x);
        }
    }
    None
}

/// `x`, if the node is `1 + erf(x / sqrt(2))`.
fn gate_input(graph: &Graph, id: NodeId) -> Option<NodeId> {
    let erf = &graph.nodes[other_operand(graph, id, Binary::Add, 1.0)?];
    if erf.op != Op::Unary(Unary::Erf) {
        return None;
    }
    let scaled = erf.inputs[0];
    match graph.nodes[scaled].operands(Binary::Div) {
        Some([x, divisor]) if is_number(graph, divisor, SQRT_2) => Some(x),
        _ => other_operand(graph, scaled, Binary::Mul, FRAC_1_SQRT_2),
    }
}

/// The other operand, if the node applies a commutative `function` to it and `number`.
fn other_operand(graph: &Graph, id: NodeId, function: Binary, number: f32) -> Option<NodeId> {
    match graph.nodes[id].operands(function)? {
        [other, constant] | [constant, other] if is_number(graph, constant, number) => Some(other),
        _ => None,
    }
}

fn is_number(graph: &Graph, id: NodeId, number: f32) -> bool {
    let Some(values) = graph.nodes[id].constant() else {
        return false;
    };
    values.len() == 1 && (values[0] - number).abs() < CONSTANT_TOLERANCE
}
