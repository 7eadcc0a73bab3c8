//! Lists wgpu's adapters, opens one, and finds out how much of its memory is free.

use std::sync::{Arc, LazyLock, OnceLock};

use burn_tensor::read_sync;
use burn_tensor::wgpu::WgpuSetup;
use burn_tensor::wgpu::wgpu::{self, DeviceType, Features};
use mutaug_datasets::system::memory;

use super::burn_device::{BurnDevice, Gpu, GpuKind, Memory};
use super::driver::Driver;
use super::tensor::Shaders;
use crate::{Error, Result};

/// Some drivers fail on larger buffers, whatever limit they report.
const MAX_BUFFER_BYTES: u64 = 1 << 30;
/// The most that a run takes unless it is told otherwise. More would hardly make it faster.
const DEFAULT_MEMORY_BYTES: u64 = 4_000_000_000;
/// Free memory is measured in pieces that shrink from the first size to the second.
const PROBE_BYTES: [u64; 2] = [256 << 20, 16 << 20];
/// The rest is left for the driver, for transfers, and for gaps between buffers.
const USABLE_SHARE: f64 = 0.85;

/// Nothing is allocated on it until it is opened.
pub struct Adapter {
    pub name: String,
    /// Its graphics API, and its driver's name and version.
    pub driver: String,
    pub kind: GpuKind,
    instance: wgpu::Instance,
    adapter: wgpu::Adapter,
    opened: OnceLock<Result<Opened, String>>,
}

#[derive(Clone)]
struct Opened {
    device: burn_tensor::Device,
    handle: wgpu::Device,
    driver: Arc<Driver>,
    shaders: Shaders,
}

/// The discrete GPUs in their API's order, then the integrated ones, then those in software.
pub fn adapters() -> &'static [Adapter] {
    static ALL: LazyLock<Vec<Adapter>> = LazyLock::new(|| {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends: wgpu::Backends::PRIMARY,
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let mut found = read_sync(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
        found.sort_by_key(kind_of);
        // Windows shows each card through two APIs.
        let api = found.first().map(|best| best.get_info().backend);
        found.retain(|adapter| Some(adapter.get_info().backend) == api);
        let described = |adapter| Adapter::new(&instance, adapter);
        found.into_iter().map(described).collect()
    });
    &ALL
}

fn kind_of(adapter: &wgpu::Adapter) -> GpuKind {
    match adapter.get_info().device_type {
        DeviceType::DiscreteGpu | DeviceType::VirtualGpu => GpuKind::Discrete,
        DeviceType::IntegratedGpu => GpuKind::Integrated,
        DeviceType::Cpu | DeviceType::Other => GpuKind::Software,
    }
}

impl Adapter {
    fn new(instance: &wgpu::Instance, adapter: wgpu::Adapter) -> Self {
        let info = adapter.get_info();
        Self {
            driver: format!("{:?}, {} {}", info.backend, info.driver, info.driver_info),
            name: info.name,
            kind: kind_of(&adapter),
            instance: instance.clone(),
            adapter,
            opened: OnceLock::new(),
        }
    }

    pub fn open(&self, wanted: Memory) -> Result<BurnDevice, String> {
        let opened = self
            .opened
            .get_or_init(|| self.start().map_err(|cause| cause.to_string()))
            .clone()?;
        let bytes = match wanted {
            Memory::Assumed => DEFAULT_MEMORY_BYTES,
            Memory::Measured { max_bytes } => {
                let max_bytes = self.affordable(max_bytes.unwrap_or(DEFAULT_MEMORY_BYTES));
                let Opened { device, handle, .. } = opened.clone();
                let measured = opened.driver.run(move || {
                    device.memory_cleanup();
                    Ok(free_memory(&handle, max_bytes))
                });
                measured.map_err(|cause| cause.to_string())?
            }
        };
        let memory_bytes = (USABLE_SHARE * bytes as f64) as u64;
        let limits = opened.handle.limits();
        let buffer_bytes = limits
            .max_buffer_size
            .min(limits.max_storage_buffer_binding_size)
            .min(MAX_BUFFER_BYTES)
            .min(memory_bytes / 2);
        let [buffer, memory] =
            [buffer_bytes, memory_bytes].map(|bytes| bytes as usize / size_of::<f32>());
        let gpu = Gpu {
            kind: self.kind,
            driver: opened.driver,
            shaders: opened.shaders,
        };
        let name = self.name.clone();
        Ok(BurnDevice::new(
            opened.device,
            Some(gpu),
            name,
            buffer,
            memory,
        ))
    }

    /// A GPU without memory of its own leaves at least as much of the host's as it takes.
    fn affordable(&self, mut bytes: u64) -> u64 {
        while self.kind != GpuKind::Discrete && bytes > 0 && memory::require(2 * bytes).is_err() {
            bytes /= 2;
        }
        bytes
    }

    fn start(&self) -> Result<Opened> {
        let driver = Driver::start()?;
        let (instance, adapter) = (self.instance.clone(), self.adapter.clone());
        let own = driver.clone();
        driver.run(move || {
            let setup = request_device(instance, adapter)?;
            let handle = setup.device.clone();
            let device = burn_tensor::Device::wgpu_options().setup(setup).init();
            let device = device.map_err(|cause| Error::Input(cause.to_string()))?;
            // burn's own handlers panic, or leave a read-back waiting.
            let [on_error, on_loss] = [own.clone(), own.clone()];
            handle.on_uncaptured_error(Arc::new(move |error| on_error.report(error.to_string())));
            handle.set_device_lost_callback(move |_, cause| on_loss.lose(cause));
            let on_progress = own.clone();
            let shaders = Shaders::tuned_for(&device, move || on_progress.note_progress());
            Ok(Opened {
                device,
                handle,
                driver: own,
                shaders,
            })
        })
    }
}

fn request_device(instance: wgpu::Instance, adapter: wgpu::Adapter) -> Result<WgpuSetup> {
    // burn's kernels use whatever the adapter has.
    let unwanted = Features::MAPPABLE_PRIMARY_BUFFERS | Features::all_experimental_mask();
    let request = adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: adapter.features() - unwanted,
        required_limits: adapter.limits(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    });
    let (device, queue) = read_sync(request).map_err(|cause| Error::Input(cause.to_string()))?;
    Ok(WgpuSetup {
        backend: adapter.get_info().backend,
        instance,
        adapter,
        device,
        queue,
    })
}

/// wgpu does not tell how much memory is free, so this takes it, up to `max_bytes`, and gives it
/// back.
fn free_memory(device: &wgpu::Device, max_bytes: u64) -> u64 {
    let mut pieces = Vec::new();
    let mut bytes = 0;
    for piece_bytes in PROBE_BYTES {
        while bytes < max_bytes {
            let size = piece_bytes.min(max_bytes - bytes);
            let scope = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
            let piece = device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size,
                usage: wgpu::BufferUsages::STORAGE,
                mapped_at_creation: false,
            });
            if read_sync(scope.pop()).is_some() {
                break;
            }
            pieces.push(piece);
            bytes += size;
        }
    }
    for piece in pieces {
        piece.destroy();
    }
    // A failure here would show again at the first real use.
    _ = device.poll(wgpu::PollType::wait_indefinitely());
    bytes
}
