//! The one training loop, for any number of ranks on any device.

mod augment;
mod epochs;
mod examples;
mod graphs;
mod judge;
mod likeness;
mod resume;
mod run;
mod sampling;
mod start;
mod step;

pub use examples::Example;
pub use resume::saved_width;
pub use run::{Job, Trained, train};
pub use step::{Stepper, Tuning};
