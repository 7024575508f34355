//! What `run` and `report` leave behind: tables in the results folder, and the submission files that go with them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::inputs::TEST_COLUMNS;
use super::submissions;
use crate::corpus::Document;
use crate::digest::Digest;
use crate::evaluation::{self, Results};
use crate::lock::Lock;
use crate::manifest::Manifest;
use crate::report::{self, ResultsFolder};
use crate::selection::Selector;
use crate::store::{Plan, Store};

/// `test` has the test documents and `inputs` the digests of [`super::Inputs::others`], as far as the files are here.
pub fn publish(
    manifest: &Manifest,
    (store, plan): (&Store, &Plan),
    (test, inputs): (Option<&[&Document]>, &BTreeMap<String, Digest>),
    folder: &Path,
) -> Result<Results> {
    // With this held, any half-written file is a killed job's. A store that is read-only still gives tables.
    let lock = Lock::wait(&store.publishing_lock(&plan.name));
    tracing::debug!("scoring runs and ensembles");
    let selector = Selector::new(store, plan)?;
    let results = evaluation::evaluate(&selector)?;
    tracing::debug!("writing tables");
    ResultsFolder::open(folder, manifest).write(&report::render(&results, plan)?)?;
    let columns = inputs.get(TEST_COLUMNS).or(plan.inputs.get(TEST_COLUMNS));
    match lock {
        Err(error) => tracing::warn!("the submission files were left as they are: {error:#}"),
        // Nothing here can tell whether they are current.
        Ok(_) if plan.test.is_some() && columns.is_none() => {}
        Ok(_lock) => {
            if let Some(folder) =
                submissions::update(&selector, &store.origin(manifest)?.manifest, test, columns)?
            {
                tracing::info!("the submission files are in {}", folder.display());
            }
        }
    }
    tracing::debug!("finished");
    Ok(results)
}
