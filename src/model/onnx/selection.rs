//! Cuts off the end of a detector or segmenter that selects among its answers. What is selected has
//! no gradient and no fixed shape, and the task does the selecting itself.

use std::collections::{HashMap, HashSet};

use super::error::{Result, bail};
use super::proto::{GraphProto, NodeProto};
use super::schedule::schedule;

const SELECTING: [&str; 5] = [
    "NonMaxSuppression",
    "EfficientNMS_TRT",
    "TopK",
    "ArgMax",
    "NonZero",
];

/// The values that stand for the `outputs`: themselves, or else what the selection starts from.
pub fn before_selection<'a>(graph: &'a GraphProto, outputs: &[&'a str]) -> Result<Vec<&'a str>> {
    let nodes = schedule(graph, outputs)?;
    let selects = |node: &&NodeProto| SELECTING.contains(&node.op_type.as_str());
    let Some(first) = nodes.iter().position(selects) else {
        return Ok(outputs.to_vec());
    };
    let node = nodes[first];
    let takes_corners = node
        .attribute
        .iter()
        .all(|own| own.name != "center_point_box" || own.i == Some(0));
    match (node.op_type.as_str(), &node.input[..]) {
        ("NonMaxSuppression" | "EfficientNMS_TRT", [boxes, scores, ..]) if takes_corners => {
            Ok(vec![boxes, scores])
        }
        _ => match last_bottleneck(graph, &nodes, first) {
            Some(value) => Ok(vec![value]),
            None => bail!(
                "it selects among its answers with {}, and nothing before that holds them all; \
                 export it without its post-processing",
                node.op_type
            ),
        },
    }
}

/// The last value before the node at `end` through which alone the image reaches the later ones.
fn last_bottleneck<'a>(
    graph: &'a GraphProto,
    nodes: &[&'a NodeProto],
    end: usize,
) -> Option<&'a str> {
    // A shape is known without the image.
    let reads = |node: &'a NodeProto| {
        node.input
            .iter()
            .filter(move |_| node.op_type != "Shape")
            .map(String::as_str)
    };
    let mut last_reader = HashMap::new();
    for (at, node) in nodes.iter().enumerate() {
        last_reader.extend(reads(node).map(|name| (name, at)));
    }
    let is_weight = |name: &str| graph.initializer.iter().any(|tensor| tensor.name == name);
    let inputs = graph.input.iter().map(|input| input.name.as_str());
    let mut live = HashSet::<&str>::from_iter(inputs.filter(|name| !is_weight(name)));
    let mut found = None;
    for (at, node) in nodes[..end].iter().enumerate() {
        if reads(node).any(|name| live.contains(name)) {
            live.extend(node.output.iter().map(String::as_str));
            live.retain(|name| last_reader.get(name) > Some(&at));
            found = live
                .iter()
                .copied()
                .next()
                .filter(|_| live.len() == 1)
                .or(found);
        }
    }
    found
}
