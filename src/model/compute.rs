//! Where, in what precision and with which kernels a model runs.

use anyhow::Result;
use tch::{Device, Kind};

use crate::manifest::Precision;
use crate::pretrained::{Architecture, PositionEncoding};
use crate::torch::cuda::Gpu;
use crate::torch::has_gpu_libraries;
use crate::torch::microkernel::Format;

/// The kernels for attention, dropout and, on a CPU, products and the optimiser.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernels {
    /// medspan's own, for fp32 on a CPU, and for bf16 and int8 on a CPU that has instructions for them.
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
    /// The type of the operands of products. int8 is for prediction alone.
    pub kind: Kind,
    pub kernels: Kernels,
}

impl Compute {
    /// With the fastest kernels for `device` and `kind`.
    pub fn new(device: Device, kind: Kind) -> Self {
        let kernels = match (device, kind) {
            (Device::Cpu, Kind::Float | Kind::Int8) => Kernels::Native,
            (_, Kind::BFloat16) if has_gpu_libraries(device) => Kernels::Flash,
            (_, Kind::Half) if has_gpu_libraries(device) => Kernels::Efficient,
            (Device::Cpu, Kind::BFloat16) if Format::Bf16.is_available() => Kernels::Native,
            _ => Kernels::Portable,
        };
        Self { device, kind, kernels }
    }

    /// The fastest precision for training on `gpu`, or else on this CPU.
    pub fn fastest_precision(gpu: Option<&Gpu>) -> Precision {
        let on_cpu = || if Format::Bf16.is_available() { Precision::Bf16 } else { Precision::Fp32 };
        gpu.map_or_else(on_cpu, Gpu::precision)
    }

    pub fn in_precision(device: Device, precision: Precision) -> Self {
        let kind = match precision {
            Precision::Auto | Precision::Fp32 => Kind::Float,
            Precision::Fp16 => Kind::Half,
            Precision::Bf16 => Kind::BFloat16,
        };
        Self::new(device, kind)
    }

    /// The kinds below fp32 in which `device` predicts `architecture` faster, the fastest first.
    pub fn faster_kinds(device: Device, architecture: &Architecture) -> Result<Vec<Kind>> {
        let kinds = match device {
            Device::Cuda(index) => {
                let kind = Self::in_precision(device, Gpu::at(index)?.precision()).kind;
                vec![(kind, kind != Kind::Float)]
            }
            _ if has_gpu_libraries(device) => vec![(Kind::BFloat16, true)],
            _ if !has_whole_groups(architecture) => Vec::new(),
            _ => {
                vec![(Kind::Int8, Format::Int8.is_available()), (Kind::BFloat16, Format::Bf16.is_available())]
            }
        };
        Ok(kinds.into_iter().filter_map(|(kind, has)| has.then_some(kind)).collect())
    }

    /// Whether the kernels can compute `architecture`. The portable ones always can.
    pub(super) fn suits(&self, architecture: &Architecture) -> bool {
        let head_width = architecture.width / architecture.heads;
        match (self.kernels, &architecture.position_encoding) {
            (Kernels::Portable, _) => true,
            (Kernels::Native, _) => self.kind == Kind::Float || has_whole_groups(architecture),
            (_, PositionEncoding::Table) | (Kernels::Flash, PositionEncoding::Rotary(_)) => {
                head_width.is_multiple_of(8) && head_width <= 128
            }
            _ => false,
        }
    }

    /// The type of the activations between products.
    pub fn activations(&self) -> Kind {
        if self.kernels == Kernels::Native { Kind::Float } else { self.kind }
    }

    /// How many subtokens to take at once: enough to fill a GPU, or few enough for a CPU's caches.
    pub fn token_budget(&self) -> usize {
        if self.device.is_cuda() { 8192 } else { 1024 }
    }
}

/// The native products take up to four values of a row at once.
fn has_whole_groups(Architecture { width, embedding_width, feed_forward, .. }: &Architecture) -> bool {
    [width, embedding_width, feed_forward].iter().all(|size| size.is_multiple_of(4))
}
