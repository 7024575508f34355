//! medspan inside another program's process, which is how the Python package uses it.
//!
//! Nothing here changes what the process shares: libtorch's allocator, threads, random state and
//! precision, or the handlers of signals. Training changes them, so it is left to the command.

mod corpus;
mod experiment;
mod flags;
mod log;
mod model;
mod task;

pub use corpus::{Labelled, LabelledText, read, score};
pub use experiment::{export, scores};
pub use flags::flags;
pub use log::take_warnings;
pub use model::SharedModel;
pub use task::Task;
