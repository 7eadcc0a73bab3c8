//! Runs graphs, forward and backward, on a device. Nothing else knows about back ends.

#[cfg(feature = "wgpu")]
mod adapter;
mod burn_device;
mod cpu;
mod device;
mod ensemble;
mod features;
mod join;
pub mod learner;
mod matching;
mod on_burn;
mod outputs;
mod sides;
mod tensor;
#[cfg(test)]
mod tests;
mod weight_cache;

pub use device::{Device, DeviceChoice, Engine, Work};
#[cfg(test)]
pub use ensemble::Ensemble;
pub use features::{FeatureRow, Features, ImageKey, Images};
pub use outputs::Outputs;
pub use sides::{SideInputs, Sides};
