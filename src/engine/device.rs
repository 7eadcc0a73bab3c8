//! Choosing a device.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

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
    /// A hardware GPU if there is one, otherwise the CPU.
    #[default]
    Auto,
    /// The tuned CPU kernels.
    Cpu,
    /// Any wgpu adapter, even one in software.
    Wgpu,
    /// burn's own CPU back end: slower, and the reference for the tuned kernels.
    Flex,
}

/// A device that is ready to run graphs.
#[derive(Clone, Debug)]
pub enum Engine {
    Cpu,
    Burn(BurnDevice),
}

#[derive(Clone, Debug)]
pub struct BurnDevice {
    pub device: burn_tensor::Device,
    pub backend: &'static str,
    pub name: String,
    pub is_hardware_gpu: bool,
    /// The most `f32` values that one tensor may hold.
    pub tensor_limit: usize,
}

impl Engine {
    pub fn open(device: Device) -> Result<Self> {
        match device {
            Device::Cpu => Ok(Self::Cpu),
            Device::Auto if !may_have_gpu() => Ok(Self::Cpu),
            Device::Auto => Ok(adapter().ok().filter(|found| found.is_hardware_gpu).map_or(Self::Cpu, Self::Burn)),
            Device::Wgpu => adapter().map(Self::Burn).map_err(|cause| {
                Error::Input(format!(
                    "--device wgpu: {cause}. Use --device cpu, or install a Vulkan, Metal or DirectX 12 driver"
                ))
            }),
            Device::Flex => Ok(Self::Burn(BurnDevice {
                device: burn_tensor::Device::flex(),
                backend: "flex",
                name: "burn's CPU back end".into(),
                is_hardware_gpu: false,
                tensor_limit: 1 << 24,
            })),
        }
    }

    pub fn backend(&self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Burn(device) => device.backend,
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Cpu => format!(
                "{}, {} thread(s)",
                std::env::consts::ARCH,
                rayon::current_num_threads()
            ),
            Self::Burn(device) => device.name.clone(),
        }
    }

    pub fn is_hardware_gpu(&self) -> bool {
        matches!(self, Self::Burn(device) if device.is_hardware_gpu)
    }
}

/// On Linux, every GPU driver has a device file. Without one, asking the drivers only costs time and makes them print errors.
fn may_have_gpu() -> bool {
    const DRIVERS: [&str; 6] = ["dri", "nv", "dxg", "mali", "kgsl", "galcore"];
    let is_gpu = |name: &str| {
        DRIVERS.iter().any(|driver| name.starts_with(driver))
            && !name.starts_with("nvme")
            && name != "nvram"
    };
    let devices = std::fs::read_dir("/dev")
        .ok()
        .filter(|_| cfg!(target_os = "linux"));
    devices.is_none_or(|devices| {
        devices
            .flatten()
            .any(|device| is_gpu(&device.file_name().to_string_lossy()))
    })
}

#[cfg(feature = "wgpu")]
fn adapter() -> Result<BurnDevice, String> {
    use burn_tensor::wgpu::wgpu::DeviceType;

    // burn can set up wgpu only once in a process.
    static ADAPTER: std::sync::OnceLock<Result<BurnDevice, String>> = std::sync::OnceLock::new();
    let open = || {
        let (device, setup) = burn_tensor::Device::wgpu_options()
            .init_with_setup()
            .map_err(|cause| format!("no adapter ({cause})"))?;
        let (info, limits) = (setup.adapter.get_info(), setup.device.limits());
        let bytes = limits
            .max_buffer_size
            .min(limits.max_storage_buffer_binding_size)
            .min(1 << 30);
        let is_hardware_gpu = !matches!(info.device_type, DeviceType::Cpu | DeviceType::Other);
        Ok(BurnDevice {
            device,
            backend: "wgpu",
            name: info.name,
            is_hardware_gpu,
            tensor_limit: bytes as usize / 4,
        })
    };
    ADAPTER.get_or_init(open).clone()
}

#[cfg(not(feature = "wgpu"))]
fn adapter() -> Result<BurnDevice, String> {
    Err("this build of mutaug leaves out the `wgpu` feature".into())
}
