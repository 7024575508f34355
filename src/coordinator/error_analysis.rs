//! Sets a system's stored predictions beside the posts that they are about.

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::Inputs;
use super::data::Data;
use crate::corpus::CharSpan;
use crate::diagnostic::Diagnostic;
use crate::evaluation::{Post, Seen};
use crate::manifest::{Manifest, ScoredOn};
use crate::report;
use crate::selection::Selector;
use crate::store::DataSource;
use crate::text::Tag;

/// The errors that the run or ensemble `name` makes on a test set or on held-out texts: a page, and a table.
pub fn error_analysis(
    (manifest, inputs): (&Manifest, Inputs),
    selector: &Selector,
    name: &str,
    on: ScoredOn,
) -> Result<(String, Vec<u8>)> {
    let (store, system) = (selector.store, selector.named(name)?);
    manifest.check_files()?;
    let data = Data::new(manifest, inputs)?;
    // Folds come from dev and from the parts of train that their runs chose.
    let is_folded = |source: &DataSource| {
        let chosen = system.weighted().map(|(_, run)| &run.spec).filter(|spec| spec.part.fold().is_some());
        let mut chosen = chosen.map(|spec| &spec.settings.train);
        source.split == "train" && chosen.any(|parts| parts.is_empty() || parts.contains(&source.part))
    };
    let sources =
        data.sources.iter().filter(|source| source.split == on.key() || (!on.is_test() && is_folded(source)));
    let sources = sources.cloned().collect_vec();
    let (texts, parts) = if on.is_test() {
        let split = selector.test_of(&system, name, on)?;
        let (_, test) =
            data.scored().find(|(scored, _)| *scored == on).context("the manifest has no test data")?;
        (format!("{} texts", on.key()), vec![(test, split, system)])
    } else {
        let mut parts = Vec::new();
        let Some(held_out) =
            system.held_out_parts().filter(|parts| parts.iter().all(|(split, _)| split.gold.is_some()))
        else {
            bail!(
                Diagnostic::new(format!("\"{name}\" has no texts that all its runs held out"))
                    .help("use --split test")
            );
        };
        for (split, members) in held_out {
            let subset = data.validation(&members.members[0].model.spec);
            if !subset.split.has_contents_of(split) {
                let problem = Diagnostic::new("this release deals these folds differently");
                bail!(problem.help("`medspan run` trains them again"));
            }
            parts.push((subset, split, members));
        }
        (
            if system.trains_on_dev() { "texts, each from a held-out fold" } else { "dev texts" }.to_owned(),
            parts,
        )
    };
    let mut posts = Vec::new();
    for (part, split, system) in parts {
        let specs: Vec<_> = system.weighted().map(|(_, run)| selector.resolved(&run.spec)).try_collect()?;
        let seen = Seen::of(data.get(specs.iter().flat_map(|spec| data.training(spec)).unique()));
        let loaded = system.try_map(|run| store.probabilities(&run.id, split.key(&run.spec)))?;
        let predicted = loaded.with(loaded.weighted(), loaded.screen.as_ref()).predictions()?;
        let total: f64 = loaded.weighted().map(|(weight, _)| weight).sum();
        for (text, (post, found)) in data.of(part).into_iter().zip(&predicted).enumerate() {
            let outside = |span: CharSpan| {
                let shares = loaded.weighted().map(|(weight, of)| {
                    weight / total * f64::from(of.mean_probability(text, span, Tag::OUTSIDE))
                });
                shares.sum::<f64>() as f32
            };
            posts.push(Post::analyse(post, found, outside, &seen));
        }
    }
    Ok((report::error_page((&manifest.name, name), (&texts, &sources), &posts)?, report::suspects(&posts)?))
}
