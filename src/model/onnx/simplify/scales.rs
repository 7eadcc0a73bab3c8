//! Cancels the scale of a dynamically quantised input around the layer that reads it.

use crate::model::{Binary, Graph, NodeId, Op};

/// Turns each `(layer / scale) * (scale * constant)` into `layer * constant`.
pub fn cancel_dynamic_scales(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        if let Some(inputs) = without_scale(graph, id) {
            graph.nodes[id].inputs = inputs.into();
        }
    }
}

fn without_scale(graph: &Graph, id: NodeId) -> Option<[NodeId; 2]> {
    let [quotient, factor] = operands(graph, id, Binary::Mul)?;
    let [layer, scale] = operands(graph, quotient, Binary::Div)?;
    let [same_scale, constant] = operands(graph, factor, Binary::Mul)?;
    let is_layer = matches!(graph.nodes[layer].op, Op::Conv { .. } | Op::Dense);
    let cancels = scale == same_scale && graph.nodes[scale].shape.is_empty();
    (is_layer && cancels).then_some([layer, constant])
}

/// The node's two inputs, if it applies `function` to them.
pub fn operands(graph: &Graph, id: NodeId, function: Binary) -> Option<[NodeId; 2]> {
    let node = &graph.nodes[id];
    (node.op == Op::Binary(function)).then(|| [node.inputs[0], node.inputs[1]])
}
