//! The one training loop, for any number of ranks on any device.

mod augment;
mod epochs;
mod examples;
mod graphs;
mod naive_bayes;
mod resume;
mod run;
mod sampling;
mod setup;
mod start;
mod step;
mod validation;

pub use examples::Example;
pub use run::{Trained, train};
pub use setup::Training;
pub use step::{StepOptions, Stepper};
