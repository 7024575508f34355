//! What happens between batches: a rank gives its watchdog a sign of progress, and work may be cancelled.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use anyhow::{Result, ensure};

thread_local!(static CANCELLED: RefCell<Arc<AtomicBool>> = RefCell::default());

static BEATS: AtomicU64 = AtomicU64::new(0);
static WATCHED: AtomicU64 = AtomicU64::new(0);

/// A heartbeat: this rank is making progress, or waiting for another rank.
pub(super) fn beat() {
    BEATS.fetch_add(1, Relaxed);
}

/// The number of beats so far, if any work is being watched.
pub(super) fn beats() -> Option<u64> {
    (WATCHED.load(Relaxed) > 0).then(|| BEATS.load(Relaxed))
}

/// Once `flag` is set, this thread's next batch fails. Only for a group of one, where no rank waits for it.
pub fn cancel_on(flag: Arc<AtomicBool>) {
    CANCELLED.set(flag);
}

/// Runs `work`, one batch's worth of computation, which should never take long.
pub fn watched<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    ensure!(!CANCELLED.with_borrow(|flag| flag.load(Relaxed)), "the work was cancelled");
    beat();
    WATCHED.fetch_add(1, Relaxed);
    let value = work();
    WATCHED.fetch_sub(1, Relaxed);
    value
}
