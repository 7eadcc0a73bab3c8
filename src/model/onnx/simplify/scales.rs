//! Cancels the scale of a dynamically quantised input around the layer that reads it.

use crate::model::{Binary, Graph, NodeId};

/// Turns each `(layer / scale) * (scale * constant)` into `layer * constant`.
pub fn cancel_dynamic_scales(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        if let Some(inputs) = without_scale(graph, id) {
            graph.nodes[id].inputs = inputs.into();
        }
    }
}

fn without_scale(graph: &Graph, id: NodeId) -> Option<[NodeId; 2]> {
    let [quotient, factor] = graph.nodes[id].operands(Binary::Mul)?;
    let [layer, scale] = graph.nodes[quotient].operands(Binary::Div)?;
    let [same_scale, constant] = graph.nodes[factor].operands(Binary::Mul)?;
    let is_layer = graph.nodes[layer].op.is_linear();
    let cancels = scale == same_scale && graph.nodes[scale].shape.is_empty();
    (is_layer && cancels).then_some([layer, constant])
}
