//! `medspan run`: train what is missing, then ensembles, then tables.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::display::Display;
use super::experiment::{ExperimentArgs, Opened};
use crate::cluster::{self, DeviceChoice, Interrupt};
use crate::coordinator::{self, Options, Outcome};
use crate::report;
use crate::train::StepOptions;

/// Some runs failed, and the rest are in the tables.
const RUNS_FAILED: u8 = 3;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// What to train on
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,
    /// Ranks that train one run together; `auto` gives each rank its own while there are enough
    #[arg(long, value_name = "auto|N", default_value = "auto", value_parser = parse_width)]
    ranks_per_run: Width,
    /// Train only this sweep; may be repeated
    #[arg(long, value_name = "SWEEP")]
    only: Vec<String>,
    /// Leave with status 0 once other jobs hold all that remains; the last job writes the tables
    #[arg(long)]
    no_wait: bool,
    /// Save and exit with status 75 after this long, such as `3h50m`, or a number of seconds
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    time_limit: Option<Duration>,
    /// End the job when a rank is silent, or stuck on one batch, for this long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_time)]
    stall_limit: Duration,
    /// Replay steps as CUDA graphs; first see that `medspan doctor` passes on your GPUs
    #[arg(long)]
    cuda_graphs: bool,
}

#[derive(Clone, Copy)]
struct Width(Option<NonZeroUsize>);

fn parse_width(text: &str) -> Result<Width, &'static str> {
    match text {
        "auto" => Ok(Width(None)),
        _ => text.parse().map(|width| Width(Some(width))).map_err(|_| "expected `auto`, or a number from 1"),
    }
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(text).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a time such as 90s, 45m or 3h50m")
}

impl Run {
    pub fn run(self) -> Result<u8> {
        let interrupt =
            Interrupt::listen(self.time_limit.and_then(|limit| Instant::now().checked_add(limit)))?;
        cluster::launch(|world| {
            let opened = world.agree(self.experiment.open())?;
            if world.leads() && opened.would_publish(&opened.store)? {
                tracing::warn!(
                    "the store is inside the results folder, and its submission files quote posts"
                );
            }
            let Opened { manifest, store, results, .. } = opened;
            let options = Options {
                store,
                results,
                device: self.device,
                ranks_per_run: self.ranks_per_run.0.map(NonZeroUsize::get),
                only: self.only,
                waits: !self.no_wait,
                stall_limit: self.stall_limit,
                step: StepOptions { graphs: self.cuda_graphs },
            };
            let mut display = Display::new(world.size());
            let outcome = coordinator::run(world, manifest, &options, &interrupt, &mut |run, event| {
                display.show(run, event)
            })?;
            drop(display);
            let leave = |status, why| {
                if world.leads() {
                    tracing::info!("{why}");
                }
                Ok(status)
            };
            let (results, failed) = match outcome {
                Outcome::Finished { results, failed } => (results, failed),
                Outcome::Left => {
                    return leave(0, "other jobs hold all that remains; the last will write the tables");
                }
                Outcome::Interrupted => {
                    return leave(
                        Interrupt::STATUS,
                        "stopped with all work saved; run the same command to go on",
                    );
                }
            };
            if let Some(results) = results {
                tracing::info!("the tables are in {}", options.results.display());
                if !failed.is_empty() {
                    eprintln!(
                        "error: these runs failed: {}\nhelp: `medspan status` shows why",
                        failed.join(", ")
                    );
                }
                io::stdout().write_all(report::summary(&results).as_bytes())?;
                io::stdout().flush()?;
            }
            Ok(if failed.is_empty() { 0 } else { RUNS_FAILED })
        })
    }
}
