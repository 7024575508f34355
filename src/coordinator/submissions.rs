//! Each run's and ensemble's test predictions, in the BioCreative layout. They quote posts, so they go in the store.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::inputs::test_columns;
use crate::atomic;
use crate::corpus::{self, Document, Format};
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::selection::Selector;
use crate::store::{Store, read_json, write_json};

/// Lists the files that medspan wrote, each with a digest of what it was made from.
const INDEX: &str = "sources.json";
/// Names the manifest that the folder belongs to.
const OWNER: &str = "manifest.json";

/// The inputs that are on this machine.
pub struct Present<'a> {
    /// The documents of each test set.
    pub tests: Vec<(&'a str, Vec<&'a Document>)>,
    /// As from [`super::Inputs::others`].
    pub digests: &'a BTreeMap<String, Digest>,
}

/// The folder of the experiment `name`. A second manifest of that name gets one of its own.
fn folder_of(store: &Store, name: &str, manifest: &str) -> PathBuf {
    let owner: Option<String> = read_json(&store.submissions(name).join(OWNER)).ok().flatten();
    let second = store.submissions(&format!("{name}-{}", &Digest::of(manifest).as_str()[..6]));
    let is_taken = owner.is_some_and(|owner| owner != manifest && store.root().join(owner).exists());
    if is_taken || second.exists() { second } else { store.submissions(name) }
}

/// Makes the files agree with the plan of `selector`, and gives their folder if there are any.
///
/// Without a test set's documents, this only removes the files that belong to other results.
pub(super) fn update(selector: &Selector, manifest: &str, here: &Present) -> Result<Option<PathBuf>> {
    let (store, plan) = (selector.store, selector.plan);
    let (folder, mut wanted) = (folder_of(store, &plan.name, manifest), BTreeMap::new());
    let systems = plan
        .names()
        .filter(|_| !plan.tests.is_empty())
        .filter_map(|name| Some((name, selector.named(name).ok()?)));
    for ((name, system), (set, split)) in systems.cartesian_product(&plan.tests) {
        let Some(columns) =
            [here.digests, &plan.inputs].into_iter().find_map(|of| of.get(&test_columns(set)))
        else {
            // Nothing here can tell whether the files are current.
            return Ok(None);
        };
        if system.has_predicted(store, split) {
            let texts = Vec::from_iter(system.models().map(|run| split.key(&run.spec)));
            let source = Digest::of(&(system.rule(), selector.trainings(&system), texts, columns));
            let posts = here.tests.iter().find(|(name, _)| name == set).map(|(_, posts)| posts);
            wanted.insert(Path::new(set).join(name).display().to_string(), (source, system, split, posts));
        }
    }
    let (index, file) = (folder.join(INDEX), |name: &str| folder.join(format!("{name}.tsv")));
    let before: BTreeMap<String, Digest> = read_json(&index).ok().flatten().unwrap_or_default();
    let is_current =
        |name: &str| before.get(name) == wanted.get(name).map(|(source, ..)| source) && file(name).exists();
    for name in before.keys().filter(|name| !is_current(name) && is_inside(name)) {
        atomic::remove(&file(name))?;
    }
    wanted.retain(|name, (.., posts)| posts.is_some() || (file(name).exists() && before.contains_key(name)));
    let after: BTreeMap<_, _> =
        wanted.iter().map(|(name, (source, ..))| (name.clone(), source.clone())).collect();
    wanted.keys().filter(|name| !before.contains_key(*name)).try_for_each(|name| check_free(&file(name)))?;
    // Outdated files are gone, so the index can list the new ones before they are written.
    if after != before {
        write_json(&index, &after)?;
        write_json(&folder.join(OWNER), &manifest)?;
    }
    for (name, (_, system, split, posts)) in wanted.iter().filter(|(name, _)| !file(name).exists()) {
        atomic::remove_partials(file(name).parent().unwrap_or(&folder))?;
        let first = system.models().next().context("an ensemble has members")?;
        let (tags, found) =
            (store.probabilities(&first.id, split.key(&first.spec))?.tags, system.mentions(store, split)?);
        corpus::write_to(&file(name), Some(Format::Tsv), |writer| {
            writer.declare_labels(tags.labels());
            let mut posts = posts.iter().copied().flatten().zip(found);
            posts.try_for_each(|(&post, mentions)| writer.write(&Document { mentions, ..post.clone() }, None))
        })?;
    }
    Ok((!wanted.is_empty()).then_some(folder))
}

fn is_inside(name: &str) -> bool {
    Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

fn check_free(file: &Path) -> Result<()> {
    if file.symlink_metadata().is_ok() {
        let problem =
            format!("{} is in the way of a submission file, and medspan did not write it", file.display());
        bail!(Diagnostic::new(problem).help("move it, and run the same command again"));
    }
    Ok(())
}
