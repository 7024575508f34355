//! Work on threads of its own, so that its caller is free to watch for Ctrl-C.
//!
//! New threads also have none of the state that libtorch keeps for each, such as autocast, and they end with
//! the work, so a process may fork between tasks.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::{cluster, torch};

/// How long a cancelled task is waited for. A download or a slow batch then ends unobserved.
const GRACE: Duration = Duration::from_secs(2);

pub struct Task<T> {
    outcome: Receiver<Result<T>>,
    cancelled: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl<T: Send + 'static> Task<T> {
    /// Starts `work` on as many threads as libtorch is set to use.
    pub fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        super::log::start();
        let ((sender, outcome), cancelled) = (mpsc::channel(), Arc::<AtomicBool>::default());
        let (flag, mut threads) = (Arc::clone(&cancelled), Vec::new());
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(torch::host::threads()).spawn_handler(|worker| {
                // As much stack as a main thread has.
                threads.push(thread::Builder::new().stack_size(8 << 20).spawn(|| worker.run())?);
                Ok(())
            });
        pool.build()?.spawn(move || {
            cluster::cancel_on(flag);
            let done = panic::catch_unwind(AssertUnwindSafe(|| torch::guest::enter().and_then(|()| work())));
            _ = sender.send(done.unwrap_or_else(|_| Err(anyhow!("medspan panicked, which is a bug"))));
        });
        Ok(Self { outcome, cancelled, threads })
    }

    /// The outcome, if it comes within `time`.
    pub fn wait(&mut self, time: Duration) -> Option<Result<T>> {
        match self.outcome.recv_timeout(time) {
            Err(RecvTimeoutError::Timeout) => None,
            outcome => {
                // They free libtorch's caches as they end, which must not overlap with the end of the process.
                self.threads.drain(..).for_each(|thread| _ = thread.join());
                Some(outcome.unwrap_or_else(|error| Err(error.into())))
            }
        }
    }

    /// Stops the work before its next batch.
    pub fn cancel(mut self) {
        self.cancelled.store(true, Ordering::Relaxed);
        self.wait(GRACE);
    }
}
