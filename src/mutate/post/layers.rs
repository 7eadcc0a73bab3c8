//! Finds the layers of a graph: the places where post-training faults go.

use std::collections::HashSet;

use crate::Result;
use crate::engine::Engine;
use crate::model::{Binary, Graph, Model, NodeId, Op, Recurrent, Reduction, Unary};

/// A convolution or dense layer with what follows it.
#[derive(Clone, Debug)]
pub struct Layer {
    /// Like `conv2`; safe in a file name.
    pub id: String,
    pub linear: NodeId,
    pub axis: usize,
    pub neurons: usize,
    /// The last node before the activation: the layer itself or its batch norm.
    pub summed: NodeId,
    /// The node that carries the layer's neurons on.
    pub output: NodeId,
    /// The input and output of its activation, which may come after a residual sum.
    pub activation: Option<[NodeId; 2]>,
    /// Whether no other layer follows.
    pub is_last: bool,
}

/// A place for faults.
#[derive(Clone, Debug)]
pub enum Site {
    Layer(Layer),
    Recurrent { id: String, layer: Recurrent },
}

impl Site {
    pub fn id(&self) -> &str {
        match self {
            Self::Layer(Layer { id, .. }) | Self::Recurrent { id, .. } => id,
        }
    }

    /// The name that the model gives it.
    pub fn name(&self, graph: &Graph) -> String {
        match self {
            Self::Layer(layer) => graph.nodes[layer.linear].name.to_string(),
            Self::Recurrent { layer, .. } => layer.name.to_string(),
        }
    }

    /// The number of its neurons, or of its time steps.
    pub fn units(&self) -> usize {
        match self {
            Self::Layer(layer) => layer.neurons,
            Self::Recurrent { layer, .. } => layer.steps.len(),
        }
    }
}

pub fn sites(model: &Model) -> Vec<Site> {
    let (graph, readers) = (&model.graph, model.graph.readers());
    let is_linear = |id: NodeId| matches!(graph.nodes[id].op, Op::Conv { .. } | Op::Dense);
    let mut feeds_a_layer = vec![false; graph.nodes.len()];
    for id in (0..graph.nodes.len()).rev() {
        feeds_a_layer[id] = readers[id]
            .iter()
            .any(|&reader| is_linear(reader) || feeds_a_layer[reader]);
    }
    let recurrent = model
        .recurrent
        .iter()
        .enumerate()
        .map(|(nth, layer)| Site::Recurrent {
            id: format!("rnn{}", nth + 1),
            layer: layer.clone(),
        });
    let mut sites: Vec<Site> = recurrent.collect();
    let mut seen: HashSet<NodeId> = model
        .recurrent
        .iter()
        .flat_map(|layer| &layer.weights)
        .filter_map(|name| graph.find(name))
        .collect();
    let mut counts = [0, 0];
    for (linear, node) in graph
        .nodes
        .iter()
        .enumerate()
        .filter(|(id, _)| is_linear(*id))
    {
        if !seen.insert(node.inputs[1]) {
            continue;
        }
        let only_reader = |id: NodeId, fits: &dyn Fn(&Op) -> bool| match readers[id][..] {
            [reader]
                if fits(&graph.nodes[reader].op) && graph.nodes[reader].shape == node.shape =>
            {
                reader
            }
            _ => id,
        };
        let is_dense = node.op == Op::Dense;
        let axis = if is_dense { node.shape.len() - 1 } else { 1 };
        let summed = only_reader(linear, &|op| matches!(op, Op::BatchNorm { .. }));
        let joined = only_reader(summed, &|op| *op == Op::Binary(Binary::Add));
        let activated = activation_after(graph, &readers, joined);
        counts[usize::from(is_dense)] += 1;
        sites.push(Site::Layer(Layer {
            id: format!(
                "{}{}",
                if is_dense { "dense" } else { "conv" },
                counts[usize::from(is_dense)]
            ),
            linear,
            axis,
            neurons: node.shape[axis],
            summed,
            output: activated.filter(|_| joined == summed).unwrap_or(summed),
            // Two branches that meet share one activation, which only the first may remove.
            activation: activated
                .filter(|&output| seen.insert(output))
                .map(|output| [joined, output]),
            is_last: !feeds_a_layer[linear],
        }));
    }
    sites
}

/// The output of the activation that alone reads `id`: one function, or `x * gate(x)` as in SiLU.
fn activation_after(graph: &Graph, readers: &[Vec<NodeId>], id: NodeId) -> Option<NodeId> {
    let activates = |reader: NodeId| matches!(graph.nodes[reader].op, Op::Unary(function) if function.is_activation());
    match readers[id][..] {
        [reader] if activates(reader) => Some(reader),
        [gate, product]
            if activates(gate)
                && readers[gate] == [product]
                && graph.nodes[product].op == Op::Binary(Binary::Mul) =>
        {
            Some(product)
        }
        _ => None,
    }
}

/// For each unit of each site, whether it is ever active on `inputs`.
pub fn liveness(
    engine: &Engine,
    graph: &Graph,
    sites: &[Site],
    inputs: &[f32],
) -> Result<Vec<Vec<bool>>> {
    let mut probe = graph.clone();
    let mut peaks = Vec::new();
    for site in sites {
        let Site::Layer(layer) = site else { continue };
        let mut shape = graph.nodes[layer.output].around(layer.axis);
        let mut node = probe.push("", Op::Reshape, &[layer.output], &shape);
        node = probe.push("", Op::Unary(Unary::Abs), &[node], &shape);
        for axis in [2, 0] {
            shape[axis] = 1;
            node = probe.push(
                "",
                Op::Reduce {
                    kind: Reduction::Max,
                    axis,
                },
                &[node],
                &shape,
            );
        }
        peaks.push(node);
    }
    let mut active = vec![false; peaks.iter().map(|&peak| probe.nodes[peak].size()).sum()];
    if !peaks.is_empty() {
        probe.push("", Op::Concat { axis: 1 }, &peaks, &[1, active.len(), 1]);
        for row in engine
            .load(&[probe])?
            .forward(inputs)?
            .values
            .chunks_exact(active.len())
        {
            active
                .iter_mut()
                .zip(row)
                .for_each(|(active, &peak)| *active |= peak > 0.0);
        }
    }
    let mut active = active.into_iter();
    let units = |site: &Site| match site {
        Site::Layer(layer) => active.by_ref().take(layer.neurons).collect(),
        Site::Recurrent { .. } => vec![true; site.units()],
    };
    Ok(sites.iter().map(units).collect())
}
