//! `run` and the commands around it, from a manifest to tables and predictions.

#[path = "../common/mod.rs"]
mod common;

mod cache;
mod casing;
mod caveats;
#[cfg(feature = "mpi")]
mod cores;
mod errors;
mod exactness;
mod files;
mod manual;
mod mistakes;
mod own_words;
mod papers;
mod precision;
mod progress;
#[cfg(feature = "mpi")]
mod ranks;
mod rare;
mod sample;
mod studies;

use serde_json::Value;

/// A field of each run of a `results.json`, or of `plan --json`.
fn of_runs<'a>(results: &'a Value, field: &str) -> Vec<&'a Value> {
    results["runs"].as_array().unwrap().iter().map(|run| &run[field]).collect()
}
