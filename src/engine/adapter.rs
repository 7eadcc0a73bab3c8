//! Opens a wgpu adapter, and finds out how much of its memory is free.

use std::sync::{Arc, Mutex, PoisonError};

use burn_tensor::wgpu::wgpu::{self, DeviceType};
use burn_tensor::{DeviceKind, read_sync};

use super::burn_device::{BurnDevice, GpuKind, report_device_error};

/// Some drivers fail on larger buffers, whatever limit they report.
const MAX_BUFFER_BYTES: u64 = 1 << 30;
/// The most that a run takes unless it is told otherwise. More would hardly make it faster.
const DEFAULT_MEMORY_BYTES: u64 = 4_000_000_000;
/// Free memory is measured in pieces of this size.
const PROBE_BYTES: u64 = 16 << 20;
/// The rest is left for the driver, for transfers, and for gaps between buffers.
const USABLE_SHARE: f64 = 0.85;

#[derive(Clone)]
struct Adapter {
    device: burn_tensor::Device,
    handle: wgpu::Device,
    info: wgpu::AdapterInfo,
}

/// The discrete GPU with the number `gpu`, or else the best adapter that there is.
pub fn open(gpu: Option<usize>, max_bytes: Option<u64>) -> Result<BurnDevice, String> {
    let Adapter {
        device,
        handle,
        info,
    } = adapter(gpu)?;
    device.memory_cleanup();
    let free_bytes = free_memory(&handle, max_bytes.unwrap_or(DEFAULT_MEMORY_BYTES));
    let memory_bytes = (USABLE_SHARE * free_bytes as f64) as u64;
    let limits = handle.limits();
    let buffer_bytes = limits
        .max_buffer_size
        .min(limits.max_storage_buffer_binding_size)
        .min(MAX_BUFFER_BYTES)
        .min(memory_bytes / 2);
    let kind = match info.device_type {
        DeviceType::Cpu | DeviceType::Other => GpuKind::Software,
        DeviceType::IntegratedGpu => GpuKind::Integrated,
        DeviceType::DiscreteGpu | DeviceType::VirtualGpu => GpuKind::Discrete,
    };
    let [buffer, memory] =
        [buffer_bytes, memory_bytes].map(|bytes| bytes as usize / size_of::<f32>());
    Ok(BurnDevice::new(
        device,
        Some(kind),
        info.name,
        buffer,
        memory,
    ))
}

fn adapter(gpu: Option<usize>) -> Result<Adapter, String> {
    // burn can set up an adapter only once in a process.
    static OPEN: Mutex<Vec<(Option<usize>, Adapter)>> = Mutex::new(Vec::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, adapter)) = open.iter().find(|(number, _)| *number == gpu) {
        return Ok(adapter.clone());
    }
    let mut options = burn_tensor::Device::wgpu_options();
    if let Some(number) = gpu {
        options = options.device_kind(DeviceKind::DiscreteGpu(number));
    }
    let (device, setup) = options
        .init_with_setup()
        .map_err(|cause| format!("no adapter ({cause})"))?;
    // burn's own handler panics.
    setup
        .device
        .on_uncaptured_error(Arc::new(|error| report_device_error(error.to_string())));
    let adapter = Adapter {
        device,
        info: setup.adapter.get_info(),
        handle: setup.device,
    };
    open.push((gpu, adapter.clone()));
    Ok(adapter)
}

/// wgpu does not tell how much memory is free, so this takes it, up to `max_bytes`, and gives it
/// back.
fn free_memory(device: &wgpu::Device, max_bytes: u64) -> u64 {
    let mut pieces = Vec::new();
    let mut bytes = 0;
    while bytes < max_bytes {
        let size = PROBE_BYTES.min(max_bytes - bytes);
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
    for piece in pieces {
        piece.destroy();
    }
    // A failure here would show again at the first real use.
    _ = device.poll(wgpu::PollType::wait_indefinitely());
    bytes
}
