//! Collectives between GPUs, with the very NCCL that libtorch loaded.
//!
//! The types are cudarc's. Its loader is not used: it never tries `libnccl.so.2`, the only name
//! that PyTorch's packages install, and a system copy that it found would be a second NCCL.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{mem, ptr};

use anyhow::{Context, Result, bail, ensure};
use cudarc::nccl::sys::{ncclComm_t, ncclDataType_t, ncclRedOp_t, ncclUniqueId};
use tch::{Device, Kind, Tensor};

use super::cuda::Stream;

const POLL_EVERY: Duration = Duration::from_millis(200);

/// Calls the NCCL function of this name and these argument types.
macro_rules! nccl {
    ($name:literal($($argument:expr => $type:ty),*) -> $result:ty) => {
        mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $result>(symbol($name)?)($($argument),*)
    };
}

fn symbol(name: &CStr) -> Result<*mut c_void> {
    super::symbol(name).context("this libtorch loads no NCCL library; use PyTorch's CUDA package from pip")
}

fn check(operation: &str, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the signatures are those of nccl.h. Both return static strings, and the second ignores its argument.
    let [kind, cause] = unsafe {
        [
            nccl!(c"ncclGetErrorString"(status => c_int) -> *const c_char),
            nccl!(c"ncclGetLastError"(ptr::null_mut() => ncclComm_t) -> *const c_char),
        ]
        .map(|text| CStr::from_ptr(text).to_string_lossy().into_owned())
    };
    bail!("NCCL could not {operation}: {kind}{}{}", if cause.is_empty() { "" } else { ": " }, cause.trim())
}

/// NCCL's version, such as `2.28.9`.
pub fn version() -> Result<String> {
    let mut code = 0;
    // SAFETY: the signature is that of nccl.h.
    check("give its version", unsafe { nccl!(c"ncclGetVersion"(&mut code => *mut c_int) -> c_int) })?;
    Ok(format!("{}.{}.{}", code / 10_000, code / 100 % 100, code % 100))
}

/// A new name for a communicator, which one rank makes and all its ranks need.
pub fn unique_id() -> Result<Vec<u8>> {
    let mut id = ncclUniqueId { internal: [0; 128] };
    // SAFETY: the signature is that of nccl.h.
    check("make an id", unsafe { nccl!(c"ncclGetUniqueId"(&mut id => *mut ncclUniqueId) -> c_int) })?;
    Ok(bytemuck::cast_slice(&id.internal).to_vec())
}

/// What ranks do together to a tensor, in place. A rank's slice is its equal part of the tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    /// Every rank gets the whole sum.
    AllReduce,
    /// Each rank gets its slice of the sum. The rest of its tensor stays as it was.
    ReduceScatter,
    /// Every rank gets each rank's slice.
    AllGather,
}

/// One rank's end of a group of GPUs. Its work runs on a stream of its own, beside libtorch's.
///
/// Only [`Self::close`] frees it. Even `ncclCommAbort` can wait for the other ranks, and a rank that
/// fails alone must go on to report its error and end the job.
pub struct Communicator {
    raw: ncclComm_t,
    device: Device,
    rank: usize,
    size: usize,
    /// Host memory has no streams.
    stream: Option<Stream>,
    poller: Option<Poller>,
}

impl Communicator {
    /// Joins on `device`, which must be the calling thread's, and waits for the other ranks to do so.
    ///
    /// A collective that fails after it was queued never ends, and blocks whoever waits for the GPU.
    /// Another thread therefore calls `on_failure` with such an error.
    pub fn join(
        id: &[u8],
        (rank, size): (usize, usize),
        device: Device,
        on_failure: impl FnOnce(anyhow::Error) + Send + 'static,
    ) -> Result<Self> {
        let id = ncclUniqueId { internal: bytemuck::cast_slice(id).try_into()? };
        let (stream, mut raw) = (device.is_cuda().then(|| Stream::new(true)).transpose()?, ptr::null_mut());
        // SAFETY: the signature is that of nccl.h.
        let status = unsafe {
            nccl!(c"ncclCommInitRank"(&mut raw => *mut ncclComm_t, size as c_int => c_int, id => ncclUniqueId, rank as c_int => c_int) -> c_int)
        };
        check("join the group", status)?;
        Ok(Self { raw, device, rank, size, stream, poller: Some(Poller::start(raw, on_failure)) })
    }

    /// Queues `collective` after the work that libtorch has queued.
    ///
    /// The memory of `values` must stay allocated and untouched until [`Self::finish`].
    pub fn start(&self, collective: Collective, values: &Tensor) -> Result<()> {
        let (count, slice) = (values.numel(), values.numel() / self.size);
        let usable = (values.device() == self.device && values.is_contiguous())
            && (collective == Collective::AllGather || values.kind() == Kind::Float)
            && (collective == Collective::AllReduce || slice * self.size == count);
        ensure!(usable, "{collective:?} cannot take {count} values of {:?}", values.kind());
        let mut stream = ptr::null_mut();
        if let Some(own) = &self.stream {
            own.wait_for(&Stream::current()?)?;
            stream = own.raw()?;
        }
        let (all, slice_bytes) = (values.data_ptr(), slice * values.kind().elt_size_in_bytes());
        let own = all.wrapping_byte_add(self.rank * slice_bytes);
        let (float, sum) = (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclSum);
        // SAFETY: the signatures are those of nccl.h. `all` holds `count` values on this device, and
        // `own` lies where NCCL expects this rank's slice when it works in place.
        let status = unsafe {
            match collective {
                Collective::AllReduce => nccl!(c"ncclAllReduce"(
                    all => *const c_void, all => *mut c_void, count => usize,
                    float => ncclDataType_t, sum => ncclRedOp_t, self.raw => ncclComm_t, stream => *mut c_void
                ) -> c_int),
                Collective::ReduceScatter => nccl!(c"ncclReduceScatter"(
                    all => *const c_void, own => *mut c_void, slice => usize,
                    float => ncclDataType_t, sum => ncclRedOp_t, self.raw => ncclComm_t, stream => *mut c_void
                ) -> c_int),
                Collective::AllGather => nccl!(c"ncclAllGather"(
                    own => *const c_void, all => *mut c_void, slice_bytes => usize,
                    ncclDataType_t::ncclUint8 => ncclDataType_t, self.raw => ncclComm_t, stream => *mut c_void
                ) -> c_int),
            }
        };
        check("start an exchange", status)
    }

    /// Orders libtorch's later work after the collectives. The host goes on.
    pub fn finish(&self) -> Result<()> {
        self.stream.as_ref().map_or(Ok(()), |own| Stream::current()?.wait_for(own))
    }

    /// `barrier` must wait for every rank, so that none takes another's leaving for a failure.
    pub fn close(mut self, barrier: impl FnOnce() -> Result<()>) -> Result<()> {
        self.poller = None;
        barrier()?;
        // SAFETY: the signature is that of nccl.h, and nothing uses the communicator again.
        let status = unsafe { nccl!(c"ncclCommDestroy"(self.raw => ncclComm_t) -> c_int) };
        // This fails on a broken GPU, whose rank must live on to be retired.
        check("close", status).unwrap_or_else(|error| tracing::warn!("{error}"));
        Ok(())
    }
}

/// Reads a communicator's asynchronous error until it is dropped.
struct Poller(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Poller {
    fn start(raw: ncclComm_t, on_failure: impl FnOnce(anyhow::Error) + Send + 'static) -> Self {
        let (address, (stop, stopped)) = (raw.expose_provenance(), mpsc::channel());
        let poll = move || {
            while stopped.recv_timeout(POLL_EVERY) == Err(RecvTimeoutError::Timeout) {
                let (raw, mut state) = (ptr::with_exposed_provenance_mut(address), 0);
                // SAFETY: the signature is that of nccl.h. The function only reads, atomically, and
                // this thread ends before the communicator is freed.
                let status = unsafe {
                    nccl!(c"ncclCommGetAsyncError"(raw => ncclComm_t, &mut state => *mut c_int) -> c_int)
                };
                check("give its state", status)?;
                check("finish an exchange", state)?;
            }
            Ok(())
        };
        Self(Some((stop, thread::spawn(move || poll().unwrap_or_else(on_failure)))))
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
