//! Small, storable descriptions of a change to a graph.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stream::Stream;
use super::{Binary, Graph, Node, NodeId, Op, Unary};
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
    /// Rounds the weights and biases of every linear layer to bfloat16, up or down at random.
    RoundToBfloat16 {
        seed: u64,
    },
    /// For each `(neuron, source, factor)`, the neuron takes the source's value times the factor.
    Rewire {
        after: Name,
        axis: usize,
        neurons: Vec<(usize, usize, f32)>,
    },
    /// Whatever read `node` reads the earlier node `with`.
    Replace {
        node: Name,
        with: Name,
    },
    /// Runs the layer from `first` to `last` a second time, on its own output.
    Repeat {
        first: Name,
        last: Name,
    },
    Activate {
        after: Name,
        activation: Activation,
    },
    /// Multiplies each value by a draw from N(`factor`, `deviation`^2), the same for every image.
    ScaleValues {
        after: Name,
        factor: f32,
        deviation: f32,
        seed: u64,
    },
    RoundValues {
        after: Name,
        step: f32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Relu,
    Tanh,
    Softplus,
}

impl Graph {
    /// The graph with `edits` applied in turn. Untouched constants stay shared.
    pub fn patched(&self, edits: &[Edit]) -> Result<Graph> {
        Ok(self.with_edits(edits)?.pruned())
    }

    /// The same, but nodes that nothing reads any more stay in.
    pub fn with_edits(&self, edits: &[Edit]) -> Result<Graph> {
        let apply = |graph: Graph, (nth, edit): (usize, &Edit)| {
            graph
                .edited(edit, &format!("mutaug/edit{nth}"))
                .ok_or_else(|| {
                    Error::Input(format!("this change does not fit the model: {edit:?}"))
                })
        };
        edits.iter().enumerate().try_fold(self.clone(), apply)
    }

    /// For each `(node, mark)`, whatever read the node reads it through an identity called `mark`.
    pub fn marked<'a>(&self, marks: impl IntoIterator<Item = (&'a str, Name)>) -> Graph {
        marks.into_iter().fold(self.clone(), |graph, (node, mark)| {
            graph
                .clone()
                .spliced(node, |graph, x, shape| {
                    Some(graph.push(mark, Op::Reshape, &[x], shape))
                })
                .unwrap_or(graph)
        })
    }

    fn edited(self, edit: &Edit, name: &str) -> Option<Graph> {
        match edit {
            Edit::ScaleWeights {
                weights,
                rows,
                count,
                factor,
                deviation,
                seed,
            } => self.reweighted(weights, rows, |values, width| {
                let mut stream = Stream(*seed);
                let mut chosen: Vec<usize> = rows
                    .iter()
                    .flat_map(|row| row * width..(row + 1) * width)
                    .collect();
                stream.shuffle(&mut chosen, *count);
                chosen
                    .iter()
                    .take(*count)
                    .for_each(|&at| values[at] *= factor + deviation * stream.normal());
            }),
            Edit::ShuffleWeights {
                weights,
                rows,
                seed,
            } => self.reweighted(weights, rows, |values, width| {
                let mut stream = Stream(*seed);
                rows.iter()
                    .for_each(|row| stream.shuffle(&mut values[row * width..][..width], width));
            }),
            Edit::RoundWeights {
                weights,
                rows,
                step,
            } => self.reweighted(weights, rows, |values, width| {
                rows.iter()
                    .flat_map(|row| row * width..(row + 1) * width)
                    .for_each(|at| values[at] = (values[at] / step).round() * step);
            }),
            Edit::RoundToBfloat16 { seed } => Some(self.in_bfloat16(Stream(*seed))),
            Edit::Rewire {
                after,
                axis,
                neurons,
            } => self.spliced(after, |graph, x, shape| {
                let length = *shape.get(*axis)?;
                let (mut sources, mut factors): (Vec<f32>, _) =
                    ((0..length).map(|at| at as f32).collect(), vec![1.0; length]);
                for &(neuron, source, factor) in neurons {
                    (*sources.get_mut(neuron)?, factors[neuron]) =
                        ((source < length).then_some(source as f32)?, factor);
                }
                let sources = graph.constant(format!("{name}/sources"), sources, &[length]);
                let factors = graph.constant(format!("{name}/factors"), factors, &[length]);
                Some(graph.push(
                    name,
                    Op::Rewire { axis: *axis },
                    &[x, sources, factors],
                    shape,
                ))
            }),
            Edit::Replace { node, with } => self.spliced(node, |graph, _, shape| {
                graph
                    .find(with)
                    .filter(|&id| graph.nodes[id].shape == shape)
            }),
            Edit::Repeat { first, last } => self.spliced(last, |graph, last, _| {
                graph.repeat(graph.find(first)?, last, name)
            }),
            Edit::Activate { after, activation } => self.spliced(after, |graph, x, shape| {
                let function = match activation {
                    Activation::Relu => Unary::Relu,
                    Activation::Tanh => Unary::Tanh,
                    Activation::Softplus => Unary::Softplus,
                };
                Some(graph.push(name, Op::Unary(function), &[x], shape))
            }),
            Edit::ScaleValues {
                after,
                factor,
                deviation,
                seed,
            } => self.spliced(after, |graph, x, shape| {
                let mut stream = Stream(*seed);
                let factors: Vec<f32> = (0..shape.iter().product())
                    .map(|_| factor + deviation * stream.normal())
                    .collect();
                let factors = graph.constant(format!("{name}/factors"), factors, shape);
                Some(graph.push(name, Op::Binary(Binary::Mul), &[x, factors], shape))
            }),
            Edit::RoundValues { after, step } => self.spliced(after, |graph, x, shape| {
                let step = graph.constant(format!("{name}/step"), [*step], &[1]);
                let steps = graph.push(
                    format!("{name}/steps"),
                    Op::Binary(Binary::Div),
                    &[x, step],
                    shape,
                );
                let whole = graph.push(
                    format!("{name}/round"),
                    Op::Unary(Unary::Round),
                    &[steps],
                    shape,
                );
                Some(graph.push(name, Op::Binary(Binary::Mul), &[whole, step], shape))
            }),
        }
    }

    /// Lets `change` edit a copy of a weight tensor, given the length of its rows.
    fn reweighted(
        mut self,
        name: &str,
        rows: &[usize],
        change: impl FnOnce(&mut [f32], usize),
    ) -> Option<Graph> {
        let node = self.find(name).map(|id| &mut self.nodes[id])?;
        let (mut values, height) = (node.constant()?.to_vec(), *node.shape.first()?);
        rows.iter()
            .all(|&row| row < height)
            .then(|| change(&mut values, node.size() / height))?;
        node.op = Op::Constant(values.into());
        Some(self)
    }

    fn in_bfloat16(mut self, mut stream: Stream) -> Graph {
        let linear = self
            .nodes
            .iter()
            .filter(|node| matches!(node.op, Op::Conv { .. } | Op::Dense));
        let weights: std::collections::BTreeSet<NodeId> = linear
            .flat_map(|node| node.inputs[1..].iter().copied())
            .collect();
        for id in weights {
            if let Op::Constant(values) = &mut self.nodes[id].op {
                *values = values
                    .iter()
                    .map(|value| {
                        f32::from_bits(
                            (value.to_bits() + (stream.next() >> 48) as u32) & 0xffff_0000,
                        )
                    })
                    .collect();
            }
        }
        self
    }

    /// Lets `insert` add nodes behind the node `after`; later nodes read what it returns instead.
    fn spliced(
        mut self,
        after: &str,
        insert: impl FnOnce(&mut Graph, NodeId, &[usize]) -> Option<NodeId>,
    ) -> Option<Graph> {
        let (after, output) = (self.find(after)?, self.output);
        let (rest, shape) = (
            self.nodes.split_off(after + 1),
            self.nodes[after].shape.clone(),
        );
        let substitute = insert(&mut self, after, &shape)?;
        let added = self.nodes.len() - after - 1;
        let moved = |id: NodeId| {
            if id == after {
                substitute
            } else {
                id + if id > after { added } else { 0 }
            }
        };
        self.nodes.extend(rest.into_iter().map(|node| Node {
            inputs: node.inputs.iter().copied().map(moved).collect(),
            ..node
        }));
        Some(Graph {
            output: moved(output),
            ..self
        })
    }

    fn repeat(&mut self, first: NodeId, last: NodeId, name: &str) -> Option<NodeId> {
        (self.nodes[*self.nodes[first].inputs.first()?].shape == self.nodes[last].shape)
            .then_some(())?;
        let mut copies = vec![None; last + 1];
        for id in first..=last {
            let node = self.nodes[id].clone();
            let mut inputs: Vec<NodeId> = node
                .inputs
                .iter()
                .map(|&input| copies[input].unwrap_or(input))
                .collect();
            if id == first {
                inputs[0] = last;
            }
            if inputs != node.inputs {
                copies[id] = Some(self.push(
                    format!("{name}/{}", node.name),
                    node.op,
                    &inputs,
                    &node.shape,
                ));
            }
        }
        copies[last]
    }
}
