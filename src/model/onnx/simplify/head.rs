//! Takes a final softmax or sigmoid out of the graph.

use crate::model::{Graph, Head, Node, NodeId, Op, Unary};

/// Bypasses the graph's final function, and says which it was. The output keeps its shape.
pub fn take_head(graph: &mut Graph) -> Head {
    let mut last = &graph.nodes[before_reshapes(graph, graph.output)];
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
