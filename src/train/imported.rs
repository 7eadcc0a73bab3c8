//! A model's architecture as recipe layers, and its graph rebuilt from layers that may have
//! changed.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::builder::Builder;
use super::digest::Digest;
use super::initialiser::Initialiser;
use super::layer::{Activation, Kind, Layer, Padding, Weights};
use crate::model::{Backbone, Binary, Graph, Model, Node, NodeId, Op};

/// A constant counts as varied if most of its values differ, or at least this many do.
const ENOUGH_DISTINCT_VALUES: usize = 33;
/// A constant with a value as large as this is taken for a mask, and not for learnt weights.
const MASK_MAGNITUDE: f32 = 1e3;

/// The weights that a training of a model's own layers begins with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Random,
    /// The model's, except in its last layer with weights.
    Backbone,
    Model,
}

impl Start {
    pub(super) fn is_random(&self) -> bool {
        *self == Self::Random
    }
}

#[derive(Debug)]
pub struct Architecture {
    /// The layers that are trained.
    pub model: Model,
    /// The frozen layers before those, if there are any.
    pub backbone: Option<Backbone>,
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
    /// The main node of a layer.
    Layer {
        layer: Layer,
        activation: Option<NodeId>,
    },
    /// A weight or activation that its layer makes anew.
    Absorbed,
    /// A learnt constant outside any layer, such as a layer norm's scale, and the value it starts
    /// at.
    Filled(f32),
    /// Weights outside any layer, such as those that the steps of a recurrent layer share.
    Random,
}

impl Architecture {
    pub fn of(model: &Model, backbone: Option<Backbone>) -> Self {
        let whole = Model {
            graph: model.graph.pruned(),
            ..model.clone()
        };
        let digest = digest(&whole);
        let model = backbone
            .as_ref()
            .map_or(whole, |backbone| backbone.rest.clone());
        Self {
            digest,
            roles: RoleFinder::roles(&model),
            model,
            backbone,
        }
    }

    pub fn layers(&self, start: Start) -> Vec<Layer> {
        let mut layers = Vec::new();
        for role in &self.roles {
            if let Role::Layer { layer, .. } = role {
                layers.push(layer.clone());
            }
        }
        let fresh_layers = match start {
            Start::Random => return layers,
            Start::Backbone => 1,
            Start::Model => 0,
        };
        let weights = layers.iter_mut().filter_map(|layer| layer.weights.as_mut());
        for weights in weights.rev().skip(fresh_layers) {
            weights.initialiser = Initialiser::Model;
        }
        layers
    }

    /// A layer of the model that `layers` lacks is bypassed; a layer that the model lacks is new,
    /// and follows the one before it.
    pub(super) fn rebuild(
        &self,
        layers: &[Layer],
        start: Start,
        builder: &mut Builder,
    ) -> Result<(), String> {
        let graph = &self.model.graph;
        let original_layers = self.layers(start);
        // For each node of the model, the node that stands for it in the new graph.
        let mut moved = vec![0; graph.nodes.len()];
        for (id, (node, role)) in graph.nodes.iter().zip(&self.roles).enumerate() {
            let inputs: Vec<NodeId> = node.inputs.iter().map(|&input| moved[input]).collect();
            moved[id] = match role {
                Role::Kept => builder.push(&node.name, node.op.clone(), &inputs, &node.shape),
                Role::Absorbed => inputs.first().copied().unwrap_or(0),
                Role::Filled(value) => builder.filled(&node.name, *value, &node.shape),
                Role::Random => builder.random(&node.name, Weights::default(), &node.shape),
                Role::Layer { layer, activation } => {
                    let mut x = inputs[0];
                    if let Some(position) = position_of(&layer.name, layers) {
                        let layer = &layers[position];
                        let y = self.rebuild_layer(id, layer, start, x, builder);
                        builder.note_if_shape_preserving(layer, x, y);
                        x = self.activate(*activation, layer, y, builder);
                        let new_layers = layers[position + 1..]
                            .iter()
                            .take_while(|next| position_of(&next.name, &original_layers).is_none());
                        for new_layer in new_layers {
                            x = builder.append(new_layer, x)?;
                        }
                    }
                    x
                }
            };
            if matches!(role, Role::Filled(_) | Role::Random) && start != Start::Random {
                builder.graph.nodes[moved[id]].op = node.op.clone();
            }
        }
        builder.graph.output = moved[graph.output];
        Ok(())
    }

    /// Adds `layer` after `x`, with the operation and shapes of the model's node `id`.
    fn rebuild_layer(
        &self,
        id: NodeId,
        layer: &Layer,
        start: Start,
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
                return builder.push(&layer.name, Op::Dropout { rate }, &[x], &node.shape);
            }
            _ => return x,
        };
        let keeps_weights = match layer.weights {
            Some(weights) => weights.initialiser == Initialiser::Model,
            None => start != Start::Random,
        };
        if keeps_weights {
            let fresh = builder.graph.nodes[y].inputs.clone();
            for (&fresh, &own) in fresh.iter().zip(&node.inputs).skip(1) {
                builder.graph.nodes[fresh].op = nodes[own].op.clone();
            }
        }
        y
    }

    /// Adds the activation of `layer` after `y`. The model has it in the node `activation`.
    fn activate(
        &self,
        activation: Option<NodeId>,
        layer: &Layer,
        y: NodeId,
        builder: &mut Builder,
    ) -> NodeId {
        match activation.map(|id| &self.model.graph.nodes[id]) {
            Some(original) if layer.activation == Activation::Imported => {
                builder.push(&original.name, original.op.clone(), &[y], &original.shape)
            }
            _ => builder.activate(layer, y),
        }
    }
}

fn position_of(name: &str, layers: &[Layer]) -> Option<usize> {
    layers.iter().position(|layer| layer.name == name)
}

/// Part of a job's digest, so the `Debug` text of what it hashes must stay the same.
fn digest(model: &Model) -> Digest {
    let mut hasher = Sha256::new();
    hasher.update(format!(
        "{:?}{:?}{:?}",
        model.head, model.input, model.output
    ));
    graph_digest(hasher, &model.graph)
}

pub(super) fn graph_digest(mut hasher: Sha256, graph: &Graph) -> Digest {
    for node in &graph.nodes {
        hasher.update(format!("{:?}{:?}{:?}", node.name, node.inputs, node.shape));
        match &node.op {
            Op::Constant(values) => hasher.update(bytemuck::cast_slice(values)),
            op => hasher.update(format!("{op:?}")),
        }
    }
    Digest::of(hasher)
}

/// Goes through a model's nodes in order, and gives each its role.
struct RoleFinder<'a> {
    model: &'a Model,
    readers: Vec<Vec<NodeId>>,
    /// Whether each node has weights or depends on one that has. Constants that act before the
    /// first weights are preprocessing, and are not learnt.
    follows_weights: Vec<bool>,
    roles: Vec<Role>,
}

impl<'a> RoleFinder<'a> {
    fn roles(model: &'a Model) -> Vec<Role> {
        let nodes = &model.graph.nodes;
        let mut follows_weights = vec![false; nodes.len()];
        for (id, node) in nodes.iter().enumerate() {
            follows_weights[id] =
                has_weights(node) || node.inputs.iter().any(|&input| follows_weights[input]);
        }
        let mut finder = Self {
            model,
            readers: model.graph.readers(),
            follows_weights,
            roles: vec![Role::Kept; nodes.len()],
        };
        for id in 0..nodes.len() {
            if let Some(kind) = finder.layer_kind(id) {
                finder.mark_layer(id, kind);
            } else if finder.follows_weights[id] {
                finder.mark_loose_parameters(id);
            }
        }
        finder.roles
    }

    fn node(&self, id: NodeId) -> &'a Node {
        &self.model.graph.nodes[id]
    }

    /// The kind of the layer whose main node is `id`, if there is one.
    fn layer_kind(&self, id: NodeId) -> Option<Kind> {
        let node = self.node(id);
        match node.op {
            Op::Conv { window, .. } if self.owns_weights(node) => Some(Kind::Conv {
                filters: node.shape[1],
                kernel: window.kernel[0],
                stride: window.stride[0],
                padding: if window.pad_after == [0; 2] {
                    Padding::Valid
                } else {
                    Padding::Same
                },
            }),
            Op::Dense if self.owns_weights(node) => Some(Kind::Dense {
                units: self.node(node.inputs[1]).shape[0],
            }),
            Op::BatchNorm { .. } => Some(Kind::BatchNorm),
            Op::Dropout { rate } => Some(Kind::Dropout { rate }),
            Op::Unary(_) if self.is_separate_activation(id) => Some(Kind::Activation),
            _ => None,
        }
    }

    /// The steps of a recurrent layer must stay alike, so none of their nodes is a layer.
    fn is_recurrent(&self, node: &Node) -> bool {
        let mut layers = self.model.recurrent.iter();
        layers.any(|layer| node.name.starts_with(&format!("{}/", layer.name)))
    }

    fn has_one_reader(&self, id: NodeId) -> bool {
        self.readers[id].len() == 1
    }

    fn owns_weights(&self, node: &Node) -> bool {
        let mut weights = node.inputs.iter().skip(1);
        !self.is_recurrent(node) && weights.all(|&input| self.has_one_reader(input))
    }

    /// Whether `id` is an activation that the layer before it has not taken for its own.
    fn is_separate_activation(&self, id: NodeId) -> bool {
        let node = self.node(id);
        activation_of(node).is_some()
            && !self.is_recurrent(node)
            && self.follows_weights[id]
            && self.roles[id] == Role::Kept
    }

    fn mark_layer(&mut self, id: NodeId, kind: Kind) {
        let node = self.node(id);
        let mut layer = Layer::new(&*node.name, kind);
        if let Some(weights) = &mut layer.weights {
            weights.bias = node.inputs.len() > 2;
        }
        for &input in node.inputs.iter().skip(1) {
            if self.has_one_reader(input) {
                self.roles[input] = Role::Absorbed;
            }
        }
        let activation = match self.readers[id][..] {
            _ if kind == Kind::Activation => Some(id),
            [reader] if has_weights(node) && activation_of(self.node(reader)).is_some() => {
                self.roles[reader] = Role::Absorbed;
                Some(reader)
            }
            _ => None,
        };
        layer.activation = activation
            .and_then(|id| activation_of(self.node(id)))
            .unwrap_or(Activation::Linear);
        self.roles[id] = Role::Layer { layer, activation };
    }

    fn mark_loose_parameters(&mut self, reader: NodeId) {
        let node = self.node(reader);
        for (position, &input) in node.inputs.iter().enumerate() {
            if let Some(role) = loose_parameter(&self.model.graph, node, position) {
                self.roles[input] = role;
            }
        }
    }
}

fn has_weights(node: &Node) -> bool {
    matches!(node.op, Op::Conv { .. } | Op::Dense | Op::BatchNorm { .. })
}

fn activation_of(node: &Node) -> Option<Activation> {
    match node.op {
        Op::Unary(function) if function.is_activation() => Some(Activation::of(function)),
        _ => None,
    }
}

/// The role of the input at `position` of a node that is no layer, if it is a learnt constant.
fn loose_parameter(graph: &Graph, reader: &Node, position: usize) -> Option<Role> {
    let values = graph.nodes[reader.inputs[position]].constant()?;
    let corrects_a_pool = reader
        .inputs
        .iter()
        .any(|&input| matches!(graph.nodes[input].op, Op::AveragePool(_)));
    match (&reader.op, position) {
        // The weights and the bias.
        (Op::Conv { .. } | Op::Dense, 1) => Some(Role::Random),
        (Op::Conv { .. } | Op::Dense, 2) => Some(Role::Filled(0.0)),
        _ if corrects_a_pool || !looks_learnt(values) => None,
        (Op::MatMul, _) => Some(Role::Random),
        (Op::Binary(Binary::Mul), _) => Some(Role::Filled(1.0)),
        (Op::Binary(Binary::Add) | Op::Concat { .. }, _) => Some(Role::Filled(0.0)),
        _ => None,
    }
}

/// ONNX does not say which constants were learnt. This takes as learnt any with varied, moderate
/// values, which leaves out masks, paddings and single factors.
fn looks_learnt(values: &[f32]) -> bool {
    let mut bits: Vec<u32> = values.iter().map(|value| value.to_bits()).collect();
    bits.sort_unstable();
    bits.dedup();
    let distinct = bits.len();
    let is_varied = 2 * distinct > values.len() || distinct >= ENOUGH_DISTINCT_VALUES;
    distinct > 1 && is_varied && values.iter().all(|value| value.abs() < MASK_MAGNITUDE)
}
