//! From a manifest to results: plan the runs, hand them to groups of ranks, then write the tables.

mod agenda;
mod bases;
mod data;
mod errors;
mod experiment;
mod export;
mod folds;
mod job;
mod listed;
mod outlook;
mod publish;
mod schedule;
mod task;

pub use errors::errors_page;
pub use experiment::Experiment;
pub use export::export;
pub use job::{Options, Outcome, run};
pub use outlook::{Outlook, Standing};
pub use task::Event;
