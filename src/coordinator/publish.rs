//! What a job leaves behind: tables in the results folder, and test predictions in the store.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::Experiment;
use super::data::Subset;
use crate::corpus::{self, Document, Format};
use crate::digest::Digest;
use crate::evaluation::{self, Results};
use crate::selection::{Selector, StoredEnsemble};
use crate::store::{Lock, Plan, Store, read_json, write_json};
use crate::{atomic, report};

pub(super) fn publish(experiment: &Experiment, plan: &Plan, store: &Store, folder: &Path) -> Result<Results> {
    // With this held, any half-written file is a killed job's.
    let _lock = Lock::wait(&store.publishing_lock(&plan.name))?;
    tracing::debug!("scoring runs and ensembles");
    let selector = Selector::new(store, plan)?;
    let results = evaluation::evaluate(&selector)?;
    tracing::debug!("writing tables");
    atomic::remove_partials(folder)?;
    report::write(folder, &report::render(&results, plan)?)?;
    if let Some(test) = &experiment.data.test {
        let systems = plan.names().filter_map(|name| Some((name, selector.named(name).ok()?)));
        write_submissions(
            experiment,
            test,
            &Vec::from_iter(systems),
            &selector,
            &store.submissions(&plan.name),
        )?;
    } else {
        atomic::remove(&store.submissions(&plan.name))?;
    }
    tracing::debug!("finished");
    Ok(results)
}

/// One file for each system, in the BioCreative layout. `sources.json` records what each was made
/// from, so that a current file is not written again and an outdated one does not linger.
fn write_submissions(
    experiment: &Experiment,
    test: &Subset,
    systems: &[(&str, StoredEnsemble)],
    selector: &Selector,
    folder: &Path,
) -> Result<()> {
    let store = selector.store;
    let (documents, split) = (experiment.data.of(test), &test.split);
    let columns = Digest::of(&Vec::from_iter(
        documents.iter().map(|document| (&document.id, &document.user, &document.created_at)),
    ));
    let ready = systems.iter().filter(|(_, system)| system.has_predicted(store, split));
    let source = |system: &StoredEnsemble| {
        let texts = Vec::from_iter(system.models().map(|run| split.key(&run.spec)));
        Digest::of(&(system.rule(), selector.trainings(system), texts, &columns))
    };
    let wanted: BTreeMap<String, Digest> =
        ready.clone().map(|(name, system)| (name.to_string(), source(system))).collect();

    let (index, file) = (folder.join("sources.json"), |name: &str| folder.join(format!("{name}.tsv")));
    let mut current: BTreeMap<String, Digest> = read_json(&index).ok().flatten().unwrap_or_default();
    current.retain(|name, source| wanted.get(name) == Some(source) && file(name).exists());
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "tsv")
            && !current.keys().any(|name| file(name) == path)
        {
            fs::remove_file(path)?;
        }
    }
    if current == wanted {
        return Ok(());
    }
    atomic::remove_partials(folder)?;
    write_json(&index, &current)?;
    for (name, system) in ready.filter(|(name, _)| !current.contains_key(*name)) {
        let found = system.mentions(store, split)?;
        corpus::write_to(&file(name), Some(Format::Tsv), |writer| {
            writer.declare_labels(experiment.data.tags.labels());
            for (document, mentions) in documents.iter().zip(found) {
                writer.write(&Document { mentions, ..(*document).clone() }, None)?;
            }
            Ok(())
        })?;
    }
    write_json(&index, &wanted)
}
