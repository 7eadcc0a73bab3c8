//! Opening a device.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::adapter::{Adapter, adapters};
use super::burn_device::{BurnDevice, Gpu, GpuKind, Memory};
use super::cpu;
use crate::{Error, Result};

/// flex has no limits of its own. These bound the values of one tensor, and of all.
const FLEX_TENSOR_LIMIT: usize = 1 << 24;
const FLEX_MEMORY: usize = 1 << 28;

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
    /// A GPU if the work is long and a short trial finds it right and faster, otherwise the CPU.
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
    pub gpu_memory_bytes: Option<u64>,
    /// What `auto` took when this run began, if it is being resumed.
    pub first: Option<Device>,
}

/// A device that is ready to run graphs.
#[derive(Clone, Debug)]
pub struct Engine {
    pub(super) place: Place,
    is_automatic: bool,
    remarks: Arc<[String]>,
}

#[derive(Clone, Debug)]
pub(super) enum Place {
    Cpu(Arc<cpu::Shared>),
    Burn(BurnDevice),
}

impl Device {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Wgpu => "wgpu",
            Self::Flex => "flex",
        }
    }
}

impl Engine {
    pub fn cpu() -> Self {
        Self::at(Place::Cpu(Arc::default()))
    }

    pub fn flex() -> Self {
        Self::on_burn(BurnDevice::new(
            burn_tensor::Device::flex(),
            None,
            "burn's CPU back end".into(),
            FLEX_TENSOR_LIMIT,
            FLEX_MEMORY,
        ))
    }

    pub(super) fn on_burn(device: BurnDevice) -> Self {
        Self::at(Place::Burn(device))
    }

    pub(super) fn for_trial(adapter: &Adapter) -> Result<Self> {
        let device = adapter.open(Memory::Assumed).map_err(Error::Input)?;
        Ok(Self::on_burn(device))
    }

    fn at(place: Place) -> Self {
        Self {
            place,
            is_automatic: false,
            remarks: Arc::default(),
        }
    }

    /// As the choice of `auto`, with its reason to leave each GPU alone.
    pub(super) fn automatic(self, remarks: Vec<String>) -> Self {
        Self {
            is_automatic: true,
            remarks: remarks.into(),
            ..self
        }
    }

    #[cfg(test)]
    pub fn open(device: Device) -> Result<Self> {
        Self::named(DeviceChoice {
            device,
            ..DeviceChoice::default()
        })
    }

    #[cfg(test)]
    pub fn with_tensor_limit(mut self, limit: usize) -> Self {
        if let Place::Burn(device) = &mut self.place {
            device.tensor_limit = limit;
        }
        self
    }

    /// The device that the user has named.
    pub(super) fn named(choice: DeviceChoice) -> Result<Self> {
        let open = |adapter: Option<&Adapter>| {
            let max_bytes = choice.gpu_memory_bytes;
            let adapter = adapter.ok_or(match cfg!(feature = "wgpu") {
                true => "no adapter",
                false => "this build of mutaug leaves out the `wgpu` feature",
            })?;
            adapter
                .open(Memory::Measured { max_bytes })
                .map(Self::on_burn)
        };
        match (choice.device, choice.gpu) {
            (Device::Cpu, _) => Ok(Self::cpu()),
            (Device::Flex, _) => Ok(Self::flex()),
            (_, Some(number)) => {
                let mut discrete = adapters()
                    .iter()
                    .filter(|own| own.kind == GpuKind::Discrete);
                open(discrete.nth(number)).map_err(|cause| {
                    Error::Input(format!(
                        "--gpu {number}: {cause}. Discrete GPUs are numbered from 0; give a lower \
                         number, or leave --gpu out"
                    ))
                })
            }
            (_, None) => open(adapters().first()).map_err(|cause| {
                Error::Input(format!(
                    "--device wgpu: {cause}. \
                     Use --device cpu, or install a Vulkan, Metal or DirectX 12 driver"
                ))
            }),
        }
    }

    pub fn device(&self) -> Device {
        match &self.place {
            Place::Cpu(_) => Device::Cpu,
            Place::Burn(device) if device.gpu.is_some() => Device::Wgpu,
            Place::Burn(_) => Device::Flex,
        }
    }

    pub fn backend(&self) -> &'static str {
        self.device().name()
    }

    /// The other device whose stored work serves as well, since the user has named neither.
    pub fn alternative(&self) -> Option<Device> {
        self.is_automatic.then(|| match self.device() {
            Device::Cpu => Device::Wgpu,
            _ => Device::Cpu,
        })
    }

    pub fn name(&self) -> String {
        match &self.place {
            Place::Cpu(_) => format!(
                "{}, {} thread(s)",
                std::env::consts::ARCH,
                rayon::current_num_threads()
            ),
            Place::Burn(device) => device.name.to_string(),
        }
    }

    pub fn remarks(&self) -> &[String] {
        &self.remarks
    }

    /// The number of trainings or batches that it works on at a time.
    pub fn workers(&self) -> usize {
        match self.place {
            Place::Cpu(_) => rayon::current_num_threads(),
            Place::Burn(_) => 1,
        }
    }

    pub(super) fn burn(&self) -> Option<&BurnDevice> {
        match &self.place {
            Place::Cpu(_) => None,
            Place::Burn(device) => Some(device),
        }
    }

    fn gpu(&self) -> Option<&Gpu> {
        self.burn()?.gpu.as_ref()
    }

    pub fn is_hardware_gpu(&self) -> bool {
        self.burn().is_some_and(BurnDevice::is_hardware_gpu)
    }

    pub fn is_software_gpu(&self) -> bool {
        self.gpu().is_some_and(|gpu| gpu.kind == GpuKind::Software)
    }

    /// The number of values that its own memory holds, if it is a GPU.
    pub fn gpu_memory(&self) -> Option<usize> {
        Some(self.burn().filter(|own| own.is_hardware_gpu())?.memory)
    }

    /// The time for these `operations` at the best rate that a GPU has shown, and otherwise 0.
    pub(super) fn least_seconds(&self, operations: u64) -> f64 {
        self.gpu()
            .map_or(0.0, |gpu| operations as f64 / gpu.shaders.rate())
    }

    /// A GPU once for each form that its products can take, or else itself.
    pub(super) fn in_each_form(&self) -> Vec<Self> {
        let (Some(device), Some(gpu)) = (self.burn(), self.gpu()) else {
            return vec![self.clone()];
        };
        let with = |shaders| {
            Self::on_burn(BurnDevice {
                gpu: Some(Gpu {
                    shaders,
                    ..gpu.clone()
                }),
                ..device.clone()
            })
        };
        gpu.shaders.in_each_form().into_iter().map(with).collect()
    }

    /// The CPU, once its GPU is lost.
    pub(super) fn present_place(&self) -> Place {
        match self.burn() {
            Some(device) if device.loss().is_some() => Place::Cpu(device.shared.cpu.clone()),
            _ => self.place.clone(),
        }
    }

    /// Itself, or the CPU once a training has failed on its GPU.
    pub fn for_training(&self) -> Self {
        match self.burn() {
            Some(device) if device.cannot_train() => {
                Self::at(Place::Cpu(device.shared.cpu.clone()))
            }
            _ => self.clone(),
        }
    }

    /// Why some of its work has run on the CPU, if some has.
    pub fn reason_for_cpu(&self) -> Option<String> {
        let device = self.burn()?;
        let shared = &device.shared;
        if let Some(cause) = device.loss() {
            return Some(format!("the GPU was lost ({cause})"));
        }
        let has_left_work = shared.has_left_work_to_cpu.load(Ordering::Relaxed);
        let cause = shared
            .first_failure
            .get()
            .map_or("it did not fit into the GPU's memory", |own| own);
        (has_left_work || device.cannot_train()).then(|| cause.into())
    }

    /// Fails if the CPU has stood in for it, which would spoil a trial.
    pub(super) fn require_own_work(&self) -> Result<()> {
        self.reason_for_cpu()
            .map_or(Ok(()), |cause| Err(Error::Input(cause)))
    }
}
