//! AdamW over flat buffers, with clipping, and the learning-rate schedule.

mod adamw;
mod schedule;

pub use adamw::Optimiser;
pub use schedule::LearningRates;
