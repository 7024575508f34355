//! A group of ranks and its collectives.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::link::Link;

/// Ranks that work on one thing together. The first leads: it alone writes files and logs.
pub struct Group {
    /// Absent in a group of one.
    link: Option<Link>,
    rank: usize,
    /// Each member's rank in the whole job.
    members: Vec<usize>,
}

/// An error that every rank of a group has, so that none is left waiting for another.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GroupError(pub String);

impl GroupError {
    /// The rank that [`Group::agree`] named, if not all had failed.
    pub fn rank(&self) -> Option<usize> {
        self.0.strip_prefix("rank ")?.split_once(" on ")?.0.parse().ok()
    }
}

pub fn host() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
}

impl Group {
    pub fn alone() -> Self {
        Self { link: None, rank: 0, members: vec![0] }
    }

    pub(super) fn world(link: Link) -> Self {
        Self { rank: link.rank(), members: (0..link.size()).collect(), link: Some(link) }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    pub fn leads(&self) -> bool {
        self.rank == 0
    }

    pub fn members(&self) -> &[usize] {
        &self.members
    }

    /// Cuts the ranks into consecutive groups of `width`, and gives this rank's. The last may be short.
    pub fn split(&self, width: usize) -> Self {
        let color = self.rank / width;
        let members = self.members.chunks(width).nth(color).expect("this rank is a member").to_vec();
        let link = self.link.as_ref().map(|link| link.split(color)).filter(|_| members.len() > 1);
        Self { link, rank: self.rank % width, members }
    }

    /// The group of these ranks, which alone call this.
    pub fn subgroup(&self, ranks: &[usize]) -> Self {
        Self {
            link: self.link.as_ref().filter(|_| ranks.len() > 1).map(|link| link.subgroup(ranks)),
            rank: ranks.iter().position(|&rank| rank == self.rank).expect("this rank is a member"),
            members: ranks.iter().map(|&rank| self.members[rank]).collect(),
        }
    }

    /// Every rank's value, in rank order.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<Vec<T>> {
        let Some(link) = &self.link else { return Ok(vec![value]) };
        link.gather(&serde_json::to_vec(&value)?)?
            .iter()
            .map(|bytes| Ok(serde_json::from_slice(bytes)?))
            .collect()
    }

    /// Deals out the leader's `parts`, one to each rank. The other ranks' are ignored.
    pub fn scatter<T: Serialize + DeserializeOwned>(&self, mut parts: Vec<T>) -> Result<T> {
        let Some(link) = &self.link else { return Ok(parts.swap_remove(0)) };
        Ok(serde_json::from_slice(
            &link.scatter(parts.iter().map(serde_json::to_vec).collect::<Result<_, _>>()?),
        )?)
    }

    /// Sums `values` over the ranks, in place.
    pub fn sum(&self, values: &mut [f32]) {
        if let Some(link) = &self.link {
            link.sum(values);
        }
    }

    /// Sums this rank's equal slice of `values` over the ranks, in place: a reduce-scatter.
    pub(super) fn sum_own_slice(&self, values: &mut [f32]) {
        if let Some(link) = &self.link {
            link.sum_own_slice(values);
        }
    }

    /// Fills `bytes` with each rank's equal slice of them: an all-gather.
    pub(super) fn share_slices(&self, bytes: &mut [u8]) {
        if let Some(link) = &self.link {
            link.share_slices(bytes);
        }
    }

    /// This rank's value if every rank succeeded, and otherwise the first rank's error for all.
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        if self.link.is_none() {
            return result;
        }
        let failures = self.gather(result.as_ref().err().map(|error| (host(), format!("{error:#}"))))?;
        let everywhere = failures.iter().all(Option::is_some);
        match self.members.iter().zip(failures).find_map(|(rank, failure)| Some((rank, failure?))) {
            None => result,
            Some((_, (_, cause))) if everywhere => Err(GroupError(cause).into()),
            Some((rank, (host, cause))) => Err(GroupError(format!("rank {rank} on {host}: {cause}")).into()),
        }
    }

    /// Runs `work` on the leader and then on the rest, so that a download or an error happens once.
    pub fn leader_first<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        self.agree(self.on_leader(&work)?.map_or_else(work, Ok))
    }

    /// Runs `work` on the leader, which alone gets its value. Every rank gets its error.
    pub fn on_leader<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        let mut kept = None;
        self.lead(|| work().map(|value| kept = Some(value))).map(|()| kept)
    }

    /// Runs `work` on the leader alone, and gives every rank its value or its error.
    pub fn lead<T: Serialize + DeserializeOwned>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.link.is_none() {
            return work();
        }
        let outcome = self.leads().then(|| work().map_err(|error| format!("{error:#}")));
        let outcome = self.gather(outcome)?.swap_remove(0).expect("the leader has an outcome");
        outcome.map_err(|cause| GroupError(cause).into())
    }
}
