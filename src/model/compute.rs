//! Where, in what precision and with which kernels a model runs.

use tch::{Device, Kind};

use crate::manifest::Precision;
use crate::torch::has_gpu_libraries;

/// The kernels for attention and dropout. Everything else is the same on every device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernels {
    /// medspan's own, for fp32 on a CPU.
    Native,
    /// Flash attention, for bf16 on a GPU.
    Flash,
    /// Memory-efficient attention, for fp16 on a GPU.
    Efficient,
    /// Plain libtorch operators, which run anywhere.
    Portable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compute {
    pub device: Device,
    /// The type of activations, and of the weights that they are multiplied by.
    pub kind: Kind,
    pub kernels: Kernels,
}

impl Compute {
    /// With the fastest kernels for `device` and `kind`.
    pub fn new(device: Device, kind: Kind) -> Self {
        let kernels = match (device, kind) {
            (Device::Cpu, Kind::Float) => Kernels::Native,
            (_, Kind::BFloat16) if has_gpu_libraries(device) => Kernels::Flash,
            (_, Kind::Half) if has_gpu_libraries(device) => Kernels::Efficient,
            _ => Kernels::Portable,
        };
        Self { device, kind, kernels }
    }

    pub fn in_precision(device: Device, precision: Precision) -> Self {
        let kind = match precision {
            Precision::Auto | Precision::Fp32 => Kind::Float,
            Precision::Fp16 => Kind::Half,
            Precision::Bf16 => Kind::BFloat16,
        };
        Self::new(device, kind)
    }

    /// How many subtokens to take at once: enough to fill a GPU, or few enough for a CPU's caches.
    pub fn token_budget(&self) -> usize {
        if self.device.is_cuda() { 8192 } else { 1024 }
    }
}
