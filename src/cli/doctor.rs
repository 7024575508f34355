//! `medspan doctor`: check libtorch, GPUs, MPI and NCCL by using them.

use std::io::{self, Write};

use anyhow::Result;

use super::display::columns;
use crate::cluster::{self, DeviceChoice, Place};
use crate::doctor::{self, Finding};
use crate::torch::{cuda, nccl};

#[derive(clap::Args)]
pub struct Doctor {
    /// What to check
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,
}

impl Doctor {
    pub fn run(self) -> Result<u8> {
        cluster::launch(|world| {
            let place = Place::take(world, self.device)?;
            let ranks = world.gather((
                format!("{}: {}", cluster::host(), place.describe()),
                doctor::examine(world, &place)?,
            ))?;
            let is_well = ranks.iter().flat_map(|(_, findings)| findings).all(|finding| finding.passed);
            if world.leads() {
                let mut out = io::stdout().lock();
                let cuda = if cuda::is_linked() {
                    format!("linked; GPUs in sight: {}", tch::Cuda::device_count())
                } else {
                    "not in this libtorch".to_owned()
                };
                let mpi = match world.size() {
                    1 => {
                        let kind =
                            if cfg!(feature = "mpi") { "linked" } else { "Open MPI is loaded if needed" };
                        format!("{kind}; `mpirun -np 2 medspan doctor` checks it")
                    }
                    ranks => format!("{ranks} ranks"),
                };
                writeln!(out, "medspan  {}\nCUDA     {cuda}", env!("CARGO_PKG_VERSION"))?;
                writeln!(
                    out,
                    "NCCL     {}\nMPI      {mpi}",
                    nccl::version().unwrap_or_else(|error| error.to_string())
                )?;
                for (rank, (place, findings)) in ranks.iter().enumerate() {
                    let row = |Finding { check, passed, detail }: &Finding| {
                        [if *passed { "ok" } else { "FAILED" }.to_owned(), check.clone(), detail.clone()]
                    };
                    writeln!(
                        out,
                        "\n{}",
                        columns(["", &format!("rank {rank} on {place}"), ""], findings.iter().map(row))
                    )?;
                }
                out.flush()?;
            }
            Ok(u8::from(!is_well))
        })
    }
}
