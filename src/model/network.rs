//! A whole model: its graph, its final function, and the input and output that it declares.

use super::graph::Graph;
use super::head::Head;
use super::recurrent::Recurrent;

/// A network, with what is needed to write it back as the user had it.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// Leads from the preprocessed image to the logits or regression outputs.
    pub graph: Graph,
    pub head: Head,
    pub input: Port,
    pub output: Port,
    /// The LSTM and GRU layers, which are unrolled in the graph.
    pub recurrent: Vec<Recurrent>,
}

/// An input or output as the model declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub name: String,
    pub dims: Vec<Dim>,
}

/// The declared length of one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dim {
    Fixed(usize),
    /// An open axis, which may have any length. Its name may be empty.
    Named(String),
}
