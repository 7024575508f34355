//! The one training loop, for any number of ranks on any device.

mod augment;
mod epochs;
mod examples;
mod graphs;
mod naive_bayes;
mod resume;
mod run;
mod sampling;
mod scoring;
mod setup;
mod start;
mod step;
mod validation;
mod workload;

pub use examples::Example;
pub use run::{REPORT_EVERY, Trained, train};
pub use setup::Training;
pub use step::{StepOptions, Stepper};
