//! The CPU side of libtorch: tensors as slices, its threads, and the allocator under it.

use std::collections::BTreeSet;
use std::ffi::{c_char, c_void};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use tch::{Device, Kind, Tensor};

use super::check;

unsafe extern "C" {
    fn medspan_set_cpu_allocator(
        take: unsafe extern "C" fn(usize, usize) -> *mut c_void,
        give_back: unsafe extern "C" fn(*mut c_void),
    ) -> *mut c_char;
    fn medspan_on_each_thread(work: extern "C" fn(*const c_void), context: *const c_void) -> *mut c_char;
}

/// The values of a contiguous fp32 CPU tensor. Do not write to a view of it while they are held.
pub fn floats(tensor: &Tensor) -> Result<&[f32]> {
    // SAFETY: the memory is initialised or plain floats, and lives as long as the tensor.
    Ok(unsafe { &*memory(tensor)? })
}

/// As [`floats`], for writing. Do not use a view of the tensor while they are held.
pub fn floats_mut(tensor: &mut Tensor) -> Result<&mut [f32]> {
    // SAFETY: as in `floats`, and the tensor is borrowed exclusively.
    Ok(unsafe { &mut *memory(tensor)? })
}

/// As [`floats_mut`], for a tensor of floats of any width.
pub fn bytes_mut(tensor: &mut Tensor) -> Result<&mut [u8]> {
    let usable = tensor.device() == Device::Cpu && tensor.is_contiguous() && tensor.is_floating_point();
    ensure!(usable && tensor.numel() > 0, "expected a contiguous CPU tensor of floats");
    let length = tensor.numel() * tensor.kind().elt_size_in_bytes();
    // SAFETY: as in `floats_mut`. Any bytes make valid floats.
    Ok(unsafe { std::slice::from_raw_parts_mut(tensor.data_ptr().cast(), length) })
}

fn memory(tensor: &Tensor) -> Result<*mut [f32]> {
    let found = (tensor.device(), tensor.kind(), tensor.is_contiguous());
    ensure!(
        found == (Device::Cpu, Kind::Float, true),
        "expected a contiguous fp32 CPU tensor, found {found:?}"
    );
    let start = if tensor.numel() == 0 { std::ptr::dangling_mut() } else { tensor.data_ptr().cast() };
    Ok(std::ptr::slice_from_raw_parts_mut(start, tensor.numel()))
}

/// The values of a tensor of any kind, on any device. Waits for that device.
pub fn download(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(floats(&tensor.f_to_device(Device::Cpu)?.f_to_kind(Kind::Float)?.f_contiguous()?)?.to_vec())
}

/// Calls `work` on each item, with scratch space of the thread's own.
///
/// Uses libtorch's threads: they spin between operators, so a second pool would fight them.
pub fn for_each<Item, Scratch: Default>(
    items: impl Iterator<Item = Item> + Send,
    work: impl Fn(&mut Scratch, Item) + Sync,
) -> Result<()> {
    extern "C" fn call(context: *const c_void) {
        // SAFETY: `context` points at `drain`, which outlives the threads' work.
        unsafe { (*context.cast::<&(dyn Fn() + Sync)>())() }
    }
    let items = Mutex::new(items);
    let drain: &(dyn Fn() + Sync) = &|| {
        let mut scratch = Scratch::default();
        let next = || items.lock().expect("a panic here ends the process").next();
        while let Some(item) = next() {
            work(&mut scratch, item);
        }
    };
    // SAFETY: the binding returns only when every thread has left `call`.
    unsafe { check(medspan_on_each_thread(call, (&raw const drain).cast())) }
}

/// Gives new CPU tensors a heap of their own, from mimalloc.
///
/// glibc either returns freed activations to the kernel, and faults them in again at every step, or
/// keeps them and lets oneDNN's small, lasting allocations cut them up until the heap is gigabytes.
pub fn use_own_heap() -> Result<()> {
    // SAFETY: the two functions are an aligned `malloc` and its `free`, usable from any thread.
    unsafe { check(medspan_set_cpu_allocator(libmimalloc_sys::mi_malloc_aligned, libmimalloc_sys::mi_free)) }
}

/// Runs `work` as if memory ran out at any tensor of over `bytes` that this thread asks for.
#[cfg(test)]
pub fn with_tensors_up_to<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    thread_local!(static LIMIT: std::cell::Cell<usize> = const { std::cell::Cell::new(usize::MAX) });
    unsafe extern "C" fn take(bytes: usize, alignment: usize) -> *mut c_void {
        if bytes > LIMIT.get() {
            return std::ptr::null_mut();
        }
        // SAFETY: libtorch's alignment is a power of two.
        unsafe { libmimalloc_sys::mi_malloc_aligned(bytes, alignment) }
    }
    // SAFETY: as in `use_own_heap`.
    unsafe { check(medspan_set_cpu_allocator(take, libmimalloc_sys::mi_free)).unwrap() };
    LIMIT.set(bytes);
    let value = work();
    LIMIT.set(usize::MAX);
    value
}

/// A bit for each CPU, with room for more than the 1024 of a `cpu_set_t`.
type CpuMask = [u64; 128];

/// The CPUs, hyperthreads included, that a process may run on. 0 is the calling thread.
pub fn allowed_cpus(process: u32) -> Result<BTreeSet<usize>> {
    let mut mask: CpuMask = [0; _];
    // SAFETY: the call writes at most the given number of bytes.
    let status =
        unsafe { libc::sched_getaffinity(process as i32, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    ensure!(status == 0, "cannot read the CPU affinity: {}", std::io::Error::last_os_error());
    Ok((0..64 * mask.len()).filter(|cpu| mask[cpu / 64] >> (cpu % 64) & 1 == 1).collect())
}

/// How many CPUs this process's cgroup lets it keep busy, or `usize::MAX` if that is all of `cpus`.
///
/// The standard library gives only the lesser of the quota and a thread's CPUs, so a spare thread takes `cpus` and asks.
pub fn cpu_quota(cpus: &BTreeSet<usize>) -> Result<usize> {
    let mut mask: CpuMask = [0; _];
    cpus.iter().for_each(|cpu| mask[cpu / 64] |= 1 << (cpu % 64));
    let ask = move || {
        // SAFETY: the call reads at most the given number of bytes. If it fails, the thread keeps its CPUs.
        unsafe { libc::sched_setaffinity(0, size_of_val(&mask), mask.as_ptr().cast()) };
        let usable = std::thread::available_parallelism()?.get();
        Ok(if usable < allowed_cpus(0)?.len() { usable } else { usize::MAX })
    };
    std::thread::spawn(ask).join().expect("it does not panic")
}
