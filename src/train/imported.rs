//! A model's architecture as recipe layers, and its graph rebuilt from layers that may have changed.

use sha2::{Digest as _, Sha256};

use super::job::Digest;
use super::layer::{Activation, Kind, Layer, Padding, Weights};
use super::network::Builder;
use crate::model::{Binary, Graph, Model, NodeId, Op};

#[derive(Debug)]
pub struct Architecture {
    pub model: Model,
    pub digest: Digest,
    roles: Vec<Role>,
}

impl PartialEq for Architecture {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

/// What becomes of a node in the rebuilt graph.
#[derive(Clone, Debug, PartialEq)]
enum Role {
    Kept,
    /// The main node of a layer, and the node of its activation.
    Layer(Layer, Option<NodeId>),
    /// A weight or activation that its layer makes anew.
    Absorbed,
    /// A learnt constant outside any layer, such as a layer norm's scale, and the value it starts at.
    Filled(f32),
    /// Weights outside any layer, such as those that the steps of a recurrent layer share.
    Random,
}

impl Architecture {
    pub fn of(model: &Model) -> Self {
        let model = Model {
            graph: model.graph.pruned(),
            ..model.clone()
        };
        let mut hasher = Sha256::new();
        hasher.update(format!(
            "{:?}{:?}{:?}",
            model.head, model.input, model.output
        ));
        for node in &model.graph.nodes {
            hasher.update(format!("{:?}{:?}{:?}", node.name, node.inputs, node.shape));
            match &node.op {
                Op::Constant(values) => hasher.update(bytemuck::cast_slice(values)),
                op => hasher.update(format!("{op:?}")),
            }
        }
        Self {
            digest: Digest::of(hasher),
            roles: roles(&model),
            model,
        }
    }

    pub fn layers(&self) -> Vec<Layer> {
        let layer = |role: &Role| {
            if let Role::Layer(layer, _) = role {
                Some(layer.clone())
            } else {
                None
            }
        };
        self.roles.iter().filter_map(layer).collect()
    }

    /// A layer of the model that `layers` lacks is bypassed; a layer that the model lacks is new,
    /// and follows the one before it.
    pub(super) fn rebuild(&self, layers: &[Layer], builder: &mut Builder) -> Result<(), String> {
        let graph = &self.model.graph;
        let own = self.layers();
        let mut moved = vec![0; graph.nodes.len()];
        for (id, (node, role)) in graph.nodes.iter().zip(&self.roles).enumerate() {
            let inputs: Vec<NodeId> = node.inputs.iter().map(|&input| moved[input]).collect();
            moved[id] = match role {
                Role::Kept => builder.push(&node.name, node.op.clone(), &inputs, &node.shape),
                Role::Absorbed => inputs.first().copied().unwrap_or(0),
                Role::Filled(value) => builder.filled(&node.name, *value, &node.shape),
                Role::Random => builder.random(&node.name, Weights::default(), &node.shape),
                Role::Layer(original, activation) => {
                    match layers.iter().position(|layer| layer.name == original.name) {
                        None => inputs[0],
                        Some(position) => {
                            let mut y = self.rebuild_layer(
                                id,
                                *activation,
                                &layers[position],
                                inputs[0],
                                builder,
                            );
                            let is_new =
                                |layer: &&Layer| own.iter().all(|known| known.name != layer.name);
                            for added in layers[position + 1..].iter().take_while(is_new) {
                                y = builder.append(added, y)?;
                            }
                            y
                        }
                    }
                }
            };
        }
        builder.graph.output = moved[graph.output];
        Ok(())
    }

    fn rebuild_layer(
        &self,
        id: NodeId,
        activation: Option<NodeId>,
        layer: &Layer,
        x: NodeId,
        builder: &mut Builder,
    ) -> NodeId {
        let nodes = &self.model.graph.nodes;
        let node = &nodes[id];
        let y = match layer.kind {
            Kind::Conv { .. } | Kind::Dense { .. } => builder.weighted(
                layer,
                node.op.clone(),
                x,
                &nodes[node.inputs[1]].shape,
                &node.shape,
            ),
            Kind::BatchNorm => builder.batch_norm(&layer.name, node.op.clone(), x),
            Kind::Dropout { rate } => {
                builder.push(&layer.name, Op::Dropout { rate }, &[x], &node.shape)
            }
            _ => x,
        };
        builder.note_shapes(layer, x, y);
        match activation.map(|id| &nodes[id]) {
            Some(own) if layer.activation == Activation::Imported => {
                builder.push(&own.name, own.op.clone(), &[y], &own.shape)
            }
            _ => builder.activate(layer, y, builder.neuron_axis(y)),
        }
    }
}

fn roles(model: &Model) -> Vec<Role> {
    let graph = &model.graph;
    // The steps of a recurrent layer must stay alike, so none of their nodes is a layer.
    let is_recurrent = |name: &str| {
        model
            .recurrent
            .iter()
            .any(|layer| name.starts_with(&format!("{}/", layer.name)))
    };
    let readers = graph.readers();
    let mut roles = vec![Role::Kept; graph.nodes.len()];
    // Constants that act before the first weights are preprocessing, and are not learnt.
    let mut follows_weights = vec![false; graph.nodes.len()];
    let activation_of = |id: NodeId| match graph.nodes[id].op {
        Op::Unary(function) if function.is_activation() => Some(Activation::of(function)),
        _ => None,
    };
    for (id, node) in graph.nodes.iter().enumerate() {
        let weighted = matches!(node.op, Op::Conv { .. } | Op::Dense | Op::BatchNorm { .. });
        follows_weights[id] = weighted || node.inputs.iter().any(|&input| follows_weights[input]);
        let stands_alone = !is_recurrent(&node.name);
        let owns_weights = stands_alone
            && node
                .inputs
                .iter()
                .skip(1)
                .all(|&input| readers[input].len() == 1);
        let kind = match node.op {
            Op::Conv { window, .. } if owns_weights => {
                let padding = if window.pad_after == [0; 2] {
                    Padding::Valid
                } else {
                    Padding::Same
                };
                Kind::Conv {
                    filters: node.shape[1],
                    kernel: window.kernel[0],
                    stride: window.stride[0],
                    padding,
                }
            }
            Op::Dense if owns_weights => Kind::Dense {
                units: graph.nodes[node.inputs[1]].shape[0],
            },
            Op::BatchNorm { .. } => Kind::BatchNorm,
            Op::Dropout { rate } => Kind::Dropout { rate },
            Op::Unary(_)
                if stands_alone
                    && follows_weights[id]
                    && roles[id] == Role::Kept
                    && activation_of(id).is_some() =>
            {
                Kind::Activation
            }
            _ => {
                for position in (0..node.inputs.len()).filter(|_| follows_weights[id]) {
                    if let Some(role) = loose_parameter(graph, id, position) {
                        roles[node.inputs[position]] = role;
                    }
                }
                continue;
            }
        };
        let mut layer = Layer::new(&*node.name, kind);
        if let Some(weights) = &mut layer.weights {
            weights.bias = node.inputs.len() > 2;
        }
        for &input in node
            .inputs
            .iter()
            .skip(1)
            .filter(|&&input| readers[input].len() == 1)
        {
            roles[input] = Role::Absorbed;
        }
        let activation = match readers[id][..] {
            _ if kind == Kind::Activation => Some(id),
            [reader] if weighted && activation_of(reader).is_some() => {
                roles[reader] = Role::Absorbed;
                Some(reader)
            }
            _ => None,
        };
        layer.activation = activation
            .and_then(activation_of)
            .unwrap_or(Activation::Linear);
        roles[id] = Role::Layer(layer, activation);
    }
    roles
}

/// ONNX does not say which constants were learnt. This takes as learnt any with varied, moderate
/// values, which leaves out masks, paddings and single factors.
fn loose_parameter(graph: &Graph, reader: NodeId, position: usize) -> Option<Role> {
    let node = &graph.nodes[reader];
    let values = graph.nodes[node.inputs[position]].constant()?;
    let varied = || {
        let mut distinct: Vec<u32> = values.iter().map(|value| value.to_bits()).collect();
        distinct.sort_unstable();
        distinct.dedup();
        distinct.len() > 1
            && 2 * distinct.len() > values.len().min(64)
            && values.iter().all(|value| value.abs() < 1e3)
    };
    let corrects_a_pool = node
        .inputs
        .iter()
        .any(|&input| matches!(graph.nodes[input].op, Op::AveragePool(_)));
    match (&node.op, position) {
        (Op::Conv { .. } | Op::Dense, 1) => Some(Role::Random),
        (Op::Conv { .. } | Op::Dense, 2) => Some(Role::Filled(0.0)),
        _ if corrects_a_pool || !varied() => None,
        (Op::MatMul, _) => Some(Role::Random),
        (Op::Binary(Binary::Mul), _) => Some(Role::Filled(1.0)),
        (Op::Binary(Binary::Add) | Op::Concat { .. }, _) => Some(Role::Filled(0.0)),
        _ => None,
    }
}
