//! The nodes after a layer that a shader computes in the same launch.

use crate::model::{Binary, Graph, NodeId, Op, Unary};

/// A layer, then perhaps a sum, then perhaps an activation. Or else an activation by itself.
#[derive(Clone, Default)]
pub struct Fusion {
    /// What is added to the layer's result.
    pub residual: Option<NodeId>,
    pub activation: Option<Unary>,
    /// Whether the activation is multiplied by its input, as in SiLU.
    pub is_gated: bool,
    /// The nodes that it computes, in order. Only the last one gets a value.
    pub nodes: Vec<NodeId>,
}

impl Fusion {
    /// The node `id`, with nothing after it.
    pub fn single(graph: &Graph, id: NodeId) -> Self {
        Self {
            activation: fusable(&graph.nodes[id].op),
            nodes: vec![id],
            ..Self::default()
        }
    }

    /// As much as can follow the node `id`.
    pub fn longest(graph: &Graph, readers: &[Vec<NodeId>], id: NodeId) -> Self {
        let mut fusion = Self::single(graph, id);
        let node = &graph.nodes[id];
        if node.op.is_linear() {
            fusion.add_residual(graph, readers);
            fusion.add_activation(graph, readers);
        } else if fusion.activation.is_some()
            && let Some(gate) = gate_after(graph, readers, id)
        {
            fusion.is_gated = true;
            fusion.nodes.push(gate);
        }
        fusion
    }

    pub fn last(&self) -> NodeId {
        self.nodes[self.nodes.len() - 1]
    }

    /// The nodes that get no value.
    pub fn absorbed(&self) -> &[NodeId] {
        &self.nodes[..self.nodes.len() - 1]
    }

    fn add_residual(&mut self, graph: &Graph, readers: &[Vec<NodeId>]) {
        let layer = self.last();
        if let Some(sum) = next(graph, layer)
            && readers[layer] == [sum]
            && let Some(terms) = graph.nodes[sum].operands(Binary::Add)
            && graph.nodes[terms[0]].shape == graph.nodes[terms[1]].shape
        {
            self.residual = terms.into_iter().find(|&term| term != layer);
            self.nodes.push(sum);
        }
    }

    fn add_activation(&mut self, graph: &Graph, readers: &[Vec<NodeId>]) {
        let input = self.last();
        let Some(id) = next(graph, input) else {
            return;
        };
        let function = fusable(&graph.nodes[id].op);
        let nodes = Vec::from_iter([id].into_iter().chain(gate_after(graph, readers, id)));
        if function.is_some() && readers[input] == nodes {
            self.activation = function;
            self.is_gated = nodes.len() > 1;
            self.nodes.extend(nodes);
        }
    }
}

fn fusable(op: &Op) -> Option<Unary> {
    match *op {
        Op::Unary(
            function @ (Unary::Relu
            | Unary::Clip { .. }
            | Unary::HardSigmoid { .. }
            | Unary::Sigmoid),
        ) => Some(function),
        _ => None,
    }
}

/// The node that is computed after `id`, unless that is the output, whose value is needed.
fn next(graph: &Graph, id: NodeId) -> Option<NodeId> {
    let mut later = id + 1..graph.nodes.len();
    later.find(|&next| id != graph.output && graph.nodes[next].constant().is_none())
}

/// The product of the `activation` and its input, if that is all that it is needed for.
fn gate_after(graph: &Graph, readers: &[Vec<NodeId>], activation: NodeId) -> Option<NodeId> {
    let gate = next(graph, activation)?;
    let factors = graph.nodes[gate].operands(Binary::Mul)?;
    let input = graph.nodes[activation].inputs.first()?;
    (readers[activation] == [gate] && factors.contains(input)).then_some(gate)
}
