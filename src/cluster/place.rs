//! Which GPU, and how many CPU threads, each rank of a host takes.

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tch::{Cuda, Device};

use super::cores::Cores;
use super::launch::Launcher;
use super::{Group, host};
use crate::diagnostic::Diagnostic;
use crate::torch::cuda::Gpu;

/// The kind of device to compute on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum DeviceChoice {
    /// GPUs if there are any, otherwise CPUs
    #[default]
    Auto,
    /// CPUs
    Cpu,
    /// GPUs, or an error
    Cuda,
}

impl DeviceChoice {
    /// The GPU for the rank that is `local_rank` on its host. A rank that sees one GPU takes it,
    /// since Slurm may show each rank only its own.
    pub fn gpu(self, local_rank: usize) -> Result<Option<Gpu>> {
        match (self, self.visible_gpus()) {
            (Self::Cuda, 0) => {
                let problem = Diagnostic::new("--device cuda was given, but libtorch finds no GPU");
                Err(problem
                    .help(
                        "`medspan doctor` shows what libtorch has; check the driver and CUDA_VISIBLE_DEVICES",
                    )
                    .into())
            }
            (_, 0) => Ok(None),
            (_, count) => Gpu::at(local_rank % count).map(Some),
        }
    }

    fn visible_gpus(self) -> usize {
        if self == Self::Cpu { 0 } else { Cuda::device_count() as usize }
    }
}

/// Where this rank computes.
#[derive(Clone, Debug)]
pub struct Place {
    pub gpu: Option<Gpu>,
    pub threads: usize,
    /// One for each rank of the job.
    pub seats: Vec<Seat>,
}

/// What decides which ranks can form a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    /// The first rank on the same host.
    pub host: usize,
    /// NCCL refuses a group in which a GPU comes twice, so such a rank trains alone.
    pub shares_gpu: bool,
}

/// `gpus` has something that tells each rank's GPU from the others, if it has one.
fn seats<Id: PartialEq>(hosts: &[&str], gpus: &[Option<Id>]) -> Vec<Seat> {
    let seat = |(host, gpu): (&&str, &Option<Id>)| Seat {
        host: hosts.iter().position(|other| other == host).expect("it is one of them"),
        shares_gpu: gpu.is_some() && gpus.iter().filter(|other| *other == gpu).count() > 1,
    };
    hosts.iter().zip(gpus).map(seat).collect()
}

impl Place {
    /// Takes this rank's GPU and its share of its host's cores. Collective.
    pub fn take(world: &Group, choice: DeviceChoice) -> Result<Self> {
        let (place, trial) = Self::try_out(world, choice)?;
        world.agree(trial).map(|()| place)
    }

    /// The same, but a GPU that cannot compute is no error: that comes beside the place. Collective.
    pub fn try_out(world: &Group, choice: DeviceChoice) -> Result<(Self, Result<()>)> {
        let launcher = Launcher::find();
        // Slurm binds a task to all that was asked for it.
        let binder = (launcher == Some(Launcher::Mpirun)).then(std::os::unix::process::parent_id);
        let everyone = world.gather(Rank {
            host: host(),
            cores: Cores::of_this_rank(binder)?,
            gpus: choice.visible_gpus(),
        })?;
        let this = &everyone[world.rank()];
        let local_rank = everyone[..world.rank()].iter().filter(|rank| rank.host == this.host).count();

        let gpu = world.agree(choice.gpu(local_rank))?;
        let trial = gpu.as_ref().map_or(Ok(()), Gpu::select);
        // NCCL takes ranks for those of different hosts if this variable differs.
        let uuids = world.gather(gpu.as_ref().map(|gpu| (gpu.uuid, std::env::var("NCCL_HOSTID").ok())))?;
        let seats = seats(&everyone.iter().map(|rank| &*rank.host).collect_vec(), &uuids);
        world.lead(|| {
            if let Some(rank) =
                uuids.iter().position(Option::is_none).filter(|_| uuids.iter().any(Option::is_some))
            {
                let problem = Diagnostic::new(format!(
                    "rank {rank} on {} has no GPU, but other ranks do",
                    everyone[rank].host
                ));
                return Err(problem.help("give every rank a GPU, or pass --device cpu").into());
            }
            let sharing = seats.iter().filter(|seat| seat.shares_gpu).count();
            if sharing > 0 {
                tracing::info!("{sharing} ranks share their GPUs, so each of them works alone");
            }
            if let Some(notice) = idle_notice(&everyone, launcher) {
                tracing::warn!("{notice}");
            }
            Ok(())
        })?;

        let neighbours = everyone.iter().filter(|rank| rank.host == this.host);
        let threads = this.cores.threads(&neighbours.map(|rank| &rank.cores).collect_vec());
        tch::set_num_threads(threads as i32);
        // This fails only if a program that embeds medspan has made the pool already.
        let _ = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
        crate::torch::host::use_own_heap()?;
        let place = Self { gpu, threads, seats };
        tracing::debug!("rank {} is computing on {}", world.rank(), place.describe());
        Ok((place, trial))
    }

    pub fn device(&self) -> Device {
        self.gpu.as_ref().map_or(Device::Cpu, |gpu| Device::Cuda(gpu.index))
    }

    /// Such as `NVIDIA H100` or `CPU, 2 threads`.
    pub fn describe(&self) -> String {
        let plural = if self.threads == 1 { "" } else { "s" };
        self.gpu
            .as_ref()
            .map_or_else(|| format!("CPU, {} thread{plural}", self.threads), |gpu| gpu.name.clone())
    }
}

/// What a rank has to compute with.
#[derive(Serialize, Deserialize)]
struct Rank {
    host: String,
    cores: Cores,
    /// How many it sees.
    gpus: usize,
}

/// One line on the GPUs, or else the cores, that the launch leaves idle, with a launch that would use them.
fn idle_notice(everyone: &[Rank], launcher: Option<Launcher>) -> Option<String> {
    let hosts = everyone.iter().map(|rank| &rank.host).unique();
    let hosts =
        hosts.map(|host| everyone.iter().filter(|rank| &rank.host == host).collect_vec()).collect_vec();
    // The other arguments may quote a post. Under Python, the interpreter's own come first.
    let subcommand =
        std::env::args_os().find(|word| ["run", "predict", "doctor"].iter().any(|name| word == name));
    let command = format!("medspan {} ...", subcommand.unwrap_or_default().display());
    let mpirun = |ranks: usize| format!("`mpirun -np {ranks} --bind-to none {command}`");
    if let Some(host) = hosts.iter().find(|host| host[0].gpus > host.len()) {
        let (used, Rank { host: name, gpus, .. }) = (host.len(), host[0]);
        let launch = match launcher {
            Some(Launcher::Srun) => format!("`srun --mpi=pmix --ntasks-per-node={gpus} {command}`"),
            _ => mpirun(hosts.iter().map(|host| host[0].gpus.max(host.len())).sum()),
        };
        return Some(format!("using {used} of {gpus} GPUs on {name}; to use all, launch with {launch}"));
    }
    hosts.iter().filter(|host| host[0].gpus == 0).find_map(|host| {
        let (used, cores) = Cores::idle(&host.iter().map(|rank| &rank.cores).collect_vec())?;
        let (name, launch) = (&host[0].host, mpirun(everyone.len()));
        Some(format!("using {used} of {cores} cores on {name}; to use all, launch with {launch}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ranks_on_the_same_gpu_share() {
        let found = seats(&["a", "b", "a", "a"], &[Some(1), Some(2), Some(3), Some(1)]);
        let found = found.iter().map(|seat| (seat.host, seat.shares_gpu)).collect_vec();
        assert_eq!(found, [(0, true), (1, false), (0, false), (0, true)]);
        assert!(seats::<u8>(&["a", "a"], &[None, None]).iter().all(|seat| !seat.shares_gpu));
    }

    #[test]
    fn fewer_ranks_than_gpus_are_told_how_many_to_start() {
        let notice = |ranks: &[(&str, usize)], launcher| {
            let rank = |&(host, gpus): &(&str, usize)| Rank {
                host: host.to_owned(),
                cores: Cores::of_this_rank(None).unwrap(),
                gpus,
            };
            idle_notice(&ranks.iter().map(rank).collect_vec(), launcher).unwrap_or_default()
        };
        let alone = notice(&[("a", 8)], None);
        assert!(alone.starts_with("using 1 of 8 GPUs on a") && alone.contains("mpirun -np 8 --bind-to none"));
        let uneven = notice(&[("a", 2), ("a", 2), ("b", 4)], Some(Launcher::Mpirun));
        assert!(uneven.starts_with("using 1 of 4 GPUs on b") && uneven.contains("mpirun -np 6 "));
        assert!(notice(&[("a", 4), ("b", 4)], Some(Launcher::Srun)).contains("--ntasks-per-node=4 "));
        // Slurm may show each rank only its own GPU.
        assert_eq!(notice(&[("a", 1), ("a", 1)], Some(Launcher::Srun)), "");
        assert_eq!(notice(&[("a", 2), ("a", 2)], Some(Launcher::Mpirun)), "");
    }
}
