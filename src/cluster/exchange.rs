//! Summing gradients over a group: with NCCL between GPUs, and with MPI between CPUs.

use std::ops::Range;

use anyhow::{Result, ensure};
use tch::{Device, Kind, Tensor};

use super::{Group, watched};
use crate::torch::{host, nccl};

/// A group, with the means to sum tensors on its ranks' devices.
pub struct Exchange {
    pub group: Group,
    /// Values in one all-reduce.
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
        if device.is_cuda() && group.size() > 1 {
            let id = group.gather(group.leads().then(nccl::unique_id).transpose()?)?.swap_remove(0);
            let id = id.expect("the leader made one");
            exchange.nccl = Some(watched(|| nccl::Communicator::join(&id, group.rank(), group.size()))?);
            // NCCL takes its buffers at the first sum, which must not be when training has the memory.
            let ones = Tensor::f_ones([BUCKET_SIZE as i64], (Kind::Float, device))?;
            let ranks = watched(|| {
                exchange.start_sum(ones.shallow_clone())?;
                exchange.finish()?;
                anyhow::Ok(ones.f_double_value(&[0])?)
            })?;
            let size = exchange.group.size();
            ensure!(ranks == size as f64, "NCCL summed {size} ones to {ranks}");
        }
        Ok(exchange)
    }

    /// The buckets of a buffer of `length` values.
    pub fn buckets(&self, length: usize) -> Buckets {
        Buckets { length, size: self.bucket_size, sent: 0 }
    }

    /// Starts to sum `values` in place. Leave them alone until [`Self::finish`].
    pub fn start_sum(&self, mut values: Tensor) -> Result<()> {
        match &self.nccl {
            Some(nccl) => nccl.start_sum(&values)?,
            None if self.group.size() > 1 => self.group.sum(host::floats_mut(&mut values)?),
            None => {}
        }
        Ok(())
    }

    /// Makes later work on the device see the sums.
    pub fn finish(&self) -> Result<()> {
        self.nccl.as_ref().map_or(Ok(()), nccl::Communicator::finish)
    }
}

/// Cuts a buffer into the same buckets on every rank, however its values become ready.
#[derive(Debug)]
pub struct Buckets {
    length: usize,
    size: usize,
    sent: usize,
}

impl Buckets {
    pub fn any_sent(&self) -> bool {
        self.sent > 0
    }

    /// The next bucket that lies within the first `ready` values.
    pub fn take(&mut self, ready: usize) -> Option<Range<usize>> {
        let end = self.length.min(self.sent + self.size);
        (self.sent < end && end <= ready).then(|| std::mem::replace(&mut self.sent, end)..end)
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn buckets_are_the_same_however_values_become_ready() {
        let mut random = crate::digest::stream("buckets");
        let exchange = Exchange::new(Group::alone(), Device::Cpu).unwrap();
        for _ in 0..200 {
            let length = random.random_range(1..5 * BUCKET_SIZE);
            let mut at_once = exchange.buckets(length);
            let expected: Vec<_> = std::iter::from_fn(|| at_once.take(length)).collect();
            assert_eq!(expected.iter().map(Range::len).sum::<usize>(), length);

            let (mut buckets, mut found, mut ready) = (exchange.buckets(length), Vec::new(), 0);
            while ready < length {
                ready = length.min(ready + random.random_range(0..2 * BUCKET_SIZE));
                found.extend(std::iter::from_fn(|| buckets.take(ready)));
                assert!(found.iter().all(|bucket| bucket.end <= ready));
            }
            assert_eq!(found, expected);
        }
    }
}
