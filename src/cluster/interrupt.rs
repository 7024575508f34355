//! Requests to save and stop: signals, and a time limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, Scope};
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

    /// Whether to give up work that cannot be saved. The time limit spares what `comes_first` after a stop,
    /// or work that is longer than the limit would be given up by every job. Collective.
    pub fn cuts_short(&self, group: &Group, comes_first: bool) -> Result<bool> {
        let is_wanted = if comes_first { self.signalled.load(Ordering::Relaxed) } else { self.requested() };
        Ok(group.gather(is_wanted)?.contains(&true))
    }

    /// Runs `work`, during which no rank has anything to save. If it is still going on any rank two seconds
    /// after a request to stop, the job exits. Collective, though `work` must not be.
    pub fn may_abandon<T: Send>(&self, world: &Group, work: impl FnOnce() -> T + Send) -> Result<T> {
        thread::scope(|scope| Ok(self.wait_for(world, scope, work)?.unwrap_or_else(|| Self::abandon(world))))
    }

    /// [`Self::may_abandon`] for work that the leader does alone. Every rank gets its error.
    pub fn on_leader<T: Send>(
        &self,
        world: &Group,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<Option<T>> {
        let leads = world.leads();
        let done = self.may_abandon(world, || leads.then(work))?;
        world.on_leader(|| done.expect("the leader did it"))
    }

    /// Runs `work` on a thread of `scope`, so that this thread is free to end MPI. `None` if it is still going
    /// two seconds after a request to stop: the job must then call [`Self::abandon`] inside `scope`. Collective.
    pub fn wait_for<'scope, T: Send + 'scope>(
        &self,
        group: &Group,
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> Result<Option<T>> {
        let ((working, ended), mut asked) = (mpsc::channel::<()>(), None);
        // As much stack as the main thread has.
        let thread = thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, move || {
            let _working = working;
            work()
        })?;
        loop {
            let is_done = ended.recv_timeout(Duration::from_millis(100)) != Err(RecvTimeoutError::Timeout);
            let is_overdue =
                self.requested() && asked.get_or_insert_with(Instant::now).elapsed().as_secs() >= 2;
            let ranks = group.gather((is_done, is_overdue))?;
            if ranks.iter().all(|(is_done, _)| *is_done) {
                return Ok(Some(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))));
            } else if ranks.iter().any(|(_, is_overdue)| *is_overdue) {
                return Ok(None);
            }
        }
    }

    /// Exits, and leaves work unfinished. Collective.
    pub fn abandon(world: &Group) -> ! {
        if world.leads() {
            tracing::info!("stopped with nothing to save; run the same command to go on");
        }
        super::launch::exit(Self::STATUS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_cuts_any_work_short_and_the_time_limit_spares_the_first() {
        let interrupt = Interrupt { deadline: Some(Instant::now()), ..Interrupt::default() };
        let cuts =
            || [true, false].map(|comes_first| interrupt.cuts_short(&Group::alone(), comes_first).unwrap());
        assert_eq!(cuts(), [false, true]);
        interrupt.signalled.store(true, Ordering::Relaxed);
        assert_eq!(cuts(), [true, true]);
    }
}
