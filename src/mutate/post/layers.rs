//! Finds the layers of a graph: the places where post-training faults go.

use std::collections::HashSet;

use crate::model::{Binary, Graph, Model, NodeId, Op, Recurrent};

/// A convolution or dense layer with what follows it.
#[derive(Clone, Debug)]
pub struct Layer {
    /// Like `conv2`; safe in a file name.
    pub id: String,
    /// The convolution or dense node itself.
    pub linear: NodeId,
    pub input: NodeId,
    /// The weight tensor, which has one row for each neuron.
    pub weights: NodeId,
    /// The axis of the output along which the neurons lie.
    pub axis: usize,
    pub neurons: usize,
    /// The last node before the activation: the layer itself or its batch norm.
    pub summed: NodeId,
    /// The node that carries the layer's neurons on.
    pub output: NodeId,
    /// Its activation, which may come after a residual sum.
    pub activation: Option<ActivationNodes>,
    /// Whether no other layer follows.
    pub is_last: bool,
}

/// Where an activation function begins and ends in the graph.
#[derive(Clone, Copy, Debug)]
pub struct ActivationNodes {
    pub input: NodeId,
    pub output: NodeId,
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

    pub fn module<'a>(&self, graph: &'a Graph) -> Option<&'a str> {
        let Self::Layer(layer) = self else {
            return None;
        };
        graph.nodes[layer.linear].module.as_deref()
    }

    /// The number of its neurons, or of its time steps.
    pub fn units(&self) -> usize {
        match self {
            Self::Layer(layer) => layer.neurons,
            Self::Recurrent { layer, .. } => layer.steps.len(),
        }
    }
}

/// The recurrent layers, and then the convolutions and dense layers in the order that they run.
pub fn sites(model: &Model) -> Vec<Site> {
    let graph = &model.graph;
    let mut sites = Vec::new();
    // Nodes that share their weights are one layer, as are all the steps of a recurrent one.
    let mut seen_weights = HashSet::new();
    for (nth, layer) in model.recurrent.iter().enumerate() {
        seen_weights.extend(layer.weights.iter().filter_map(|name| graph.find(name)));
        sites.push(Site::Recurrent {
            id: format!("rnn{}", nth + 1),
            layer: layer.clone(),
        });
    }

    let mut finder = LayerFinder::new(graph);
    for (id, node) in graph.nodes.iter().enumerate() {
        if node.op.is_linear() && seen_weights.insert(node.inputs[1]) {
            sites.push(Site::Layer(finder.layer_at(id)));
        }
    }
    sites
}

/// Describes the layers of one graph, which it must be given in order.
struct LayerFinder<'a> {
    graph: &'a Graph,
    readers: Vec<Vec<NodeId>>,
    /// For each node, whether a convolution or dense layer depends on it.
    feeds_a_layer: Vec<bool>,
    seen_activations: HashSet<NodeId>,
    convolutions: usize,
    dense_layers: usize,
}

impl<'a> LayerFinder<'a> {
    fn new(graph: &'a Graph) -> Self {
        let readers = graph.readers();
        let mut feeds_a_layer = vec![false; graph.nodes.len()];
        for id in (0..graph.nodes.len()).rev() {
            feeds_a_layer[id] = readers[id]
                .iter()
                .any(|&reader| graph.nodes[reader].op.is_linear() || feeds_a_layer[reader]);
        }
        Self {
            graph,
            readers,
            feeds_a_layer,
            seen_activations: HashSet::new(),
            convolutions: 0,
            dense_layers: 0,
        }
    }

    fn layer_at(&mut self, linear: NodeId) -> Layer {
        let node = &self.graph.nodes[linear];
        let is_dense = node.op == Op::Dense;
        let axis = if is_dense { node.shape.len() - 1 } else { 1 };

        let batch_norm = self.only_reader(linear, |op| matches!(op, Op::BatchNorm { .. }));
        let summed = batch_norm.unwrap_or(linear);
        let residual_sum = self.only_reader(summed, |op| *op == Op::Binary(Binary::Add));
        let activation = self.activation_after(residual_sum.unwrap_or(summed));
        // Behind a residual sum, the values are no longer this layer's alone.
        let output = match activation {
            Some(activation) if residual_sum.is_none() => activation.output,
            _ => summed,
        };
        // Two branches that meet share one activation, which only the first may remove.
        let owns_activation =
            activation.is_some_and(|activation| self.seen_activations.insert(activation.output));

        Layer {
            id: self.next_id(is_dense),
            linear,
            input: node.inputs[0],
            weights: node.inputs[1],
            axis,
            neurons: node.shape[axis],
            summed,
            output,
            activation: if owns_activation { activation } else { None },
            is_last: !self.feeds_a_layer[linear],
        }
    }

    fn next_id(&mut self, is_dense: bool) -> String {
        if is_dense {
            self.dense_layers += 1;
            format!("dense{}", self.dense_layers)
        } else {
            self.convolutions += 1;
            format!("conv{}", self.convolutions)
        }
    }

    /// The one node that reads `id`, if it keeps the shape and its operation `fits`.
    fn only_reader(&self, id: NodeId, fits: fn(&Op) -> bool) -> Option<NodeId> {
        let [reader] = self.readers[id][..] else {
            return None;
        };
        let nodes = &self.graph.nodes;
        (fits(&nodes[reader].op) && nodes[reader].shape == nodes[id].shape).then_some(reader)
    }

    /// The activation that alone reads `input`: one function, or `x * gate(x)` as in SiLU.
    fn activation_after(&self, input: NodeId) -> Option<ActivationNodes> {
        let output = match self.readers[input][..] {
            [reader] if self.is_activation(reader) => reader,
            [gate, product] if self.is_gated_product(gate, product) => product,
            _ => return None,
        };
        Some(ActivationNodes { input, output })
    }

    fn is_activation(&self, id: NodeId) -> bool {
        matches!(self.graph.nodes[id].op, Op::Unary(function) if function.is_activation())
    }

    fn is_gated_product(&self, gate: NodeId, product: NodeId) -> bool {
        self.is_activation(gate)
            && self.readers[gate] == [product]
            && self.graph.nodes[product].op == Op::Binary(Binary::Mul)
    }
}
