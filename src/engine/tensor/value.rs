//! The tensors that hold a node's values, and their way to and from the device.

use burn_tensor::{Device, Tensor, TensorData};

use crate::Result;
use crate::engine::driver::failure;
use crate::model::{Graph, Node};

/// Beyond this, tanh is 1 or -1 to the precision of an `f32`.
pub const TANH_SATURATION: f32 = 15.0;

/// A node's values as `[member, image, element]`. An axis that they do not vary along has length 1.
pub type Value = Tensor<3>;

pub fn upload(values: Vec<f32>, shape: [usize; 3], device: &Device) -> Value {
    Tensor::from_data(TensorData::new(values, shape), device)
}

pub fn read(value: Value) -> Result<Vec<f32>> {
    let values = value.try_into_vec_as();
    values.map_err(|cause| failure(&cause.to_string()))
}

/// The value repeated along the axes that it does not vary on.
pub fn spread(value: Value, members: usize, images: usize) -> Value {
    let shape = [members, images, value.dims()[2]];
    if value.dims() == shape {
        value
    } else {
        value.expand(shape)
    }
}

/// The number of values that a pass over one image computes.
pub fn values_per_image(graph: &Graph) -> usize {
    let computed = graph.nodes.iter().filter(|node| node.constant().is_none());
    computed.map(Node::size).sum()
}
