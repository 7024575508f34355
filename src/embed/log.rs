//! Keeps medspan's warnings until the host program shows them in its own way.

use std::io::{self, Write};
use std::sync::{Mutex, Once, PoisonError};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(super) fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let lines = tracing_subscriber::fmt::layer().with_writer(|| Kept).with_ansi(false);
        let lines = lines.without_time().with_level(false).with_target(false);
        // A host with a subscriber of its own gets the warnings there.
        _ = tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_target("medspan", Level::WARN))
            .try_init();
    });
}

/// The warnings since the last call.
pub fn take_warnings() -> Vec<String> {
    std::mem::take(&mut WARNINGS.lock().unwrap_or_else(PoisonError::into_inner))
}

struct Kept;

impl Write for Kept {
    /// Takes one whole warning.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let warning = String::from_utf8_lossy(line).trim().to_owned();
        WARNINGS.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
