//! Networks: our graph, patches on it, ONNX in and out, and preprocessing.

mod backbone;
mod compression;
mod elementwise;
mod extent;
mod framing;
mod graph;
mod head;
mod input_fault;
mod network;
pub mod onnx;
mod patch;
mod preprocessing;
mod rearrangement;
mod recurrent;
mod stream;
mod view;

pub use backbone::Backbone;
pub use compression::{BFLOAT16_BITS, FLOAT16_BITS};
pub use elementwise::{Binary, Unary, exp};
pub use extent::Extent;
pub use framing::{CropRounding, Fit, Framing, Placement, USUAL_PAD};
pub use graph::{Graph, Node, NodeId, Op, Reduction, Window, strides, with_length};
pub use head::Head;
pub use input_fault::{InputFault, Resizer};
pub use network::{Dim, Model, Port};
pub use patch::{Activation, ChannelMap, Connection, Edit};
pub use preprocessing::{Layout, Preprocessing};
pub use recurrent::{CellKind, Recurrent, Step};
pub use stream::Stream;
pub use view::View;
