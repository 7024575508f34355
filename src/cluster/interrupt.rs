//! Requests to save and stop: signals, and a time limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use signal_hook::flag;

use super::Group;

#[derive(Default)]
pub struct Interrupt {
    signalled: Arc<AtomicBool>,
    deadline: Option<Instant>,
}

impl Interrupt {
    /// The exit status of a job that stopped on request with all work saved. This is `EX_TEMPFAIL`.
    pub const STATUS: u8 = 75;

    /// From now on SIGUSR1, SIGTERM and Ctrl-C only ask to stop. A second Ctrl-C stops at once.
    pub fn listen(deadline: Option<Instant>) -> Result<Self> {
        let signalled = Arc::default();
        flag::register_conditional_default(SIGINT, Arc::clone(&signalled))?;
        for signal in [SIGUSR1, SIGTERM, SIGINT] {
            flag::register(signal, Arc::clone(&signalled))?;
        }
        Ok(Self { signalled, deadline })
    }

    pub fn requested(&self) -> bool {
        self.signalled.load(Ordering::Relaxed)
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Whether any rank of `group` has been asked to stop. Collective.
    pub fn requested_in(&self, group: &Group) -> Result<bool> {
        Ok(group.gather(self.requested())?.contains(&true))
    }

    /// Runs `work`, during which no rank has anything to save. If it is still going two seconds
    /// after a request to stop, the process exits.
    pub fn may_abandon<T>(&self, work: impl FnOnce() -> T) -> T {
        let (working, ended) = mpsc::channel::<()>();
        let outlasts = move |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        thread::scope(|scope| {
            scope.spawn(move || {
                while outlasts(Duration::from_millis(100)) {
                    if self.requested() && outlasts(Duration::from_secs(2)) {
                        tracing::info!("stopped with nothing to save; run the same command to go on");
                        signal_hook::low_level::exit(Self::STATUS.into());
                    }
                }
            });
            let _working = working;
            work()
        })
    }
}
