//! The operands and results of the rules that lower operators.

use super::proto::Element;
use super::tensor::Tensor;
use crate::model::NodeId;

/// What an ONNX value has become.
#[derive(Clone, Debug)]
pub enum Value {
    /// A tensor whose values are known while reading.
    Known(Tensor),
    /// A node of our graph.
    Node { id: NodeId, shape: Vec<usize> },
}

impl Value {
    pub fn scalar(value: f32) -> Self {
        Self::Known(Tensor::of_floats([value], &[]))
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Known(Tensor { shape, .. }) | Self::Node { shape, .. } => shape,
        }
    }

    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    pub fn size(&self) -> usize {
        self.shape().iter().product()
    }

    /// The element type. All nodes compute in float32.
    pub fn element(&self) -> Element {
        self.known().map_or(Element::Float, Tensor::element)
    }

    pub fn known(&self) -> Option<&Tensor> {
        match self {
            Self::Known(tensor) => Some(tensor),
            Self::Node { .. } => None,
        }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Known(tensor)
    }
}
