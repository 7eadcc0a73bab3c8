//! Restores the layers that exporters take apart, so that mutants are made of the user's layers.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::sync::Arc;

use super::tensor::with_rank;
use crate::model::{Binary, Graph, Head, NodeId, Op, Unary};

pub fn simplify(mut graph: Graph) -> (Graph, Head) {
    for id in 0..graph.nodes.len() {
        if let Some(x) = gelu_input(&graph, id) {
            (graph.nodes[id].op, graph.nodes[id].inputs) = (Op::Unary(Unary::Gelu), vec![x]);
        }
    }
    let mut graph = fold_into_layers(&graph.pruned());
    let head = take_head(&mut graph);
    (graph.pruned(), head)
}

fn operands(graph: &Graph, id: NodeId, function: Binary) -> Option<[NodeId; 2]> {
    let node = &graph.nodes[id];
    (node.op == Op::Binary(function)).then(|| [node.inputs[0], node.inputs[1]])
}

/// The tolerance admits a constant that was stored in float16.
fn is_number(graph: &Graph, id: NodeId, number: f32) -> bool {
    graph.nodes[id]
        .constant()
        .is_some_and(|values| values.len() == 1 && (values[0] - number).abs() < 2e-4)
}

/// The other operand, if the node applies a commutative `function` to it and `number`.
fn beside(graph: &Graph, id: NodeId, function: Binary, number: f32) -> Option<NodeId> {
    let [a, b] = operands(graph, id, function)?;
    [(a, b), (b, a)]
        .into_iter()
        .find(|&(_, constant)| is_number(graph, constant, number))
        .map(|(other, _)| other)
}

/// `x`, if the node is the product of `x`, `0.5` and `1 + erf(x / sqrt(2))` in any order.
fn gelu_input(graph: &Graph, id: NodeId) -> Option<NodeId> {
    let argument = |gate| {
        let erf = &graph.nodes[beside(graph, gate, Binary::Add, 1.0)?];
        let scaled = (erf.op == Op::Unary(Unary::Erf)).then(|| erf.inputs[0])?;
        let divided =
            operands(graph, scaled, Binary::Div).filter(|&[_, by]| is_number(graph, by, SQRT_2));
        divided
            .map(|[x, _]| x)
            .or_else(|| beside(graph, scaled, Binary::Mul, FRAC_1_SQRT_2))
    };
    let [left, right] = operands(graph, id, Binary::Mul)?;
    [(left, right), (right, left)]
        .into_iter()
        .find_map(|(product, c)| {
            let [a, b] = operands(graph, product, Binary::Mul)?;
            let fits = |&[x, half, gate]: &[NodeId; 3]| {
                is_number(graph, half, 0.5) && argument(gate) == Some(x)
            };
            let [x, ..] = [
                [a, b, c],
                [a, c, b],
                [b, a, c],
                [b, c, a],
                [c, a, b],
                [c, b, a],
            ]
            .into_iter()
            .find(fits)?;
            (graph.nodes[x].shape == graph.nodes[id].shape).then_some(x)
        })
}

/// Moves each Add or Mul by a per-channel constant into the Conv or Dense that only it reads.
fn fold_into_layers(graph: &Graph) -> Graph {
    let readers = graph.readers();
    let mut folded = graph.clone();
    for id in 0..graph.nodes.len() {
        let Op::Binary(function @ (Binary::Add | Binary::Mul)) = graph.nodes[id].op else {
            continue;
        };
        let [a, b] = [graph.nodes[id].inputs[0], graph.nodes[id].inputs[1]];
        for (layer, constant) in [(a, b), (b, a)] {
            // The steps of a recurrent layer share their weights, which must then stay as they are.
            let private = |node: NodeId| readers[node].len() == 1;
            let mut owned = folded.nodes[layer]
                .inputs
                .iter()
                .skip(1)
                .copied()
                .chain([layer, constant]);
            if owned.all(private) && fold(&mut folded, layer, function, constant, id).is_some() {
                break;
            }
        }
    }
    folded
}

/// Puts the changed layer where `reader` was, so that the constant, which may become its bias, precedes it.
fn fold(
    graph: &mut Graph,
    layer: NodeId,
    function: Binary,
    constant: NodeId,
    reader: NodeId,
) -> Option<()> {
    let shape = &graph.nodes[layer].shape;
    let axis = match graph.nodes[layer].op {
        Op::Conv { .. } => 1,
        Op::Dense => shape.len() - 1,
        _ => return None,
    };
    let (values, channels) = (graph.nodes[constant].constant()?.clone(), shape[axis]);
    if *shape != graph.nodes[reader].shape
        || with_rank(&graph.nodes[constant].shape, shape.len())[axis] != values.len()
    {
        return None;
    }
    let apply = |id: NodeId| {
        let old = graph.nodes[id].constant()?;
        let changed = |(at, &old_value): (usize, &f32)| {
            function.apply(
                old_value,
                values[at / (old.len() / channels) % values.len()],
            )
        };
        let new: Arc<[f32]> = old.iter().enumerate().map(changed).collect();
        new.iter()
            .all(|value| value.is_finite())
            .then_some((id, new))
    };
    let mut node = graph.nodes[layer].clone();
    let affected = &node.inputs[if function == Binary::Mul { 1 } else { 2 }..];
    let changes = affected
        .iter()
        .map(|&id| apply(id))
        .collect::<Option<Vec<_>>>()?;
    if changes.is_empty() {
        let bias = &mut graph.nodes[constant];
        bias.op = Op::Constant(
            (0..channels)
                .map(|channel| values[channel % values.len()])
                .collect(),
        );
        bias.shape = vec![channels];
        node.inputs.push(constant);
    }
    changes
        .into_iter()
        .for_each(|(id, values)| graph.nodes[id].op = Op::Constant(values));
    graph.nodes[reader] = node;
    Some(())
}

/// Bypasses a final softmax or sigmoid. The output keeps its shape.
fn take_head(graph: &mut Graph) -> Head {
    let before_reshapes = |mut id: NodeId| {
        while graph.nodes[id].op == Op::Reshape {
            id = graph.nodes[id].inputs[0];
        }
        id
    };
    let mut last = &graph.nodes[before_reshapes(graph.output)];
    let logarithm = last.op == Op::Unary(Unary::Log);
    if logarithm {
        last = &graph.nodes[before_reshapes(last.inputs[0])];
    }
    let head = match (&last.op, logarithm) {
        (&Op::Softmax { axis, .. }, _) if last.shape[axis] != last.size() => return Head::Logits,
        // A softmax of one value is always 1, so the value before it says nothing about the answer.
        (Op::Softmax { .. }, _) if last.size() == 1 => return Head::Logits,
        (Op::Softmax { log: false, .. }, false) => Head::Softmax,
        (Op::Softmax { log: false, .. }, true) | (Op::Softmax { log: true, .. }, false) => {
            Head::LogSoftmax
        }
        (Op::Unary(Unary::Sigmoid), false) => Head::Sigmoid,
        _ => return Head::Logits,
    };
    let (logits, output) = (before_reshapes(last.inputs[0]), graph.output);
    if graph.nodes[logits].shape == graph.nodes[output].shape {
        graph.output = logits;
    } else {
        (graph.nodes[output].op, graph.nodes[output].inputs) = (Op::Reshape, vec![logits]);
    }
    head
}
