//! Sets a system's stored predictions beside the posts that they are about.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::data::{Data, Subset};
use crate::diagnostic::Diagnostic;
use crate::evaluation::{Post, Seen};
use crate::manifest::Manifest;
use crate::report;
use crate::selection::Selector;
use crate::store::{Plan, Split, Store};

/// The page of the errors that the run or ensemble `name` makes on test, or else on held-out texts.
pub fn error_page(
    manifest: &Manifest,
    store: &Store,
    plan: &Plan,
    name: &str,
    on_test: bool,
) -> Result<String> {
    let system = Selector::new(store, plan)?.named(name)?;
    let runs = system.weighted().map(|(_, run)| run.spec.clone()).collect();
    // The folds are the plan's, whatever the manifest has become since.
    let mut manifest = manifest.clone();
    (manifest.runs, manifest.seed) = (runs, plan.seed);
    let data = Data::read(&manifest)?;
    unchanged("train", Some(&data.train), Some(&plan.train))?;
    unchanged("extra", data.extra(), plan.extra.as_ref())?;
    unchanged("dev", Some(&data.dev), Some(&plan.dev))?;

    let (texts, parts) = if on_test {
        let test = system.labelled_test(name, store, plan)?;
        unchanged("test", data.test.as_ref(), Some(test))?;
        ("test texts", vec![(data.test.as_ref().context("the manifest has no test data")?, system)])
    } else {
        let differ = || Diagnostic::new(format!("the members of \"{name}\" held out different texts"));
        let mut parts = Vec::new();
        for (split, members) in system.held_out_parts().ok_or_else(|| differ().help("use --split test"))? {
            let held_out = data.validation(&members.members[0].model.spec);
            // Folds by user also depend on a column that the digests of whole files leave out.
            unchanged("train or dev", Some(held_out), Some(split))?;
            parts.push((held_out, members));
        }
        (if system.has_folds() { "texts, each from a held-out fold" } else { "dev texts" }, parts)
    };
    let mut posts = Vec::new();
    for (part, system) in parts {
        let training = system.weighted().flat_map(|(_, run)| data.training(&run.spec)).unique();
        let seen = Seen::of(data.get(training));
        let predicted = system.answers(store, &part.split)?.predicted;
        let documents = data.of(part);
        posts.extend(
            documents.into_iter().zip(&predicted).map(|(post, found)| Post::analyse(post, found, &seen)),
        );
    }
    report::error_page(name, texts, &posts)
}

fn unchanged(role: &str, read: Option<&Subset>, stored: Option<&Split>) -> Result<(), Diagnostic> {
    if read.map(|read| &read.split) == stored {
        return Ok(());
    }
    Err(Diagnostic::new(format!("the {role} data has changed since the experiment was run"))
        .help("restore the files or name their folder with --data-dir; or use `medspan run` on the new data"))
}
