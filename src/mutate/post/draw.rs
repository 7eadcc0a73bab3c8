//! What an operator is told about a layer, and the faults that it can make there.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_distr::StandardNormal;

use super::fault::{Fault, Misfit, Scope, Strength};
use super::layers::{Layer, Site};
use crate::model::{CellKind, Connection, Edit, Graph, Node, NodeId, Op, Recurrent};
use crate::mutate::Role;
use crate::seeding::Random;

pub(super) const TOO_FEW_STEPS: &str = "the layer has too few time steps";
const NO_WEIGHTS: &str = "the layer has no weights";

/// What a layer computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LayerKind {
    /// A convolution. Its neurons are its output channels.
    Convolution,
    /// A fully connected layer.
    Dense,
    /// One direction of an LSTM.
    Lstm,
    /// One direction of a GRU.
    Gru,
}

/// One request for a fault in one layer.
///
/// It describes the layer, gives seeded random numbers and makes the [`Fault`]. The operator's
/// [`Scope`] decides which neurons that fault is in.
pub struct Draw<'a> {
    pub(super) graph: &'a Graph,
    pub(super) site: &'a Site,
    pub(super) scope: Scope,
    pub(super) role: Role,
    /// The neurons or time steps that belong to this role, in order.
    pub(super) units: &'a [usize],
    /// How many neurons a fault in [`Scope::Neurons`] changes in this layer.
    pub(super) neurons_to_change: usize,
    pub(super) strength: Strength,
    /// In a cell, so that the closure given to `edit_weights` can draw numbers too.
    pub(super) random: RefCell<&'a mut Random>,
}

/// Some rows of a weight tensor.
pub(super) struct WeightRows<'a> {
    pub tensor: &'a Node,
    pub rows: Vec<usize>,
}

impl Draw<'_> {
    /// The layer's name in mutant ids and reports, like `conv1`, `dense2` or `rnn1`.
    pub fn layer_name(&self) -> &str {
        self.site.id()
    }

    /// What the layer computes.
    pub fn layer_kind(&self) -> LayerKind {
        match self.site {
            Site::Layer(layer) => match self.graph.nodes[layer.linear].op {
                Op::Dense => LayerKind::Dense,
                _ => LayerKind::Convolution,
            },
            Site::Recurrent { layer, .. } => match layer.kind {
                CellKind::Lstm => LayerKind::Lstm,
                CellKind::Gru => LayerKind::Gru,
            },
        }
    }

    /// Whether this is a convolution or dense layer that no other layer follows.
    pub fn is_last_layer(&self) -> bool {
        matches!(self.site, Site::Layer(layer) if layer.is_last)
    }

    /// The number of neurons in the whole layer. For an LSTM or GRU it is the size of the state.
    pub fn neuron_count(&self) -> usize {
        match self.site {
            Site::Layer(layer) => layer.neurons,
            Site::Recurrent { layer, .. } => layer
                .steps
                .first()
                .and_then(|step| self.node_named(&step.hidden))
                .map_or(0, Node::size),
        }
    }

    /// The weights of the whole layer, neuron after neuron, without the biases. For an LSTM or GRU
    /// they are those that read the input.
    pub fn weights(&self) -> &[f32] {
        let tensor = match self.site {
            Site::Layer(layer) => Some(self.weight_tensor(layer)),
            Site::Recurrent { layer, .. } => {
                layer.weights.first().and_then(|name| self.node_named(name))
            }
        };
        match tensor.and_then(Node::constant) {
            Some(values) => values,
            None => &[],
        }
    }

    /// The one of the operator's strengths that this fault should have.
    pub fn strength(&self) -> Strength {
        self.strength
    }

    /// A random number that is at least 0 and less than 1.
    pub fn uniform(&self) -> f32 {
        self.random.borrow_mut().random()
    }

    /// A random number from the standard normal distribution.
    pub fn normal(&self) -> f32 {
        self.random.borrow_mut().sample(StandardNormal)
    }

    /// A random index below `end`, or 0 if `end` is 0.
    pub fn index_below(&self, end: usize) -> usize {
        self.random.borrow_mut().random_range(0..end.max(1))
    }

    /// A fault in the weights. `edit` is called once for each neuron in the scope, with a copy of
    /// the weights that lead into that neuron. In an LSTM or GRU it gets the rows of one matrix.
    ///
    /// It is a [`Misfit`] if no weight changes. Each changed weight is stored in the run folder, so
    /// on a large model a fault should change few.
    pub fn edit_weights(&self, mut edit: impl FnMut(&mut [f32])) -> Result<Fault, Misfit> {
        let WeightRows { tensor, rows } = match self.site {
            Site::Layer(layer) => WeightRows {
                tensor: self.weight_tensor(layer),
                rows: self.neurons_in_scope()?,
            },
            Site::Recurrent { .. } => self.pick_matrix()?,
        };
        let original = tensor.constant().ok_or(Misfit::new(NO_WEIGHTS))?;
        let width: usize = tensor.shape[1..].iter().product();
        let mut positions = Vec::new();
        let mut values = Vec::new();
        for row in rows {
            let start = row * width;
            let mut edited = original[start..start + width].to_vec();
            edit(&mut edited);
            for (position, value) in (start..).zip(edited) {
                if value != original[position] {
                    positions.push(position);
                    values.push(value);
                }
            }
        }
        if positions.is_empty() {
            return Err(Misfit::new("it changes no weight"));
        }
        Ok(Fault(Edit::SetWeights {
            weights: tensor.name.clone(),
            positions,
            values,
        }))
    }

    /// A fault that multiplies the outputs of the neurons in the scope by `factor`, after their
    /// activation unless a residual sum comes before that. In an LSTM or GRU it multiplies the
    /// hidden state at one time step.
    pub fn scale_outputs(&self, factor: f32) -> Result<Fault, Misfit> {
        match self.site {
            Site::Layer(layer) => self.scale_neurons(layer, layer.output, factor),
            Site::Recurrent { layer, .. } => Ok(Fault(Edit::ScaleValues {
                after: layer.steps[self.pick_step()?].hidden.clone(),
                factor,
                deviation: 0.0,
                seed: 0,
            })),
        }
    }
}

/// What only the built-in operators and the catalogue use.
impl<'a> Draw<'a> {
    pub(super) fn random(&mut self) -> &mut Random {
        self.random.get_mut()
    }

    /// Fails unless the site is of the kind that the scope is for.
    pub(super) fn check_site(&self) -> Result<(), Misfit> {
        match self.scope {
            Scope::Recurrent => self.recurrent().map(drop),
            Scope::Weights | Scope::Neurons | Scope::Layer => self.layer().map(drop),
        }
    }

    pub(super) fn layer(&self) -> Result<&'a Layer, Misfit> {
        match self.site {
            Site::Layer(layer) => Ok(layer),
            Site::Recurrent { .. } => Err(Misfit::new("it needs a convolution or dense layer")),
        }
    }

    pub(super) fn recurrent(&self) -> Result<&'a Recurrent, Misfit> {
        match self.site {
            Site::Recurrent { layer, .. } => Ok(layer),
            Site::Layer(_) => Err(Misfit::new("it needs an LSTM or GRU layer")),
        }
    }

    pub(super) fn name_of(&self, node: NodeId) -> Arc<str> {
        self.graph.nodes[node].name.clone()
    }

    pub(super) fn weight_tensor(&self, layer: &Layer) -> &'a Node {
        &self.graph.nodes[layer.weights]
    }

    fn node_named(&self, name: &str) -> Option<&'a Node> {
        self.graph.find(name).map(|id| &self.graph.nodes[id])
    }

    /// `count` of this role's neurons, in random order.
    pub(super) fn pick_neurons(&self, count: usize) -> Result<Vec<usize>, Misfit> {
        let random = &mut **self.random.borrow_mut();
        let picked: Vec<usize> = self.units.sample(random, count).copied().collect();
        if picked.len() < count {
            return Err(Misfit::new("the layer has too few neurons"));
        }
        Ok(picked)
    }

    /// The neurons of a convolution or dense layer that one fault is in, in order.
    fn neurons_in_scope(&self) -> Result<Vec<usize>, Misfit> {
        match self.scope {
            Scope::Neurons => {
                let mut picked = self.pick_neurons(self.neurons_to_change)?;
                picked.sort_unstable();
                Ok(picked)
            }
            Scope::Layer => Ok((0..self.neuron_count()).collect()),
            Scope::Weights | Scope::Recurrent => Ok(self.units.to_vec()),
        }
    }

    /// One of this role's time steps.
    pub(super) fn pick_step(&self) -> Result<usize, Misfit> {
        let step = self.units.choose(&mut **self.random.borrow_mut());
        step.copied().ok_or(Misfit::new(TOO_FEW_STEPS))
    }

    /// One of a recurrent layer's matrices. All steps share it, so the roles split its rows:
    /// held-out mutants get the odd ones.
    pub(super) fn pick_matrix(&self) -> Result<WeightRows<'a>, Misfit> {
        let names = &self.recurrent()?.weights;
        let tensor = names
            .choose(&mut **self.random.borrow_mut())
            .and_then(|name| self.node_named(name))
            .ok_or(Misfit::new(NO_WEIGHTS))?;
        let first_row = usize::from(self.role == Role::HeldOut);
        let rows = (first_row..tensor.shape[0]).step_by(2).collect();
        Ok(WeightRows { tensor, rows })
    }

    /// Multiplies the neurons in the scope by `factor` as they leave the node `after`.
    pub(super) fn scale_neurons(
        &self,
        layer: &Layer,
        after: NodeId,
        factor: f32,
    ) -> Result<Fault, Misfit> {
        let neurons = self
            .neurons_in_scope()?
            .into_iter()
            .map(|neuron| Connection {
                neuron,
                source: neuron,
                factor,
            })
            .collect();
        Ok(Fault(Edit::Rewire {
            after: self.name_of(after),
            axis: layer.axis,
            neurons,
        }))
    }

    /// Multiplies the strength's share of a tensor's weights, all within `weights.rows`, by a draw
    /// from N(`factor`, `deviation`^2) each.
    pub(super) fn scale_weights(
        &mut self,
        weights: WeightRows,
        factor: f32,
        deviation: f32,
    ) -> Fault {
        let count = (weights.tensor.size() as f32 * self.strength.share()).round() as usize;
        Fault(Edit::ScaleWeights {
            weights: weights.tensor.name.clone(),
            rows: weights.rows,
            count: count.max(1),
            factor,
            deviation,
            seed: self.random().random(),
        })
    }
}

impl fmt::Debug for Draw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Draw")
            .field("layer", &self.layer_name())
            .field("strength", &self.strength)
            .finish_non_exhaustive()
    }
}
