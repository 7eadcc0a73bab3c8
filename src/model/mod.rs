//! Networks: our graph, patches on it, ONNX in and out, and preprocessing.

mod elementwise;
mod extent;
mod framing;
mod graph;
mod head;
mod network;
pub mod onnx;
mod patch;
mod preprocessing;
mod recurrent;
mod stream;
mod view;

pub use elementwise::{Binary, Unary};
pub use extent::Extent;
pub use framing::Framing;
pub use graph::{Graph, Node, NodeId, Op, Reduction, Window};
pub use head::Head;
pub use network::{Dim, Model, Port};
pub use patch::{Activation, Connection, Edit};
pub use preprocessing::{Layout, Preprocessing};
pub use recurrent::{CellKind, Recurrent, Step};
pub use view::View;
