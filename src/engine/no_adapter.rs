//! A build without wgpu has no adapters.

use std::convert::Infallible;

use super::burn_device::{BurnDevice, GpuKind, Memory};

pub struct Adapter {
    pub name: String,
    pub driver: String,
    pub kind: GpuKind,
    none: Infallible,
}

pub fn adapters() -> &'static [Adapter] {
    &[]
}

impl Adapter {
    pub fn open(&self, _: Memory) -> Result<BurnDevice, String> {
        match self.none {}
    }
}
