//! The CPU side of libtorch: tensors as slices, its threads, and the allocator under it.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{c_char, c_int, c_void};
use std::sync::{Mutex, OnceLock};

use anyhow::{Result, ensure};
use bytemuck::Pod;
use ndarray::{ArrayViewMut1, ArrayViewMut2};
use tch::{Device, Kind, Tensor};

use super::check;

unsafe extern "C" {
    fn medspan_set_cpu_allocator(
        take: unsafe extern "C" fn(usize, usize) -> *mut c_void,
        give_back: unsafe extern "C" fn(*mut c_void),
    ) -> *mut c_char;
    fn medspan_on_each_thread(work: extern "C" fn(*const c_void), context: *const c_void) -> *mut c_char;
    safe fn omp_get_num_places() -> c_int;
    fn omp_get_place_num_procs(place: c_int) -> c_int;
    fn omp_get_place_proc_ids(place: c_int, ids: *mut c_int);
}

/// The memory of a contiguous CPU tensor. Do not write to a view of it while this is held.
pub fn values<T: Pod>(tensor: &Tensor) -> Result<&[T]> {
    // SAFETY: any bytes are a `T`, and the memory lives as long as the tensor.
    Ok(unsafe { &*memory(tensor)? })
}

/// As [`values`], for writing. Do not use a view of the tensor while this is held.
pub fn values_mut<T: Pod>(tensor: &mut Tensor) -> Result<&mut [T]> {
    // SAFETY: as in `values`, and the tensor is borrowed exclusively.
    Ok(unsafe { &mut *memory(tensor)? })
}

fn memory<T>(tensor: &Tensor) -> Result<*mut [T]> {
    let bytes = tensor.numel() * tensor.kind().elt_size_in_bytes();
    let start = if bytes == 0 { std::ptr::dangling_mut() } else { tensor.data_ptr().cast::<T>() };
    let fits = start.is_aligned() && bytes.is_multiple_of(size_of::<T>());
    let found = (tensor.device(), tensor.is_contiguous(), fits);
    ensure!(
        found == (Device::Cpu, true, true),
        "expected a contiguous and aligned CPU tensor, found {found:?}"
    );
    Ok(std::ptr::slice_from_raw_parts_mut(start, bytes / size_of::<T>()))
}

/// [`values`] of an fp32 tensor.
pub fn floats(tensor: &Tensor) -> Result<&[f32]> {
    ensure!(tensor.kind() == Kind::Float, "expected fp32, found {:?}", tensor.kind());
    values(tensor)
}

pub fn floats_mut(tensor: &mut Tensor) -> Result<&mut [f32]> {
    floats(tensor)?;
    values_mut(tensor)
}

/// [`values_mut`] of a matrix, which threads can share out by rows or by columns.
pub fn matrix_mut<T: Pod>(tensor: &mut Tensor) -> Result<ArrayViewMut2<'_, T>> {
    let (rows, columns) = tensor.size2()?;
    Ok(ArrayViewMut2::from_shape((rows as usize, columns as usize), values_mut(tensor)?)?)
}

/// A row of a [`matrix_mut`], or of any range of its columns.
#[inline(always)]
pub fn row_mut<T>(row: ArrayViewMut1<'_, T>) -> &mut [T] {
    row.into_slice().expect("a row is contiguous")
}

/// The values of a tensor of any kind, on any device. Waits for that device.
pub fn download(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(floats(&tensor.f_to_device(Device::Cpu)?.f_to_kind(Kind::Float)?.f_contiguous()?)?.to_vec())
}

thread_local!(static IS_BUSY: Cell<bool> = const { Cell::new(false) });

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
        let (mut scratch, was_busy) = (Scratch::default(), IS_BUSY.replace(true));
        let next = || items.lock().expect("a panic here ends the process").next();
        while let Some(item) = next() {
            work(&mut scratch, item);
        }
        IS_BUSY.set(was_busy);
    };
    // SAFETY: the binding returns only when every thread has left `call`.
    unsafe { check(medspan_on_each_thread(call, (&raw const drain).cast())) }
}

/// [`for_each`] for work that can fail.
pub fn try_for_each<Item, Scratch: Default>(
    items: impl Iterator<Item = Item> + Send,
    work: impl Fn(&mut Scratch, Item) -> Result<()> + Sync,
) -> Result<()> {
    let failure = OnceLock::new();
    for_each(items, |scratch, item| _ = work(scratch, item).map_err(|error| failure.set(error)))?;
    failure.into_inner().map_or(Ok(()), Err)
}

/// How many threads [`for_each`] uses. Inside it, that and libtorch's operators use only the calling thread.
pub fn threads() -> usize {
    if IS_BUSY.get() { 1 } else { tch::get_num_threads() as usize }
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
    thread_local!(static LIMIT: Cell<usize> = const { Cell::new(usize::MAX) });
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

/// The CPUs that OpenMP binds threads to, if any. It has then bound the main thread to the first, as it loaded.
pub fn openmp_cpus() -> BTreeSet<usize> {
    // SAFETY: each place exists, and the buffer has room for its CPUs.
    let cpus_of = |place| unsafe {
        let mut cpus = vec![0; omp_get_place_num_procs(place) as usize];
        omp_get_place_proc_ids(place, cpus.as_mut_ptr());
        cpus
    };
    (0..omp_get_num_places()).flat_map(cpus_of).map(|cpu| cpu as usize).collect()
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
