//! The collectives that groups are built on, made of MPI's calls.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::mpi::Communicator;

pub(super) struct Link(pub Communicator);

impl Link {
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// Waits for all ranks. MPI's own waits spin on a core, so each collective starts with this one,
    /// which sleeps for a fiftieth of the time waited so far.
    fn barrier(&self) {
        let began = Instant::now();
        self.0.barrier(|| {
            match began.elapsed() {
                waited if waited < Duration::from_millis(2) => std::thread::yield_now(),
                waited => std::thread::sleep((waited / 50).min(Duration::from_millis(20))),
            }
            super::heartbeat::beat();
        });
    }

    pub fn split(&self, color: usize) -> Self {
        self.barrier();
        Self(self.0.split(color as i32))
    }

    /// Only `ranks` call this.
    pub fn subgroup(&self, ranks: &[usize]) -> Self {
        Self(self.0.subgroup(&Vec::from_iter(ranks.iter().map(|&rank| rank as i32))))
    }

    /// Every rank's bytes.
    pub fn gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.barrier();
        let mut lengths = vec![0_i32; self.size()];
        self.0.all_gather(&i32::try_from(bytes.len())?.to_ne_bytes(), bytemuck::cast_slice_mut(&mut lengths));
        let starts: Vec<i32> =
            lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))).collect();
        let mut all = vec![0_u8; lengths.iter().map(|&length| length as usize).sum()];
        self.0.all_gather_varied(bytes, &mut all, &lengths, &starts);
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
            let mut length = [0; _];
            self.0.receive(0, &mut length);
            let mut part = vec![0; usize::from_ne_bytes(length)];
            self.0.receive(0, &mut part);
            return part;
        }
        for (rank, part) in (0..).zip(&parts).skip(1) {
            self.0.send(rank, &part.len().to_ne_bytes());
            self.0.send(rank, part);
        }
        parts.swap_remove(0)
    }

    pub fn sum(&self, values: &mut [f32]) {
        self.barrier();
        // The mpi crate has no in-place reduction, so each piece is sent from a copy that stays in cache.
        let mut copy = Vec::new();
        for piece in values.chunks_mut(1 << 18) {
            piece.clone_into(&mut copy);
            self.0.all_reduce(&copy, piece);
        }
    }

    pub fn sum_own_slice(&self, values: &mut [f32]) {
        self.barrier();
        let mut own = vec![0.0; values.len() / self.size()];
        self.0.reduce_scatter(values, &mut own);
        values[self.rank() * own.len()..][..own.len()].copy_from_slice(&own);
    }

    pub fn share_slices(&self, bytes: &mut [u8]) {
        self.barrier();
        let length = bytes.len() / self.size();
        let own = bytes[self.rank() * length..][..length].to_vec();
        self.0.all_gather(&own, bytes);
    }
}
