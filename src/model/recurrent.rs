//! Where the parts of an unrolled LSTM or GRU are in a graph.
//!
//! Nodes are given by name, because names survive pruning and mutation and positions do not.

use std::sync::Arc;

/// One direction of a recurrent layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recurrent {
    /// The user's name for the layer, with `/reverse` after it for the second of two directions.
    pub name: Arc<str>,
    pub kind: CellKind,
    /// The weight matrices, for the input first and then for the state. All steps share them, and a
    /// `Dense` node that reads one of them belongs to this layer.
    pub weights: Vec<Arc<str>>,
    /// The steps in the order in which they run, without those that the output does not depend on.
    pub steps: Vec<Step>,
}

impl Recurrent {
    /// What follows the layer's name in the second of two directions.
    pub const REVERSE_SUFFIX: &str = "/reverse";

    pub fn is_reverse(&self) -> bool {
        self.name.ends_with(Self::REVERSE_SUFFIX)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellKind {
    Lstm,
    Gru,
}

/// The nodes of one time step, which all have the same shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub hidden: Arc<str>,
    /// Only an LSTM has a cell state.
    pub cell: Option<Arc<str>>,
    /// The role of each gate and the node that holds it after its activation. The roles are
    /// `input`, `output`, `forget` and `candidate` in an LSTM, and `update`, `reset` and
    /// `candidate` in a GRU.
    pub gates: Vec<(&'static str, Arc<str>)>,
}

impl Step {
    /// The names of all its nodes.
    pub fn nodes(&self) -> impl Iterator<Item = &Arc<str>> {
        self.gates
            .iter()
            .map(|(_, node)| node)
            .chain(&self.cell)
            .chain([&self.hidden])
    }
}
