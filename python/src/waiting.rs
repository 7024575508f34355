//! Waits for medspan without the GIL, and passes on Ctrl-C, warnings and errors.

use std::time::Duration;

use medspan::embed::{Task, take_warnings};
use pyo3::prelude::*;

pyo3::import_exception!(medspan, Error);

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// With the message that the command would print.
pub fn exception(error: anyhow::Error) -> PyErr {
    Error::new_err(format!("{error:#}"))
}

pub fn wait_for<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> PyResult<T> {
    let mut task = Task::start(work).map_err(exception)?;
    loop {
        let outcome = py.detach(|| task.wait(LOOK_EVERY));
        match (outcome, log_warnings(py).and_then(|()| py.check_signals())) {
            (None, Ok(())) => {}
            (Some(outcome), looked) => return looked.and_then(|()| outcome.map_err(exception)),
            (None, Err(raised)) => {
                py.detach(|| task.cancel());
                return Err(raised);
            }
        }
    }
}

fn log_warnings(py: Python) -> PyResult<()> {
    for warning in take_warnings() {
        py.import("logging")?.call_method1("getLogger", ("medspan",))?.call_method1("warning", (warning,))?;
    }
    Ok(())
}
