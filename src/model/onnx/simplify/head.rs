//! Takes a final softmax or sigmoid out of the graph.

use crate::model::{Graph, Head, Node, NodeId, Op, Unary};

/// Steps after a final function count as rounding if they leave these probabilities nearly as they
/// are.
const PROBES: [f32; 3] = [0.1, 0.5, 0.9];
/// A few steps of a byte.
const MAX_ROUNDING_ERROR: f32 = 0.01;

/// Bypasses the graph's final function, and says which it was. The output keeps its shape. A
/// classifier also loses any rounding or clipping of its probabilities.
pub fn take_head(graph: &mut Graph, is_regression: bool) -> Head {
    let rounded = rounded_probabilities(graph).filter(|_| !is_regression);
    let mut last = &graph.nodes[rounded.unwrap_or(before_reshapes(graph, graph.output))];
    let mut head = head_of(last);
    if last.op == Op::Unary(Unary::Log) {
        last = &graph.nodes[before_reshapes(graph, last.inputs[0])];
        if head_of(last) == Head::Softmax {
            head = Head::LogSoftmax;
        }
    }
    if head == Head::Logits {
        return head;
    }

    let logits = before_reshapes(graph, last.inputs[0]);
    if graph.nodes[logits].shape == graph.nodes[graph.output].shape {
        graph.output = logits;
    } else {
        let output = &mut graph.nodes[graph.output];
        output.op = Op::Reshape;
        output.inputs = vec![logits];
    }
    head
}

/// The softmax or sigmoid from which the output comes by nothing but quantising or clipping.
fn rounded_probabilities(graph: &Graph) -> Option<NodeId> {
    let mut steps = Vec::new();
    let mut id = graph.output;
    while !matches!(head_of(&graph.nodes[id]), Head::Softmax | Head::Sigmoid) {
        apply_step(graph, &graph.nodes[id], 0.0)?;
        steps.push(&graph.nodes[id]);
        id = graph.nodes[id].inputs[0];
    }
    for probe in PROBES {
        let mut in_order = steps.iter().rev();
        let result = in_order.try_fold(probe, |x, step| apply_step(graph, step, x))?;
        if !(0.0..=MAX_ROUNDING_ERROR).contains(&(result - probe).abs()) {
            return None;
        }
    }
    (graph.nodes[id].size() == graph.output_size()).then_some(id)
}

/// What `node` makes of the value `x`, if it is a step of quantising or clipping.
fn apply_step(graph: &Graph, node: &Node, x: f32) -> Option<f32> {
    match node.op {
        Op::Reshape | Op::Dropout { .. } => Some(x),
        Op::Unary(function @ (Unary::Round | Unary::Clip { .. })) => Some(function.apply(x)),
        Op::Binary(function) => match graph.nodes[node.inputs[1]].constant()?[..] {
            [number] => Some(function.apply(x, number)),
            _ => None,
        },
        _ => None,
    }
}

/// The head that `node` computes by itself, which is [`Head::Logits`] if it is none.
fn head_of(node: &Node) -> Head {
    match node.op {
        // A head normalises all of an image's outputs together.
        Op::Softmax { axis, .. } if node.shape[axis] != node.size() => Head::Logits,
        // A softmax of one value is always 1, so the value before it says nothing about the answer.
        Op::Softmax { .. } if node.size() == 1 => Head::Logits,
        Op::Softmax { log: false, .. } => Head::Softmax,
        Op::Softmax { log: true, .. } => Head::LogSoftmax,
        Op::Unary(Unary::Sigmoid) => Head::Sigmoid,
        _ => Head::Logits,
    }
}

fn before_reshapes(graph: &Graph, mut id: NodeId) -> NodeId {
    while graph.nodes[id].op == Op::Reshape {
        id = graph.nodes[id].inputs[0];
    }
    id
}
