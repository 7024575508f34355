//! Sets a system's stored predictions beside the posts that they are about.

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::Inputs;
use super::data::Data;
use crate::diagnostic::Diagnostic;
use crate::evaluation::{Post, Seen};
use crate::manifest::Manifest;
use crate::report;
use crate::selection::Selector;
use crate::store::{Plan, Store};

/// The page of the errors that the run or ensemble `name` makes on test, or else on held-out texts.
pub fn error_page(
    (manifest, inputs): (&Manifest, Inputs),
    store: &Store,
    plan: &Plan,
    name: &str,
    on_test: bool,
) -> Result<String> {
    let system = Selector::new(store, plan)?.named(name)?;
    manifest.check_files()?;
    let data = Data::new(manifest, inputs)?;
    let (texts, parts) = if on_test {
        let split = system.labelled_test(name, store, plan)?;
        ("test texts", vec![(data.test.as_ref().context("the manifest has no test data")?, split, system)])
    } else {
        let differ = || Diagnostic::new(format!("the members of \"{name}\" held out different texts"));
        let mut parts = Vec::new();
        for (split, members) in system.held_out_parts().ok_or_else(|| differ().help("use --split test"))? {
            let held_out = data.validation(&members.members[0].model.spec);
            if !held_out.split.has_contents_of(split) {
                bail!(
                    Diagnostic::new("this release deals these folds differently")
                        .help("`medspan run` trains them again")
                );
            }
            parts.push((held_out, split, members));
        }
        (if system.has_folds() { "texts, each from a held-out fold" } else { "dev texts" }, parts)
    };
    let mut posts = Vec::new();
    for (part, split, system) in parts {
        let training = system.weighted().flat_map(|(_, run)| data.training(&run.spec)).unique();
        let seen = Seen::of(data.get(training));
        let predicted = system.answers(store, split)?.predicted;
        let documents = data.of(part);
        posts.extend(
            documents.into_iter().zip(&predicted).map(|(post, found)| Post::analyse(post, found, &seen)),
        );
    }
    report::error_page(name, texts, &posts)
}
