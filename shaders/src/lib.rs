//! The GPU kernels of mutaug, as differentiable operations on burn's wgpu tensors.
//!
//! burn's own convolution has no tiles without tensor cores, which WGSL lacks, and its activations
//! and pooling can hide a NaN. Here every linear layer and its gradients are one matrix product,
//! which reads its patches where they lie. Every tensor is `[member, image, element]`.

mod activation;
mod gradient;
mod launch;
mod linear;
mod max_pool;
mod product;
mod queue;
mod rewire;
mod trial;

pub use activation::{Activation, activate};
pub use linear::{Finish, Linear, Order};
pub use max_pool::max_pool;
pub use queue::{Queue, Tuning};
pub use rewire::rewire;
pub use trial::tuning_for;
