//! One step of a plan.

use std::sync::Arc;

use super::absorbed::Absorbed;
use super::fusion::Fused;
use super::tables::Tables;
use crate::model::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Inference,
    InputGradients,
    /// Every value and gradient is kept until the end of the pass.
    WeightGradients,
}

pub struct Step {
    pub node: NodeId,
    pub tables: Tables,
    /// Whether the step also does the work of the ReLU next to it.
    pub relu: bool,
    /// The chain that it computes in the place of its node's operation.
    pub fused: Option<Fused>,
    /// What a linear layer does to its result, before the ReLU.
    pub absorbed: Option<Absorbed>,
    /// A linear layer's weights, if they have been prepared for the forward pass.
    pub forward_weights: Option<Arc<Vec<f32>>>,
    pub backward_weights: Option<Arc<Vec<f32>>>,
}
