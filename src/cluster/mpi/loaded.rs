//! Open MPI 4 or 5, loaded when it is needed. Both have the binary interface of `libmpi.so.40`.
//!
//! Each handle is a pointer, and a predefined one is the address of a symbol. No call's status is read,
//! because MPI's default handler ends the job on any error.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::{env, fs};

use anyhow::{Result, bail};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::diagnostic::Diagnostic;

pub const OTHER_MPI_HELP: &str = "launch with the mpirun of Open MPI 4 or 5, or with its module loaded and \
    `srun --mpi=pmix`. For another MPI, put its mpicc on the path and build medspan from a checkout: \
    `pip install --force-reinstall --no-deps --config-settings build-args=--features=mpi .` or `cargo install --locked --path .`";

const LIBRARY: &str = "libmpi.so.40";
/// The programs of Open MPI that start ranks.
const LAUNCHERS: [&str; 4] = ["orterun", "orted", "prte", "prted"];
const THREAD_FUNNELED: c_int = 1;
const TAG: c_int = 1;

type Handle = *mut c_void;

/// Declares `Api`, with a field for each of these symbols.
macro_rules! api {
    ($(static $constant:ident;)* $(fn $function:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Api {
            $($constant: Handle,)*
            $($function: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Api {
            fn of(library: &'static Library) -> Result<Self> {
                // SAFETY: the types are those of Open MPI's mpi.h, and the library stays loaded.
                unsafe {
                    Ok(Self {
                        $($constant: *library.get(stringify!($constant))?,)*
                        $($function: *library.get(stringify!($function))?,)*
                    })
                }
            }
        }
    };
}

api! {
    static ompi_mpi_comm_world;
    static ompi_mpi_byte;
    static ompi_mpi_float;
    static ompi_mpi_op_sum;
    fn MPI_Init_thread(*mut c_int, *mut c_void, c_int, *mut c_int);
    fn MPI_Finalize();
    fn MPI_Abort(Handle, c_int);
    fn MPI_Comm_rank(Handle, *mut c_int);
    fn MPI_Comm_size(Handle, *mut c_int);
    fn MPI_Comm_split(Handle, c_int, c_int, *mut Handle);
    fn MPI_Comm_group(Handle, *mut Handle);
    fn MPI_Comm_create_group(Handle, Handle, c_int, *mut Handle);
    fn MPI_Comm_free(*mut Handle);
    fn MPI_Group_incl(Handle, c_int, *const c_int, *mut Handle);
    fn MPI_Group_free(*mut Handle);
    fn MPI_Ibarrier(Handle, *mut Handle);
    fn MPI_Test(*mut Handle, *mut c_int, *mut c_void);
    fn MPI_Allgather(*const u8, c_int, Handle, *mut u8, c_int, Handle, Handle);
    fn MPI_Allgatherv(*const u8, c_int, Handle, *mut u8, *const c_int, *const c_int, Handle, Handle);
    fn MPI_Send(*const u8, c_int, Handle, c_int, c_int, Handle);
    fn MPI_Recv(*mut u8, c_int, Handle, c_int, c_int, Handle, *mut c_void);
    fn MPI_Allreduce(*const f32, *mut f32, c_int, Handle, Handle, Handle);
    fn MPI_Reduce_scatter_block(*const f32, *mut f32, c_int, Handle, Handle, Handle);
}

/// The library that belongs with the launcher. The loader's path may lead to that of another release.
fn library_of_launcher() -> Option<PathBuf> {
    let parent = |process: &String| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix("PPid:")?.trim().to_owned()))
    };
    let launcher = std::iter::successors(Some("self".to_owned()), parent)
        .filter_map(|process| fs::read_link(format!("/proc/{process}/exe")).ok())
        .find(|program| LAUNCHERS.iter().any(|name| program.ends_with(name)));
    let prefix = launcher.as_ref().and_then(|program| program.ancestors().nth(2));
    let beside = prefix.into_iter().flat_map(|prefix| ["lib", "lib64"].map(|folder| prefix.join(folder)));
    // Open MPI 5 names its folder, since its launcher may be installed apart from it.
    let named = env::var_os("OMPI_LIBDIR_LOC").map(PathBuf::from);
    named.into_iter().chain(beside).map(|folder| folder.join(LIBRARY)).find(|library| library.exists())
}

/// MPI, from its start until this is dropped.
pub struct Session(&'static Api);

impl Session {
    pub fn start() -> Result<Self> {
        let refusal = |message: String| Diagnostic::new(message).help(OTHER_MPI_HELP);
        // MPICH's launcher, and those of the MPIs that derive from it, set this.
        if env::var_os("MPI_LOCALNRANKS").is_some() && env::var_os("OMPI_COMM_WORLD_SIZE").is_none() {
            bail!(refusal("this medspan works with Open MPI, but another MPI launched it".into()));
        }
        let path = library_of_launcher().unwrap_or_else(|| LIBRARY.into());
        // SAFETY: Open MPI's library may be loaded at any time. Its components need its symbols to be global.
        let library = unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_GLOBAL) }.map_err(|error| {
            let cause = anyhow::Error::from(error);
            refusal(format!("medspan was launched on several ranks, but cannot load Open MPI: {cause:#}"))
        })?;
        let api = Box::leak(Box::new(Api::of(Box::leak(Box::new(library)))?));
        // SAFETY: MPI takes null for the arguments. There are other threads, but only this one calls it.
        unsafe { (api.MPI_Init_thread)(null_mut(), null_mut(), THREAD_FUNNELED, &mut 0) };
        Ok(Self(api))
    }

    pub fn world(&self) -> Communicator {
        Communicator { api: self.0, handle: self.0.ompi_mpi_comm_world }
    }

    /// Ends every rank.
    pub fn abort(&self) -> ! {
        // SAFETY: MPI has started.
        unsafe { (self.0.MPI_Abort)(self.0.ompi_mpi_comm_world, 1) };
        std::process::abort()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: MPI has started, and this ends it once.
        unsafe { (self.0.MPI_Finalize)() };
    }
}

pub struct Communicator {
    api: &'static Api,
    handle: Handle,
}

fn count<T>(items: &[T]) -> c_int {
    items.len().try_into().expect("MPI counts in 32 bits")
}

impl Communicator {
    fn ask(&self, question: unsafe extern "C" fn(Handle, *mut c_int) -> c_int) -> usize {
        let mut answer = 0;
        // SAFETY: the communicator is alive, and the call writes one number.
        unsafe { question(self.handle, &mut answer) };
        answer as usize
    }

    pub fn rank(&self) -> usize {
        self.ask(self.api.MPI_Comm_rank)
    }

    pub fn size(&self) -> usize {
        self.ask(self.api.MPI_Comm_size)
    }

    /// Calls `pause` again and again until all ranks are here.
    pub fn barrier(&self, pause: impl Fn()) {
        let (mut request, mut is_done) = (null_mut(), 0);
        // SAFETY: the request is tested only until it is done, which frees it. A null status is ignored.
        unsafe {
            (self.api.MPI_Ibarrier)(self.handle, &mut request);
            loop {
                (self.api.MPI_Test)(&mut request, &mut is_done, null_mut());
                if is_done != 0 {
                    return;
                }
                pause();
            }
        }
    }

    pub fn split(&self, color: i32) -> Self {
        let mut handle = null_mut();
        // SAFETY: the call writes one handle.
        unsafe { (self.api.MPI_Comm_split)(self.handle, color, 0, &mut handle) };
        Self { api: self.api, handle }
    }

    pub fn subgroup(&self, ranks: &[i32]) -> Self {
        let (api, [mut all, mut some, mut handle]) = (self.api, [null_mut(); 3]);
        // SAFETY: each call writes the handle that the next reads, and a communicator keeps its own group.
        unsafe {
            (api.MPI_Comm_group)(self.handle, &mut all);
            (api.MPI_Group_incl)(all, count(ranks), ranks.as_ptr(), &mut some);
            (api.MPI_Comm_create_group)(self.handle, some, TAG, &mut handle);
            (api.MPI_Group_free)(&mut some);
            (api.MPI_Group_free)(&mut all);
        }
        Self { api, handle }
    }

    pub fn all_gather(&self, own: &[u8], all: &mut [u8]) {
        assert_eq!(all.len(), own.len() * self.size());
        let (each, byte) = (count(own), self.api.ompi_mpi_byte);
        // SAFETY: `all` has room for as much as `own` from each rank.
        unsafe {
            (self.api.MPI_Allgather)(own.as_ptr(), each, byte, all.as_mut_ptr(), each, byte, self.handle)
        };
    }

    pub fn all_gather_varied(&self, own: &[u8], all: &mut [u8], lengths: &[i32], starts: &[i32]) {
        assert_eq!([lengths.len(), starts.len()], [self.size(); 2]);
        assert!(starts.iter().zip(lengths).all(|(start, length)| (0..=count(all) - length).contains(start)));
        let (gather, byte) = (self.api.MPI_Allgatherv, self.api.ompi_mpi_byte);
        let (all, lengths, starts) = (all.as_mut_ptr(), lengths.as_ptr(), starts.as_ptr());
        // SAFETY: each rank has a start and a length, and they lie inside `all`.
        unsafe { gather(own.as_ptr(), count(own), byte, all, lengths, starts, byte, self.handle) };
    }

    pub fn send(&self, rank: i32, bytes: &[u8]) {
        let Self { api, handle } = *self;
        // SAFETY: the count is that of the slice.
        unsafe { (api.MPI_Send)(bytes.as_ptr(), count(bytes), api.ompi_mpi_byte, rank, TAG, handle) };
    }

    pub fn receive(&self, rank: i32, bytes: &mut [u8]) {
        let (Self { api, handle }, most) = (self, count(bytes));
        // SAFETY: the count is that of the slice, and a null status is ignored.
        unsafe {
            (api.MPI_Recv)(bytes.as_mut_ptr(), most, api.ompi_mpi_byte, rank, TAG, *handle, null_mut())
        };
    }

    pub fn all_reduce(&self, values: &[f32], sums: &mut [f32]) {
        assert_eq!(values.len(), sums.len());
        let (reduce, float, sum) =
            (self.api.MPI_Allreduce, self.api.ompi_mpi_float, self.api.ompi_mpi_op_sum);
        // SAFETY: both slices have this count.
        unsafe { reduce(values.as_ptr(), sums.as_mut_ptr(), count(sums), float, sum, self.handle) };
    }

    pub fn reduce_scatter(&self, values: &[f32], own_sums: &mut [f32]) {
        assert_eq!(values.len(), own_sums.len() * self.size());
        let Api { MPI_Reduce_scatter_block: reduce, ompi_mpi_float: float, ompi_mpi_op_sum: sum, .. } =
            *self.api;
        // SAFETY: `values` has this count for each rank.
        unsafe { reduce(values.as_ptr(), own_sums.as_mut_ptr(), count(own_sums), float, sum, self.handle) };
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if self.handle != self.api.ompi_mpi_comm_world {
            // SAFETY: this owns the handle, and groups end before their job's session does.
            unsafe { (self.api.MPI_Comm_free)(&mut self.handle) };
        }
    }
}
