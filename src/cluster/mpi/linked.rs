//! The MPI that medspan was built with.

use anyhow::{Context, Result};
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator as _, CommunicatorCollectives, Destination, Group, Source};

pub const OTHER_MPI_HELP: &str =
    "use the mpirun of the MPI that medspan was built with, or `srun --mpi=pmix`";

/// MPI, from its start until this is dropped.
pub struct Session(Universe);

impl Session {
    pub fn start() -> Result<Self> {
        // There are other threads, but only this one calls MPI.
        let (universe, _) =
            mpi::initialize_with_threading(mpi::Threading::Funneled).context("MPI has already started")?;
        Ok(Self(universe))
    }

    pub fn world(&self) -> Communicator {
        Communicator(self.0.world())
    }

    /// Ends every rank.
    pub fn abort(&self) -> ! {
        self.0.world().abort(1)
    }
}

pub struct Communicator(SimpleCommunicator);

impl Communicator {
    pub fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    /// Calls `pause` again and again until all ranks are here.
    pub fn barrier(&self, pause: impl Fn()) {
        let mut request = self.0.immediate_barrier();
        while let Err(pending) = request.test() {
            request = pending;
            pause();
        }
    }

    pub fn split(&self, color: i32) -> Self {
        Self(self.0.split_by_color(Color::with_value(color)).expect("every rank has a color"))
    }

    pub fn subgroup(&self, ranks: &[i32]) -> Self {
        let group = self.0.group().include(ranks);
        Self(self.0.split_by_subgroup_with_tag(&group, 1).expect("this rank is a member"))
    }

    pub fn all_gather(&self, own: &[u8], all: &mut [u8]) {
        self.0.all_gather_into(own, all);
    }

    pub fn all_gather_varied(&self, own: &[u8], all: &mut [u8], lengths: &[i32], starts: &[i32]) {
        self.0.all_gather_varcount_into(own, &mut PartitionMut::new(all, lengths, starts));
    }

    pub fn send(&self, rank: i32, bytes: &[u8]) {
        self.0.process_at_rank(rank).send(bytes);
    }

    pub fn receive(&self, rank: i32, bytes: &mut [u8]) {
        self.0.process_at_rank(rank).receive_into(bytes);
    }

    pub fn all_reduce(&self, values: &[f32], sums: &mut [f32]) {
        self.0.all_reduce_into(values, sums, SystemOperation::sum());
    }

    pub fn reduce_scatter(&self, values: &[f32], own_sums: &mut [f32]) {
        self.0.reduce_scatter_block_into(values, own_sums, SystemOperation::sum());
    }
}
