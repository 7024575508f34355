//! Checks libtorch, GPUs, MPI and NCCL by using them, on small random models.
//!
//! The reference is fp32 on a CPU, which the test suite compares with Transformers. Without a GPU
//! the same checks run on the CPU, with the kernels, precision and batch shapes that GPUs use.

mod checks;
mod toy;

use anyhow::Result;
use tch::{Device, Kind};

use crate::cluster::{Exchange, Group, GroupError, Place};
use crate::model::{Compute, Kernels};
use crate::torch;

/// What one check found on one rank.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Finding {
    pub check: String,
    pub passed: bool,
    /// The figures, or the error.
    pub detail: String,
}

impl Finding {
    fn of(check: String, result: Result<String>) -> Self {
        Self { check, passed: result.is_ok(), detail: result.unwrap_or_else(|error| format!("{error:#}")) }
    }
}

fn precision(compute: Compute) -> &'static str {
    match compute.kind {
        Kind::Half => "fp16",
        Kind::BFloat16 => "bf16",
        _ => "fp32",
    }
}

/// Runs every check on this rank's device. Collective.
///
/// A rank that fails alone in a group is an error, as the other ranks may be waiting inside NCCL.
pub fn examine(world: &Group, place: &Place) -> Result<Vec<Finding>> {
    let fp32 = Compute::new(place.device(), Kind::Float);
    let mut computes = vec![fp32];
    if place.gpu.is_none() {
        computes.push(Compute { kernels: Kernels::Portable, ..fp32 });
    }
    if place.gpu.as_ref().is_none_or(|gpu| gpu.has_bf16()) {
        computes.push(Compute::new(place.device(), Kind::BFloat16));
    }
    let fp16 = Compute::new(place.device(), Kind::Half);
    computes.push(fp16);
    let check = |compute: Compute, name: &str, check: fn(Compute) -> Result<String>| {
        let kernels = format!("{:?}", compute.kernels).to_lowercase();
        Finding::of(format!("{}, {kernels} kernels: {name}", precision(compute)), check(compute))
    };
    let mut findings = Vec::new();
    for &compute in &computes {
        if compute != Compute::new(Device::Cpu, Kind::Float) {
            findings.push(check(compute, "equals the CPU", checks::equals_the_cpu));
        }
        findings.push(check(compute, "dropout's gradient", checks::dropout_gradient));
        findings.push(check(compute, "learns a toy task", checks::learns));
    }
    findings.push(check(fp16, "an overflow skips the step", checks::overflow_skips_the_step));
    findings.push(Finding::of("running out of memory".to_owned(), checks::out_of_memory_is_recognised(fp32)));
    if world.size() > 1 {
        let mut exchange = Exchange::new(world.split(world.size()), place.device())?;
        // Small enough that the toy's first buckets are summed while its backward pass goes on.
        exchange.bucket_size = 1 << 13;
        let library = if torch::has_gpu_libraries(place.device()) { "NCCL" } else { "MPI" };
        // Ranks may differ in whether they have bf16.
        for compute in [fp32, fp16] {
            let name =
                format!("{}, sharded steps by {library} over {} ranks", precision(compute), world.size());
            match checks::group_equals_one_rank(compute, &exchange) {
                Err(error) if !error.is::<GroupError>() => return Err(error.context(name)),
                result => findings.push(Finding::of(name, result)),
            }
        }
        exchange.close()?;
    }
    // A failed capture leaves CUDA unusable, so these come last.
    let name = if place.gpu.is_some() {
        "CUDA graphs equal eager steps"
    } else {
        "padded batches equal unpadded ones"
    };
    findings.extend(computes.iter().rev().map(|&compute| check(compute, name, checks::graphs_equal_eager)));
    Ok(findings)
}
