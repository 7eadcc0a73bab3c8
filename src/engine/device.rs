//! Choosing a device.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// flex has no limit of its own. This one bounds the memory of a batch.
const FLEX_TENSOR_LIMIT: usize = 1 << 24;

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
            Device::Auto => match adapter() {
                Ok(found) if found.is_hardware_gpu => Ok(Self::Burn(found)),
                _ => Ok(Self::Cpu),
            },
            Device::Wgpu => match adapter() {
                Ok(found) => Ok(Self::Burn(found)),
                Err(cause) => Err(Error::Input(format!(
                    "--device wgpu: {cause}. \
                     Use --device cpu, or install a Vulkan, Metal or DirectX 12 driver"
                ))),
            },
            Device::Flex => Ok(Self::Burn(BurnDevice {
                device: burn_tensor::Device::flex(),
                backend: "flex",
                name: "burn's CPU back end".into(),
                is_hardware_gpu: false,
                tensor_limit: FLEX_TENSOR_LIMIT,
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

/// On Linux, every GPU driver has a device file. Without one, asking the drivers only costs time
/// and makes them print errors.
fn may_have_gpu() -> bool {
    if !cfg!(target_os = "linux") {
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
fn adapter() -> Result<BurnDevice, String> {
    use burn_tensor::wgpu::wgpu::DeviceType;

    // A whole pass is sized to fit in one buffer, so this bounds the memory that it takes.
    const MAX_BUFFER_BYTES: u64 = 1 << 30;
    // burn can set up wgpu only once in a process.
    static ADAPTER: std::sync::OnceLock<Result<BurnDevice, String>> = std::sync::OnceLock::new();
    let open = || {
        let (device, setup) = burn_tensor::Device::wgpu_options()
            .init_with_setup()
            .map_err(|cause| format!("no adapter ({cause})"))?;
        let info = setup.adapter.get_info();
        let limits = setup.device.limits();
        let bytes = limits
            .max_buffer_size
            .min(limits.max_storage_buffer_binding_size)
            .min(MAX_BUFFER_BYTES);
        let is_hardware_gpu = !matches!(info.device_type, DeviceType::Cpu | DeviceType::Other);
        Ok(BurnDevice {
            device,
            backend: "wgpu",
            name: info.name,
            is_hardware_gpu,
            tensor_limit: bytes as usize / size_of::<f32>(),
        })
    };
    ADAPTER.get_or_init(open).clone()
}

#[cfg(not(feature = "wgpu"))]
fn adapter() -> Result<BurnDevice, String> {
    Err("this build of mutaug leaves out the `wgpu` feature".into())
}
