//! Networks: our graph, patches on it, ONNX in and out, and preprocessing.

mod elementwise;
mod graph;
pub mod onnx;
mod patch;
mod preprocessing;
mod recurrent;
mod stream;
mod view;

pub use elementwise::{Binary, Unary};
pub use graph::{Graph, Node, NodeId, Op, Reduction, Window};
pub use patch::{Activation, Edit};
pub use preprocessing::{Layout, Preprocessing};
pub use recurrent::{CellKind, Recurrent, Step};
pub use view::{Extent, Framing, View};

/// A network, with what is needed to write it back as the user had it.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// From the preprocessed image to the logits or regression outputs.
    pub graph: Graph,
    pub head: Head,
    pub input: Port,
    pub output: Port,
    /// The LSTM and GRU layers, which are unrolled in the graph.
    pub recurrent: Vec<Recurrent>,
}

/// A final function that is kept out of the graph, because its saturated outputs have no gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    Logits,
    Softmax,
    LogSoftmax,
    Sigmoid,
}

/// An input or output as the model declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub name: String,
    pub dims: Vec<Dim>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dim {
    Fixed(usize),
    /// Any length; the name may be empty.
    Named(String),
}

impl Head {
    /// Turns one image's logits into the model's own output.
    pub fn apply(self, row: &mut [f32]) {
        match self {
            Self::Logits => {}
            Self::Sigmoid => row.iter_mut().for_each(|x| *x = Unary::Sigmoid.apply(*x)),
            Self::Softmax | Self::LogSoftmax => {
                let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                let total = row.iter().map(|x| (x - top).exp()).sum::<f32>().ln();
                row.iter_mut().for_each(|x| *x = *x - top - total);
                if self == Self::Softmax {
                    row.iter_mut().for_each(|x| *x = x.exp());
                }
            }
        }
    }
}
