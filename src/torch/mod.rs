//! Safe wrappers over what tch lacks: some operators, tensor memory, threads, CUDA and NCCL.
//!
//! All of medspan's `unsafe` is in this module. Code above it calls tch's `f_` methods, which
//! return errors where the others panic: running out of GPU memory must be survivable.

#![allow(unsafe_code)]

pub mod cuda;
mod faults;
pub mod guest;
pub mod host;
pub mod microkernel;
pub mod nccl;
pub mod ops;

use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;

use anyhow::{Result, bail};
pub use faults::{is_device_fault, is_out_of_memory};
use tch::Device;

/// Turns what a binding returned into a result.
///
/// # Safety
///
/// `message` must be null, or a string from `strdup` that nothing else owns.
unsafe fn check(message: *mut c_char) -> Result<()> {
    if message.is_null() {
        return Ok(());
    }
    // SAFETY: the caller hands over a valid string, which is copied before it is freed.
    let text = unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        libc::free(message.cast());
        text
    };
    bail!("{text}")
}

/// The address of something that a loaded library exports.
fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|address| !address.is_null())
}

/// Whether NCCL and libtorch's GPU-only operators work on `device`. They do on a CPU only where tests
/// have preloaded the stand-ins of `tests/cluster/stand_ins`.
pub fn has_gpu_libraries(device: Device) -> bool {
    static STAND_INS: LazyLock<bool> = LazyLock::new(|| symbol(c"medspan_stand_ins").is_some());
    device.is_cuda() || *STAND_INS
}
