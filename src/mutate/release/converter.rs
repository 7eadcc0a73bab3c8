//! Slips of a converter between frameworks. Each keeps the shapes, so that no loader notices it.

use super::offer::{Offer, Pair, Setting};
use crate::model::{Edit, Node, Op, Unary, Window};

/// Where ReLU6 clips.
const RELU6_LIMIT: f32 = 6.0;

/// TensorFlow pads a strided convolution at its end, and PyTorch on both sides.
pub fn moved_padding(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    let mut padded = Vec::new();
    let mut strided = Vec::new();
    for node in &setting.graph.nodes {
        if let Op::Conv { window, .. } = node.op
            && can_move_padding(window)
        {
            padded.push(node);
            strided.extend((window.stride != [1, 1]).then_some(node));
        }
    }
    let (Some(&first), Some(&last)) = (padded.first(), padded.last()) else {
        return Err("no convolution is padded");
    };
    Ok(vec![
        [
            with_moved_padding("the first padded convolution", &[first]),
            with_moved_padding("the last padded convolution", &[last]),
        ],
        [
            with_moved_padding("strided convolutions", &strided),
            with_moved_padding("all padded convolutions", &padded),
        ],
    ])
}

/// Caffe reaches the same size by rounding up, where others pad. Its windows start a pixel later.
pub fn ceil_mode(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    let nodes = setting.graph.nodes.iter();
    let pools: Vec<&Node> = nodes
        .filter(|node| matches!(node.op, Op::MaxPool(window) if can_move_padding(window)))
        .collect();
    let Some(&first) = pools.first() else {
        return Err("no max pooling is padded");
    };
    Ok(vec![[
        with_moved_padding("the first pooling", &[first]),
        with_moved_padding("every pooling", &pools),
    ]])
}

/// Converters for phones use ReLU6, which is easier to quantise.
pub fn clipped_relu(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    let nodes = setting.graph.nodes.iter();
    let mut edits: Vec<Edit> = nodes
        .filter(|node| node.op == Op::Unary(Unary::Relu))
        .map(|node| Edit::ClipValues {
            after: node.name.clone(),
            low: 0.0,
            high: RELU6_LIMIT,
        })
        .collect();
    if edits.is_empty() {
        return Err("the model has no ReLU");
    }
    let everywhere = Offer::of_model("in every layer", edits.clone());
    edits.truncate(edits.len() / 2);
    Ok(vec![[
        everywhere,
        Offer::of_model("in the first half of the layers", edits),
    ]])
}

fn can_move_padding(window: Window) -> bool {
    window.with_moved_padding() != window
}

fn with_moved_padding(strength: &str, nodes: &[&Node]) -> Option<Offer> {
    let edits = nodes.iter().map(|node| Edit::MovePadding {
        node: node.name.clone(),
    });
    Offer::of_model(strength, edits.collect())
}
