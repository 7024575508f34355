//! The MPI calls that groups are built on.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Group, Source};

/// MPI, from its start until this is dropped.
pub(super) struct Session(Universe);

impl Session {
    pub fn start() -> Result<Self> {
        // There are other threads, but only this one calls MPI.
        let (universe, _) =
            mpi::initialize_with_threading(mpi::Threading::Funneled).context("MPI has already started")?;
        Ok(Self(universe))
    }

    pub fn world(&self) -> Link {
        Link(self.0.world())
    }

    /// Ends every rank.
    pub fn abort(&self) -> ! {
        self.0.world().abort(1)
    }
}

/// A communicator.
pub(super) struct Link(SimpleCommunicator);

impl Link {
    pub fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    /// Waits for all ranks. MPI's own waits spin on a core, so each collective starts with this one,
    /// which sleeps for a fiftieth of the time waited so far.
    fn barrier(&self) {
        let (mut request, began) = (self.0.immediate_barrier(), Instant::now());
        while let Err(pending) = request.test() {
            request = pending;
            match began.elapsed() {
                waited if waited < Duration::from_millis(2) => std::thread::yield_now(),
                waited => std::thread::sleep((waited / 50).min(Duration::from_millis(20))),
            }
            super::heartbeat::beat();
        }
    }

    pub fn split(&self, color: usize) -> Self {
        self.barrier();
        Self(self.0.split_by_color(Color::with_value(color as i32)).expect("every rank has a color"))
    }

    /// Only `ranks` call this.
    pub fn subgroup(&self, ranks: &[usize]) -> Self {
        let group = self.0.group().include(&Vec::from_iter(ranks.iter().map(|&rank| rank as i32)));
        Self(self.0.split_by_subgroup_with_tag(&group, 1).expect("this rank is a member"))
    }

    /// Every rank's bytes.
    pub fn gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.barrier();
        let mut lengths = vec![0_i32; self.size()];
        self.0.all_gather_into(&i32::try_from(bytes.len())?, &mut lengths[..]);
        let starts: Vec<i32> =
            lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))).collect();
        let mut all = vec![0_u8; lengths.iter().map(|&length| length as usize).sum()];
        self.0
            .all_gather_varcount_into(bytes, &mut PartitionMut::new(&mut all[..], &lengths[..], &starts[..]));
        Ok(starts
            .iter()
            .zip(&lengths)
            .map(|(&start, &length)| all[start as usize..][..length as usize].to_vec())
            .collect())
    }

    /// This rank's part of rank 0's `parts`.
    pub fn scatter(&self, mut parts: Vec<Vec<u8>>) -> Vec<u8> {
        self.barrier();
        if self.rank() > 0 {
            return self.0.process_at_rank(0).receive_vec().0;
        }
        for (rank, part) in parts.iter().enumerate().skip(1) {
            self.0.process_at_rank(rank as i32).send(&part[..]);
        }
        parts.swap_remove(0)
    }

    pub fn sum(&self, values: &mut [f32]) {
        self.barrier();
        // The crate has no in-place reduction, so each piece is sent from a copy that stays in cache.
        let mut copy = Vec::new();
        for piece in values.chunks_mut(1 << 18) {
            piece.clone_into(&mut copy);
            self.0.all_reduce_into(&copy[..], piece, SystemOperation::sum());
        }
    }

    pub fn sum_own_slice(&self, values: &mut [f32]) {
        self.barrier();
        let mut own = vec![0.0; values.len() / self.size()];
        self.0.reduce_scatter_block_into(&*values, &mut own[..], SystemOperation::sum());
        values[self.rank() * own.len()..][..own.len()].copy_from_slice(&own);
    }

    pub fn share_slices(&self, bytes: &mut [u8]) {
        self.barrier();
        let length = bytes.len() / self.size();
        let own = bytes[self.rank() * length..][..length].to_vec();
        self.0.all_gather_into(&own[..], bytes);
    }
}
