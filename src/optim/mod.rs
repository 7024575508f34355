//! AdamW over flat buffers, with clipping and loss scaling, and the learning-rate schedule.

mod adamw;
mod native;
mod scale;
mod schedule;

pub use adamw::Optimiser;
pub use schedule::LearningRates;
