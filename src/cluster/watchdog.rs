//! Ends a job that would otherwise hang.
//!
//! Each rank has a thread that rewrites a file in the store and reads the next rank's, which shows
//! a rank that has died, been stopped or lost its host. The same thread watches its own rank's
//! computation, which shows a hung GPU. Downloads, loading and saving are not watched, and an
//! evaluation is watched batch by batch, so being slow is never a stall.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;

use super::{Group, heartbeat, host};

/// How many silent checks make a stall. Counting checks, not seconds, lets a scheduler suspend a whole job.
const PATIENCE: u32 = 20;
/// A rank that waits for a dead one finishes no batch either. This lets the dead one be named first.
const OWN_PATIENCE: u32 = PATIENCE + 4;

/// Watches until it is dropped.
pub struct Watchdog {
    running: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Watchdog {
    /// `folder` must be this job's own, and shared by its ranks. Collective.
    pub fn start(world: &Group, folder: &Path, limit: Duration) -> Result<Self> {
        let hosts = world.gather(host())?;
        let (rank, next) = (world.rank(), (world.rank() + 1) % world.size());
        let file = |rank: usize| -> PathBuf { folder.join(format!("rank-{rank}")) };
        let (own_file, next_file) = (file(rank), file(next));
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let (mut own, mut neighbour) = (Silence::default(), Silence::default());
            for check in 1_u64.. {
                if stopped.recv_timeout(limit / PATIENCE) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                let beats = heartbeat::beats();
                let stalled = if own.count(beats) >= OWN_PATIENCE && beats.is_some() {
                    Some((rank, "has not finished a batch"))
                } else if next != rank {
                    // Written in place, which a full disk allows and a reader never finds empty.
                    let file = File::options().write(true).create(true).truncate(false).open(&own_file);
                    let _ = file.and_then(|mut file| file.write_all(&check.to_le_bytes()));
                    let is_silent = neighbour.count(fs::read(&next_file).ok()) >= PATIENCE;
                    is_silent.then_some((next, "has shown no sign of life"))
                } else {
                    None
                };
                if let Some((rank, symptom)) = stalled {
                    eprintln!(
                        "error: rank {rank} on {} {symptom} for {}",
                        hosts[rank],
                        humantime::format_duration(limit)
                    );
                    eprintln!(
                        "help: run the same command again to resume; --stall-limit sets how long to wait"
                    );
                    // Exit handlers could block on the very thing that hung.
                    signal_hook::low_level::exit(1);
                }
            }
        });
        Ok(Self { running: Some((stop, thread)) })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Counts checks in a row that saw the same sign.
#[derive(Default)]
struct Silence<Sign> {
    last: Sign,
    checks: u32,
}

impl<Sign: PartialEq> Silence<Sign> {
    fn count(&mut self, sign: Sign) -> u32 {
        self.checks = if sign == self.last { self.checks.saturating_add(1) } else { 0 };
        self.last = sign;
        self.checks
    }
}
