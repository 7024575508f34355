//! What the command line says of a job.

use std::path::PathBuf;
use std::time::Duration;

use crate::cluster::DeviceChoice;
use crate::train::StepOptions;

pub struct Options {
    pub store: PathBuf,
    pub results: PathBuf,
    pub device: DeviceChoice,
    /// `None` leaves it to the schedule.
    pub ranks_per_run: Option<usize>,
    /// The sweeps to train; all if empty.
    pub only: Vec<String>,
    /// Whether to wait for runs that other jobs hold.
    pub waits: bool,
    pub stall_limit: Duration,
    pub step: StepOptions,
}
