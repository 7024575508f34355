//! The report's filter: its field, and what its script must know of each run and ensemble.
//!
//! Rows and marks say what they stand for in `data-of`: the names of runs, cells or ensembles, with `/` between them.

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::{Map, Value as Json, json};

use super::page;
use crate::evaluation::{Results, RunResult};
use crate::report::wording::setting;

/// The value of `data-of`. No name holds a slash.
pub fn names(of: &[impl AsRef<str>]) -> String {
    of.iter().map(AsRef::as_ref).join("/")
}

pub fn field() -> Markup {
    html! {
        form #filters {
            output #count {}
            input #filter type="search" placeholder="Filter by name or setting" aria-label="Filter by name or setting"
                title="Part of a name, a value such as 1e-3, or a setting such as batch_size=32";
        }
    }
}

pub fn index(results: &Results) -> Result<Markup> {
    let (shared, varied) = results.shared_and_varied_settings();
    let values = |run: &RunResult, keys: &[String]| -> Map<String, Json> {
        let settings = run.settings.by_key();
        keys.iter().map(|key| (key.clone(), setting(&settings[key]).into())).collect()
    };
    let mut runs = Vec::new();
    for (without_seed, cell) in results.cells_over_seeds() {
        for run in cell {
            let names = [&*run.name, &run.cell, without_seed].into_iter().unique().collect_vec();
            runs.push(json!({ "names": names, "settings": values(run, &varied) }));
        }
    }
    let ensembles = results.ensembles.iter().map(|of| json!({ "name": of.name, "members": of.members }));
    let shared = results.runs.first().map(|run| values(run, &shared)).unwrap_or_default();
    page::data(&json!({ "shared": shared, "runs": runs, "ensembles": ensembles.collect_vec() }))
}
