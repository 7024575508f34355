//! The signs of progress that a rank gives its watchdog.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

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

/// Runs `work`, one batch's worth of computation, which should never take long.
pub fn watched<T>(work: impl FnOnce() -> T) -> T {
    beat();
    WATCHED.fetch_add(1, Relaxed);
    let value = work();
    WATCHED.fetch_sub(1, Relaxed);
    value
}
