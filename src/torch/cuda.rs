//! CUDA devices, streams and graphs, as libtorch manages them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use anyhow::{Context, Result};
use tch::{Device, Kind, Tensor};

use super::check;
use crate::manifest::Precision;

type Handle = *mut c_void;

unsafe extern "C" {
    safe fn medspan_has_cuda() -> bool;
    fn medspan_cuda_select(device: c_int) -> *mut c_char;
    fn medspan_cuda_describe(
        device: c_int,
        name: *mut [u8; 256],
        uuid: *mut [u8; 16],
        major: *mut c_int,
    ) -> *mut c_char;
    fn medspan_cuda_empty_cache() -> *mut c_char;
    fn medspan_stream_new(out: *mut Handle, urgent: bool) -> *mut c_char;
    fn medspan_stream_current(out: *mut Handle) -> *mut c_char;
    fn medspan_stream_free(stream: Handle) -> *mut c_char;
    fn medspan_stream_make_current(stream: Handle) -> *mut c_char;
    fn medspan_stream_raw(stream: Handle, out: *mut Handle) -> *mut c_char;
    fn medspan_stream_wait(waiter: Handle, awaited: Handle) -> *mut c_char;
    fn medspan_graph_new(out: *mut Handle) -> *mut c_char;
    fn medspan_graph_free(graph: Handle) -> *mut c_char;
    fn medspan_graph_begin(graph: Handle, shares_memory_with: Handle) -> *mut c_char;
    fn medspan_graph_end(graph: Handle) -> *mut c_char;
    fn medspan_graph_replay(graph: Handle) -> *mut c_char;
}

/// Whether libtorch has CUDA, and had it when medspan was built.
pub fn is_linked() -> bool {
    medspan_has_cuda()
}

/// One GPU.
#[derive(Clone, Debug)]
pub struct Gpu {
    pub index: usize,
    pub name: String,
    pub uuid: [u8; 16],
    /// The major number of its compute capability.
    generation: c_int,
}

impl Gpu {
    pub fn at(index: usize) -> Result<Self> {
        let (mut name, mut uuid, mut generation) = ([0; 256], [0; 16], 0);
        // SAFETY: the buffers have the sizes that the binding fills.
        unsafe { check(medspan_cuda_describe(index as c_int, &mut name, &mut uuid, &mut generation))? };
        Ok(Self {
            index,
            name: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned(),
            uuid,
            generation,
        })
    }

    /// bf16 and flash attention both came with Ampere.
    pub fn has_bf16(&self) -> bool {
        self.generation >= 8
    }

    /// The fastest precision for training. Tensor cores for fp16 came with Volta.
    pub fn precision(&self) -> Precision {
        match self.generation {
            _ if self.has_bf16() => Precision::Bf16,
            7 => Precision::Fp16,
            _ => Precision::Fp32,
        }
    }

    /// Makes this the calling thread's GPU, on a stream of its own: the default stream cannot be
    /// captured into graphs.
    pub fn select(&self) -> Result<()> {
        // SAFETY: the binding takes a plain number.
        unsafe { check(medspan_cuda_select(self.index as c_int))? };
        let stream = Stream::new(false)?;
        // SAFETY: the stream is alive, and libtorch keeps its own copy.
        unsafe { check(medspan_stream_make_current(stream.0))? };
        let trial = Tensor::f_ones([1], (Kind::Float, Device::Cuda(self.index)))
            .and_then(|one| one.f_double_value(&[0]));
        let help = "a V100 or older needs PyTorch's cu126 build; see docs/installing.md";
        trial.map(drop).with_context(|| format!("libtorch cannot compute on {} ({help})", self.name))
    }
}

/// Returns to the GPU the memory that libtorch holds for reuse, that of dropped graphs included.
pub fn release_memory(device: Device) -> Result<()> {
    if device.is_cuda() { empty_cache() } else { Ok(()) }
}

fn empty_cache() -> Result<()> {
    // SAFETY: the binding takes nothing.
    unsafe { check(medspan_cuda_empty_cache()) }
}

/// A queue of work on the calling thread's GPU.
pub struct Stream(Handle);

impl Stream {
    pub fn new(urgent: bool) -> Result<Self> {
        // SAFETY: the binding writes one handle.
        unsafe { handle(|out| medspan_stream_new(out, urgent)).map(Self) }
    }

    /// The stream that libtorch's operators go to.
    pub fn current() -> Result<Self> {
        // SAFETY: the binding writes one handle.
        unsafe { handle(|out| medspan_stream_current(out)).map(Self) }
    }

    /// Holds back this stream's later work until `other`'s work so far is done. The host goes on.
    pub fn wait_for(&self, other: &Self) -> Result<()> {
        // SAFETY: both streams are alive.
        unsafe { check(medspan_stream_wait(self.0, other.0)) }
    }

    /// The `cudaStream_t`.
    pub(super) fn raw(&self) -> Result<Handle> {
        // SAFETY: the stream is alive, and the binding writes one handle.
        unsafe { handle(|out| medspan_stream_raw(self.0, out)) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: this owns the handle.
        let _ = unsafe { check(medspan_stream_free(self.0)) };
    }
}

/// Recorded GPU work that can be launched again as one.
pub struct Graph(Handle);

impl Graph {
    /// Records the work that `record` queues, without doing it.
    ///
    /// Replays use the same addresses, so every tensor that `record` did not create must outlive
    /// the graph. Graphs that share memory must keep nothing in it from one replay to the next.
    pub fn capture(shares_memory_with: Option<&Self>, record: impl FnOnce() -> Result<()>) -> Result<Self> {
        // During a capture libtorch cannot do this for itself, and would run out of memory instead.
        empty_cache()?;
        // SAFETY: the first binding writes one handle; the others get live graphs or an allowed null.
        unsafe {
            let graph = Self(handle(|out| medspan_graph_new(out))?);
            check(medspan_graph_begin(graph.0, shares_memory_with.map_or(ptr::null_mut(), |other| other.0)))?;
            let recorded = record();
            let ended = check(medspan_graph_end(graph.0));
            recorded.and(ended).map(|()| graph)
        }
    }

    pub fn replay(&self) -> Result<()> {
        // SAFETY: the graph is alive.
        unsafe { check(medspan_graph_replay(self.0)) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this owns the handle.
        let _ = unsafe { check(medspan_graph_free(self.0)) };
    }
}

/// # Safety
///
/// `binding` must return what [`check`] takes.
unsafe fn handle(binding: impl FnOnce(*mut Handle) -> *mut c_char) -> Result<Handle> {
    let mut out = ptr::null_mut();
    // SAFETY: as the caller promises.
    unsafe { check(binding(&mut out))? };
    Ok(out)
}
