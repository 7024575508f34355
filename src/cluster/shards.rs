//! Which values of a flat buffer each rank of a group looks after, and the buckets that they travel in.
//!
//! The buffer starts with buckets of one size, each divided into a slice for every rank. The values
//! after those are common to all ranks.

use std::collections::VecDeque;
use std::ops::Range;

use itertools::Itertools;

use crate::torch::nccl::Collective;

/// Slices are multiples of this many values, which keeps them aligned for every kernel.
const ALIGNMENT: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Shards {
    rank: usize,
    ranks: usize,
    slice: usize,
    /// How many buckets are divided.
    divided: usize,
    bucket_size: usize,
}

impl Shards {
    pub(super) fn new(divisible: usize, bucket_size: usize, rank: usize, ranks: usize) -> Self {
        let buckets = divisible.div_ceil(bucket_size).max(1);
        let slice = divisible / (buckets * ranks * ALIGNMENT) * ALIGNMENT;
        Self { rank, ranks, slice, divided: if slice == 0 { 0 } else { buckets }, bucket_size }
    }

    pub(super) fn divided(&self) -> impl Iterator<Item = Range<usize>> {
        let size = self.slice * self.ranks;
        (0..self.divided).map(move |bucket| bucket * size..(bucket + 1) * size)
    }

    fn common_start(&self) -> usize {
        self.divided * self.slice * self.ranks
    }

    /// This rank's slices of a buffer of `length` values, and the common values.
    pub fn held(&self, length: usize) -> Vec<Range<usize>> {
        let starts = self.divided().map(|bucket| bucket.start + self.rank * self.slice);
        let ranges =
            starts.map(|start| start..start + self.slice).chain(std::iter::once(self.common_start()..length));
        let join = |a: Range<usize>, b: Range<usize>| {
            if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) }
        };
        ranges.filter(|range| !range.is_empty()).coalesce(join).collect()
    }

    /// As [`Self::held`], but only the last rank has the common values, so that each is counted once.
    pub fn counted(&self, length: usize) -> Vec<Range<usize>> {
        self.held(if self.rank + 1 == self.ranks { length } else { self.common_start() })
    }

    /// The buckets that give each rank the sums of what it holds.
    pub fn buckets(&self, length: usize) -> Buckets {
        let divided = self.divided().map(|bucket| (Collective::ReduceScatter, bucket));
        let common = (self.common_start()..length).step_by(self.bucket_size);
        let common = common.map(|start| (Collective::AllReduce, start..length.min(start + self.bucket_size)));
        Buckets { waiting: divided.chain(common).collect(), any_sent: false }
    }
}

/// The same buckets on every rank, however their values become ready.
#[derive(Debug)]
pub struct Buckets {
    waiting: VecDeque<(Collective, Range<usize>)>,
    any_sent: bool,
}

impl Buckets {
    pub fn any_sent(&self) -> bool {
        self.any_sent
    }

    /// The next bucket, if it lies within the first `ready` values.
    pub fn take(&mut self, ready: usize) -> Option<(Collective, Range<usize>)> {
        self.waiting.front().filter(|(_, bucket)| bucket.end <= ready)?;
        self.any_sent = true;
        self.waiting.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn every_value_is_sent_once_and_counted_by_one_rank_that_holds_it() {
        let mut random = crate::digest::stream("shards");
        for _ in 0..200 {
            let (divisible, ranks) = (random.random_range(0..20_000), random.random_range(1..10));
            let (length, size) = (divisible + random.random_range(1..9000), random.random_range(500..5000));
            let all = (0..ranks).map(|rank| Shards::new(divisible, size, rank, ranks)).collect_vec();
            assert!(all.iter().flat_map(|shards| shards.counted(length)).flatten().sorted().eq(0..length));

            let (mut buckets, mut sent, mut ready) = (all[0].buckets(length), Vec::new(), 0);
            while ready < length {
                ready = length.min(ready + random.random_range(0..2 * size));
                sent.extend(std::iter::from_fn(|| buckets.take(ready)));
                assert!(sent.iter().all(|(_, bucket)| bucket.end <= ready && bucket.len() <= size));
            }
            assert!(sent.iter().flat_map(|(_, bucket)| bucket.clone()).eq(0..length));

            for (rank, shards) in all.iter().enumerate() {
                let summed = sent.iter().flat_map(|(collective, bucket)| {
                    let (start, slice) = (bucket.start, bucket.len() / ranks);
                    match collective {
                        Collective::AllReduce => bucket.clone(),
                        _ => start + rank * slice..start + (rank + 1) * slice,
                    }
                });
                assert!(summed.eq(shards.held(length).into_iter().flatten()));
            }
            assert!(ranks > 1 || all[0].counted(length).len() == 1);
        }
    }
}
