//! What `run` and `report` leave behind: tables in the results folder, and the submission files that go with them.

use std::path::Path;

use anyhow::Result;

use super::submissions::{self, Present};
use crate::evaluation::{self, Results};
use crate::lock::Lock;
use crate::manifest::Manifest;
use crate::report::{self, ResultsFolder};
use crate::selection::Selector;
use crate::store::{Plan, Store};

/// Writes the tables to `folder`, and the submission files to the store.
pub fn publish(
    manifest: &Manifest,
    (store, plan): (&Store, &Plan),
    here: &Present,
    folder: &Path,
) -> Result<Results> {
    // With this held, any half-written file is a killed job's. A store that is read-only still gives tables.
    let lock = Lock::wait(&store.publishing_lock(&plan.name));
    tracing::debug!("scoring runs and ensembles");
    let selector = Selector::new(store, plan)?;
    let results = evaluation::evaluate(&selector)?;
    tracing::debug!("writing tables");
    ResultsFolder::open(folder, manifest).write(&report::render(&results, plan)?)?;
    match lock {
        Err(error) => tracing::warn!("the submission files were left as they are: {error:#}"),
        Ok(_lock) => {
            if let Some(folder) = submissions::update(&selector, &store.origin(manifest)?.manifest, here)? {
                tracing::info!("the submission files are in {}", folder.display());
            }
        }
    }
    tracing::debug!("finished");
    Ok(results)
}
