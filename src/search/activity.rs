//! How strongly an image activates the features that a model's last layer reads.
//!
//! A fault changes a share of some neurons' signal. Where strong evidence for two classes is in
//! balance, that share is large beside the margin. So such an image is sensitive to faults that no
//! search has seen, in any layer.

use std::sync::{Arc, LazyLock};

use crate::model::{Binary, Graph, Op, Reduction, Unary};

/// Keeps the logarithm finite where all features are zero.
/// All graphs share it, so that the engine sees what they have in common.
static MIN_MEAN_SQUARE: LazyLock<Arc<[f32]>> = LazyLock::new(|| Arc::new([1e-12]));

/// The `graph` with one more output: the logarithm of the mean square of its features.
pub fn with_activity(graph: &Graph) -> Graph {
    let mut graph = graph.clone();
    let width = graph.output_size();
    let outputs = graph.output;
    let is_layer = |op: &Op| matches!(op, Op::Conv { .. } | Op::Dense);
    let last_layer = graph.nodes.iter().rfind(|node| is_layer(&node.op));
    let features = last_layer.map_or(outputs, |layer| layer.inputs[0]);
    let row = [1, graph.nodes[features].size()];

    let features = graph.push("mutaug/features", Op::Reshape, &[features], &row);
    let squares = graph.push(
        "mutaug/squares",
        Op::Binary(Binary::Mul),
        &[features, features],
        &row,
    );
    let mean = Op::Reduce {
        kind: Reduction::Mean,
        axis: 1,
    };
    let mean = graph.push("mutaug/mean square", mean, &[squares], &[1, 1]);
    let floor = graph.constant("mutaug/floor", MIN_MEAN_SQUARE.clone(), &[1, 1]);
    let positive = graph.push(
        "mutaug/positive",
        Op::Binary(Binary::Add),
        &[mean, floor],
        &[1, 1],
    );
    let activity = graph.push(
        "mutaug/activity",
        Op::Unary(Unary::Log),
        &[positive],
        &[1, 1],
    );
    let outputs = graph.push("mutaug/outputs", Op::Reshape, &[outputs], &[1, width]);
    graph.push(
        "mutaug/all",
        Op::Concat { axis: 1 },
        &[outputs, activity],
        &[1, width + 1],
    );
    graph
}
