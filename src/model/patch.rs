//! Small, storable descriptions of a change to a graph.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::compression::{BFLOAT16_BITS, prune_weights, quantise_weights, round_mantissas};
use super::stream::Stream;
use super::{Binary, Graph, NodeId, Op, Unary};
use crate::{Error, Result};

type Name = Arc<str>;

/// One change. Nodes are given by name. `rows` are positions on the first axis of a weight tensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "edit", rename_all = "snake_case")]
pub enum Edit {
    /// Multiplies `count` random weights of `rows` by a draw from N(`factor`, `deviation`^2) each.
    ScaleWeights {
        weights: Name,
        rows: Vec<usize>,
        count: usize,
        factor: f32,
        deviation: f32,
        seed: u64,
    },
    /// Shuffles the weights within each of `rows`.
    ShuffleWeights {
        weights: Name,
        rows: Vec<usize>,
        seed: u64,
    },
    /// Rounds to multiples of `step`.
    RoundWeights {
        weights: Name,
        rows: Vec<usize>,
        step: f32,
    },
    /// Rounds the weights and biases of every linear layer to `bits` of mantissa, up or down at
    /// random.
    #[serde(alias = "round_to_bfloat16")]
    RoundMantissas {
        #[serde(default = "bits_of_bfloat16")]
        bits: u32,
        seed: u64,
    },
    /// Gives some of the neurons along `axis` other values.
    Rewire {
        after: Name,
        axis: usize,
        neurons: Vec<Connection>,
    },
    /// Whatever read `node` reads the earlier node `with`.
    Replace { node: Name, with: Name },
    /// Runs the layer from `first` to `last` a second time, on its own output.
    Repeat { first: Name, last: Name },
    /// Adds an activation function.
    Activate { after: Name, activation: Activation },
    /// Multiplies each value by a draw from N(`factor`, `deviation`^2), the same for every image.
    ScaleValues {
        after: Name,
        factor: f32,
        deviation: f32,
        seed: u64,
    },
    /// Rounds each value to a multiple of `step`.
    RoundValues { after: Name, step: f32 },
    /// Puts `values` at `positions` in the flattened tensor.
    SetWeights {
        weights: Name,
        positions: Vec<usize>,
        values: Vec<f32>,
    },
    /// Rounds the weights of every linear layer to `bits`.
    QuantiseWeights { bits: u32, per_channel: bool },
    /// Sets the smallest weights of every linear layer to zero.
    PruneWeights { share: f32 },
    /// Keeps each value from `low` to `high`.
    ClipValues { after: Name, low: f32, high: f32 },
    /// A value above `limit` comes back in from `-limit`, as an integer that overflows does.
    WrapValues { after: Name, limit: f32 },
    /// Gives all the slices along `axis` other values.
    MapChannels {
        after: Name,
        axis: usize,
        channels: Vec<ChannelMap>,
    },
    /// Moves a pixel of a convolution's or a pooling's padding from the start to the end.
    MovePadding { node: Name },
}

fn bits_of_bfloat16() -> u32 {
    BFLOAT16_BITS
}

/// A channel takes the values of the channel `source`, times `gain` and plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelMap {
    pub source: usize,
    pub gain: f32,
    pub offset: f32,
}

/// The `neuron` takes the value of the neuron `source`, times `factor`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredConnection", into = "StoredConnection")]
pub struct Connection {
    pub neuron: usize,
    pub source: usize,
    pub factor: f32,
}

/// Run folders and messages show a connection as its three fields in order.
type StoredConnection = (usize, usize, f32);

impl From<StoredConnection> for Connection {
    fn from((neuron, source, factor): StoredConnection) -> Self {
        Self {
            neuron,
            source,
            factor,
        }
    }
}

impl From<Connection> for StoredConnection {
    fn from(connection: Connection) -> Self {
        (connection.neuron, connection.source, connection.factor)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        StoredConnection::from(*self).fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Relu,
    Tanh,
    Softplus,
}

impl Activation {
    fn function(self) -> Unary {
        match self {
            Self::Relu => Unary::Relu,
            Self::Tanh => Unary::Tanh,
            Self::Softplus => Unary::Softplus,
        }
    }
}

impl Edit {
    /// Whether all its numbers are finite. JSON can store no others.
    pub fn is_finite(&self) -> bool {
        match self {
            Self::ScaleWeights {
                factor, deviation, ..
            }
            | Self::ScaleValues {
                factor, deviation, ..
            } => factor.is_finite() && deviation.is_finite(),
            Self::RoundWeights { step, .. } | Self::RoundValues { step, .. } => step.is_finite(),
            Self::Rewire { neurons, .. } => neurons.iter().all(|neuron| neuron.factor.is_finite()),
            Self::SetWeights { values, .. } => values.iter().all(|value| value.is_finite()),
            Self::PruneWeights { share } => share.is_finite(),
            Self::WrapValues { limit, .. } => limit.is_finite(),
            Self::ClipValues { low, high, .. } => low.is_finite() && high.is_finite(),
            Self::MapChannels { channels, .. } => channels
                .iter()
                .all(|channel| channel.gain.is_finite() && channel.offset.is_finite()),
            Self::ShuffleWeights { .. }
            | Self::QuantiseWeights { .. }
            | Self::MovePadding { .. }
            | Self::RoundMantissas { .. }
            | Self::Replace { .. }
            | Self::Repeat { .. }
            | Self::Activate { .. } => true,
        }
    }

    fn does_not_fit(&self) -> Error {
        let change = match self {
            // There can be millions of values.
            Self::SetWeights { weights, .. } => format!("new values for {weights:?}"),
            _ => format!("{self:?}"),
        };
        Error::Input(format!("this change does not fit the model: {change}"))
    }
}

impl Graph {
    /// The graph with `edits` applied in turn. Untouched constants stay shared.
    pub fn patched(&self, edits: &[Edit]) -> Result<Graph> {
        Ok(self.with_edits(edits)?.pruned())
    }

    /// The same, but nodes that nothing reads any more stay in.
    pub fn with_edits(&self, edits: &[Edit]) -> Result<Graph> {
        let mut graph = self.clone();
        for (nth, edit) in edits.iter().enumerate() {
            let name = format!("mutaug/edit{nth}");
            graph = apply(graph, edit, &name).ok_or_else(|| edit.does_not_fit())?;
        }
        Ok(graph)
    }

    /// For each `(node, mark)`, whatever read the node reads it through an identity called `mark`.
    /// Nodes that the graph lacks are skipped.
    pub fn marked<'a>(&self, marks: impl IntoIterator<Item = (&'a str, Name)>) -> Graph {
        let mut graph = self.clone();
        for (node, mark) in marks {
            let marked = splice(graph.clone(), node, |graph, input| {
                Some(push_elementwise(graph, mark, Op::Reshape, &[input]))
            });
            graph = marked.unwrap_or(graph);
        }
        graph
    }
}

/// The edited graph, or `None` if the edit does not fit. New nodes are named after `name`.
fn apply(graph: Graph, edit: &Edit, name: &str) -> Option<Graph> {
    match edit {
        Edit::ScaleWeights {
            weights,
            rows,
            count,
            factor,
            deviation,
            seed,
        } => edit_rows(graph, weights, rows, |values, width| {
            let mut stream = Stream(*seed);
            let mut positions: Vec<usize> = positions_in(rows, width).collect();
            stream.shuffle(&mut positions, *count);
            for &at in positions.iter().take(*count) {
                values[at] *= factor + deviation * stream.normal();
            }
        }),
        Edit::ShuffleWeights {
            weights,
            rows,
            seed,
        } => edit_rows(graph, weights, rows, |values, width| {
            let mut stream = Stream(*seed);
            for row in rows {
                stream.shuffle(&mut values[row * width..][..width], width);
            }
        }),
        Edit::RoundWeights {
            weights,
            rows,
            step,
        } => edit_rows(graph, weights, rows, |values, width| {
            for at in positions_in(rows, width) {
                values[at] = (values[at] / step).round() * step;
            }
        }),
        Edit::SetWeights {
            weights,
            positions,
            values,
        } => set_weights(graph, weights, positions, values),
        Edit::RoundMantissas { bits, seed } => round_mantissas(graph, *bits, Stream(*seed)),
        Edit::Rewire {
            after,
            axis,
            neurons,
        } => splice(graph, after, |graph, input| {
            push_rewire(graph, name, input, *axis, neurons)
        }),
        Edit::Replace { node, with } => splice(graph, node, |graph, replaced| {
            let with = graph.find(with)?;
            (graph.nodes[with].shape == graph.nodes[replaced].shape).then_some(with)
        }),
        Edit::Repeat { first, last } => splice(graph, last, |graph, last| {
            let first = graph.find(first)?;
            push_repeat(graph, name, first, last)
        }),
        Edit::Activate { after, activation } => splice(graph, after, |graph, input| {
            let op = Op::Unary(activation.function());
            Some(push_elementwise(graph, name, op, &[input]))
        }),
        Edit::ScaleValues {
            after,
            factor,
            deviation,
            seed,
        } => splice(graph, after, |graph, input| {
            let mut stream = Stream(*seed);
            let factors = (0..graph.nodes[input].size())
                .map(|_| factor + deviation * stream.normal())
                .collect();
            Some(push_scaling(graph, name, input, factors))
        }),
        Edit::RoundValues { after, step } => splice(graph, after, |graph, input| {
            Some(push_rounding(graph, name, input, *step))
        }),
        Edit::QuantiseWeights { bits, per_channel } => {
            Some(quantise_weights(graph, *bits, *per_channel))
        }
        Edit::PruneWeights { share } => Some(prune_weights(graph, *share)),
        Edit::ClipValues { after, low, high } => splice(graph, after, |graph, input| {
            let op = Op::Unary(Unary::Clip {
                min: *low,
                max: *high,
            });
            Some(push_elementwise(graph, name, op, &[input]))
        }),
        Edit::WrapValues { after, limit } => splice(graph, after, |graph, input| {
            let relu = Op::Unary(Unary::Relu);
            let positive = push_elementwise(graph, format!("{name}/positive"), relu, &[input]);
            let turns = push_rounding(graph, &format!("{name}/turns"), positive, 2.0 * limit);
            let subtract = Op::Binary(Binary::Sub);
            Some(push_elementwise(graph, name, subtract, &[input, turns]))
        }),
        Edit::MapChannels {
            after,
            axis,
            channels,
        } => splice(graph, after, |graph, input| {
            push_channel_maps(graph, name, input, *axis, channels)
        }),
        Edit::MovePadding { node } => move_padding(graph, node),
    }
}

/// The positions of all the values of `rows` in a flattened tensor.
fn positions_in(rows: &[usize], width: usize) -> impl Iterator<Item = usize> {
    rows.iter()
        .flat_map(move |row| row * width..(row + 1) * width)
}

/// If the tensor `weights` has all the `rows`, lets `change` edit a copy of its values. `change`
/// also gets the length of a row.
fn edit_rows(
    mut graph: Graph,
    weights: &str,
    rows: &[usize],
    change: impl FnOnce(&mut [f32], usize),
) -> Option<Graph> {
    let id = graph.find(weights)?;
    let tensor = &mut graph.nodes[id];
    let mut values = tensor.constant()?.to_vec();
    let height = *tensor.shape.first()?;
    if rows.iter().any(|&row| row >= height) {
        return None;
    }
    change(&mut values, tensor.size() / height);
    tensor.op = Op::Constant(values.into());
    Some(graph)
}

fn set_weights(
    mut graph: Graph,
    weights: &str,
    positions: &[usize],
    new_values: &[f32],
) -> Option<Graph> {
    if positions.len() != new_values.len() {
        return None;
    }
    let id = graph.find(weights)?;
    let tensor = &mut graph.nodes[id];
    let mut values = tensor.constant()?.to_vec();
    for (&position, &value) in positions.iter().zip(new_values) {
        *values.get_mut(position)? = value;
    }
    tensor.op = Op::Constant(values.into());
    Some(graph)
}

/// Lets `insert` add nodes behind the node `after`. Later nodes read what it returns instead.
fn splice(
    mut graph: Graph,
    after: &str,
    insert: impl FnOnce(&mut Graph, NodeId) -> Option<NodeId>,
) -> Option<Graph> {
    let after = graph.find(after)?;
    let output = graph.output;
    let mut later_nodes = graph.nodes.split_off(after + 1);
    let substitute = insert(&mut graph, after)?;
    let added = graph.nodes.len() - (after + 1);

    graph.output = output;
    let inputs = later_nodes.iter_mut().flat_map(|node| &mut node.inputs);
    for id in inputs.chain([&mut graph.output]) {
        if *id == after {
            *id = substitute;
        } else if *id > after {
            *id += added;
        }
    }
    graph.nodes.append(&mut later_nodes);
    Some(graph)
}

/// Appends a node that has the shape of its first input.
fn push_elementwise(graph: &mut Graph, name: impl Into<Name>, op: Op, inputs: &[NodeId]) -> NodeId {
    let shape = graph.nodes[inputs[0]].shape.clone();
    graph.push(name, op, inputs, &shape)
}

fn push_rewire(
    graph: &mut Graph,
    name: &str,
    input: NodeId,
    axis: usize,
    connections: &[Connection],
) -> Option<NodeId> {
    let length = *graph.nodes[input].shape.get(axis)?;
    let mut sources: Vec<f32> = (0..length).map(|neuron| neuron as f32).collect();
    let mut factors = vec![1.0; length];
    for connection in connections {
        if connection.neuron >= length || connection.source >= length {
            return None;
        }
        sources[connection.neuron] = connection.source as f32;
        factors[connection.neuron] = connection.factor;
    }
    let sources = graph.constant(format!("{name}/sources"), sources, &[length]);
    let factors = graph.constant(format!("{name}/factors"), factors, &[length]);
    let inputs = [input, sources, factors];
    Some(push_elementwise(graph, name, Op::Rewire { axis }, &inputs))
}

fn push_channel_maps(
    graph: &mut Graph,
    name: &str,
    input: NodeId,
    axis: usize,
    channels: &[ChannelMap],
) -> Option<NodeId> {
    let mut shape = graph.nodes[input].shape.clone();
    if shape.get(axis) != Some(&channels.len()) {
        return None;
    }
    let mut connections = Vec::new();
    for (neuron, channel) in channels.iter().enumerate() {
        connections.push(Connection {
            neuron,
            source: channel.source,
            factor: channel.gain,
        });
    }
    let scaled = push_rewire(graph, &format!("{name}/gains"), input, axis, &connections)?;
    shape.fill(1);
    shape[axis] = channels.len();
    let offsets: Vec<f32> = channels.iter().map(|channel| channel.offset).collect();
    let offsets = graph.constant(format!("{name}/offsets"), offsets, &shape);
    let add = Op::Binary(Binary::Add);
    Some(push_elementwise(graph, name, add, &[scaled, offsets]))
}

fn move_padding(mut graph: Graph, node: &str) -> Option<Graph> {
    let id = graph.find(node)?;
    let (Op::Conv { window, .. } | Op::MaxPool(window)) = &mut graph.nodes[id].op else {
        return None;
    };
    *window = window.with_moved_padding();
    Some(graph)
}

fn push_scaling(graph: &mut Graph, name: &str, input: NodeId, factors: Vec<f32>) -> NodeId {
    let shape = graph.nodes[input].shape.clone();
    let factors = graph.constant(format!("{name}/factors"), factors, &shape);
    graph.push(name, Op::Binary(Binary::Mul), &[input, factors], &shape)
}

fn push_rounding(graph: &mut Graph, name: &str, input: NodeId, step: f32) -> NodeId {
    let step = graph.constant(format!("{name}/step"), [step], &[1]);
    let divide = Op::Binary(Binary::Div);
    let steps = push_elementwise(graph, format!("{name}/steps"), divide, &[input, step]);
    let round = Op::Unary(Unary::Round);
    let whole_steps = push_elementwise(graph, format!("{name}/round"), round, &[steps]);
    push_elementwise(graph, name, Op::Binary(Binary::Mul), &[whole_steps, step])
}

/// Appends a copy of the nodes from `first` to `last` that reads `last`, and returns its end.
fn push_repeat(graph: &mut Graph, name: &str, first: NodeId, last: NodeId) -> Option<NodeId> {
    let input = *graph.nodes[first].inputs.first()?;
    if graph.nodes[input].shape != graph.nodes[last].shape {
        return None;
    }
    let mut copies = vec![None; last + 1];
    for id in first..=last {
        let node = graph.nodes[id].clone();
        let mut inputs: Vec<NodeId> = node
            .inputs
            .iter()
            .map(|&input| copies[input].unwrap_or(input))
            .collect();
        if id == first {
            inputs[0] = last;
        }
        // A node that does not depend on `first`, such as a weight, needs no copy.
        if inputs != node.inputs {
            let copy_name = format!("{name}/{}", node.name);
            copies[id] = Some(graph.push(copy_name, node.op, &inputs, &node.shape));
        }
    }
    copies[last]
}
