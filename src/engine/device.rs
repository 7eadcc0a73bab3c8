//! Choosing a device.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::burn_device::{BurnDevice, GpuKind};
use super::cpu;
use crate::{Error, Result};

/// flex has no limits of its own. These bound the values of one tensor, and of all.
const FLEX_TENSOR_LIMIT: usize = 1 << 24;
const FLEX_MEMORY: usize = 1 << 28;
/// Below this many operations for each image, the CPU is done with a layer in about the time that
/// the host needs to launch it on a GPU.
const MIN_OPERATIONS_FOR_GPU: u64 = 10_000_000;
/// An integrated GPU has little more arithmetic than the CPU beside it.
const MIN_OPERATIONS_FOR_INTEGRATED_GPU: u64 = 1_000_000_000;

/// Where networks should run.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Device {
    /// A hardware GPU if there is one and the work is large enough for it, otherwise the CPU.
    #[default]
    Auto,
    /// The tuned CPU kernels.
    Cpu,
    /// Any wgpu adapter, even one in software.
    Wgpu,
    /// burn's own CPU back end: slower, and the reference for the tuned kernels.
    Flex,
}

/// What the user has said about the device.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceChoice {
    pub device: Device,
    /// The number of a discrete GPU.
    pub gpu: Option<usize>,
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code))]
    pub gpu_memory_bytes: Option<u64>,
}

/// What a device is wanted for, from which `auto` judges whether a GPU would be faster.
#[derive(Clone, Copy)]
pub enum Work {
    /// Running a network that takes this many operations for each image.
    Passes { operations: u64 },
    /// A GPU trains many instances in the same launches, however small each is.
    Training,
}

/// A device that is ready to run graphs.
#[derive(Clone, Debug)]
pub enum Engine {
    Cpu(Arc<cpu::Shared>),
    Burn(BurnDevice),
}

impl Work {
    fn suits(self, gpu: GpuKind) -> bool {
        match (self, gpu) {
            (_, GpuKind::Software) => false,
            (Self::Training, _) => true,
            (Self::Passes { operations }, GpuKind::Discrete) => {
                operations >= MIN_OPERATIONS_FOR_GPU
            }
            (Self::Passes { operations }, GpuKind::Integrated) => {
                operations >= MIN_OPERATIONS_FOR_INTEGRATED_GPU
            }
        }
    }
}

impl Engine {
    pub fn cpu() -> Self {
        Self::Cpu(Arc::default())
    }

    #[cfg(test)]
    pub fn open(device: Device) -> Result<Self> {
        let choice = DeviceChoice {
            device,
            ..DeviceChoice::default()
        };
        Self::open_for(choice, Work::Training)
    }

    pub fn open_for(choice: DeviceChoice, work: Work) -> Result<Self> {
        match (choice.device, choice.gpu) {
            (Device::Cpu, _) => Ok(Self::cpu()),
            (Device::Flex, _) => Ok(Self::Burn(BurnDevice::new(
                burn_tensor::Device::flex(),
                None,
                "burn's CPU back end".into(),
                FLEX_TENSOR_LIMIT,
                FLEX_MEMORY,
            ))),
            (_, Some(number)) => adapter(choice).map(Self::Burn).map_err(|cause| {
                Error::Input(format!(
                    "--gpu {number}: {cause}. Discrete GPUs are numbered from 0; give a lower \
                     number, or leave --gpu out"
                ))
            }),
            (Device::Wgpu, None) => adapter(choice).map(Self::Burn).map_err(|cause| {
                Error::Input(format!(
                    "--device wgpu: {cause}. \
                     Use --device cpu, or install a Vulkan, Metal or DirectX 12 driver"
                ))
            }),
            (Device::Auto, None) => {
                if work.suits(GpuKind::Discrete)
                    && may_have_gpu()
                    && let Ok(found) = adapter(choice)
                    && found.gpu.is_some_and(|gpu| work.suits(gpu))
                {
                    return Ok(Self::Burn(found));
                }
                Ok(Self::cpu())
            }
        }
    }

    pub fn backend(&self) -> &'static str {
        match self {
            Self::Cpu(_) => "cpu",
            Self::Burn(device) if device.gpu.is_some() => "wgpu",
            Self::Burn(_) => "flex",
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Cpu(_) => format!(
                "{}, {} thread(s)",
                std::env::consts::ARCH,
                rayon::current_num_threads()
            ),
            Self::Burn(device) => device.name.clone(),
        }
    }

    pub fn is_hardware_gpu(&self) -> bool {
        matches!(self, Self::Burn(device) if device.is_hardware_gpu())
    }

    pub fn is_software_gpu(&self) -> bool {
        matches!(self, Self::Burn(device) if device.gpu == Some(GpuKind::Software))
    }

    /// The number of values that its own memory holds, if it is a GPU.
    pub fn gpu_memory(&self) -> Option<usize> {
        match self {
            Self::Burn(device) if device.is_hardware_gpu() => Some(device.memory),
            _ => None,
        }
    }

    /// Whether some work did not fit into the device's memory, and ran on the CPU.
    pub fn has_left_work_to_cpu(&self) -> bool {
        matches!(self, Self::Burn(device) if device.has_left_work_to_cpu.load(Ordering::Relaxed))
    }
}

/// On Linux, every GPU driver has a device file. Without one, asking the drivers only costs time
/// and makes them print errors.
fn may_have_gpu() -> bool {
    let names_driver = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"]
        .iter()
        .any(|variable| std::env::var_os(variable).is_some());
    if !cfg!(target_os = "linux") || names_driver {
        return true;
    }
    let Ok(files) = std::fs::read_dir("/dev") else {
        return true;
    };
    files
        .flatten()
        .any(|file| is_gpu_file(&file.file_name().to_string_lossy()))
}

fn is_gpu_file(name: &str) -> bool {
    const PREFIXES: [&str; 6] = ["dri", "nv", "dxg", "mali", "kgsl", "galcore"];
    // These begin like the files of NVIDIA's driver.
    let is_storage = name.starts_with("nvme") || name == "nvram";
    !is_storage && PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(feature = "wgpu")]
fn adapter(choice: DeviceChoice) -> Result<BurnDevice, String> {
    super::adapter::open(choice.gpu, choice.gpu_memory_bytes)
}

#[cfg(not(feature = "wgpu"))]
fn adapter(_: DeviceChoice) -> Result<BurnDevice, String> {
    Err("this build of mutaug leaves out the `wgpu` feature".into())
}
