//! How the ranks of a host share its cores.
//!
//! libtorch's own thread count is of no use here: MKL makes it one under any MPI launcher.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::torch::host::{allowed_cpus, cpu_quota, openmp_cpus};

/// A rank's cores. Each is named by its first hyperthread, since a second adds nothing to matrix products.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cores {
    /// Those that this rank may run on.
    own: BTreeSet<usize>,
    /// Those that its launcher could have given it.
    offered: BTreeSet<usize>,
    /// The cores' worth of time that a container allows to all ranks of the host.
    quota: usize,
    /// The user's limit on this rank's threads.
    cap: Option<usize>,
}

impl Cores {
    /// `launcher` is the process that may have bound this one to some of its own cores.
    pub fn of_this_rank(launcher: Option<u32>) -> Result<Self> {
        let own = &allowed_cpus(std::process::id())? | &openmp_cpus();
        let mut offered = launcher.and_then(|launcher| allowed_cpus(launcher).ok()).unwrap_or_default();
        offered.extend(&own);
        // OpenMP allows a list, with a count for each level of nesting.
        let cap =
            |name| std::env::var(name).ok()?.split(',').next()?.trim().parse().ok().filter(|&cap| cap > 0);
        Ok(Self {
            quota: cpu_quota(&offered)?,
            own: own.into_iter().map(core_of).collect(),
            offered: offered.into_iter().map(core_of).collect(),
            cap: cap("MKL_NUM_THREADS").or_else(|| cap("OMP_NUM_THREADS")),
        })
    }

    /// This rank's threads, given the cores of every rank on its `host`, itself included.
    pub fn threads(&self, host: &[&Self]) -> usize {
        let rivals = host.iter().filter(|rank| !rank.own.is_disjoint(&self.own)).count();
        let share = (self.own.len() / rivals).min(self.quota / host.len());
        share.min(self.cap.unwrap_or(share)).max(1)
    }

    /// The cores in use and those on offer, if the launcher's binding leaves at least half of them idle.
    pub fn idle(host: &[&Self]) -> Option<(usize, usize)> {
        let count = |cores: fn(&Self) -> &BTreeSet<usize>| {
            host.iter().flat_map(|rank| cores(rank)).collect::<BTreeSet<_>>().len()
        };
        let caps = host.iter().map(|rank| rank.cap).sum::<Option<usize>>();
        let offered = count(|rank| &rank.offered).min(host[0].quota).min(caps.unwrap_or(usize::MAX));
        let used = count(|rank| &rank.own);
        (2 * used <= offered).then_some((used, offered))
    }
}

fn core_of(cpu: usize) -> usize {
    let siblings =
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
    siblings.ok().and_then(|list| list.split([',', '-', '\n']).next()?.parse().ok()).unwrap_or(cpu)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// The threads of ranks that are bound to these of sixteen cores, and whether too many are idle.
    fn shares(bound: &[Range<usize>], quota: usize, cap: Option<usize>) -> (Vec<usize>, bool) {
        let rank =
            |own: &Range<usize>| Cores { own: own.clone().collect(), offered: (0..16).collect(), quota, cap };
        let ranks: Vec<Cores> = bound.iter().map(rank).collect();
        let host: Vec<&Cores> = ranks.iter().collect();
        (ranks.iter().map(|rank| rank.threads(&host)).collect(), Cores::idle(&host).is_some())
    }

    #[test]
    fn ranks_share_cores_within_quotas_and_caps() {
        const FREE: usize = usize::MAX;
        assert_eq!(shares(&[0..16, 0..16, 0..16], FREE, None), (vec![5, 5, 5], false));
        assert_eq!(shares(&[0..8, 8..16, 0..8], FREE, None), (vec![4, 8, 4], false));
        assert_eq!(shares(&vec![0..16; 20], FREE, None), (vec![1; 20], false));
        assert_eq!(shares(&[0..16, 0..16], 4, None), (vec![2, 2], false));
        assert_eq!(shares(&[0..16, 0..16], FREE, Some(3)), (vec![3, 3], false));
        assert_eq!(shares(&[0..16, 0..16], FREE, Some(99)), (vec![8, 8], false));

        assert_eq!(shares(&[0..1, 1..2], FREE, None), (vec![1, 1], true));
        assert_eq!(shares(&[0..1, 1..2], FREE, Some(4)), (vec![1, 1], true));
        assert_eq!(shares(&[0..1, 1..2], FREE, Some(1)), (vec![1, 1], false));
        assert_eq!(shares(&[0..1, 1..2], 2, None), (vec![1, 1], false));
    }
}
