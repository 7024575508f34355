//! Bindings to MPI. Its libraries share no binary interface, so a build either links the one that it was
//! compiled for, or loads Open MPI when it is launched on several ranks.

#[cfg(feature = "mpi")]
mod linked;
#[cfg(not(feature = "mpi"))]
mod loaded;

#[cfg(feature = "mpi")]
pub(super) use linked::{Communicator, OTHER_MPI_HELP, Session};
#[cfg(not(feature = "mpi"))]
pub(super) use loaded::{Communicator, OTHER_MPI_HELP, Session};
