//! From a manifest to results: plan the runs, hand them to groups of ranks, then write the tables.

mod base_models;
mod baselines;
mod board;
mod caveats;
mod checks;
mod cost;
mod data;
mod data_sources;
mod dispatch;
mod error_analysis;
mod eta;
mod experiment;
mod export;
mod folds;
mod graph;
mod ids;
mod inputs;
mod job;
mod labels;
mod lookup;
mod measure;
mod offers;
mod options;
mod precision;
mod predictions;
mod publish;
mod retention;
mod retirement;
mod schedule;
#[cfg(test)]
mod simulation;
mod submissions;
mod turn;
mod worker;

pub use error_analysis::error_analysis;
pub use eta::{Estimate, Eta};
pub use experiment::Experiment;
pub use export::export;
pub use inputs::Inputs;
pub use job::{Outcome, run};
pub use lookup::stored_plan;
pub use options::Options;
pub use publish::publish;
pub use submissions::Present;
pub use worker::Event;
