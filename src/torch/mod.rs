//! Safe wrappers over what tch lacks: some operators, tensor memory, threads, CUDA and NCCL.
//!
//! All of medspan's `unsafe` is in this module. Code above it calls tch's `f_` methods, which
//! return errors where the others panic: running out of GPU memory must be survivable.

#![allow(unsafe_code)]

pub mod cuda;
mod faults;
pub mod host;
pub mod nccl;
pub mod ops;

use std::ffi::{CStr, c_char};

use anyhow::{Result, bail};
pub use faults::{is_device_fault, is_out_of_memory};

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
