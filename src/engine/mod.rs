//! Runs graphs, forward and backward, on a device. Nothing else knows about back ends.

#[cfg_attr(not(feature = "wgpu"), path = "no_adapter.rs")]
mod adapter;
mod auto;
mod burn_device;
mod cpu;
mod device;
#[cfg_attr(not(feature = "wgpu"), allow(dead_code))]
mod driver;
mod ensemble;
mod features;
mod gathering;
mod join;
pub mod learner;
mod matching;
mod on_burn;
mod outputs;
mod sides;
mod survey;
mod tensor;
#[cfg(test)]
mod tests;
mod trial;
mod weight_cache;

pub use auto::Work;
pub use device::{Device, DeviceChoice, Engine};
#[cfg(test)]
pub use ensemble::Ensemble;
pub use features::{FeatureRow, Features, ImageKey, Images};
pub use outputs::{Outputs, Upstream};
pub use sides::{SideInputs, Sides};
pub use survey::{DeviceTrial, Devices, Rates, survey};
pub use trial::Activity;
