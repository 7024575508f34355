//! Computing in a process whose libtorch belongs to another program, and may be set to a lower precision.

use std::ffi::c_char;

use anyhow::{Result, bail};
use tch::Device;

use super::check;
use crate::diagnostic::Diagnostic;

unsafe extern "C" {
    fn medspan_enter_as_guest() -> *mut c_char;
    safe fn medspan_cpu_rounds_fp32() -> bool;
}

/// Until the calling thread ends, it has libtorch's number of threads and no TF32, and OpenMP spins only briefly.
pub fn enter() -> Result<()> {
    // SAFETY: the binding takes nothing.
    unsafe { check(medspan_enter_as_guest()) }
}

/// On a CPU, no thread can opt out of the precision that the process has set.
pub fn check_precision(device: Device) -> Result<()> {
    if device == Device::Cpu && medspan_cpu_rounds_fp32() {
        let problem =
            Diagnostic::new("PyTorch is set to round fp32 matrix products, which would change the mentions");
        bail!(problem.help("call `torch.set_float32_matmul_precision(\"highest\")` first"));
    }
    Ok(())
}
