//! The burn path, shaped for a GPU: each launch serves many graphs.

mod axes;
mod channels_last;
mod convoy;
pub(super) mod fusion;
mod gradients;
mod loaded;
pub(super) mod ops;
mod room;
mod runner;
#[cfg_attr(not(feature = "wgpu"), path = "no_shaders.rs")]
mod shaders;
mod stack;
mod tail;
pub(super) mod value;
mod weights;
pub(super) mod windows;

pub use gradients::{Differentiation, input_gradients};
pub use runner::{Runner, check_size};
pub use shaders::Shaders;
pub use weights::SharedWeights;
