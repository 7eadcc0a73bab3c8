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
    /// The outputs that lie one after another in that, if the file has several. All their lengths
    /// are fixed.
    pub joined: Vec<Port>,
    /// The LSTM and GRU layers, which are unrolled in the graph.
    pub recurrent: Vec<Recurrent>,
}

impl Model {
    /// The name of each of the file's outputs, and its shape for one image.
    pub fn output_shapes(&self) -> Vec<(String, Vec<usize>)> {
        if self.joined.is_empty() {
            let shape = self.graph.nodes[self.graph.output].shape.clone();
            return vec![(self.output.name.clone(), shape)];
        }
        Vec::from_iter(
            self.joined
                .iter()
                .map(|port| (port.name.clone(), port.fixed_lengths())),
        )
    }
}

impl Port {
    pub fn fixed_lengths(&self) -> Vec<usize> {
        let fixed = self.dims.iter().filter_map(|dim| match dim {
            Dim::Fixed(length) => Some(*length),
            Dim::Named(_) => None,
        });
        fixed.collect()
    }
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
