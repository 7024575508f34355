//! The start and end of a job, with or without a launcher.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};

use anyhow::Result;

use super::group::{Group, GroupError, host};
use super::link::Link;
use super::mpi::{OTHER_MPI_HELP, Session};
use crate::diagnostic::Diagnostic;

/// Where launchers put the number of ranks. `mpirun` inside a Slurm job inherits Slurm's, so its own come first.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

thread_local! {
    /// MPI, while a job of several ranks runs on this thread.
    static SESSION: RefCell<Option<Session>> = const { RefCell::new(None) };
}

/// An error that one rank has already printed.
#[derive(Debug, thiserror::Error)]
#[error("the job failed")]
pub struct Reported;

/// The number of ranks that a launcher started, and the variable that says so.
fn announced_size() -> Option<(&'static str, usize)> {
    // `srun --pty bash` gives the size of its step to a shell, whose commands run alone.
    let is_shell = |name: &str| name.starts_with("SLURM") && std::env::var_os("SLURM_PTY_PORT").is_some();
    let mut variables = SIZE_VARIABLES.into_iter().filter(|name| !is_shell(name));
    variables.find_map(|name| Some((name, std::env::var(name).ok()?.parse().ok()?)))
}

/// What started this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Launcher {
    Mpirun,
    Srun,
}

impl Launcher {
    pub(super) fn find() -> Option<Self> {
        // Slurm's PMI plugins set PMI_SIZE too.
        let is_task = std::env::var("SLURM_TASK_PID") == Ok(std::process::id().to_string());
        announced_size()
            .map(|(name, _)| if is_task || name.starts_with("SLURM") { Self::Srun } else { Self::Mpirun })
    }
}

/// Whether a log line can damage standard output. Open MPI 5's `mpirun` holds back a line that it has read
/// only in part, and if a line of standard error comes next, it writes that part there.
pub fn launcher_mixes_streams() -> bool {
    // Earlier releases do not set this variable.
    std::env::var_os("OMPI_VERSION").is_some()
}

/// Runs `job` with the group of all ranks. MPI starts only if there are several.
///
/// A [`GroupError`] is printed once. Any other is one rank's alone, and ends the whole job at
/// once, because the rest would wait for that rank for ever.
pub fn launch<T>(job: impl FnOnce(&Group) -> Result<T>) -> Result<T> {
    let announced = announced_size();
    if announced.map_or(std::env::var_os("PMIX_RANK").is_none(), |(_, size)| size == 1) {
        return job(&Group::alone());
    }
    let session = Session::start()?;
    let world = Group::world(Link(session.world()));
    SESSION.set(Some(session));
    let result = run(world, announced, job);
    SESSION.set(None);
    result
}

/// Ends the process without waiting for its other threads. Collective.
///
/// MPI ends first: Slurm takes a rank that leaves without that for dead, and kills the job.
pub(super) fn exit(status: u8) -> ! {
    SESSION.set(None);
    signal_hook::low_level::exit(status.into())
}

fn run<T>(
    world: Group,
    announced: Option<(&str, usize)>,
    job: impl FnOnce(&Group) -> Result<T>,
) -> Result<T> {
    if let Some((variable, size)) = announced.filter(|(_, size)| *size != world.size()) {
        let message =
            format!("the launcher started {size} ranks ({variable}), but MPI connects {}", world.size());
        return Err(Diagnostic::new(message).help(OTHER_MPI_HELP).into());
    }
    let cause = match panic::catch_unwind(AssertUnwindSafe(|| job(&world))) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) if error.is::<GroupError>() => {
            // A launcher kills the others as soon as one rank exits, so they wait for the message.
            world.lead(|| {
                eprintln!("error: {error:#}");
                Ok(())
            })?;
            return Err(Reported.into());
        }
        Ok(Err(error)) => format!("{error:#}"),
        Err(_) => "it panicked".to_owned(),
    };
    eprintln!("error: rank {} on {}: {cause}", world.rank(), host());
    SESSION.with_borrow(|session| session.as_ref().expect("MPI has started").abort())
}
