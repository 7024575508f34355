//! Exchanging tensors within a group: with NCCL between GPUs, and with MPI between CPUs.

use anyhow::{Result, ensure};
use tch::{Device, Kind, Tensor};

use super::{Group, Shards, watched};
use crate::torch::nccl::{self, Collective};
use crate::torch::{self, host};

/// A group, with the means to exchange tensors on its ranks' devices.
pub struct Exchange {
    pub group: Group,
    /// The most values in one collective.
    pub bucket_size: usize,
    nccl: Option<nccl::Communicator>,
}

/// 32 MiB of floats: enough to reach a link's bandwidth, and under one large layer.
const BUCKET_SIZE: usize = 1 << 23;

impl Exchange {
    /// Collective. An error is one rank's alone and must end the job: the others may be inside NCCL.
    pub fn new(group: Group, device: Device) -> Result<Self> {
        let mut exchange = Self { group, bucket_size: BUCKET_SIZE, nccl: None };
        let group = &exchange.group;
        if torch::has_gpu_libraries(device) && group.size() > 1 {
            // NCCL allocates for itself, and libtorch may still hold all the memory from an earlier run.
            torch::cuda::release_memory(device)?;
            let id = group.gather(group.leads().then(nccl::unique_id).transpose()?)?.swap_remove(0);
            let (id, rank) = (id.expect("the leader made one"), group.members()[group.rank()]);
            let end_job = move |error| {
                eprintln!("error: rank {rank} on {}: {error:#}", super::host());
                // Exit handlers would wait for the GPU.
                signal_hook::low_level::exit(1)
            };
            let join = || nccl::Communicator::join(&id, (group.rank(), group.size()), device, end_job);
            exchange.nccl = Some(watched(join)?);
            watched(|| exchange.warm_up(device))?;
        }
        Ok(exchange)
    }

    /// NCCL picks an algorithm by a message's size, and takes that algorithm's buffers at its first
    /// use. That must not be when training has the memory, so this sends every size now.
    fn warm_up(&self, device: Device) -> Result<()> {
        let ranks = self.group.size();
        let slices = std::iter::successors(Some(BUCKET_SIZE / ranks), |&slice| Some(slice / 2));
        for count in slices.take_while(|&slice| slice > 0).map(|slice| slice * ranks) {
            let ones = Tensor::f_ones([count as i64], (Kind::Float, device))?;
            for collective in [Collective::ReduceScatter, Collective::AllGather, Collective::AllReduce] {
                self.start(collective, ones.shallow_clone())?;
            }
            self.start_sum(ones.f_narrow(0, 0, 1)?)?;
            self.finish()?;
            let (found, expected) = (ones.f_double_value(&[-1])?, ranks.pow(2) as f64);
            ensure!(found == expected, "NCCL gave {found} for a sum that is {expected}");
        }
        Ok(())
    }

    /// Frees the GPU memory that the exchange holds, which dropping it does not. Collective.
    pub fn close(self) -> Result<()> {
        self.nccl.map_or(Ok(()), |nccl| nccl.close(|| self.group.gather(()).map(drop)))
    }

    /// Divides nearly all of the first `divisible` values of a buffer among the ranks.
    pub fn shards(&self, divisible: usize) -> Shards {
        Shards::new(divisible, self.bucket_size, self.group.rank(), self.group.size())
    }

    /// Starts `collective` on `values`. Leave them alone until [`Self::finish`].
    pub fn start(&self, collective: Collective, mut values: Tensor) -> Result<()> {
        match (&self.nccl, collective) {
            (Some(nccl), _) => nccl.start(collective, &values)?,
            _ if self.group.size() == 1 => {}
            (None, Collective::AllReduce) => self.group.sum(host::floats_mut(&mut values)?),
            (None, Collective::ReduceScatter) => self.group.sum_own_slice(host::floats_mut(&mut values)?),
            (None, Collective::AllGather) => self.group.share_slices(host::values_mut(&mut values)?),
        }
        Ok(())
    }

    /// Starts an all-reduce.
    pub fn start_sum(&self, values: Tensor) -> Result<()> {
        self.start(Collective::AllReduce, values)
    }

    /// Makes later work on the device see the results.
    pub fn finish(&self) -> Result<()> {
        self.nccl.as_ref().map_or(Ok(()), nccl::Communicator::finish)
    }

    /// Gives every rank the others' slices of `flat`.
    pub fn all_gather(&self, shards: &Shards, flat: &Tensor) -> Result<()> {
        for bucket in shards.divided() {
            self.start(Collective::AllGather, flat.f_narrow(0, bucket.start as i64, bucket.len() as i64)?)?;
        }
        self.finish()
    }
}
