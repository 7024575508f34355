//! Checks libtorch, GPUs, MPI and NCCL by using them, on small random models.
//!
//! The reference is fp32 on a CPU, which the test suite compares with Transformers. Without a GPU
//! the same checks run on the CPU, with the kernels, precision and batch shapes that GPUs use.

mod checks;
mod toy;

use anyhow::Result;
use tch::Kind;

use crate::cluster::{Exchange, Group, Place};
use crate::model::{Compute, Kernels};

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

/// Runs every check on this rank's device. Collective.
///
/// A group that cannot form is an error, as the other ranks may be waiting inside NCCL.
pub fn examine(world: &Group, place: &Place) -> Result<Vec<Finding>> {
    let fp32 = Compute::new(place.device(), Kind::Float);
    let mut computes = vec![fp32];
    if place.gpu.is_none() {
        computes.push(Compute { kernels: Kernels::Portable, ..fp32 });
    }
    if place.gpu.as_ref().is_none_or(|gpu| gpu.has_bf16()) {
        computes.push(Compute::new(place.device(), Kind::BFloat16));
    }
    let check = |compute: Compute, name: &str, check: fn(Compute) -> Result<String>| {
        let precision = if compute.kind == Kind::Float { "fp32" } else { "bf16" };
        let kernels = format!("{:?}", compute.kernels).to_lowercase();
        Finding::of(format!("{precision}, {kernels} kernels: {name}"), check(compute))
    };
    let mut findings = Vec::new();
    for &compute in &computes {
        if compute.kernels != Kernels::Native {
            findings.push(check(compute, "equals the CPU", checks::equals_the_cpu));
        }
        findings.push(check(compute, "dropout's gradient", checks::dropout_gradient));
        findings.push(check(compute, "learns a toy task", checks::learns));
    }
    if world.size() > 1 {
        let mut exchange = Exchange::new(world.split(world.size()), place.device())?;
        // Small enough that the toy's first buckets are summed while its backward pass goes on.
        exchange.bucket_size = 1 << 13;
        let name = format!(
            "{} all-reduce over {} ranks",
            if place.gpu.is_some() { "NCCL" } else { "MPI" },
            world.size()
        );
        findings.push(Finding::of(name, checks::group_equals_one_rank(fp32, &exchange)));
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
